"""What the agent costs beside Tomcat, how right it is, and whether it levels off, on this script's own work.

    sudo scripts/bench agent[:cost,accuracy,soak=MINUTES]

The soak runs only when it is named; it takes 30 minutes unless told otherwise.
"""

import collections
import contextlib
import itertools
import json
import os
import pathlib
import re
import shutil
import signal
import sys
import tempfile
import time

from harness import Cgroup, Process, Recorder, Stacks, Tomcat, bench, run
from harness.agents import Agent, Worker
from harness.fuse import FuseServer
from harness.hogs import MemoryWatch, busy_in_llvm, fork_storm
from harness.native import build_native
from harness.truth import known

SETTLING_S, MEASURED_S = 50, 20
COMPARED = {
    "offcpu": ("count", "time"), "runq": ("count", "time"), "faults": ("count", "bytes"),
    "disk": ("count", "bytes", "time"), "tcp-connect": ("count", "time"), "tcp-accept": ("count",),
    "tcp-send": ("count", "bytes"), "tcp-receive": ("count", "bytes"),
}
SHORT_PROCESSES = "while :; do /bin/true; date; ls /; sleep 0.5; done >/dev/null"

Cost = collections.namedtuple("Cost", "percent bpf_percent memory_mb per_second")
Reading = collections.namedtuple("Reading", "minute resident_mb maps_mb descriptors store_mb cpu_s")


def default_agent(store, *arguments):
    return Agent(store, *arguments, interval="10s", lifted=False)


def read(agent, minute=0):
    metrics = agent.metrics()
    return Reading(minute, metrics["process_resident_memory_bytes"] / 1e6,
                   metrics["hearth_bpf_memory_bytes"] / 1e6, metrics["process_open_fds"],
                   metrics["hearth_store_size_bytes"] / 1e6, metrics["process_cpu_seconds_total"])


def cost_of(directory, cgroup, tomcat, *options, connections=11):
    """Over whole windows, once Java's methods have been named and the ceiling has taken hold."""
    with default_agent(tempfile.mkdtemp(dir=directory), "--cgroup", cgroup, *options) as agent:
        tomcat.load(SETTLING_S, connections=connections, pause_ms=10)
        with bench.bpf_statistics():
            before = time.monotonic(), bench.cpu_seconds(agent.pid), bench.bpf_seconds(agent.pid)
            load = tomcat.load(MEASURED_S, connections=connections, pause_ms=10)
            after = time.monotonic(), bench.cpu_seconds(agent.pid), bench.bpf_seconds(agent.pid)
        reading = read(agent)
        for event in json.loads(agent.text("/timeline"))["events"]:
            assert None not in event["values"], f"a window lacks {event['name']}"
        assert agent.finish().query().under("OrdersServlet.doGet")
    print(*re.findall(".*--max-cpu.*\n", agent.stderr), sep="", end="")
    elapsed_s, process_s, bpf_s = (end - start for start, end in zip(before, after))
    machine_s = elapsed_s * os.cpu_count()
    return Cost(100 * (process_s + bpf_s) / machine_s, 100 * bpf_s / machine_s,
                reading.resident_mb + reading.maps_mb, load.per_second)


def cost(directory, cgroup, tomcat):
    tomcat.load(10)
    costs = bench.alternate({
        "cpu only": lambda: cost_of(directory, cgroup, tomcat, "-e", "cpu"),
        "default events": lambda: cost_of(directory, cgroup, tomcat),
    }, rounds=3)
    # These come last, since Tomcat keeps the threads that they make it start.
    costs |= bench.alternate({
        "ten times the clients": lambda: cost_of(directory, cgroup, tomcat, connections=110),
        "ten times the threads only": lambda: cost_of(directory, cgroup, tomcat),
    }, rounds=3)
    bench.show("Tomcat's requests", costs, "/s", "per_second")
    bench.show("The agent's share of the machine", costs, "%", "percent", goal="0.4; 1.5 with more clients")
    bench.show("Of which BPF programs", costs, "%", "bpf_percent")
    bench.show("Resident memory and maps", costs, "MB", "memory_mb", goal="64")


def user_stacks(stacks):
    """Without the C library's inlined functions too, since its debug file is too large for the agent."""
    merged = Stacks()
    for stack, value in stacks.without("stand_by").items():
        kept = (frame for frame in stack if not re.fullmatch(r".*_\[k\]|(_|futex)\w+_\[i\]", frame))
        merged[tuple(re.sub(r"_\[.\]$", "", frame) for frame in kept)] += value
    return merged


def show_errors(agent, exact, longer=1):
    """The error of each total, and the largest of any stack that has a twentieth of it.

    The agent has recorded `longer` times as long, in which threads that always sleep have slept on.
    """
    for event, measures in COMPARED.items():
        for measure in measures:
            view = "-e", event, "--measure", measure, "--annotate"
            stored, truth = map(user_stacks, (agent.query(*view), exact.stacks(*view)))
            if not truth.total():
                continue
            errors = [abs(stored[stack] / max(stored.total(), 1) - value / truth.total())
                      for stack, value in truth.items() if value >= 0.05 * truth.total()]
            expected = truth.total() * (longer if (event, measure) == ("offcpu", "time") else 1)
            print(f"  {event:<12}{measure:<6}{truth.total():>16,}{stored.total() / expected - 1:>+9.2%}"
                  f"{100 * max(errors, default=0):>7.2f} points, of {len(errors)} stacks", flush=True)


