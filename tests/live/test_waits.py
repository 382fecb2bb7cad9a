"""offcpu, runq, wall, wakeup and switches, against the kernel's own account of each thread."""

import json
import os
import pathlib
import re
import time

import pytest

from harness import GUEST, Cgroup, Recorder, assert_near, record, tolerance, wait_until
from harness.agents import Worker
from harness.truth import RATE_HZ, known

# Six threads: two spinners and a napper share one CPU, a sleeper moves between CPUs, and one feeds another.
CROWD = {"spinner-1": "spin_until_finished", "spinner-2": "spin_until_finished", "napper": "take_naps",
         "mover": "nap_and_move", "producer": "produce", "consumer": "consume"}
NAPS = 30
# Any code's first run may have to wait for its page, or for the lock of the mappings.
PAGE_FAULT = re.compile("page_fault")


def record_crowd():
    return record("-F", RATE_HZ, "--exact", "-e", "wall,wakeup,switches",
                  "--", known("scheduler"), "crowd", NAPS)


@pytest.fixture(scope="module")
def crowd():
    return record_crowd()


def by_thread(recording, event, *view):
    stacks = recording.stacks("-e", event, "--threads", *view)
    return {thread: stacks.under(thread, function) for thread, function in CROWD.items()}


@pytest.mark.guest
def test_cpu_offcpu_and_runq_add_up_to_each_threads_elapsed_time(crowd):
    totals_us = {thread: stacks.total() for thread, stacks in by_thread(crowd, "wall").items()}
    if GUEST:
        # QEMU runs two busy CPUs in turn, and each loses ticks. So the thread's clock stands in for them.
        for thread, sampled in by_thread(crowd, "cpu", "--measure", "time").items():
            totals_us[thread] += crowd.truth[thread]["cpu_us"] - sampled.total()
    for thread, total_us in totals_us.items():
        assert_near(total_us, crowd.truth[thread]["elapsed_us"], thread, rel=tolerance(0.03))


@pytest.mark.guest
def test_sleep_time_is_within_two_percent_and_never_above_elapsed(crowd):
    blocked = by_thread(crowd, "offcpu")
    for thread in ("napper", "producer", "consumer"):
        truth_us = crowd.truth[thread]["blocked_us"]
        assert_near(blocked[thread].total(), truth_us, thread, rel=tolerance(0.02))
    assert 0 < blocked["mover"].total() <= crowd.truth["mover"]["elapsed_us"]
    naps = blocked["napper"].under("hrtimer_nanosleep")
    assert naps.whole() == naps
    assert_near(naps.total(), crowd.truth["napper"]["blocked_us"], rel=tolerance(0.02))


@pytest.mark.guest
def test_runnable_and_blocked_are_told_apart(crowd):
    blocked, runnable = by_thread(crowd, "offcpu"), by_thread(crowd, "runq")
    for thread in ("spinner-1", "spinner-2"):
        truth = crowd.truth[thread]
        assert truth["runq_us"] > 0.3 * NAPS * 50_000
        assert_near(runnable[thread].total(), truth["runq_us"], rel=tolerance(0.05))
        # A spinner blocks only to move to its CPU.
        assert blocked[thread].without(re.compile("sched_setaffinity")).without(PAGE_FAULT) == {}
    assert crowd.stacks("-e", "wall").processes() == {"scheduler"}


@pytest.mark.guest
def test_switches_equal_the_kernels_counts(crowd):
    switches = crowd.stacks("-e", "switches", "--threads")
    for thread, function in CROWD.items():
        for kind in ("voluntary", "involuntary"):
            of_thread = switches.under(thread, "perform").ending(f"[{kind}]")
            # The workload reads its counts between perform's start and the function's.
            assert of_thread.under(function).total() <= crowd.truth[thread][kind] <= of_thread.total(), thread
    waits = by_thread(crowd, "offcpu", "--measure", "count")
    assert waits["napper"].under("hrtimer_nanosleep").total() == NAPS


