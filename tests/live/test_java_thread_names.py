"""A sample carries the name that its Java thread had at that moment."""

import pytest

from harness import GUEST, Recorder, java, jdks, wait_until
from harness.agents import Agent

NAMES = {"Renaming.bake": "bake", "Renaming.brew": "brew-é", "Renaming.boil": "boil-日本"}


def start(spawn, jdk, renamer, *flags):
    return spawn(*jdk.command("Renaming", *flags), renamer, 5).wait_for("warm")


def assert_named_by_job(stacks):
    """Those from before hearth has found the thread's object share one name."""
    for method, name in NAMES.items():
        jobs = stacks.under(method)
        named = jobs.where(lambda stack: stack[1] == "a-pool-with-a-long-name-" + name)
        assert named.total() > 0.8 * jobs.total() > 0, jobs - named


def check_recording(process):
    with Recorder("-p", process.pid, "-e", "cpu,offcpu", "-F", 199) as recording:
        java.wait_for_cpu(process.pid, 1.5)
    assert_named_by_job(recording.stacks("--threads", "-e", "cpu"))
    assert_named_by_job(recording.stacks("--threads", "-e", "offcpu", "--measure", "count"))


@pytest.mark.parametrize("renamer", ["self", "other"])
@pytest.mark.parametrize("jdk", jdks.every())
def test_a_worker_that_is_renamed_for_each_short_job(spawn, jdk, renamer):
    check_recording(start(spawn, jdk, renamer))


@pytest.mark.full
@pytest.mark.parametrize("flag", ["-XX:+UseZGC", "-XX:+UseShenandoahGC", "-XX:+UseParallelGC",
                                  "-XX:-UseCompressedOops", "-XX:+UseCompactObjectHeaders"])
@pytest.mark.parametrize("jdk", jdks.every(since=25))
def test_with_each_layout_of_the_heap(spawn, jdk, flag):
    check_recording(start(spawn, jdk, "self", flag))


@pytest.mark.guest("6.1", "arm64")
def test_the_agent_within_one_window(spawn, tmp_path):
    process = start(spawn, jdks.system(), "other")
    with Agent(tmp_path / "store", "-e", "cpu", "-F", 199, "-p", process.pid, interval="10m") as agent:
        java.wait_for_cpu(process.pid, 6 if GUEST else 2)
        assert_named_by_job(agent.finish().query("--threads"))


@pytest.mark.full
def test_a_thread_that_is_renamed_while_it_sleeps(spawn, tmp_path):
    process = spawn(*jdks.system().command("RenamedAsleep")).wait_for("started")
    with Agent(tmp_path / "store", "-e", "offcpu", "-p", process.pid, interval="1s") as agent:
        def names():
            stacks = agent.query("-e", "offcpu", "--threads").under("RenamedAsleep.lastNap")
            return {stack[1] for stack in stacks}

        agent.settle()
        process.send()
        assert wait_until(names, "the last nap") == {"a-sleeper-with-its-old-name"}
        process.send()
        wait_until(lambda: "a-sleeper-with-its-new-name" in names(), "the new name")
