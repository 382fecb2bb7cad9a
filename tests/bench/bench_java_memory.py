"""What `-e alloc` costs Tomcat, beside JFR's allocation sampling; and what `pause` costs the agent."""

import contextlib
import os
import statistics
import tempfile
import time

from harness import Recorder, Tomcat, bench, jdks, run
from harness.agents import Agent

# A machine drifts by more than the goal, so each turn is short and is compared with the one beside it.
TURN_S = int(os.environ.get("HEARTH_BENCH_TURN_S", 2))
WARM_UP_TURNS = 8
# The rate of JFR's `profile` settings, with no other event.
JFR_SETTINGS = """<configuration version="2.0"><event name="jdk.ObjectAllocationSample">
<setting name="enabled">true</setting><setting name="throttle">300/s</setting>
<setting name="stackTrace">true</setting></event></configuration>"""


@contextlib.contextmanager
def under_jfr(server):
    settings = server.base / "allocations.jfc"
    settings.write_text(JFR_SETTINGS)
    jcmd = (jdks.system().tool("jcmd"), server.pid)
    assert "Started" in run(*jcmd, "JFR.start", "name=bench", f"settings={settings}").stdout
    yield
    run(*jcmd, "JFR.stop", "name=bench")


@contextlib.contextmanager
def under_hearth(server):
    with Recorder("-p", server.pid, "-e", "alloc") as recording:
        yield
    assert recording.stacks().under("OrdersServlet.doGet"), recording.stderr


def throughput(server, profiler):
    """The first second is left out: hearth names most stacks then, and the JVM recompiles for JFR."""
    with profiler(server):
        server.load(1)
        return server.load(TURN_S).per_second


def tomcat_throughput():
    profilers = {"no profiler": contextlib.nullcontext, "hearth -e alloc": under_hearth, "JFR": under_jfr}
    with Tomcat() as server:
        with under_jfr(server):
            server.load(TURN_S)
        server.load(WARM_UP_TURNS * TURN_S)
        results = bench.alternate({name: lambda each=each: throughput(server, each)
                                   for name, each in profilers.items()}, rounds=30)
    bench.show("Tomcat's throughput", results, "req/s", peer="no profiler",
               goal="hearth loses at most 2%, and no more than JFR")
    for name in list(profilers)[1:]:
        losses = [1 - with_it / without for with_it, without in zip(results[name], results["no profiler"])]
        print(f"  {name} loses {statistics.median(losses):.1%}, from {min(losses):.1%} to {max(losses):.1%}")


def agent_cost():
    with Tomcat() as server, tempfile.TemporaryDirectory() as folder:
        with Agent(f"{folder}/store", "-p", server.pid, "-e", "pause,heap", interval="60s") as agent:
            server.load(1)
            before_s, start = bench.cpu_seconds(agent.pid), time.monotonic()
            server.load(2 * TURN_S)
            share = (bench.cpu_seconds(agent.pid) - before_s) / (time.monotonic() - start)
    print(f"\nAn agent with only pause and heap, on one busy JVM, takes {share:.3%} of a CPU")


if __name__ == "__main__":
    tomcat_throughput()
    agent_cost()
