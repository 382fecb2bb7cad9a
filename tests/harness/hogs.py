"""Workloads that make an agent's memory grow, and a watch on that memory.

Each workload is a context manager that runs at nice 10 in the given cgroup until its block ends.
"""

import contextlib
import os
import pathlib
import re
import shutil
import threading

from . import bench, workloads
from .processes import Process, run


def hog(cgroup, *arguments, name="hog"):
    """tests/workloads/agent/hog.c. Wait for it to say "ready"."""
    program = workloads.build("agent/hog.c", "-fno-optimize-sibling-calls", name=name)
    return Process("nice", "-n", 10, program, *arguments, cgroup=cgroup)


def distinct_copies(library, directory, count):
    """Copies that differ in their contents and build IDs, so that nothing of one can serve another."""
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", library).stdout)[1])
    with open(library, "rb") as original:
        offset = original.read(1 << 16).index(build_id)
    copies = [pathlib.Path(directory) / f"{number}-{pathlib.Path(library).name}" for number in range(count)]
    for copy in copies:
        shutil.copyfile(library, copy)
        with open(copy, "r+b") as file:
            os.pwrite(file.fileno(), os.urandom(len(build_id)), offset)
    return copies


def wide_libraries(directory, count, rows=2, symbols=1):
    """Distinct libraries, whose unwind tables take 8 bytes a row, and whose symbols 16 each."""
    library = workloads.build("agent/wide.c", "-shared", "-fPIC", "-g0", "-fno-optimize-sibling-calls",
                              "-Wl,--build-id", f"-DROWS={rows}", f"-DSYMBOLS={symbols}",
                              name=f"wide{rows}.so")
    return distinct_copies(library, directory, count)


@contextlib.contextmanager
def busy_in_llvm(directory, cgroup, count=6):
    """Processes called in-llvm, each busy for a tenth of the time in its own copy of libLLVM."""
    library = pathlib.Path(run("llvm-config", "--libfiles").stdout.split()[0]).resolve()
    with contextlib.ExitStack() as stack:
        for copy in distinct_copies(library, directory, count):
            stack.callback(copy.unlink)
            stack.enter_context(hog(cgroup, "llvm", copy, name="in-llvm")).wait_for("ready")
        yield


@contextlib.contextmanager
def fork_storm(directory, cgroup, libraries=400, per_second=250, mode="forks"):
    """A parent called forker, with that many libraries. See hog.c for the modes."""
    with hog(cgroup, mode, per_second, *wide_libraries(directory, libraries), name="forker") as parent:
        yield parent.wait_for("ready")


@contextlib.contextmanager
def stack_storm(cgroup, depth=400):
    """A process called wanderer, which never has the same stack twice."""
    with hog(cgroup, "stacks", depth, name="wanderer") as process:
        yield process.wait_for("ready")


class MemoryWatch:
    """The most that an agent has taken by the end of the `with` block, as the kernel tells it, in MiB.

    That is the peak of its resident memory and the peak of its BPF maps, even if they came apart.
    """

    def __init__(self, agent):
        self._pid, self._maps_mb, self._ended = agent.pid, 0, threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def _watch(self):
        while True:
            self._maps_mb = max(self._maps_mb, bench.bpf_map_mb(self._pid))
            if self._ended.wait(0.5):
                return

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()
        self.peak_mb = bench.peak_mb(self._pid) + max(self._maps_mb, bench.bpf_map_mb(self._pid))
