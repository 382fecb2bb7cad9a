"""The timeline, against threads that log their own sleeps and spins."""

import collections
import json
import os
import statistics
import sys

import pytest

from harness import Cgroup, Process, Recorder, assert_near, hearth, record, tolerance, wait_until, workloads
from harness.traces import trace_of
from harness.truth import RATE_HZ, known

MS = 10**6
ROUNDS = 20
NAP_NS, STALL_NS = 10 * MS, 50 * MS
# The kernel's fast clock and the workload's are read apart.
SLACK_NS = 100_000


def record_rounds(events, *options, **keywords):
    recording = record("-F", RATE_HZ, "-e", events, *options, "--", known("timeline"), "rounds", ROUNDS,
                       **keywords)
    return recording, trace_of(recording)


@pytest.fixture(scope="module")
def rounds():
    return record_rounds("wall,wakeup")


def is_within(start_ns, end_ns, span):
    return span[0] - SLACK_NS <= start_ns and end_ns <= span[1] + SLACK_NS


def naps_of(trace):
    return [each for each in trace.lane("actor").blocked_in("take_nap")
            if "hrtimer_nanosleep" in each.frames()]


def check_naps(recording, trace):
    """A thread that is preempted as it lies down may sleep for less, or not at all."""
    naps = naps_of(trace)
    assert ROUNDS * 0.75 <= len(naps) <= ROUNDS
    spans = [[span for span in recording.truth["naps"] if is_within(each.start_ns, each.end_ns, span)]
             for each in naps]
    assert all(len(each) == 1 for each in spans)
    assert statistics.median(nap.start_ns - span[0] for nap, (span,) in zip(naps, spans)) < NAP_NS / 4
    assert_near(statistics.median(each.duration_ns for each in naps), NAP_NS, rel=tolerance(0.1))


def check_wakers(recording, trace):
    """The kernel skips the program for some wakings, whose waker is then not known. None may be wrong."""
    assert {each.args.get("waker") for each in naps_of(trace)} <= {"[interrupt]", None}
    waits = [each for each in trace.lane("listener").blocked_in("await_poke")
             if "waker" in each.args and any("pipe_read" in frame for frame in each.frames())]
    assert len(waits) >= ROUNDS * 0.75
    for each in waits:
        assert (each.args["waker"], each.args["waker_tid"]) == ("actor", trace.lane("actor").tid)
        assert any(is_within(each.end_ns, each.end_ns, span) for span in recording.truth["pokes"])
    return waits


@pytest.mark.guest
def test_sleeps_and_their_wakers_are_where_the_threads_saw_them(rounds):
    recording, trace = rounds
    check_naps(recording, trace)
    waits = check_wakers(recording, trace)
    assert sum("poke" in each.frames("waker_stack") for each in waits) >= ROUNDS * 0.75
    assert any(each.args.get("waker") == "[interrupt]" for each in naps_of(trace))
    arrows = {each.time_ns: (each.waker.name, each.woken.name) for each in trace.arrows}
    assert {arrows[each.end_ns] for each in waits} == {("actor", "listener")}
    assert all(lane.has_no_gaps() for lane in trace.lanes.values())


def test_each_threads_slices_cover_its_life(rounds):
    recording, trace = rounds
    assert {lane.name for lane in trace.lanes.values()} == {"timeline", "actor", "listener", "bystander"}
    assert trace.processes == {recording.truth["pid"]: "timeline"}
    (born_ns, died_ns), = recording.truth["life"]
    main, actor = trace.lane("timeline").slices, trace.lane("actor").slices
    assert main[0].start_ns < actor[0].start_ns < born_ns and died_ns < actor[-1].end_ns + SLACK_NS
    assert actor[0].kind == "runnable"
    assert not any(each.kind == "lost" for lane in trace.lanes.values() for each in lane.slices)


def test_spins_are_running_or_runnable_and_have_their_samples(rounds):
    recording, trace = rounds
    actor, spins = trace.lane("actor"), recording.truth["spins"]
    running_ns = sum(max(0, min(each.end_ns, end_ns) - max(each.start_ns, start_ns))
                     for each in actor.slices if each.kind == "running" for start_ns, end_ns in spins)
    assert_near(running_ns, recording.truth["spun_ns"], rel=tolerance(0.1))
    ticks = [each for each in actor.ticks if "compute" in each.frames()]
    assert len(ticks) == recording.stacks("-e", "cpu").under("compute").total() > 0
    assert all(any(is_within(each.start_ns, each.end_ns, span) for span in spins) for each in ticks)
    assert sum(actor.at(each.start_ns).kind == "running" for each in ticks) >= 0.9 * len(ticks)


def check_totals(recording, trace, *threads):
    for event, kind in (("offcpu", "blocked"), ("runq", "runnable")):
        # A wait whose program the kernel skipped is counted under no thread.
        lost_us = recording.stacks("-e", event).under("[lost]").total()
        for lane in map(trace.lane, threads):
            total_us = recording.stacks("-e", event, "--where", f"tid={lane.tid}").total()
            # Folded text rounds each stack, and a trace each slice.
            assert abs(lane.time_ns(kind) / 1000 - total_us) < 200 + len(lane.slices) / 8 + lost_us


