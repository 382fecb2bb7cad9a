"""What malloc and inuse add to a malloc and a free, beside one uprobe whose program only returns."""

import contextlib
import pathlib
import re

from harness import Process, Recorder, bench, run, workloads


def empty_probe_on_malloc(pid):
    library = re.search(r"/\S*libc\.so\S*", pathlib.Path(f"/proc/{pid}/maps").read_text())[0]
    offset = int(re.search(r"(\w+) T malloc@", run("nm", "-D", library).stdout)[1], 16)
    return bench.empty_uprobe(pid, library, offset)


def pair_ns(probes):
    with Process(workloads.build("memory/heap.c"), "pairs", "wait") as target:
        with probes(target.wait_for("ready").pid):
            target.send()
            return float(re.search(r"pair_ns (\d+)", target.wait_for("pair_ns").stdout)[1])


def main():
    contenders = {
        "one empty uprobe": empty_probe_on_malloc,
        "-e malloc": lambda pid: Recorder("-e", "malloc", "-p", pid),
        "-e inuse": lambda pid: Recorder("-e", "inuse", "-p", pid),
        "-e malloc,inuse": lambda pid: Recorder("-e", "malloc,inuse", "-p", pid),
    }
    bare_ns = pair_ns(lambda pid: contextlib.nullcontext())
    added = bench.alternate({name: lambda each=each: pair_ns(each) - bare_ns
                             for name, each in contenders.items()}, rounds=3)
    bench.show("time added to a malloc and a free", added, "ns", peer="one empty uprobe",
               goal="1.3 x under malloc alone, 2.5 x with inuse")


if __name__ == "__main__":
    main()
