"""What the timeline adds to the cost of -e wall, beside Tomcat. Rows: saturated, paced."""

import collections
import os
import sys

from harness import Process, bench, run
from harness.environment import BUILD, ROOT
from harness.tomcat import Tomcat

SECONDS = int(os.environ.get("HEARTH_BENCH_SECONDS", 15))
# With pauses nearly every wait is long, so the kernel merges none.
LOADS = {"saturated": dict(connections=8), "paced": dict(connections=64, pause_ms=10)}

Cost = collections.namedtuple("Cost", "all_us bpf_us user_us")


def cost(server, load, choice):
    """For each request, from the first sample until the recording and the page are made."""
    with Process(BUILD / "bench/record_wall", server.pid, SECONDS, choice) as recorder:
        recorder.wait_for("ready")
        before_s = bench.bpf_seconds(recorder.pid), bench.cpu_seconds(recorder.pid)
        requests = server.load(SECONDS, **load).requests
        recorder.wait_for("done")
        after_s = bench.bpf_seconds(recorder.pid), bench.cpu_seconds(recorder.pid)
    bpf_us, user_us = ((after - before) * 1e6 / requests for after, before in zip(after_s, before_s))
    return Cost(bpf_us + user_us, bpf_us, user_us)


def compare(server, name):
    results = bench.alternate({choice: lambda choice=choice: cost(server, LOADS[name], choice)
                               for choice in ("without", "with")}, rounds=4)
    bench.show(f"-e wall for a request to Tomcat, {name}", results, "us", "all_us", peer="without",
               goal="1.2")
    bench.show("  of that, in BPF", results, "us", "bpf_us", peer="without")
    bench.show("  of that, in user space", results, "us", "user_us", peer="without")


if __name__ == "__main__":
    run("make", "-s", "-C", ROOT, "build/bench/record_wall", timeout=600)
    with Tomcat() as tomcat, bench.bpf_statistics():
        tomcat.load(15, connections=64)
        for row in sys.argv[1:] or LOADS:
            compare(tomcat, row)