def test_the_slices_add_up_to_the_totals_of_offcpu_and_runq(rounds):
    check_totals(*rounds, "actor", "listener", "bystander")


@pytest.mark.parametrize("events, without", [("offcpu", ""), ("runq", ""), ("wall", "task-storage")])
def test_any_event_of_waits_gives_all_states_and_the_wakers_threads(events, without):
    recording, trace = record_rounds(events, env={"HEARTH_WITHOUT": without})
    check_naps(recording, trace)
    check_wakers(recording, trace)
    # It shares its CPU with the actor.
    assert trace.lane("bystander").time_ns("runnable") > 0.9 * recording.truth["spun_ns"]


@pytest.mark.parametrize("options", [(), pytest.param(("--exact",), marks=pytest.mark.full)], ids=str)
def test_one_long_wait_among_100000_short_ones_is_kept(options):
    recording = record("-e", "wall", *options, "--", known("timeline"), "storm", 100_000)
    trace = trace_of(recording)
    ping, pong = trace.lane("ping"), trace.lane("pong")
    stall = max(pong.blocked_in("stall_once"), key=lambda each: each.duration_ns)
    assert is_within(stall.start_ns, stall.end_ns, recording.truth["stall"][0])
    assert stall.duration_ns > STALL_NS / 2
    stalled = ping.at(stall.end_ns - MS)
    assert stalled.kind == "blocked" and "await_poke" in stalled.frames() and stalled.args["waker"] == "pong"
    assert sum(each.args.get("slices", 1) for each in ping.slices + pong.slices) > 400_000
    assert len(ping.slices) + len(pong.slices) <= 200_000
    assert ping.has_no_gaps() and pong.has_no_gaps()
    check_totals(recording, trace, "ping", "pong")
    assert "ring_full" not in recording.stderr and "The timeline lacks" not in recording.stderr


SLEEPER_AND_SPINNER = """
import ctypes, threading
def spin():
    ctypes.CDLL(None).prctl(15, b"spinner")
    print("ready", flush=True)
    while True:
        pass
threading.Thread(target=spin, daemon=True).start()
input()
"""


def test_threads_that_sleep_or_spin_throughout_have_their_slices():
    with Process(sys.executable, "-c", SLEEPER_AND_SPINNER) as target:
        target.wait_for("ready")
        wait_until(lambda: "pipe" in open(f"/proc/{target.pid}/wchan").read(), "the main thread to sleep")
        recording = record("-e", "wall", "-d", "600ms", "-p", target.pid)
    trace = trace_of(recording)
    (sleep,) = trace.lanes[target.pid].slices
    assert sleep.kind == "blocked" and "waker" not in sleep.args and "py::<module>" in sleep.frames()
    charged_us = recording.stacks("-e", "offcpu").under("py::<module>").total()
    assert_near(sleep.duration_ns / 1000, charged_us, rel=0.05)
    spinner = trace.lane("spinner")
    assert spinner.has_no_gaps()
    for lane in (spinner, trace.lanes[target.pid]):
        assert lane.slices[-1].end_ns - lane.slices[0].start_ns > 0.6 * recording.duration_us * 1000


def test_a_waker_outside_the_target_is_named():
    with Process("cat") as target, Recorder("-e", "offcpu", "-p", target.pid) as recording:
        for word in ("one", "two"):
            wait_until(lambda: "pipe" in open(f"/proc/{target.pid}/wchan").read(), "cat to sleep")
            target.send(word)
            target.wait_for(word)
    trace = trace_of(recording)
    assert list(trace.lanes) == [target.pid]
    assert os.getpid() in {each.args.get("waker_pid") for each in trace.lanes[target.pid].slices}


def test_a_wait_under_a_cpu_limit_is_throttled():
    with Cgroup("cpu") as group:
        group.limit_cpu(10_000)
        enter = f'echo $$ >{group}/cgroup.procs && exec "$0" "$@"'
        recording = record("-e", "offcpu", "--", "sh", "-c", enter, known("scheduler"), "spin", 50)
    times_ns = collections.Counter()
    for each in trace_of(recording).lanes.values():
        for part in each.slices:
            times_ns[part.kind] += part.duration_ns
    assert times_ns["throttled"] > times_ns["running"] >= 50 * MS


def test_a_jvms_pauses_have_a_lane():
    with Process(*workloads.java("java/Collects.java", "-XX:+UseSerialGC")) as jvm:
        jvm.wait_for("ready")
        with Recorder("-e", "wall,pause", "-p", jvm.pid) as recording:
            jvm.send("go")
            jvm.wait_for("]]}")
    calls = json.loads(jvm.stdout.splitlines()[-1])["calls"]
    pauses = [each for each in trace_of(recording).lane("[pauses]").slices if "System.gc()" in each.frames()]
    assert len(pauses) == len(calls)
    assert all(is_within(each.start_ns, each.end_ns, span) for each, span in zip(pauses, calls))


def test_a_trace_is_refused_before_recording_without_waits(tmp_path):
    refused = hearth("record", "-o", tmp_path / "cpu.trace.json", "--", "touch", tmp_path / "ran", status=2)
    assert "needs -e wall" in refused.stderr and not list(tmp_path.iterdir())
