"""What hearth does on a kernel that lacks a feature gives the same answers.

Here the features are left unused on a kernel that has them, in the mixes of kernels that no guest has. The
older tree of mappings and the older block tracepoints cannot be forced, and run only in the 5.10 guest.
"""

import re

import pytest

import test_disk
import test_faults
import test_probes
import test_tcp
import test_time_native
import test_unusual_tables
import test_waits
from harness import Recorder, hearth, java, jdks, record, tolerance, wait_until
from harness.agents import Agent, Worker
from harness.doctor import machine_report
from harness.truth import RATE_HZ, known, spinner

BEFORE_6_3 = ["sched-exit", "uprobe-sessions", "uprobe-sets", "socket-tracepoints"]
BEFORE_5_18 = [*BEFORE_6_3, "growing-hashes", "dynptrs", "switch-state"]
BASIC_BUILD = ["pointer-arguments", "atomics", "loops", "typed-tasks", "task-storage"]
MIXES = {
    "5.10": [*BEFORE_5_18, *BASIC_BUILD, "cookies", "snprintf"],
    "5.15": [*BEFORE_5_18, "loops"],
    # Red Hat's later releases have newer BPF under an older scheduler, and then the rest.
    "early-rhel-9": BEFORE_5_18,
    "late-rhel-9": ["sched-exit", "switch-state"],
}


@pytest.fixture(params=["5.10", "5.15", "early-rhel-9", pytest.param("late-rhel-9", marks=pytest.mark.full)])
def mix(request, monkeypatch):
    monkeypatch.setenv("HEARTH_WITHOUT", ",".join(MIXES[request.param]))
    return request.param


def fallbacks(report):
    return dict(re.findall(r"fallback +(\S+) \((\w+)\)", report.stdout))


def test_the_doctor_lists_the_fallbacks_in_use(monkeypatch):
    monkeypatch.setenv("HEARTH_WITHOUT", ",".join(MIXES["5.15"]))
    listed = fallbacks(hearth("doctor"))
    assert all(listed[name] == "missing" for name in MIXES["5.15"])
    assert listed.keys() >= set(BASIC_BUILD)


@pytest.mark.parametrize("missing", [
    pytest.param([*MIXES["5.10"], "maple-tree", "bio-first"], id="5.10",
                 marks=pytest.mark.guest_only("5.10")),
    pytest.param(BEFORE_6_3, marks=pytest.mark.guest_only("6.1", "arm64"), id="6.1"),
    pytest.param(["sched-exit", "uprobe-sessions"], marks=pytest.mark.guest_only("6.12"), id="6.12"),
])
def test_each_feature_is_found_where_it_is(missing):
    assert fallbacks(machine_report()) == dict.fromkeys(missing, "missing")


@pytest.mark.parametrize("name", ["lops", "maple-tree"])
def test_only_what_has_a_fallback_here_can_be_left_unused(name, monkeypatch, tmp_path):
    monkeypatch.setenv("HEARTH_WITHOUT", name)
    assert f"'{name}'" in hearth("record", "-o", tmp_path / "r.pb.gz", "--", "true", status=2).stderr


def test_a_crowd_of_threads(mix, spawn):
    crowd = test_waits.record_crowd()
    test_waits.test_cpu_offcpu_and_runq_add_up_to_each_threads_elapsed_time(crowd)
    test_waits.test_sleep_time_is_within_two_percent_and_never_above_elapsed(crowd)
    test_waits.test_switches_equal_the_kernels_counts(crowd)
    test_waits.test_a_wakers_stack_stands_above_the_sleepers(crowd)


def test_a_storm_of_waits(mix):
    test_waits.test_one_long_wait_among_many_short_ones_keeps_both_totals(test_waits.storm(rounds=100_000))


def test_page_faults(mix, disk_path):
    test_faults.test_counts_kinds_and_bytes_equal_the_kernels(disk_path)


def test_block_io(mix, disk_path):
    test_disk.test_direct_io_has_exact_counts_bytes_and_device(disk_path)


