"""The Makefile's dependencies, and scripts/setup on distributions whose package tools are stand-ins here."""

import shutil

import pytest
from harness import ROOT, run

PACKAGES = ROOT / "scripts/packages"


def test_a_deleted_header_fails_an_incremental_build(tmp_path):
    for folder in ("bpf", "user"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "bpf/build.mk").touch()
    (tmp_path / "user/main.c").write_text('#include "status.h"\nint main(void) { return STATUS; }\n')
    (tmp_path / "user/status.h").write_text("#define STATUS 0\n")
    run("make", "-C", tmp_path, env={"MAKEFLAGS": None})
    (tmp_path / "user/status.h").unlink()
    assert "status.h" in run("make", "-C", tmp_path, env={"MAKEFLAGS": None}, status=2).stderr


def setup_as_a_user(tmp_path, os_release, status):
    """Nothing is installed, as the stand-ins tell it, and a user can install nothing."""
    (tmp_path / "os-release").write_text(os_release)
    for name, script in {"dpkg-query": "true", "rpm": "false"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    script = 'mount --bind "$0/os-release" /etc/os-release && PATH=$0:$PATH unshare --user "$@"'
    return run("unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path, ROOT / "scripts/setup",
               "--build", status=status).stderr


@pytest.mark.parametrize("os_release, wanted, unwanted", [
    ("ID=debian\n", "bpftool", "untried"),
    ("ID=ubuntu\nID_LIKE=debian\n", "linux-tools-generic", "bpftool"),
    ('ID=linuxmint\nID_LIKE="ubuntu debian"\n', "linux-tools-generic", "bpftool"),
    ("ID=fedora\n", "objectweb-asm", "-dev "),
])
def test_setup_uses_the_distributions_names(tmp_path, os_release, wanted, unwanted):
    said = setup_as_a_user(tmp_path, os_release, status=1)
    assert f" {wanted} " in said and " clang " in said and unwanted not in said
    assert ("untried" in said) == (os_release != "ID=debian\n")


def test_setup_leaves_another_distribution_to_its_user(tmp_path):
    assert "install the equivalents of scripts/packages/" in setup_as_a_user(tmp_path, "ID=arch\n", status=0)


def test_every_renamed_package_is_one_that_the_build_needs():
    needed = {name for path in PACKAGES.glob("*.build") for name in path.read_text().split()}
    for path in PACKAGES.glob("*.names"):
        assert {line.split()[0] for line in path.read_text().splitlines() if line[0] != "#"} <= needed