def compare_over(title, directory, pid, work):
    """Both begin before the work, and end after it. Returns the agent and the recording."""
    with (default_agent(tempfile.mkdtemp(dir=directory), "-p", pid) as agent,
          Recorder("--exact", "-e", ",".join(COMPARED), "-p", pid) as exact):
        work()
        exact.signal(signal.SIGINT)
        agent.finish()
    print(f"\n{title}  (goal: 2% and 2 points)")
    return agent, exact


def accuracy(directory, _, tomcat):
    with (tempfile.NamedTemporaryFile(dir="/var/tmp") as file,
          Process(known("uneven"), "minute", file.name) as uneven):
        def work():
            uneven.send("go")
            uneven.wait_for("done", timeout=120)
        uneven.wait_for("ready")
        show_errors(*compare_over("A few large among many small", directory, uneven.pid, work))
    tomcat.load(10)
    agent, exact = compare_over("Tomcat", directory, tomcat.pid, lambda: tomcat.load(60, 11, pause_ms=10))
    stored, truth = (stacks.under("signal_thread_entry").total()
                     for stacks in (agent.query("-e", "offcpu"), exact.stacks("-e", "offcpu")))
    show_errors(agent, exact, longer=stored / truth)


@contextlib.contextmanager
def hung_file(directory, cgroup):
    served, mount = (pathlib.Path(tempfile.mkdtemp(dir=directory)) for _ in range(2))
    shutil.copy(build_native("plugin.c", "-shared", "-fPIC", "-DWORK=remote_work"), served / "remote.so")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(FuseServer(served, mount)).wait_for("ready")
        stack.callback(run, "umount", "--lazy", "--no-canonicalize", mount)
        user = stack.enter_context(Process(build_native("plugins.c"), 3_000_000, mount / "remote.so",
                                           cgroup=cgroup)).wait_for("ready")
        stack.callback(server.answer)
        server.hang("lookup,getattr,open,read,statfs,flush")
        user.send()
        yield


@contextlib.contextmanager
def thread_storm(_, cgroup):
    with Worker(cgroup=cgroup) as worker:
        worker.send("threads 50000")
        yield


@contextlib.contextmanager
def uneven_calls(_, cgroup):
    with (tempfile.NamedTemporaryFile(dir="/var/tmp") as file,
          Process(known("uneven"), "minute", file.name, cgroup=cgroup) as uneven):
        uneven.wait_for("ready").send("go")
        yield


def soak(directory, cgroup, tomcat, minutes=30):
    """Beside Tomcat at 50 requests a second and eight short processes, each minute has its own trouble."""
    def many_requests(*_):
        return Process(*tomcat.load_command(60, connections=110, pause_ms=50))
    troubles = [busy_in_llvm, fork_storm, thread_storm, hung_file, uneven_calls, many_requests]
    readings = []
    with (default_agent(directory / "soak", "--cgroup", cgroup) as agent,
          Process(*tomcat.load_command(120 * int(minutes), connections=2, pause_ms=40)),
          Process("sh", "-c", SHORT_PROCESSES, cgroup=cgroup)):
        print("".join(f"{name:>13}" for name in Reading._fields))
        start = time.monotonic()
        with MemoryWatch(agent) as memory:
            for minute, trouble in zip(range(1, int(minutes) + 1), itertools.cycle(troubles)):
                with tempfile.TemporaryDirectory(dir=directory) as files, trouble(files, cgroup):
                    time.sleep(max(start + 60 * minute - time.monotonic(), 0))
                    assert agent.get("/healthz").status == 200
                    agent.text("/svg?from=-1m")
                    readings.append(read(agent, minute))
                print("".join(f"{value:13.1f}" for value in readings[-1]), trouble.__name__, flush=True)
        metrics = agent.metrics()
        windows = json.loads(agent.text("/timeline"))["windows"]
        print(agent.finish().stderr, end="")
    cpu, faults = agent.query(), agent.query("-e", "faults", "--pids")
    print(f"{len(faults.processes()):,} processes; CPU stacks {cpu.whole().total() / cpu.total():.1%} whole")
    print(f"{len(windows)} windows, the longest of {max(end - start for start, end in windows)} ms")
    print(f"At most {memory.peak_mb:.1f} MB of resident memory and maps")
    assert metrics["hearth_store_dropped_windows_total"] == 0
    assert cpu.under("OrdersServlet.doGet"), "the soak saw no Java stacks"
    # The troubles differ too much for an average, so a round is judged by its least and its most.
    middle, last = readings[-2 * len(troubles):][:len(troubles)], readings[-len(troubles):]
    for name, slack in (("resident_mb", 2), ("maps_mb", 1), ("descriptors", 8)):
        for extreme in (min, max):
            before, after = (extreme(getattr(each, name) for each in part) for part in (middle, last))
            assert after <= before + slack, f"{name} still grows, from {before} to {after}"
    print("Level")


def main(rows):
    with (tempfile.TemporaryDirectory(prefix="hearth-bench-") as directory, Cgroup() as cgroup,
          Tomcat(cgroup=cgroup) as tomcat):
        for row in rows:
            name, *arguments = row.split("=")
            measure = {"cost": cost, "accuracy": accuracy, "soak": soak}[name]
            measure(pathlib.Path(directory), cgroup, tomcat, *arguments)


if __name__ == "__main__":
    main(sys.argv[1:] or ["cost", "accuracy"])
