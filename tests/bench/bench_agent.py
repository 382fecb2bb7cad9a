"""What the agent costs beside Tomcat, how right it is, and whether it levels off. It records only its own work.

    sudo scripts/bench agent[:cost,accuracy,soak=MINUTES]

The soak runs only when it is named; it takes 30 minutes unless told otherwise.
"""

import collections
import json
import os
import pathlib
import re
import signal
import statistics
import sys
import tempfile
import time

from harness import Cgroup, Process, Recorder, Stacks, Tomcat, bench
from harness.agents import Agent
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
    """Over whole windows, after a start in which Java's methods are first named and the ceiling takes hold."""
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


def show_errors(title, agent, exact):
    """The error of each total, and the largest of any stack that has a twentieth of it."""
    print(f"\n{title}  (goal: 2% and 2 points)")
    for event, measures in COMPARED.items():
        for measure in measures:
            view = "-e", event, "--measure", measure, "--annotate"
            stored, truth = map(user_stacks, (agent.query(*view), exact.stacks(*view)))
            if not truth.total():
                continue
            errors = [abs(stored[stack] / max(stored.total(), 1) - value / truth.total())
                      for stack, value in truth.items() if value >= 0.05 * truth.total()]
            if max(errors, default=0) > 0.02: print(stored, truth)
            print(f"  {event:<12}{measure:<6}{truth.total():>16,}{stored.total() / truth.total() - 1:>+9.2%}"
                  f"{100 * max(errors, default=0):>7.2f} points, of {len(errors)} stacks", flush=True)


def compare_over(title, directory, pid, work):
    """Both begin before the work, and end after it."""
    with (default_agent(tempfile.mkdtemp(dir=directory), "-p", pid) as agent,
          Recorder("--exact", "-e", ",".join(COMPARED), "-p", pid) as exact):
        work()
        exact.signal(signal.SIGINT)
        agent.finish()
    show_errors(title, agent, exact)


def accuracy(directory, _, tomcat):
    with (tempfile.NamedTemporaryFile(dir="/var/tmp") as file,
          Process(known("uneven"), "minute", file.name) as uneven):
        def work():
            uneven.send("go")
            uneven.wait_for("done", timeout=120)
        compare_over("A few large among many small", directory, uneven.wait_for("ready").pid, work)
    tomcat.load(10)
    compare_over("Tomcat", directory, tomcat.pid, lambda: tomcat.load(60, connections=11, pause_ms=10))


def soak(directory, cgroup, tomcat, minutes=30):
    """Tomcat serves about 50 requests a second, and eight short processes start each second."""
    minutes, readings = int(minutes), []
    with (Agent(directory / "soak", "--cgroup", cgroup, interval="10s") as agent,
          Process(*tomcat.load_command(60 * minutes + 60, connections=2, pause_ms=40)),
          Process("sh", "-c", SHORT_PROCESSES, cgroup=cgroup)):
        print("".join(f"{name:>13}" for name in Reading._fields))
        for minute in range(1, minutes + 1):
            time.sleep(60)
            agent.text("/svg?from=-1m")
            readings.append(read(agent, minute))
            print("".join(f"{value:13.1f}" for value in readings[-1]), flush=True)
        print(agent.finish().stderr, end="")
    cpu, faults = agent.query(), agent.query("-e", "faults", "--pids")
    print(f"{len(faults.processes()):,} processes; CPU stacks {cpu.whole().total() / cpu.total():.1%} whole")

    third = max(minutes // 3, 1)
    middle, last = readings[-2 * third:][:third], readings[-third:]
    for name, slack in (("resident_mb", 2), ("maps_mb", 1), ("descriptors", 8)):
        before, after = (statistics.median(getattr(each, name) for each in part) for part in (middle, last))
        assert after <= before + slack, f"{name} still grows, from {before} to {after}"
    most_mb = max(each.resident_mb + each.maps_mb for each in readings)
    print(f"Level, with at most {most_mb:.1f} MB of resident memory and maps (goal: 100)")
    assert most_mb < 100
    assert cpu.under("OrdersServlet.doGet"), "the soak saw no Java stacks"


def main(rows):
    with (tempfile.TemporaryDirectory(prefix="hearth-bench-") as directory, Cgroup() as cgroup,
          Tomcat(cgroup=cgroup) as tomcat):
        for row in rows:
            name, *arguments = row.split("=")
            {"cost": cost, "accuracy": accuracy, "soak": soak}[name](pathlib.Path(directory), cgroup, tomcat, *arguments)


if __name__ == "__main__":
    main(sys.argv[1:] or ["cost", "accuracy"])
