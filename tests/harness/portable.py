"""The portable file and its packages."""

import functools

import pytest

from .environment import BUILD, GUEST, ROOT
from .processes import run


@functools.cache
def made(goal, pattern):
    """What `make GOAL` leaves in the build folder. A guest cannot build, so scripts/test --full has."""
    if not GUEST:
        run("make", "-s", "-C", ROOT, goal, timeout=1200, env={"MAKEFLAGS": None})
    folder, setting = (BUILD / "arm64", " ARCHITECTURE=arm64") if GUEST == "arm64" else (BUILD, "")
    found = list(folder.glob(pattern))
    if GUEST and not found:
        pytest.skip(f"run `make {goal}{setting}` before the guest")
    return max(found, key=lambda path: path.stat().st_mtime)


def program():
    return made("portable", "hearth-portable")
