"""A walk that stops early says why, in the summary and in /metrics."""

import pathlib

import pytest

from harness import ARCH, record, wait_until, workloads
from harness.agents import Agent

EVENT = "tracepoint:syscalls:sys_enter_getppid"
pytestmark = pytest.mark.skipif(ARCH != "x86_64", reason="the workload is written in x86-64's assembly")


def program():
    return workloads.build("native/dead_ends.c", "-fno-optimize-sibling-calls")


@pytest.mark.parametrize("reason, advice", [
    ("unsupported_rule", "dead_ends; build with"),
    ("wrong_rule", "dead_ends; build with"),
    ("unreadable", "paged out"),
    ("generated_code", "keeps no frame pointer"),
])
def test_the_summary_counts_the_reason_and_advises_on_it(reason, advice):
    recording = record("-e", EVENT, "--", program(), reason)
    assert recording.stacks().under("[incomplete]", "call_kernel").total() == 100
    assert f"\n  stopped early: {reason} 100\n" in recording.stderr
    assert advice in recording.stderr


def test_a_32_bit_program_that_is_asleep_already(spawn):
    sleeper = spawn(workloads.build("native/sleeper_32_bit.S", "-m32", "-nostdlib", "-static"))
    wait_until(lambda: ") S " in pathlib.Path(f"/proc/{sleeper.pid}/stat").read_text())
    recording = record("-e", "offcpu", "-d", "200ms", "-p", sleeper.pid)
    assert recording.stacks().under("[incomplete]").total() >= 100_000
    assert "stopped early: 32_bit 1\n" in recording.stderr and "build with" not in recording.stderr


def test_the_agent_counts_it_too(tmp_path, spawn):
    target = spawn(program(), "wrong_rule").wait_for("ready")
    with Agent(tmp_path / "store", "-e", EVENT, "-p", f"{target.pid},{spawn('cat').pid}") as agent:
        target.wait(input="go\n")
        agent.settle()
        counts = {name: value for name, value in agent.metrics().items() if "incomplete" in name and value}
    assert counts == {f'hearth_incomplete_stacks_total{{event="{EVENT}",reason="wrong_rule"}}': 100}