@pytest.mark.guest
def test_a_timer_is_the_waker_never_the_spinner_it_interrupted(crowd):
    naps = by_thread(crowd, "wakeup")["napper"].under("hrtimer_nanosleep")
    assert_near(naps.total(), crowd.truth["napper"]["blocked_us"], rel=tolerance(0.02))
    # A host's kernel may run no program in some of its own tasks, nor in an interrupt of one. The guests' do.
    seen = naps if GUEST else naps.where(lambda stack: stack[-2:] != ("--", "[unknown]"))
    assert seen.calling("--", "[interrupt]").under("--", "hrtimer_wakeup") == seen
    assert seen.total() > 0.5 * naps.total()
    assert naps.under("--", re.compile("^spin")) == {}


@pytest.mark.guest
def test_a_wakers_stack_stands_above_the_sleepers(crowd):
    waits = by_thread(crowd, "wakeup")["consumer"]
    assert_near(waits.total(), crowd.truth["consumer"]["blocked_us"], rel=tolerance(0.02))
    assert waits.without(PAGE_FAULT).share("consume", re.compile("pipe_read"), "--", "produce") > 0.98


def test_a_waker_outside_the_target_gives_its_name_and_kernel_stack(spawn):
    sleeper = spawn(known("scheduler"), "sleep").wait_for("ready")
    with Recorder("-e", "wakeup", "-p", sleeper.pid) as recording:
        spawn("dd", "if=/dev/zero", "bs=1", "count=1", stdout=sleeper.popen.stdin).wait()
        sleeper.wait()
    woken = recording.stacks("--annotate").under("sleep_until_told", "--", "dd")
    assert woken.under("--", re.compile("pipe_write")).total() > 0
    for stack in woken:
        assert all(frame.endswith("_[k]") or frame == "dd" for frame in stack[stack.index("--") + 1:]), stack


def asleep(process):
    """True once every thread of the process is blocked."""
    threads = pathlib.Path(f"/proc/{process.pid}/task")
    return all(") S " in path.read_text() for path in threads.glob("*/stat"))


@pytest.mark.guest
def test_a_thread_that_sleeps_throughout_is_charged_to_every_window(spawn):
    sleeper = spawn(known("scheduler"), "sleep").wait_for("ready")
    wait_until(lambda: asleep(sleeper))
    recording = record("-e", "offcpu", "-d", "3s", "-p", sleeper.pid)
    stacks = recording.stacks()
    for waiting in (stacks.under("perform", "sleep_until_told"), stacks.under("_start", "main")):
        assert_near(waiting.whole().total(), recording.duration_us, rel=tolerance(0.02))
    for side in ("--to", "--from"):
        half_us = recording.stacks(side, "1500ms").under("sleep_until_told").total()
        assert_near(half_us / recording.duration_us, 0.5, abs=0.3)


def storm(*options, rounds):
    return record("-e", "offcpu,runq,wakeup", *options, "--", known("scheduler"), "storm", rounds)


@pytest.fixture(scope="module")
def stormy():
    return storm(rounds=5_000 if GUEST else 100_000)


@pytest.mark.guest("5.10", "6.1", "6.12")
def test_one_long_wait_among_many_short_ones_keeps_both_totals(stormy):
    blocked, truth = stormy.stacks("-e", "offcpu"), stormy.truth
    long_us = truth["long_wait"]["blocked_us"]
    assert_near(blocked.under("ping", "long_wait").total(), long_us, rel=tolerance(0.02))
    # In a wait of microseconds, the line between blocked and runnable is a matter of definition.
    waiting = (blocked + stormy.stacks("-e", "runq")).under("ping")
    assert_near(waiting.under("short_wait").total(), truth["short_waits_us"], rel=tolerance(0.15, 0.3))


def test_sampled_stacks_keep_the_count_and_the_summary_says_so(stormy):
    waits = stormy.stacks("-e", "offcpu", "--measure", "count").under("ping").total()
    assert waits == pytest.approx(stormy.truth["ping"]["voluntary"], rel=0.05, abs=50)
    assert "--exact" in stormy.stderr


def test_the_longest_wait_is_listed_first_with_its_thread_stack_and_waker(stormy):
    waits = json.loads(stormy.report("--format", "waits", "--json", "--where", "thread=ping"))
    assert waits[0]["thread"] == "ping"
    assert "long_wait" in waits[0]["stack"] and "pong" in waits[0]["waker"]
    assert_near(waits[0]["duration_ms"], stormy.truth["long_wait"]["blocked_us"] / 1000, rel=0.02)


