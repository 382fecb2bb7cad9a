"""The Debian package in a root that holds nothing else, and a build from a clone."""

import os
import pathlib
import re
import shutil
import subprocess

import pytest
from harness import ROOT, hearth, parse_folded, run, workloads

pytestmark = pytest.mark.full
# What every Debian system has, and the package's scripts may count on.
ESSENTIAL = ["dash", "coreutils", "dpkg"]


def installed_packages():
    """Maps each name, and each name that a package provides, to the package and its dependencies."""
    fields = "${db:Status-Status}\t${binary:Package}\t${Package},${Provides}\t${Pre-Depends},${Depends}\n"
    packages = {}
    for line in run("dpkg-query", "-W", "-f", fields).stdout.splitlines():
        status, package, names, depends = line.split("\t")
        for name in re.findall(r"(?:^|,) *([\w.+-]+)", names) if status == "installed" else []:
            packages.setdefault(name, (package, depends))
    return packages


def closure(depends):
    installed, found, waiting = installed_packages(), set(), depends.split(",")
    while waiting:
        choices = re.findall(r"(?:^|\|) *([\w.+-]+)", waiting.pop())
        if choices:
            package, more = next(installed[name] for name in choices if name in installed)
            waiting += more.split(",") if package not in found else []
            found.add(package)
    return sorted(found)


def make_root(root, packages):
    """Copies those packages, as this machine has them, and nothing else."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("proc", "sys", "dev", "tmp", "var/lib/dpkg/info", "var/lib/dpkg/updates", "var/log"):
        (root / name).mkdir(parents=True)
    for path in map(pathlib.Path, run("dpkg-query", "-L", *packages).stdout.splitlines()):
        target = root / str(path).lstrip("/")
        is_needed = path.is_absolute() and path.is_file() and not path.is_relative_to("/usr/share")
        if is_needed and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target, follow_symlinks=False)
    if not os.path.lexists(root / "bin/sh"):
        (root / "bin/sh").symlink_to("dash")
    status = run("dpkg-query", "-s", *packages).stdout
    (root / "var/lib/dpkg/status").write_text(status)


def inside(root, *argv):
    mounts = " && ".join(f"mount --rbind /{name} {root}/{name}" for name in ("proc", "sys", "dev"))
    return run("unshare", "--mount", "sh", "-c", f'{mounts} && exec chroot {root} "$@"', "-", *argv)


def test_the_package_installs_and_records_in_a_clean_root(disk_path):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("building the package needs dpkg-dev")
    run("make", "-s", "-C", ROOT, "-o", "build/hearth", "deb", timeout=300)
    version = hearth("--version").stdout.split()[1]
    package = ROOT / f"build/hearth_{version}_{run('dpkg', '--print-architecture').stdout.strip()}.deb"
    root = disk_path / "root"
    make_root(root, closure(",".join([run("dpkg-deb", "-f", package, "Depends").stdout, *ESSENTIAL])))
    programs = os.listdir(root / "usr/bin") + os.listdir(root / "usr/sbin")
    assert not [name for name in programs if re.search(r"gcc|clang|^cc$|java|bpftool|^ld$|python", name)]
    shutil.copy(package, root / "tmp/hearth.deb")
    shutil.copy(workloads.build("timing/calls.c"), root / "tmp")
    # The root has neither ldconfig nor diff, which dpkg looks for and this package does not need.
    inside(root, "dpkg", "--force-bad-path", "-i", "/tmp/hearth.deb")

    for name in ("lib/systemd/system/hearth-agent.service", "etc/hearth/agent.conf",
                 "usr/share/man/man1/hearth.1.gz", "usr/share/bash-completion/completions/hearth",
                 "usr/share/zsh/vendor-completions/_hearth",
                 "usr/share/fish/vendor_completions.d/hearth.fish"):
        assert (root / name).stat().st_size > 0
    assert "INRIA" in (root / "usr/share/doc/hearth/copyright").read_text()
    inside(root, "hearth", "record", "-F", "499", "-o", "/tmp/cpu.folded", "--", "/tmp/calls")
    assert parse_folded((root / "tmp/cpu.folded").read_text()).under("main", "outer", "inner").total() > 0
    timed = inside(root, "hearth", "time", "-m", "outer", "--", "/tmp/calls")
    assert re.search(r" 20 .* outer", timed.stdout)

    inside(root, "dpkg", "--force-bad-path", "--purge", "hearth")
    assert not (root / "usr/bin/hearth").exists() and not (root / "etc/hearth").exists()


def test_a_clone_elsewhere_builds_and_installs(tmp_path):
    if subprocess.run(["git", "-C", ROOT, "rev-parse"], capture_output=True).returncode != 0:
        pytest.skip("the source is not a git checkout")
    clone = tmp_path / "clone"
    run("git", "clone", "-q", ROOT, clone)
    run("make", "-s", "-C", clone, f"-j{os.cpu_count()}", "CFLAGS=-O0", "install",
        f"PREFIX={tmp_path}/prefix", timeout=1200, env={"MAKEFLAGS": None})
    assert run("git", "-C", clone, "status", "--porcelain").stdout == ""
    shutil.rmtree(clone)
    program = tmp_path / "prefix/bin/hearth"
    workload = workloads.build("timing/calls.c")
    run(program, "record", "-F", "499", "-o", tmp_path / "cpu.folded", "--", workload)
    assert parse_folded((tmp_path / "cpu.folded").read_text()).under("main", "outer", "inner").total() > 0
    timed = run(program, "time", "-m", "Calls.outer", "--", *workloads.java("timing/Calls.java"))
    assert re.search(r" 20 .* Calls.outer", timed.stdout)
