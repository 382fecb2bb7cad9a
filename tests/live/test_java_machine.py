"""JVMs under -a, which only a guest may run."""

import signal

import pytest

from harness import Recorder, java, jdks


def run_for_a_second(process):
    process.signal(signal.SIGCONT)
    java.wait_for_cpu(process.pid, 1)
    process.signal(signal.SIGSTOP)


@pytest.mark.guest_only("6.12")
def test_all_takes_a_running_jvm_and_one_that_starts_later(spawn):
    command = jdks.system().command("Shares", "-Xint", "-XX:+UseSerialGC", "-XX:-UsePerfData")
    old = spawn(*command, 0).wait_for("warm")
    # An emulated machine has no CPU to spare, so each runs only while it is wanted.
    old.signal(signal.SIGSTOP)
    with Recorder("-a", "-F", 99) as recording:
        run_for_a_second(old)
        new = spawn(*command, 2).wait_for("warm")
        new.signal(signal.SIGSTOP)
        java.wait_until_taken_in(recording, "/libjvm.so")
        run_for_a_second(new)
    stacks = java.walked(recording, "--pids", "--threads")
    running, later = (stacks.of(f"java-{process.pid}") for process in (old, new))
    for own, depth in ((running, 0), (later, 2)):
        chain = ["call_stub", "Shares.main", *["Shares.descend"] * (depth + 1), "Shares.round"]
        assert own.calling(*chain).under("main", "JavaMain").total() > 30, own
    assert running.whole().total() >= 0.95 * running.total(), running - running.whole()
    assert later.under("Threads::create_vm", "java.lang.System.initPhase1"), later
