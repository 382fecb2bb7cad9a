"""The JDKs that tests can run: the system's, and those that scripts/setup.d/java installed.

    @pytest.mark.parametrize("jdk", jdks.every(), ids=str)
    def test_something(jdk):
        subprocess.run([jdk.java, "-cp", jdks.classes("Inlined"), "Inlined"])
"""

import dataclasses
import functools
import hashlib
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import pytest

VERSIONS = (8, 11, 17, 21, 25)
WORKLOADS = pathlib.Path(__file__).resolve().parents[1] / "workloads"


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


def _cache():
    default = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache") / "hearth"
    return pathlib.Path(os.environ.get("HEARTH_CACHE") or default)


def _at(javac):
    if not javac or not os.path.exists(javac):
        return None
    home = pathlib.Path(javac).resolve().parents[1]
    release = home / "release"
    if release.exists():
        text = release.read_text()
    else:
        text = subprocess.run([home / "bin" / "java", "-version"], capture_output=True, text=True).stderr
    return Jdk(int(re.search(r'(?:JAVA_VERSION=|version )"(?:1\.)?(\d+)', text).group(1)), home)


@functools.cache
def system():
    """The JDK whose javac is on PATH."""
    jdk = _at(shutil.which("javac"))
    assert jdk, "the Java tests need a JDK on PATH: run scripts/setup"
    return jdk


@functools.cache
def available():
    """One JDK of each version that is here, oldest first. The system's stands for its version."""
    cached = (_at(_cache() / f"jdk-{version}" / "bin" / "javac") for version in VERSIONS)
    by_version = {jdk.version: jdk for jdk in (*cached, system()) if jdk}
    return [by_version[version] for version in sorted(by_version)]


def every(since=8, until=None):
    """pytest parameters: the system's JDK, the others in the full tier, and a skip for a missing one."""
    by_version = {jdk.version: jdk for jdk in available()}
    parameters = []
    for version in sorted({*VERSIONS, *by_version}):
        if version < since or (until and version > until):
            continue
        jdk = by_version.get(version)
        marks = [] if jdk == system() else [pytest.mark.full]
        if not jdk:
            marks.append(pytest.mark.skip(reason=f"JDK {version} is not installed: run scripts/setup --full"))
        parameters.append(pytest.param(jdk, marks=marks, id=f"jdk{version}"))
    return parameters


@functools.cache
def classes(name, jdk=None):
    """A class path with tests/workloads/NAME.java compiled for Java 8, or by `jdk` for itself."""
    source = WORKLOADS / f"{name}.java"
    digest = hashlib.sha256(source.read_bytes() + str(jdk).encode()).hexdigest()[:12]
    directory = WORKLOADS.parents[1] / "build" / "java" / f"{name}-{digest}"
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        partial = tempfile.mkdtemp(dir=directory.parent)
        release = [] if jdk or system().version == 8 else ["--release", "8"]
        javac = [(jdk or system()).tool("javac"), "-J-XX:TieredStopAtLevel=1", "-Xlint:-options", *release]
        subprocess.run([*javac, "-encoding", "UTF-8", "-d", partial, source], check=True)
        os.chmod(partial, 0o755)
        os.rename(partial, directory)
    return str(directory)
