"""Every frame of a stack, against perf's DWARF mode.

Two samplers never fire at the same instant, so the program is stopped at random moments instead, and both
tools record the context switches that this causes.
"""

import bisect
import collections
import functools
import gzip
import os
import pathlib
import random
import re
import signal
import time

import pytest

from harness import Process, Recorder, protoc, pythons, run, wait_until
from harness.native import debian_program

KERNEL_ADDRESSES = 1 << 63
MOST_STOPS = 250


class Functions:
    """What binutils says of a file's functions: which one covers an offset, and which have a name."""

    def __init__(self, path):
        headers = run("readelf", "-lnW", path).stdout
        self.segments = [[int(field, 16) for field in found]
                         for found in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", headers)]
        debug = re.search(r"Build ID: (\w\w)(\w+)", headers).expand(r"/usr/lib/debug/.build-id/\1/\2.debug")
        listing = "".join(run("nm", "-S", "--defined-only", *source, status=None).stdout
                          for source in (["-D", path], [path], [debug]))
        symbols = re.findall(r"^(\w{16}) (\w{16}) [tTwWi] ([^@.\n]+)", listing, re.MULTILINE)
        mangled = "\n".join(row[2] for row in symbols)
        names = run("c++filt", "--no-params", "--no-verbose", input=mangled).stdout
        self.names = collections.defaultdict(set)
        for (start, size, _), name in zip(symbols, names.splitlines()):
            self.names[int(start, 16), int(size, 16)].add(name)
        self.extents = sorted(self.names)

    def address_of(self, offset):
        return sum(offset - at + base for at, base, size in self.segments if 0 <= offset - at < size)

    def names_at(self, offset):
        address = self.address_of(offset)
        index = bisect.bisect(self.extents, (address, 1 << 64)) - 1
        return self.names[self.extents[index]] if index >= 0 and address < sum(self.extents[index]) else set()


functions_of = functools.cache(Functions)


def stacks_of_perf(path, pid):
    """Lists of (file, offset), innermost first."""
    text = run("perf", "script", "-i", path, "--no-inline", "--max-stack", 1000, "--pid", pid,
               "-F", "pid,ip,dso", timeout=300).stdout
    for sample in filter(str.strip, text.split("\n\n")):
        frames = re.findall(r"^\t *(\w+) \((.*)\)$", sample, re.MULTILINE)
        yield [(file, int(ip, 16)) for ip, file in frames if int(ip, 16) < KERNEL_ADDRESSES]


def stacks_of_hearth(path):
    """Lists of (file, address if it has no name, name), innermost first, without inlined functions."""
    profile = protoc.decode("pprof.Profile", gzip.decompress(path.read_bytes()))
    texts = [text.decode() for text in profile["text"]]
    files = {mapping.id: texts[mapping.file] for mapping in profile["mapping"]}
    names = {function.id: texts[function.name] for function in profile["function"]}
    places = {place.id: (files.get(place.mapping, ""), place.address, names[place.line.function])
              for place in profile["location"]}
    for sample in profile["sample"]:
        frames = map(places.get, sample["location"])
        yield [frame for frame in frames if frame[0].startswith(("/", "[vdso]"))]


def is_same_frame(ours, theirs):
    (file, address, name), (their_file, their_offset) = ours, theirs
    if file != their_file or file == "[vdso]" or name.endswith("@plt"):
        return file == their_file
    if name.startswith("["):
        return address == functions_of(file).address_of(their_offset)
    return name in functions_of(file).names_at(their_offset)


def has_been_linked(pid):
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text()
    return "libc.so" in maps and "ld.so.cache" not in maps


def stop_at_random(pid, is_running):
    moments, state = random.Random(1), pathlib.Path(f"/proc/{pid}/stat")
    for _ in range(MOST_STOPS):
        time.sleep(moments.uniform(0.001, 0.006))
        try:
            os.kill(pid, signal.SIGSTOP)
            while is_running() and state.read_text().rpartition(") ")[2][0] not in "TZ":
                time.sleep(0.0005)
            os.kill(pid, signal.SIGCONT)
        except (ProcessLookupError, FileNotFoundError):
            return


@pytest.mark.parametrize("name", [
    "python3", "sqlite3", "xz", "openssl", pytest.param("clang", marks=pytest.mark.full),
])
def test_the_same_frames_as_perf(name, tmp_path, spawn):
    perf = ["perf", "record", "-q", "-N", "-B", "-m", "64M", "-e", "context-switches", "-c", 1,
            "--call-graph", "dwarf,65528", "-o", tmp_path / "perf.data"]
    command = debian_program(name, tmp_path, alarm_s=600)
    # perf shows the interpreter's loop, as hearth does only for a version that it does not know.
    program = spawn(pythons.from_the_future(tmp_path).path if name == "python3" else command[0], *command[1:])
    pid = program.pid
    # perf often unwinds nothing more of a process once it has had a sample from the midst of its exec.
    wait_until(lambda: has_been_linked(pid))
    os.kill(pid, signal.SIGSTOP)
    with Recorder("-e", "switches", "--exact", "-p", pid) as recording, \
            Process(*perf, "-p", pid, "--", "sh", "-c", "echo started; exec cat") as peer:
        peer.wait_for("started")
        os.kill(pid, signal.SIGCONT)
        stop_at_random(pid, program.running)
        if name == "openssl":
            program.signal(signal.SIGALRM)
        peer.wait(120)
    ours = list(stacks_of_hearth(recording.check().path))

    def reaches_main(stack):
        return any("libc.so" in file and "__libc_start_main" in functions_of(file).names_at(offset)
                   for file, offset in stack[-2:])

    theirs = list(filter(reaches_main, stacks_of_perf(tmp_path / "perf.data", pid)))
    unmatched = [stack for stack in theirs if not any(
        len(own) == len(stack) and all(map(is_same_frame, own, stack)) for own in ours
    )]
    print(f"{name}: {len(theirs) - len(unmatched)} of {len(theirs)} stacks, {sum(map(len, theirs))} frames")
    assert len(theirs) >= 40
    assert len(unmatched) <= 0.01 * len(theirs), unmatched[0]
