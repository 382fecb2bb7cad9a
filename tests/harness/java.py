"""Recording a JVM, and picking the Java out of its stacks."""

import collections
import contextlib
import os
import pathlib
import re

from . import native
from .bench import cpu_seconds
from .environment import GUEST
from .folded import Stacks
from .processes import companions, wait_until
from .recording import Recorder

# An emulated CPU cannot keep up with more.
FREQUENCY_HZ = 199 if GUEST else 1999
# A machine that stalls charges all of that time to the running thread, and takes one sample for it.
LONGEST_CPU_STEP_S = 0.25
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


def record_busy(pids, samples, *arguments, rate_hz=FREQUENCY_HZ):
    """Records running processes until each has had the CPU for about that many samples."""
    for pid in pids:
        cache_mapped_files(pid)
    with Recorder("-p", ",".join(map(str, pids)), "-F", rate_hz, *arguments) as recording:
        _wait_for_cpu_of_each(pids, samples / rate_hz, timeout=120)
    return recording


def _wait_for_cpu_of_each(pids, seconds, timeout):
    clocks, owed = {pid: cpu_seconds(pid) for pid in pids}, dict.fromkeys(pids, seconds)

    def all_have_run():
        for pid, before in clocks.items():
            clocks[pid] = cpu_seconds(pid)
            owed[pid] -= min(clocks[pid] - before, LONGEST_CPU_STEP_S)
        return max(owed.values()) <= 0

    wait_until(all_have_run, "CPU time", timeout)


def wait_for_cpu(pid, seconds):
    _wait_for_cpu_of_each([pid], seconds, timeout=30)


def _open_paths(pid):
    for fd in pathlib.Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield os.readlink(fd)


def _is_asleep(pid):
    """All its threads, and the deputies that they may be waiting for."""
    try:
        return all(") S " in (task / "stat").read_text() for each in (pid, *companions(pid, "hearth-deputy"))
                   for task in pathlib.Path(f"/proc/{each}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until_taken_in(recording, library):
    """Waits until hearth has opened the file whose path ends so, and has then run out of work."""
    wait_until(lambda: any(path.endswith(library) for path in _open_paths(recording.pid)),
               "hearth to see the library")
    # Twice, since work can pass to a thread that has been looked at already.
    wait_until(lambda: _is_asleep(recording.pid) and _is_asleep(recording.pid), "hearth to be idle")


def quality(stacks):
    """The share of samples that are whole, and that of Java frames with no name."""
    named = sum(value * sum(map(is_method, stack[1:])) for stack, value in stacks.items())
    unnamed = sum(value * stack.count("[unknown]") for stack, value in stacks.items())
    return Quality(stacks.total(), stacks.whole().total() / stacks.total(), unnamed / (named + unnamed))
