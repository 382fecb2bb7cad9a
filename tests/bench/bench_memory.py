"""The agent's memory beside targets that make it grow. It records only this script's own cgroup.

    sudo scripts/bench memory[:llvm,forks,mapping-forks,stacks,all,tomcat]

Each row runs for 45 seconds with the default settings. `llvm=100M` and the like set --max-memory.
"""

import contextlib
import pathlib
import sys
import tempfile
import time

from harness import Cgroup, Process, Tomcat, hogs
from harness.agents import Agent

MEASURED_S = 45
INTERVAL_S = 10
MB_PER_MIB = 2**20 / 1e6


@contextlib.contextmanager
def all_at_once(directory, cgroup):
    with (hogs.busy_in_llvm(directory, cgroup), hogs.fork_storm(directory, cgroup, mode="mapping-forks"),
          hogs.stack_storm(cgroup)):
        yield


@contextlib.contextmanager
def serving_tomcat(_, cgroup):
    with (Tomcat(cgroup=cgroup) as tomcat,
          Process(*tomcat.load_command(2 * MEASURED_S, connections=11, pause_ms=10))):
        yield


ROWS = {
    "llvm": (hogs.busy_in_llvm, "150 MB, 97% whole"),
    "forks": (hogs.fork_storm, "100 MB"),
    "mapping-forks": (lambda *place: hogs.fork_storm(*place, mode="mapping-forks"), None),
    "stacks": (lambda _, cgroup: hogs.stack_storm(cgroup), None),
    "all": (all_at_once, None),
    "tomcat": (serving_tomcat, "64 MB"),
}


def watch_metrics(agent):
    """The last metrics, the slowest answer and the longest time from one window to the next."""
    slowest_s = longest_s = windows = 0
    end = (last_window := time.monotonic()) + MEASURED_S
    while (asked := time.monotonic()) < end:
        metrics = agent.metrics()
        slowest_s, longest_s = max(slowest_s, time.monotonic() - asked), max(longest_s, asked - last_window)
        if metrics["hearth_windows_total"] > windows:
            windows, last_window = metrics["hearth_windows_total"], asked
        time.sleep(0.2)
    return metrics, slowest_s, longest_s


def measure(name, bound=None):
    workload, goal = ROWS[name]
    options = ["--max-cpu", 2, *(["--max-memory", bound] if bound else [])]
    with (tempfile.TemporaryDirectory(prefix="hearth-bench-") as directory, Cgroup() as cgroup,
          Agent(f"{directory}/store", "--cgroup", cgroup, *options, interval=f"{INTERVAL_S}s") as agent):
        with hogs.MemoryWatch(agent) as watch, workload(pathlib.Path(directory), cgroup):
            metrics, slowest_s, longest_s = watch_metrics(agent)
        stacks = agent.finish().query()
    shortages = {series.split('"')[1]: int(count) for series, count in metrics.items()
                 if count and series.startswith("hearth_memory_shortages_total")}
    print(f"\n{name}, within {metrics['hearth_memory_limit_bytes'] / 1e6:.0f} MB"
          + (f"  (goal: {goal})" if goal else ""))
    print(f"  {watch.peak_mb * MB_PER_MIB:.1f} MB at the peak, "
          f"{metrics['hearth_memory_bytes'] / 1e6:.1f} at the end")
    print(f"  {stacks.whole().total() / stacks.total():.1%} of {stacks.total():,} CPU stacks whole")
    print(f"  the longest window {longest_s:.1f} s, the slowest /metrics {1000 * slowest_s:.0f} ms")
    print(f"  refused or dropped: {shortages or 'nothing'}", flush=True)


if __name__ == "__main__":
    for row in sys.argv[1:] or ROWS:
        measure(*row.split("="))
