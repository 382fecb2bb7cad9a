"""What recording costs, beside perf, offcputime and JFR. Every tool is aimed at this script's own processes.

    sudo scripts/bench capture[:switch,lock,syscall,python,tomcat,latency,scale]
"""

import contextlib
import json
import operator
import os
import pathlib
import signal
import sys
import tempfile
import time
import types

from harness import HEARTH, Process, Recorder, Tomcat, bench, hearth, parse_folded, run, wait_until, workloads
from harness.truth import known

# A virtual machine may run a third slower for seconds at a time, which is more than most of these costs. So
# each tool has many short rounds, and its fastest are compared with the fastest untraced ones.
SWITCHES, SHORT_ROUNDS, FASTEST_ROUNDS = 50_000, 25, 5
SYSTEM_CALLS, LONG_ROUNDS = 30_000_000, 5
RATE_HZ = 999


@contextlib.contextmanager
def attached(*argv):
    """Runs a BPF tool for the length of the block, once it has attached its programs."""
    with Process(*argv) as tool:
        wait_until(lambda: tool.check(None) and bench.bpf_objects(tool.pid, "link"), f"{argv[0]} to attach")
        time.sleep(0.5)
        yield tool
        tool.stop(signal.SIGINT)


@contextlib.contextmanager
def on_a_bystander(tool):
    with Process("cat") as bystander, tool(bystander.pid):
        yield


def time_each(kind, count, tool):
    """Runs the costs workload inside the block `tool(pid)`. Returns its figures and the block's value."""
    with Process(known("costs"), kind, count) as workload:
        workload.wait_for("ready")
        with tool(workload.pid) as value:
            workload.wait(timeout=600)
        return json.loads(workload.stdout.splitlines()[-1]), value


def show_added(title, kind, count, tools, **options):
    tools = {"untraced": contextlib.nullcontext, **tools}
    results = bench.alternate({name: lambda tool=tool: time_each(kind, count, tool)
                               for name, tool in tools.items()}, rounds=SHORT_ROUNDS)
    each_ns = {name: sorted(truth["each_ns"] for truth, _ in runs)[:FASTEST_ROUNDS]
               for name, runs in results.items()}
    untraced = each_ns.pop("untraced")
    bench.show(f"One {kind}", {"untraced": untraced}, "ns")
    added = {name: list(map(operator.sub, runs, untraced)) for name, runs in each_ns.items()}
    bench.show(title, added, "ns", **options)
    return results


def scheduler_tracepoints():
    has_exit = b"btf_trace_sched_exit_tp" in pathlib.Path("/sys/kernel/btf/vmlinux").read_bytes()
    return "sched_switch", "sched_waking", "sched_exit_tp" if has_exit else "sys_exit"


def switch(_):
    def offcpu(*options):
        return lambda pid: Recorder("-e", "offcpu", *options, "-p", pid)

    results = show_added("Time added to a context switch", "switch", SWITCHES, {
        "offcputime": lambda pid: attached("/usr/sbin/offcputime", "-p", pid),
        "hearth": offcpu(),
        "hearth --exact": offcpu("--exact"),
        "hearth, not a target": lambda _: on_a_bystander(offcpu()),
        "empty programs in their places": lambda _: bench.empty_programs(*scheduler_tracepoints()),
        "one empty, on sched_switch": lambda _: bench.empty_programs("sched_switch"),
    }, peer="offcputime", goal="0.25 of offcputime; 100 ns when not a target")
    bench.show("Waits counted, over the kernel's count", {
        name: [recording.stacks("--measure", "count").under("ping").total() / truth["caller"]["voluntary"]
               for truth, recording in results[name]] for name in ("hearth", "hearth --exact")
    }, "", goal="within 2% of 1")


def lock(_):
    tools = {f"-e {events}": lambda pid, events=events: Recorder("-e", events, "-p", pid)
             for events in ("offcpu", "lock", "offcpu,lock")}
    show_added("Time added to a context switch that is for no lock", "switch", SWITCHES, tools)
    show_added("Time added to a mutex's passing from one thread to another", "handover", SWITCHES, tools)


