"""The Pythons that tests can run: Debian's, and those that scripts/setup.d/runtimes installed.

    @pytest.mark.parametrize("python", pythons.every())
    def test_something(python, spawn):
        spawn(*python.scene("shares", 1))
"""

import dataclasses
import pathlib
import re
import sys

import pytest

from . import workloads
from .environment import CACHE, GUEST
from .processes import run

VERSIONS = ("3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t")
SCENES = workloads.SOURCES / "python/scenes.py"


@dataclasses.dataclass(frozen=True)
class Python:
    path: pathlib.Path
    minor: int
    is_free_threaded: bool = False

    def scene(self, name, *arguments, flags=()):
        return [self.path, *flags, SCENES, name, *arguments]

    def frame(self, qualified_name):
        """Code objects have had their qualified names since 3.11."""
        return "py::" + (qualified_name if self.minor >= 11 else qualified_name.rpartition(".")[2])


SYSTEM = Python(pathlib.Path("/usr/bin/python3"), sys.version_info.minor)


def from_the_future(folder):
    """A copy of the system's that calls itself 3.99, so that hearth gives it only native frames."""
    program = bytearray(SYSTEM.path.read_bytes())
    address = int(re.search(r"(\w+) R Py_Version", run("nm", "-D", SYSTEM.path).stdout)[1], 16)
    for segment in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", SYSTEM.path).stdout):
        offset, start, size = (int(field, 16) for field in segment)
        if start <= address < start + size:
            program[address - start + offset + 2] = 99
    path = folder / "python3"
    path.write_bytes(program)
    path.chmod(0o755)
    return Python(path, 99)


def installed(folder, program="python3"):
    """A program that scripts/setup.d/runtimes installs. Without it, the test is skipped."""
    path = CACHE / folder / "bin" / program
    if not path.exists():
        pytest.skip(f"{folder} is not installed: run scripts/setup --full")
    return path


def every(versions=VERSIONS, system=True):
    """pytest parameters: the system's Python, the others in the full tier, and a skip for a missing one."""
    parameters = [pytest.param(SYSTEM, id="system")] if system else []
    for version in () if GUEST else versions:
        path, marks = CACHE / f"python-{version}/bin/python3", [pytest.mark.full]
        if not path.exists():
            reason = f"Python {version} is not installed: run scripts/setup --full"
            marks.append(pytest.mark.skip(reason=reason))
        python = Python(path, int(version[2:].rstrip("t")), version.endswith("t"))
        parameters.append(pytest.param(python, marks=marks, id=version))
    return parameters