def test_a_filter_finds_the_longest_waits_of_a_stack_whose_waits_are_the_shortest():
    recording = record("-e", "offcpu", "--", known("pool"))
    stalls = json.loads(recording.report("--format", "waits", "--json", "--include", "^stall$"))
    assert len(stalls) == 5
    assert all(wait["duration_ms"] > 79 and "stall" in wait["stack"] for wait in stalls)
    assert sum(wait["waker"][0] == "[interrupt]" for wait in stalls) >= 3


def test_a_frozen_thread_is_in_the_state_that_the_kernel_shows(spawn):
    sleeper = spawn(known("scheduler"), "sleep").wait_for("ready")
    spinner = spawn(known("scheduler"), "spin", 60_000)
    with Cgroup("freezer", version=1) as group:
        group.add(sleeper.pid)
        group.add(spinner.pid)
        wait_until(lambda: asleep(sleeper) and len(os.listdir(f"/proc/{spinner.pid}/task")) == 2)
        state = group.path / "freezer.state"
        try:
            with Recorder("-e", "offcpu", "-p", f"{sleeper.pid},{spinner.pid}") as recording:
                state.write_text("FROZEN")
                wait_until(lambda: state.read_text() == "FROZEN\n")
                time.sleep(0.15)
        finally:
            state.write_text("THAWED")
    frozen = recording.stacks("--where", "state=uninterruptible")
    assert frozen.under("spin_for_a_while").total() >= 100_000
    assert frozen.under("sleep_until_told").total() >= 100_000


@pytest.mark.guest("5.10", "6.1")
def test_the_threads_of_a_process_that_is_moved_into_the_cgroup_lose_nothing(cgroup):
    with Worker() as worker, Recorder("-e", "offcpu,switches", "--exact", "--cgroup", cgroup) as recording:
        cgroup.add(worker.pid)
        rounds = worker.do("switch", 50)
    assert recording.stacks("-e", "switches").under("echo").total() > 0 < rounds
    assert recording.stacks("-e", "switches").under("[lost]") == {}


def test_exact_takes_every_stack():
    recording = record("-e", "switches", "--exact", "--", known("costs"), "switch", 40_000)
    switches = recording.stacks().under("main").ending("[voluntary]")
    assert switches.under("ping").total() <= recording.truth["caller"]["voluntary"] <= switches.total()
    assert "--exact" not in recording.stderr


@pytest.mark.parametrize("option, kept, dropped", [
    (["--min-wait", "150ms"], {"one_long_nap": "long", "wait_uninterruptibly": "stuck"}, "brief_naps"),
    (["--state", "uninterruptible"], {"wait_uninterruptibly": "stuck"}, "one_long_nap"),
])
def test_narrowing(option, kept, dropped):
    recording = record("-e", "offcpu", *option, "--", known("scheduler"), "kinds", 600)
    stacks = recording.stacks()
    assert stacks.under(dropped, re.compile("nanosleep")) == {}
    for function, thread in kept.items():
        truth_us = recording.truth[thread]["blocked_us"]
        assert_near(stacks.under(function).total(), truth_us, rel=0.1)


@pytest.mark.guest("5.10", "6.1", "6.12")
def test_waiting_under_a_cpu_limit_is_marked_throttled():
    with Cgroup("cpu") as group:
        group.limit_cpu(10_000)
        enter = f'echo $$ >{group}/cgroup.procs && exec "$0" "$@"'
        recording = record("-e", "runq,offcpu", "--", "sh", "-c", enter, known("scheduler"), "spin", 150)
    truth = recording.truth["spinner"]
    waiting = recording.stacks("-e", "runq").under("spin_for_a_while")
    assert_near(waiting.total(), truth["elapsed_us"] - truth["cpu_us"], rel=tolerance(0.05))
    assert waiting.share("[throttled]") > 0.5
    assert recording.stacks("-e", "offcpu").under("spin_for_a_while").total() == 0


def test_waiting_for_a_busy_cpu_is_not_marked_throttled(crowd):
    assert crowd.stacks("-e", "runq").under("[throttled]") == {}