def syscall(scratch):
    def agent(*options):
        return lambda pid: attached(HEARTH, "agent", "--store", scratch / "store", *options, "-p", pid)

    tools = {
        "untraced": contextlib.nullcontext,
        "in a target": agent(),
        "not a target": lambda _: on_a_bystander(agent()),
        "an empty program on sys_exit": lambda _: bench.empty_programs("sys_exit"),
        "with tcp-accept named": agent("-e", "cpu,offcpu,runq,faults,disk,tcp,tcp-accept"),
    }
    # The agent watches system calls in slices, so this takes the mean of runs that span several.
    results = bench.alternate({name: lambda tool=tool: time_each("syscall", SYSTEM_CALLS, tool)
                               for name, tool in tools.items()}, rounds=LONG_ROUNDS)
    mean_ns = {name: sorted(1000 * truth["caller"]["cpu_us"] / SYSTEM_CALLS for truth, _ in runs)
               for name, runs in results.items()}
    untraced = mean_ns.pop("untraced")
    bench.show("One syscall", {"untraced": untraced}, "ns")
    bench.show("Time added to an unrelated system call by the agent's default events",
               {name: list(map(operator.sub, runs, untraced)) for name, runs in mean_ns.items()}, "ns",
               goal="20 ns")


def cost_of_recording(workload, *options):
    """Records a workload that waits for a line. The cost is hearth's alone, with its BPF programs', and its
    wall time is from the workload's end to the written output."""
    # The anchor keeps hearth, and so the programs' statistics, alive after the workload has gone.
    with bench.bpf_statistics(), Process("cat") as anchor, tempfile.NamedTemporaryFile("r") as peak, \
            Process("/usr/bin/time", "-f", "%M", "-o", peak.name,
                    HEARTH, "record", *options, "-p", f"{workload.pid},{anchor.pid}") as tool:
        tool.wait_for("Recording ")
        pid = int(pathlib.Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text())
        workload.wait(timeout=600)
        cpu_s = bench.bpf_seconds(pid) - bench.children_cpu_seconds()
        end = time.perf_counter()
        os.kill(pid, signal.SIGINT)
        assert tool.wait(timeout=600) == 0, tool.stderr
        ending_s = time.perf_counter() - end
        return bench.Cost(ending_s, cpu_s + bench.children_cpu_seconds(), int(peak.read()) / 1024)


def python(scratch):
    """Counts hearth's time in the kernel, in BPF, but not perf's, where it copies stacks."""
    folded = scratch / "python.folded"

    def sample_cost(cpu_s, samples):
        whole = parse_folded(folded.read_text()).share("Py_BytesMain")
        return types.SimpleNamespace(cpu_us=cpu_s * 1e6 / samples, whole=whole)

    @contextlib.contextmanager
    def busy():
        with Process("/usr/bin/python3", workloads.SOURCES / "capture/busy.py", 8) as workload:
            yield workload.wait_for("ready")

    def with_hearth():
        with busy() as workload:
            cost = cost_of_recording(workload, "-F", RATE_HZ, "-o", folded)
        return sample_cost(cost.cpu_s, parse_folded(folded.read_text()).total())

    def with_perf(mode):
        data, text = scratch / "perf.data", scratch / "perf.txt"
        with busy() as workload, Process("perf", "record", "-Ne", "cpu-clock", "-F", RATE_HZ, "-o", data,
                                         "--call-graph", mode, "-p", workload.pid) as tool:
            time.sleep(1)
            workload.wait()
            cpu_s = -bench.children_cpu_seconds()
            tool.stop(signal.SIGINT)
            bench.measure("perf", "script", "--no-inline", "-i", data, stdout=text)
            bench.measure(HEARTH, "collapse", text, stdout=folded)
            cpu_s += bench.children_cpu_seconds()
        data.unlink()
        # Folded perf script is weighted by the period, so count the samples in the text.
        return sample_cost(cpu_s, text.read_text().count("cpu-clock"))

    peers = {f"perf {mode}": lambda mode=mode: with_perf(mode) for mode in ("dwarf,65528", "dwarf", "fp")}
    results = bench.alternate({**peers, "hearth": with_hearth}, rounds=3)
    bench.show("All CPU for one sample of python3, from start-up to folded text", results, "us", "cpu_us",
               peer="perf dwarf,65528", goal="0.2 of perf's DWARF mode")
    bench.show("Share of the stacks that reach Python's main", results, "", "whole")


@contextlib.contextmanager
def warm_tomcat():
    with Tomcat() as server:
        server.load(20)
        yield server


