"""Where things are, and how much slower this machine is than real hardware."""

import os
import pathlib
import platform

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
HEARTH = pathlib.Path(os.environ.get("HEARTH", BUILD / "hearth")).absolute()
CACHE = pathlib.Path(
    os.environ.get("HEARTH_CACHE")
    or pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache") / "hearth"
)
# "5.10", "6.1", "6.12" or "arm64" inside a guest of scripts/vm, else None.
GUEST = os.environ.get("HEARTH_GUEST") or None
ARCH = platform.machine()


def patience(seconds):
    """How long to wait before giving up on something that takes at most `seconds` on real hardware."""
    return seconds * 5 if GUEST else seconds


def tolerance(on_host, in_guest=None):
    """A limit on the error of a time or a sampled share. Emulation stretches every interrupt and switch."""
    if not GUEST:
        return on_host
    return on_host * 4 if in_guest is None else in_guest
