"""What may be tried only on a machine of one's own: -a, CPU hotplug, and the stricter verifiers."""

import pathlib
import re

import pytest

from harness import Recorder, assert_near, bench, run, tolerance, wait_until
from harness.agents import Agent
from harness.truth import RATE_HZ, known, spinner

# The verifier gives up at a million. A program near that passes on one kernel and fails on the next.
MOST_VERIFIED_INSTRUCTIONS = 250_000
# All programs together, which is what the time to start follows. A copy of the walker in each would pass it.
MOST_VERIFIED_IN_ALL = 1_500_000
pytestmark = pytest.mark.usefixtures("steady_clock")


@pytest.mark.guest
def test_every_program_is_far_from_the_verifiers_limit(spawn, tmp_path):
    """The agent loads every runtime's walker, and probes need a hook that nothing else does."""
    tracepoints = [f"tracepoint:syscalls:sys_enter_{call}"
                   for call in ("sync", "chroot", "acct", "swapon", "reboot", "mount", "setns", "fsync")]
    events = ",".join(["all", *tracepoints, "uprobe:libc.so.6:getpid"])
    with Agent(tmp_path / "store", "-e", events, "-p", spawn("cat").pid, listen=False) as agent:
        programs = bench.bpf_objects(agent.pid, "prog").values()
    counts = sorted(int(program["verified_insns"]) for program in programs)
    print(f"{len(counts)} programs, {sum(counts):,} verified instructions, the largest {counts[-1]:,}")
    assert len(counts) > 8 and "walker" not in agent.stderr
    assert counts[-1] < MOST_VERIFIED_INSTRUCTIONS, counts
    assert sum(counts) < MOST_VERIFIED_IN_ALL, counts


@pytest.mark.guest_only
def test_all_takes_old_and_new_processes_and_kernel_threads_but_no_idle_task(spawn):
    old = spawn(spinner("first"), "--wait", 500).wait_for("ready")
    sleeper = spawn(known("scheduler"), "sleep").wait_for("ready")
    with Recorder("-a", "-F", RATE_HZ, "-e", "wall,wakeup") as recording:
        old.wait()
        run(spinner("second"), 500, known("calls"), 0)
        run("/bin/echo", stdout=sleeper.popen.stdin)
        sleeper.wait()
    cpu = recording.stacks("-e", "cpu", "--measure", "time")
    for name in ("first", "second"):
        assert_near(cpu.of(name).under("main", f"spin_{name}").total(), 500e3, rel=tolerance(0.1))
    wall = recording.stacks("-e", "wall")
    assert wall.of(re.compile("^swapper")) == {}
    assert_near(wall.of("kthreadd").whole().total(), recording.duration_us, rel=0.05)
    wakers = recording.stacks("-e", "wakeup").under("sleep_until_told", "--", "echo")
    assert wakers.under("--", re.compile("^__libc_start")).total() > 0


@pytest.mark.parametrize("offline_at_the_start", [
    pytest.param(False, marks=pytest.mark.guest_only),
    pytest.param(True, marks=pytest.mark.guest_only("6.1")),
])
def test_sampling_resumes_on_a_cpu_that_comes_back(offline_at_the_start, spawn, cleanup):
    online = pathlib.Path("/sys/devices/system/cpu/cpu1/online")
    cleanup.callback(online.write_text, "1")
    online.write_text("0" if offline_at_the_start else "1")
    target = spawn("sh", "-c", "read line; exec taskset -c 1 $0 1500", spinner("first"))
    with Recorder("-F", RATE_HZ, "-p", target.pid) as recording:
        links = bench.bpf_objects(recording.pid, "link").keys()
        online.write_text("0")
        online.write_text("1")
        wait_until(lambda: bench.bpf_objects(recording.pid, "link").keys() - links, "a new perf event")
        assert target.wait() == 0
    spun = recording.stacks("--measure", "time").of("first")
    assert_near(spun.total(), 1500e3, rel=0.4)
    assert spun.without("[lost]").share("main", "spin_first") > 0.8
