"""The store's size and the time of its queries, over a day and ten days of windows (see store_replay.c).

    sudo scripts/bench store[:RECORDING]

Without a recording, one is made of Tomcat.
"""

import json
import pathlib
import sys
import tempfile

from harness import BUILD, HEARTH, ROOT, Process, Recorder, Tomcat, bench, hearth, run

OUTPUTS = {
    "table": ["--format", "top", "--limit", 30],
    "SVG": ["--format", "svg"],
    "folded text": ["--format", "folded"],
    "pprof": ["--format", "pprof"],
}


def record_tomcat(path):
    with Tomcat() as tomcat:
        tomcat.load(8)
        with Recorder("-p", tomcat.pid, "-F", 1999) as recording:
            tomcat.load(8)
        path.write_bytes(recording.path.read_bytes())


def show_queries(title, store, figures, goal):
    """Checks the answer too: a fast query that loses samples is no result."""
    rows = json.loads(hearth("query", "--store", store, "--json", timeout=600).stdout)
    assert sum(row["self"] for row in rows) == figures["total"]
    costs = bench.alternate({
        name: lambda name=name: bench.measure(HEARTH, "query", "--store", store, *OUTPUTS[name])
        for name in OUTPUTS
    }, rounds=3)
    bench.show(f"A query over {title}, {figures['stacks']:,} stacks", costs, "s", "wall_s", goal=goal)
    bench.show("Its CPU time", costs, "s", "cpu_s")
    bench.show("Its memory", costs, "MB", "peak_mb")


def main(directory, recording=None):
    run("make", "-s", "-C", ROOT, "build/bench/store_replay", timeout=600)
    if not recording:
        record_tomcat(recording := directory / "tomcat.pb.gz")
    store = directory / "store"
    with Process(BUILD / "bench/store_replay", recording, store) as replay:
        day = json.loads(replay.wait_for("}\n", timeout=900).stdout)
        sizes = {"gzipped pprof": [day["pprof_bytes"] / 1e6], "store": [day["store_bytes"] / 1e6]}
        bench.show("A day of windows", sizes, "MB", peer="gzipped pprof", goal="at most 0.25")
        bench.show("Storing a window", {"CPU time": [day["append_ms"]]}, "ms")
        show_queries("a day", store, day, goal="1 s")
        replay.send()
        replay.wait(timeout=900)
        ten_days = json.loads(replay.check().stdout.splitlines()[-1])
    show_queries("ten days", store, ten_days, goal="3 s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="hearth-bench-") as temporary:
        main(pathlib.Path(temporary), *sys.argv[1:])
