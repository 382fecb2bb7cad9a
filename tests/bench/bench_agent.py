"""What the agent costs beside Tomcat, and whether it levels off. It records only this script's own cgroup.

    sudo scripts/bench agent[:cost,soak=MINUTES]

The soak runs only when it is named; it takes 30 minutes unless told otherwise.
"""

import collections
import os
import pathlib
import statistics
import sys
import tempfile
import time

from harness import Cgroup, Process, Tomcat, bench
from harness.agents import Agent

MEASURED_S = 20
SHORT_PROCESSES = "while :; do /bin/true; date; ls /; sleep 0.5; done >/dev/null"

Cost = collections.namedtuple("Cost", "percent bpf_percent memory_mb per_second")
Reading = collections.namedtuple("Reading", "minute resident_mb maps_mb descriptors store_mb cpu_s")


def read(agent, minute=0):
    metrics = agent.metrics()
    return Reading(minute, metrics["process_resident_memory_bytes"] / 1e6,
                   metrics["hearth_bpf_memory_bytes"] / 1e6, metrics["process_open_fds"],
                   metrics["hearth_store_size_bytes"] / 1e6, metrics["process_cpu_seconds_total"])


def cost_of(directory, cgroup, tomcat, *options, connections=11):
    """Over whole windows, after a start in which tables are loaded and Java's methods are first named."""
    with Agent(tempfile.mkdtemp(dir=directory), "--cgroup", cgroup, *options, interval="10s") as agent:
        tomcat.load(10, connections=connections, pause_ms=10)
        with bench.bpf_statistics():
            before = time.monotonic(), bench.cpu_seconds(agent.pid), bench.bpf_seconds(agent.pid)
            load = tomcat.load(MEASURED_S, connections=connections, pause_ms=10)
            after = time.monotonic(), bench.cpu_seconds(agent.pid), bench.bpf_seconds(agent.pid)
        reading = read(agent)
        assert agent.finish().query().under("OrdersServlet.doGet")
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
    # These come last, since Tomcat keeps the threads that they make it start. No ceiling may hide the cost.
    unbounded = directory, cgroup, tomcat, "--max-cpu", "100%"
    costs |= bench.alternate({
        "ten times the clients": lambda: cost_of(*unbounded, connections=110),
        "ten times the threads only": lambda: cost_of(*unbounded),
    }, rounds=3)
    bench.show("Tomcat's requests", costs, "/s", "per_second")
    bench.show("The agent's share of the machine", costs, "%", "percent", goal="0.4 and 1.5")
    bench.show("Of which BPF programs", costs, "%", "bpf_percent")
    bench.show("Resident memory and maps", costs, "MB", "memory_mb", goal="64")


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
            {"cost": cost, "soak": soak}[name](pathlib.Path(directory), cgroup, tomcat, *arguments)


if __name__ == "__main__":
    main(sys.argv[1:] or ["cost"])
