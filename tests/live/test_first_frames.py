"""A stack that a program made itself is whole at its first frame, and a damaged one is not."""

import re

import pytest

from harness import GUEST, record
from harness.environment import ARCH
from harness.native import ANY, RATE, START, assert_share, build_native, starting, user_calls

MILLISECONDS = 500 if GUEST else 200
TRAMPOLINE = re.compile(r"^__start_?context$|^\[libc\.so|^\[own_stacks\]$")
x86_only = pytest.mark.skipif(ARCH != "x86_64", reason="the workload is x86-64 assembly")


def burning(mode, source="own_stacks.c"):
    program = build_native(source)
    return user_calls(record("-F", RATE, "--", program, mode, MILLISECONDS)).under("burn")


@pytest.mark.guest
@pytest.mark.parametrize("mode", ["context", "context-in-frame"])
def test_makecontext(mode):
    busy = burning(mode)
    assert_share(starting(busy, ANY, "coroutine", "burn").calling(TRAMPOLINE, "coroutine"), busy, share=1)


def test_makecontext_in_a_stripped_static_program():
    program = build_native("own_stacks.c", "-static", "-s")
    stacks = user_calls(record("-F", RATE, "--", program, "context", MILLISECONDS))
    # Halfway through setcontext the thread is on neither stack, and that frame has no caller.
    stacks = stacks.where(lambda stack: stack != ("own_stacks", "[incomplete]", "[own_stacks]"))
    assert_share(stacks.whole(), stacks, share=1)
    assert len(stacks.most_common(1)[0][0]) == len(("process", "trampoline", "coroutine", "burn"))


@pytest.mark.guest("arm64")
@pytest.mark.parametrize("mode", ["zero", "filler"])
def test_a_first_frame_with_no_return_address(mode):
    busy = burning(mode)
    assert_share(starting(busy, "coroutine", "burn"), busy, share=1)


@pytest.mark.guest("arm64")
def test_an_overwritten_return_address_is_no_first_frame():
    busy = burning("overwritten")
    assert_share(starting(busy, "[incomplete]", "overwritten", "burn"), busy, share=1)


@pytest.mark.parametrize("place", ["in-main", "in-thread", "after-fork", "in-coroutine"])
def test_a_zeroed_return_address_under_a_large_frame_is_no_first_frame(place):
    busy = burning(f"zeroed-{place}", "false_starts.c")
    assert_share(starting(busy, "[incomplete]", "zeroed", "burn"), busy, share=1)


@x86_only
@pytest.mark.parametrize("function", ["stray_pointer", "replaced"])
def test_a_pointer_to_other_code_is_no_first_frame(function):
    busy = burning(function, "false_starts.c")
    assert_share(starting(busy, "[incomplete]", function, "burn"), busy, share=1)


@x86_only
def test_a_handler_with_a_restorer_of_its_own_is_no_coroutine():
    busy = burning("signalled", "false_starts.c")
    assert_share(starting(busy, *START, "signalled").under("handler"), busy, share=1)


@x86_only
def test_a_breakpoint_on_a_call_hides_no_caller():
    # A displaced step makes the call from the program's entry point, which is then the caller for a moment.
    commands = ["set displaced-stepping off", "break *direct_call", "break *indirect_call", "run", "continue",
                "continue"]
    gdb = ["gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands), "--args"]
    recording = record("-F", RATE, "--", *gdb, build_native("false_starts.c"), "probed", MILLISECONDS)
    busy = user_calls(recording).under("burn")
    assert_share(starting(busy, *START, "probed", "burn"), busy, share=1)


def test_a_child_of_clone():
    busy = burning("clone")
    assert_share(starting(busy, ANY, "child_main", "burn"), busy, share=1)


def test_a_fiber_of_boost():
    program = build_native("fiber.cpp", "-lboost_context")
    busy = user_calls(record("-F", RATE, "--", program, MILLISECONDS)).under("burn")
    assert_share(starting(busy, "make_fcontext"), busy, share=1)


def test_a_fiber_of_ruby():
    script = "Fiber.new { 5_000_000.times { |i| i.to_s } }.resume"
    stacks = user_calls(record("-F", RATE, "--", "ruby", "-e", script))
    in_fiber = stacks.under("block in <main>").without("__libc_start_main")
    assert_share(in_fiber.whole(), in_fiber, at_least=100)
