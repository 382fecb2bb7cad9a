"""Each package in a root that holds nothing else, and a build from a clone."""

import os
import pathlib
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from harness import ROOT, hearth, portable, roots, run, workloads
from harness.roots import inside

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


def assert_draws_a_flame_graph(root, program="/usr/bin/hearth"):
    shutil.copy(workloads.build("timing/calls.c", "-static"), root / "tmp/work")
    inside(root, program, "record", "-F", "499", "-o", "/tmp/cpu.svg", "--", "/tmp/work")
    drawing = ElementTree.parse(root / "tmp/cpu.svg").getroot()
    labels = {each.text for each in drawing.iterfind(".//{*}text")}
    assert drawing.tag.endswith("svg") and {"main", "outer", "inner"} <= labels, labels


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
    assert_draws_a_flame_graph(root)
    timed = inside(root, "hearth", "time", "-m", "outer", "--", "/tmp/calls")
    assert re.search(r" 20 .* outer", timed.stdout)

    inside(root, "dpkg", "--force-bad-path", "--purge", "hearth")
    assert not (root / "usr/bin/hearth").exists() and not (root / "etc/hearth").exists()


def test_the_rpm_installs_and_records_in_a_bare_root(disk_path):
    package, root = portable.made("rpm", "hearth-*.rpm"), roots.make_bare(disk_path / "root")
    needs = run("rpm", "-qp", "--requires", package).stdout.splitlines()
    assert {each for each in needs if not each.startswith("rpmlib(")} == {"/bin/sh"}
    # Only the scripts that stop and restart an agent need that shell.
    rpm = ["rpm", "--root", root, "--dbpath", "/var/lib/rpm", "--nodeps"]
    run(*rpm, "--install", package)
    run(*rpm, "--verify", "hearth")
    assert "ExecStart=/usr/bin/hearth " in (root / "usr/lib/systemd/system/hearth-agent.service").read_text()
    assert (root / "usr/share/doc/hearth/NOTICE").read_text() == inside(root, "hearth", "--notice").stdout
    assert_draws_a_flame_graph(root)

    (root / "etc/hearth/agent.conf").write_text("frequency = 7\n")
    run(*rpm, "--noscripts", "--reinstall", package)
    assert (root / "etc/hearth/agent.conf").read_text() == "frequency = 7\n"
    run(*rpm, "--noscripts", "--erase", "hearth")
    assert not (root / "usr/bin/hearth").exists() and not (root / "usr/share/doc/hearth").exists()


def test_the_portable_deb_installs_and_records_on_debian_11(disk_path):
    root = roots.make_debian_11(disk_path / "root")
    shutil.copy(portable.made("portable-deb", "hearth_*+portable_*.deb"), root / "tmp/hearth.deb")
    inside(root, "dpkg", "-i", "/tmp/hearth.deb")
    assert_draws_a_flame_graph(root)


def test_a_clone_builds_and_installs_on_debian_13(disk_path):
    """Which has libbpf 1.5, clang 19 and gcc 14."""
    if subprocess.run(["git", "-C", ROOT, "rev-parse"], capture_output=True).returncode != 0:
        pytest.skip("the source is not a git checkout")
    root = roots.make_debian(disk_path / "root", "trixie", "ca-certificates")
    (root / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
    clone = root / "src"
    run("git", "clone", "-q", ROOT.as_uri(), clone)
    plain = {"MAKEFLAGS": None, "JAVA_HOME": None, "TMPDIR": None,
             "PATH": "/usr/sbin:/usr/bin:/opt/hearth/bin"}
    inside(root, "/src/scripts/setup", "--build", timeout=1200, env=plain)
    inside(root, "make", "-s", "-C", "/src", f"-j{os.cpu_count()}", "WERROR=1", "CFLAGS=-O0", "install",
           "PREFIX=/opt/hearth", timeout=1200, env=plain)
    assert run("git", "-C", clone, "status", "--porcelain").stdout == ""
    shutil.rmtree(clone)
    assert_draws_a_flame_graph(root, "/opt/hearth/bin/hearth")
    shutil.copytree(workloads.build("timing/Calls.java"), root / "tmp/classes")
    timed = inside(root, "hearth", "time", "-m", "Calls.outer", "--", "java", "-cp", "/tmp/classes", "Calls",
                   env=plain)
    assert re.search(r" 20 .* Calls.outer", timed.stdout)