def test_sockets(mix):
    traffic = record("-e", "tcp", "--", known("tcp"), "127.0.0.1", test_tcp.CONNECTIONS, 6)
    test_tcp.test_connects_have_their_peer_result_and_time(traffic, "127.0.0.1")
    test_tcp.test_calls_and_bytes_by_every_system_call(traffic)


def test_uprobes_and_tracepoints(mix):
    test_probes.test_hits_are_exact()


def test_timed_calls(mix):
    test_time_native.test_counts_and_times_of_a_launched_program(["-O2"], None)
    test_time_native.test_a_function_that_ends_in_another_library_and_a_library_function()


def test_copies_of_large_stacks(mix, tmp_path):
    test_unusual_tables.test_huge_frames_before_their_table_is_loaded(3, 400, tmp_path)


def check_whole_stacks(spawn):
    jvm = spawn(*jdks.system().command("Shares", "-Xbatch"), 0).wait_for("warm")
    native = spawn(spinner("first"), 10**6)
    sleeper = spawn(known("scheduler"), "sleep").wait_for("ready")
    wait_until(lambda: test_waits.asleep(sleeper))
    java.cache_mapped_files(jvm.pid)
    pids = f"{jvm.pid},{native.pid},{sleeper.pid}"
    with Recorder("-e", "cpu,offcpu", "-F", RATE_HZ, "-p", pids) as recording:
        java.wait_for_cpu(jvm.pid, tolerance(0.5, 2))
        java.wait_for_cpu(native.pid, tolerance(0.1, 0.5))
    # Ticks that never came were never walked. A wait may be lost too, if the kernel skips the switch to it.
    assert re.search(r"^cpu: .*; (0 lost|\S+ lost \(throttled \S+\));", recording.stderr, re.MULTILINE)
    cpu = recording.stacks("-e", "cpu").without("[lost]")
    for name, root, frames in (("java", "JavaMain", ["Shares.main", "Shares.round"]),
                               ("first", "_start", ["main", "spin_first"])):
        stacks = cpu.of(name)
        assert stacks.whole().total() >= 0.99 * stacks.total(), stacks
        # The JVM's other threads wake by the clock, so their share grows as the machine slows.
        working = stacks.whole().under(root)
        assert working.under(*frames).total() >= max(0.8 * working.total(), 50), stacks
    asleep = recording.stacks("-e", "offcpu").of("scheduler").under("sleep_until_told")
    assert asleep and asleep.whole().under("perform", re.compile("pipe_read")) == asleep


def test_native_java_and_sleeping_stacks_are_whole(mix, spawn):
    check_whole_stacks(spawn)


@pytest.mark.guest_only("5.10")
@pytest.mark.usefixtures("steady_clock")
def test_stacks_are_whole_on_the_oldest_kernel(spawn):
    check_whole_stacks(spawn)


@pytest.mark.guest_only("5.10")
@pytest.mark.usefixtures("steady_clock")
def test_the_agent_records_the_whole_of_the_oldest_kernel(tmp_path, cleanup):
    worker = cleanup.enter_context(Worker())
    java.cache_mapped_files(worker.pid)
    with Agent(tmp_path / "store", "-a", "-F", RATE_HZ, interval="2s") as agent:
        def work():
            worker.do("spin", 500)
            worker.do("touch", 100)
            agent.settle()
            # Beside the programs for faults, the ticks of a moment in which QEMU did not run count as lost.
            return {event: agent.query("-e", event).of("orders").without("[lost]")
                    for event in ("cpu", "offcpu", "faults")}

        # The agent has a machine's tables to build first, and a wait keeps the stack that it began with.
        worker.do("spin", 200)
        agent.settle()
        agent.settle()
        first, both = work(), work()
        for event, stacks in both.items():
            added = stacks.total() - first[event].total()
            assert stacks.whole().total() - first[event].whole().total() >= 0.99 * added > 0, (event, stacks)
            assert stacks.under("_start", "main"), (event, stacks)
        assert agent.query("-e", "offcpu").of("kthreadd").under("ret_from_fork", "kthreadd")
        agent.finish()
    assert "refused" not in agent.stderr
