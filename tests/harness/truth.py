"""The workloads of tests/workloads/capture, whose true profile is known."""

import re

from . import workloads
from .environment import GUEST

# Enough samples for a second of work to show a share, and few enough that a guest still makes progress.
RATE_HZ = 199 if GUEST else 999
ANY_KERNEL_FRAME = re.compile(r"_\[k\]$")


def known(source, *flags, **options):
    return workloads.build(f"capture/{source}.c", "-fno-optimize-sibling-calls", *flags, **options)


def spinner(name):
    """A program called `name` that spins in spin_NAME. All of them are laid out at the same addresses."""
    return known("spinner", f"-DSPIN=spin_{name}", "-no-pie", "-fno-pie", name=name)
