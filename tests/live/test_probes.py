"""tracepoint: and uprobe: events count every hit under its caller."""

import pytest

from harness import Recorder, record, workloads
from harness.truth import known


@pytest.mark.guest
def test_hits_are_exact():
    program = known("calls")
    events = [f"uprobe:{program}:probed", "tracepoint:raw_syscalls:sys_enter"]
    recording = record("-e", ",".join(events), "--", program, 500)
    for event in events:
        stacks = recording.stacks("-e", event).whole()
        assert stacks.calling("main", "often", "probed").total() == 500, event
        assert stacks.calling("main", "seldom", "probed").total() == 50, event


def test_a_system_library_may_be_named_briefly():
    assert record("-e", "uprobe:libc:exit", "--", known("calls"), 10).stacks().ending("exit").total() == 1


def test_a_uprobe_counts_only_the_target(spawn):
    program = known("calls")
    spawn(program, 10**12)
    assert record("-e", f"uprobe:{program}:probed", "--", program, 500).stacks().total() == 550


def test_samples_of_a_probed_instruction_belong_to_its_function():
    """The kernel runs that instruction in a page of its own, which is no generated code."""
    program = known("calls")
    recording = record("-F", 4999, "-e", f"cpu,uprobe:{program}:probed", "--", program, 50_000)
    samples = recording.stacks("-e", "cpu")
    assert samples.calling("main", "often", "probed").total() > 100
    assert samples.under("[unknown]") == {} and "generated code" not in recording.stderr


@pytest.mark.guest
def test_another_tools_return_probes_hide_no_caller(spawn):
    program = workloads.build("native/return_probed.c", "-fno-optimize-sibling-calls")
    target = spawn(program).wait_for("ready")
    with Recorder("-e", "tracepoint:syscalls:sys_enter_getppid", "-p", target.pid) as recording:
        target.wait(input="go\n")
    assert recording.stacks().whole().calling("main", "outer", "middle", "inner").total() == 100
