"""The PHPs that tests can run: Debian's, and those that scripts/setup.d/runtimes installed.

    @pytest.mark.parametrize("php", phps.every(jits=phps.JITS))
    def test_something(php, spawn):
        spawn(*php.scene("shares", 1))
"""

import dataclasses
import gzip
import pathlib

import pytest

from . import protoc, workloads
from .environment import CACHE, GUEST
from .folded import Stacks

VERSIONS = ("8.0", "8.1", "8.5")
JITS = (None, "tracing", "function")
INTERPRETED = 4
SCENES = workloads.SOURCES / "php/scenes.php"


def jit_settings(jit):
    return ["-dopcache.enable_cli=1", "-dopcache.file_update_protection=0", "-dopcache.jit_buffer_size=32M",
            f"-dopcache.jit={jit}"]


@dataclasses.dataclass(frozen=True)
class Php:
    path: pathlib.Path
    minor: int
    jit: str = None

    def scene(self, name, *arguments, flags=(), script=SCENES):
        """It reads no php.ini. Opcache is built in from 8.5."""
        opcache = ["-dzend_extension=opcache"] * (self.minor < 5) + jit_settings(self.jit) if self.jit else []
        return [self.path, "-n", *opcache, *flags, script, name, *arguments]


SYSTEM = Php(pathlib.Path("/usr/bin/php8.2"), 2)


def _parameter(php, name, is_quick):
    marks = [] if is_quick else [pytest.mark.full]
    if not php.path.exists():
        marks.append(pytest.mark.skip(reason=f"{php.path} is not installed: run scripts/setup --full"))
    return pytest.param(php, marks=marks, id=f"{name}-{php.jit}" if php.jit else name)


def every(versions=VERSIONS, jits=(None,)):
    """pytest parameters: the system's PHP, the others in the full tier, and a skip for a missing one."""
    return [_parameter(dataclasses.replace(SYSTEM, jit=jit), "system", jit != "function") for jit in jits] + [
        _parameter(Php(CACHE / f"php-{version}/bin/php", int(version[2:]), jit), version, False)
        for version in (() if GUEST else versions) for jit in jits]


def unknown():
    return [_parameter(Php(CACHE / "unknown-php/bin/php", 4), "7.4", False)]


def own_stacks(recording):
    """Only the interpreted frames, as with --lines, and their first measure. Folded text cannot tell PHP's
    `sleep` from C's."""
    profile = protoc.decode("pprof.Profile", gzip.decompress(recording.path.read_bytes()))
    functions = {function.id: function for function in profile["function"]}
    names = {}
    for location in profile["location"]:
        line = location.line
        if line and functions[line.function].kind == INTERPRETED:
            name = profile["text"][functions[line.function].name].decode()
            names[location.id] = f"{name}:{line.number}" if line.number else name
    stacks = Stacks()
    for sample in profile["sample"]:
        stack = tuple(names[each] for each in reversed(sample["location"]) if each in names)
        stacks[stack] += sample["value"][0]
    return stacks
