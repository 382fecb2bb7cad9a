"""Recording a JVM, and picking the Java out of its stacks."""

import collections
import os
import pathlib
import re

from . import native
from .bench import cpu_seconds
from .environment import GUEST
from .folded import Stacks
from .processes import wait_until
from .recording import Recorder

# An emulated CPU cannot keep up with more.
FREQUENCY_HZ = 199 if GUEST else 1999
METHOD = re.compile(r"^[\w$]+(\.[\w$<>]+)+(_\[[ij]\])?$")
# Compilers name parts of functions f.part.0, f.constprop.1 and f.cold.
NATIVE_CLONE = re.compile(r"\.(\d+|cold)(_\[.\])?$")

Quality = collections.namedtuple("Quality", "samples whole unnamed")


def is_method(frame):
    return bool(METHOD.match(frame)) and not NATIVE_CLONE.search(frame)


def walked(recording, *arguments):
    """Its stacks but for timer ticks that a busy machine never delivered. Tests pick the stacks under some
    Java frame, which a lost sample lacks, so any other loss fails here."""
    stacks = native.walked(recording, *arguments)
    assert not stacks.under("[lost]"), recording.stderr
    return stacks


def methods(stacks):
    """The same stacks with nothing but Java methods and [incomplete] or the like in them."""
    result = Stacks()
    for stack, value in stacks.items():
        marks = ("[incomplete]", "[truncated]", "[unknown]")
        result[tuple(frame for frame in stack[1:] if is_method(frame) or frame in marks)] += value
    return result


def cache_mapped_files(pid):
    """Linux 5.10 reads the host's files a page at a time, so slowly that hearth would take them for hung."""
    if GUEST == "5.10":
        lines = pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines()
        for path in {line.split()[-1] for line in lines if " r-xp " in line and " /" in line}:
            pathlib.Path(path).read_bytes()


def record_busy(pids, samples, *arguments):
    """Records running processes until each has had the CPU for about that many samples."""
    for pid in pids:
        cache_mapped_files(pid)
    with Recorder("-p", ",".join(map(str, pids)), "-F", FREQUENCY_HZ, *arguments) as recording:
        goals = {pid: cpu_seconds(pid) + samples / FREQUENCY_HZ for pid in pids}
        wait_until(lambda: all(cpu_seconds(pid) >= goal for pid, goal in goals.items()), "CPU time", 120)
    return recording


def wait_for_cpu(pid, seconds):
    goal = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) >= goal, "CPU time")


def wait_until_taken_in(recording, library):
    """Waits until hearth has opened the file whose path ends so, and has then run out of work."""
    folder = pathlib.Path(f"/proc/{recording.pid}")
    wait_until(lambda: any(os.path.realpath(fd).endswith(library) for fd in (folder / "fd").iterdir()),
               "hearth to see the library")
    wait_until(lambda: all(") S " in (task / "stat").read_text() for task in (folder / "task").iterdir()),
               "hearth to be idle")


def quality(stacks):
    """The share of samples that are whole, and that of Java frames with no name."""
    named = sum(value * sum(map(is_method, stack[1:])) for stack, value in stacks.items())
    unnamed = sum(value * stack.count("[unknown]") for stack, value in stacks.items())
    return Quality(stacks.total(), stacks.whole().total() / stacks.total(), unnamed / (named + unnamed))