def tomcat(scratch):
    @contextlib.contextmanager
    def jfr(pid):
        run("jcmd", pid, "JFR.start", "name=bench", "settings=profile", f"filename={scratch}/tomcat.jfr")
        yield
        run("jcmd", pid, "JFR.stop", "name=bench")

    def load(tool):
        with tool(server.pid):
            # Starting JFR throws compiled code away.
            server.load(2)
            return server.load(5)

    with warm_tomcat() as server:
        load(jfr)
        results = bench.alternate({"unprofiled": lambda: load(contextlib.nullcontext),
                                   "JFR": lambda: load(jfr),
                                   "hearth": lambda: load(lambda pid: Recorder("-p", pid))})
    bench.show("Tomcat's throughput", results, "req/s", "per_second", peer="JFR", goal="no worse than JFR")
    bench.show("Tomcat's 99th percentile", results, "us", "p99_us", peer="JFR", goal="no worse than JFR")


def latency(scratch):
    def launch_ms():
        start_ns = time.time_ns()
        started = hearth("record", "-o", scratch / "launch.folded", "--", "date", "+%s%N")
        return (int(started.stdout) - start_ns) / 1e6

    def whole_ms():
        start = time.perf_counter()
        hearth("record", "-e", "wall,faults,disk,tcp", "-o", scratch / "true.pb.gz", "--", "true")
        return (time.perf_counter() - start) * 1e3

    def attach_ms(*options):
        start = time.perf_counter()
        with Recorder(*options, "-p", server.pid):
            return (time.perf_counter() - start) * 1e3

    def end_ms():
        with Recorder("-p", server.pid, "-o", scratch / "tomcat.html") as recording:
            server.load(60)
            start = time.perf_counter()
            recording.signal(signal.SIGINT)
            recording.popen.wait()
            return (time.perf_counter() - start) * 1e3

    with warm_tomcat() as server:
        starts = bench.alternate({"-- COMMAND": launch_ms, "-p TOMCAT": attach_ms,
                                  "-e wall": lambda: attach_ms("-e", "wall"),
                                  "six events": lambda: attach_ms("-e", "wall,faults,disk,tcp")})
        bench.show("From the command to sampling", starts, "ms", goal="500 ms")
        bench.show("All of a recording of six events of `true`", bench.alternate({"hearth": whole_ms}), "ms",
                   goal="500 ms")
        bench.show("From Ctrl-C to the written page, after 60 s of Tomcat",
                   bench.alternate({"hearth": end_ms}, rounds=3), "ms", goal="500 ms")


def scale(scratch):
    # Threads that ask for the GIL every 5 ms can keep each other busy for many seconds, with no profiler too.
    threads = "import sys, threading as t, time\nsys.setswitchinterval(60)\n" \
              "for _ in range(int(sys.argv[1])): t.Thread(target=time.sleep, args=[2]).start()"
    works = {
        "distinct stacks": (10**5, "faults", lambda size: [known("stacks"), "distinct", len(str(size)) - 1]),
        "processes": (1000, "cpu,faults",
                      lambda size: ["sh", "-c", f"for i in $(seq {size}); do /bin/true; done"]),
        "threads": (500, "wall", lambda size: ["/usr/bin/python3", "-c", threads, size]),
    }

    def cost(events, command):
        with Process("sh", "-c", 'read line; exec "$@"', "sh", *command) as workload:
            return cost_of_recording(workload, "-e", events, "-o", scratch / "scale.pb.gz")

    for name, (size, events, command) in works.items():
        results = bench.alternate({f"{count} {name}": lambda count=count: cost(events, command(count))
                                   for count in (size, size * 10)}, rounds=3)
        for title, field, unit in (("CPU", "cpu_s", "s"), ("Peak memory", "peak_mb", "MB"),
                                   ("Time to finish", "wall_s", "s")):
            bench.show(f"{title} of hearth", results, unit, field, peer=f"{size} {name}", goal="at most 10 x")


ROWS = {row.__name__: row for row in (switch, lock, syscall, python, tomcat, latency, scale)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ROWS):
        sys.exit(f"unknown rows {', '.join(unknown)}; there are {', '.join(ROWS)}")
    for row_name in sys.argv[1:] or ROWS:
        with tempfile.TemporaryDirectory(prefix="hearth-bench-") as directory:
            ROWS[row_name](pathlib.Path(directory))
