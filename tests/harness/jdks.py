"""The JDKs that tests can run: the system's, and those that scripts/setup.d/java installed.

    @pytest.mark.parametrize("jdk", jdks.every())
    def test_something(jdk, spawn):
        spawn(*jdk.command("Shares", "-Xint"), 0)
"""

import dataclasses
import functools
import pathlib
import re
import shutil

import pytest

from . import workloads
from .environment import CACHE, GUEST

VERSIONS = (8, 11, 17, 21, 25)


@dataclasses.dataclass(frozen=True)
class Jdk:
    version: int
    home: pathlib.Path

    def __str__(self):
        return f"jdk{self.version}"

    def tool(self, name):
        return str(self.home / "bin" / name)

    @property
    def java(self):
        return self.tool("java")

    def command(self, name, *flags):
        """Runs tests/workloads/java/NAME.java, with attach disabled."""
        return [self.java, "-XX:+DisableAttachMechanism", *flags, "-cp", classes(f"java/{name}"), name]


def classes(name):
    """The class path of tests/workloads/NAME.java, which every JDK can run."""
    return workloads.build(f"{name}.java", "--release", "8", "-Xlint:-options")


@functools.cache
def system():
    """The JDK whose java is on PATH, or None."""
    java = shutil.which("java")
    if not java:
        return None
    home = pathlib.Path(java).resolve().parents[1]
    return Jdk(int(re.search(r'JAVA_VERSION="(?:1\.)?(\d+)', (home / "release").read_text())[1]), home)


@functools.cache
def available():
    """One JDK of each version that is here, oldest first. The system's stands for its version."""
    launchers = {} if GUEST else {version: CACHE / f"jdk-{version}/bin/java" for version in VERSIONS}
    found = [Jdk(version, java.resolve().parents[1]) for version, java in launchers.items() if java.exists()]
    by_version = {jdk.version: jdk for jdk in [*found, system()] if jdk}
    return [by_version[version] for version in sorted(by_version)]


def every(since=8, until=None):
    """pytest parameters: the system's JDK, the others in the full tier, and a skip for a missing one."""
    by_version = {jdk.version: jdk for jdk in available()}
    parameters = []
    for version in sorted(by_version if GUEST else {*VERSIONS, *by_version}):
        if version < since or (until and version > until):
            continue
        jdk = by_version.get(version)
        marks = [] if jdk and jdk == system() else [pytest.mark.full]
        if not jdk:
            marks.append(pytest.mark.skip(reason=f"JDK {version} is not installed: run scripts/setup --full"))
        parameters.append(pytest.param(jdk, marks=marks, id=f"jdk{version}"))
    return parameters
