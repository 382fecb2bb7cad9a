"""Stacks that cross between a goroutine's stack and its thread's, in several versions of Go."""

import re
import shutil

import pytest

from harness import GUEST, Recorder, go, record
from harness.java import wait_for_cpu
from harness.native import RATE, assert_share, starting, user_calls

INTO_C = ("main.cross", re.compile(r"^main\._Cfunc_"), "runtime.cgocall", "runtime.asmcgocall")
INTO_GO = ("c_call_back", "goCallback", "crosscall2", "runtime.cgocallback", "runtime.cgocallbackg")


@pytest.fixture(scope="module", params=go.versions())
def program(request):
    return go.build("native/crossings.go", request.param)


def record_mode(program, mode):
    return user_calls(record("-F", RATE, "--", program, mode, 2000 if GUEST else 300))


@pytest.mark.guest("6.1", "arm64")
@pytest.mark.parametrize("mode, chain", [("call", ["c_leaf"]), ("moved", ["c_after_callback", "c_leaf"])])
def test_c_keeps_its_go_callers(program, mode, chain):
    """In the second mode a callback has made the goroutine's stack move."""
    busy = record_mode(program, mode).ending("c_leaf")
    assert_share(starting(busy, "runtime.goexit").calling(*INTO_C, *chain), busy)


@pytest.mark.guest("arm64")
def test_callbacks_keep_the_c_between(program):
    busy = record_mode(program, "callbacks").ending("main.goLeaf")
    right = starting(busy, "runtime.goexit").calling(*INTO_C, *INTO_GO)
    right = right.calling("main.goCallback", *INTO_C[1:], *INTO_GO)
    assert_share(right.where(lambda stack: stack.count("c_call_back") == 2), busy)


@pytest.mark.guest("arm64")
def test_a_callback_from_a_thread_of_c(program):
    busy = record_mode(program, "thread").ending("main.goLeaf")
    assert_share(busy.whole().calling("c_thread_main", *INTO_GO), busy)


@pytest.mark.guest("arm64")
@pytest.mark.parametrize("mode, busy_in, chain", [
    ("clock", re.compile("clock_gettime$"), ["main.cross", "time.Now"]),
    ("system", "runtime.Stack.func1", ["main.cross", "runtime.Stack", "runtime.systemstack"]),
], ids=["vdso", "systemstack"])
def test_the_runtime_on_the_threads_stack(program, mode, busy_in, chain):
    busy = record_mode(program, mode).under(busy_in)
    assert_share(starting(busy, "runtime.goexit").calling(*chain), busy, share=0.97)


@pytest.mark.guest("arm64")
def test_a_call_that_a_signal_handler_has_put_in(program):
    """Preemption enters the runtime in the same way as this panic."""
    busy = record_mode(program, "panic").ending("main.goLeaf")
    chain = ("main.cross", "main.survive", "main.follow", "runtime.sigpanic")
    assert_share(starting(busy, "runtime.goexit").calling(*chain), busy)


@pytest.mark.guest("arm64")
def test_growing_a_stack_is_charged_to_the_function_that_needs_it(program, spawn):
    """With its table loaded first, since these stacks outgrow what is copied for a late walk."""
    growing = spawn(program, "grow", 600_000)
    wait_for_cpu(growing.pid, 0.05)
    with Recorder("-F", RATE, "-p", growing.pid) as recording:
        wait_for_cpu(growing.pid, 2 if GUEST else 0.3)
    busy = user_calls(recording).under("runtime.morestack", "runtime.copystack")
    right = starting(busy, "runtime.goexit").calling("main.cross", "main.growStack")
    # For a few instructions the goroutine's record is between the two stacks.
    assert_share(right.calling("main.growStack", "runtime.morestack", "runtime.newstack"), busy, share=0.97)


@pytest.mark.guest("5.10", "6.1")
@pytest.mark.parametrize("mode, leaf", [("call", "c_leaf"), ("callbacks", "main.goLeaf")])
def test_samples_from_before_the_table_is_loaded(program, mode, leaf, tmp_path):
    """Each copy is a file that hearth has not seen, so its first stacks are copied and walked later."""
    for number in range(8):
        shutil.copy(program, tmp_path / f"copy{number}")
    script = f'for program in {tmp_path}/copy*; do "$program" {mode} {300 if GUEST else 20}; done'
    busy = user_calls(record("-F", 199 if GUEST else 999, "--", "sh", "-c", script)).ending(leaf)
    assert_share(starting(busy, "runtime.goexit").calling(*INTO_C), busy)


def test_a_call_that_blocked_before_the_recording(program, spawn):
    sleeper = spawn(program, "sleep", 600000)
    sleeper.wait_for("ready")
    asleep = user_calls(record("-e", "offcpu", "-d", "300ms", "-p", sleeper.pid)).under("c_sleep")
    assert asleep and starting(asleep, "runtime.goexit").calling(*INTO_C, "c_sleep") == asleep
