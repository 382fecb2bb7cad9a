"""alloc, pause and heap against a JVM's own count of its bytes, and its own log of its safepoints."""

import collections
import json
import re
import signal
import time

import pytest

from harness import ROOT, Recorder, Recording, hearth, jdks, record, wait_until
from harness.agents import Agent
from harness.heaps import Heap, has_breakpoints, stripped_copy
from harness.java import wait_until_taken_in
from harness.receivers import Pyroscope

MIB = 1 << 20
THREAD = "allocator-with-a-long-name"
TO_SAFEPOINT = "[time to safepoint]"
# Each refill is a sample, so small TLABs give enough of them soon.
SMALL_TLABS = ("-XX:TLABSize=128k", "-XX:-ResizeTLAB")
QUICK = "-XX:TieredStopAtLevel=1"
READING_INTERVAL_S = 0.2


def each_collector():
    parameters = []
    for each in jdks.every():
        for collector in ("G1", "Parallel", "Z")[:2 if each.id == "jdk8" else 3]:
            marks = [*each.marks, *[pytest.mark.full] * (collector != "G1")]
            parameters.append(pytest.param(*each.values, collector, marks=marks, id=f"{each.id}-{collector}"))
    return parameters


@pytest.fixture
def heap(cleanup):
    def start(*flags, jdk=None, **options):
        return cleanup.enter_context(Heap(jdk or jdks.system(), *flags, **options))
    return start


def assert_split(stacks, counted, points=3):
    own = stacks.under("Heap.split")
    assert stacks.total() == pytest.approx(counted, rel=0.05), stacks
    shares = [100 * own.calling(*end).total() / own.total()
              for end in (("Heap.orders", "Heap$Order"), ("Heap.arrays", "long[]"))]
    print(f"bytes off by {stacks.total() / counted - 1:.2%}; shares {shares[0]:.1f} and {shares[1]:.1f}")
    assert shares == pytest.approx([75, 25], abs=points), own
    assert own.whole().under("Heap.main").total() >= 0.99 * own.total(), own


def settle_pauses(jvm):
    """Ends any concurrent cycle, and returns how many pauses there have been."""
    jvm.do("gc 1", "dump 1")
    return len(jvm.pauses())


def assert_pauses(report, jvm, before, after, slack_us=0):
    """Returns their times, and the log of them. ZGC may have begun another cycle since `after`."""
    times, count = report("-e", "pause"), report("-e", "pause", "--measure", "count").total()
    logged = jvm.pauses()[before:before + count]
    assert after - before <= count == len(logged), times
    logged_us = sum(pause.total_us for pause in logged)
    print(f"{count} pauses; time off by {times.total() / logged_us - 1:.2%} of {logged_us:.0f} us")
    assert times.total() == pytest.approx(logged_us, rel=0.05, abs=slack_us), times
    return times, logged


@pytest.mark.parametrize("jdk, collector", each_collector())
def test_allocations_and_pauses_agree_with_the_jvm(jdk, collector, heap):
    jvm = heap(f"-XX:+Use{collector}GC", *SMALL_TLABS, jdk=jdk)
    before = settle_pauses(jvm)
    with Recorder("-p", jvm.pid, "-e", "alloc,pause", "--exact") as recording:
        # Arrays that fit in a TLAB, that often do not, and that are larger than a region of G1's.
        counted = jvm.do("dump 5", "split 400 64", "split 400 30000", "split 300 3000000")
        after = settle_pauses(jvm)
    assert_split(recording.stacks("-e", "alloc"), counted)

    # Before JDK 13 hearth has to take the times itself, and a loaded machine can come between the two clocks.
    times, logged = assert_pauses(recording.stacks, jvm, before, after, 0 if jdk.version >= 13 else 20000)
    counts = recording.stacks("-e", "pause", "--measure", "count")
    # Those from before any cycle had begun. An old JVM may do the last one in a stop that is the collector's.
    assert counts.ending("ThreadDump").total() >= 5
    # JDK 11's ZGC has no counters, and the two cycles of the generational one overwrite each other's cause.
    if collector != "Z" or 11 < jdk.version < 23:
        assert counts.ending("System.gc()").total() >= 1, counts
    if jdk.version >= 13:
        kinds = {kind: counts.under(kind).total() for _, kind, *_ in counts}
        assert kinds == collections.Counter(pause.kind for pause in logged)
        reaching_us = sum(pause.reaching_us for pause in logged)
        assert times.ending(TO_SAFEPOINT).total() == pytest.approx(reaching_us, abs=len(times))
        longest_ms = json.loads(recording.report("--format", "waits", "--json"))[0]["duration_ms"]
        assert longest_ms == pytest.approx(max(pause.total_us for pause in logged) / 1e3, abs=0.002)


@pytest.mark.guest("5.10", "6.1")
def test_a_short_recording_has_classes_and_causes(heap):
    jvm = heap("-XX:+UseSerialGC", QUICK, "-XX:TLABSize=32k", "-XX:-ResizeTLAB")
    before = settle_pauses(jvm)
    with Recorder("-p", jvm.pid, "-e", "alloc,pause,heap") as recording:
        counted = jvm.do("split 12 64")
        after = settle_pauses(jvm)
    stacks = recording.stacks("-e", "alloc")
    assert_split(stacks.where(lambda stack: stack[-1] != "[not sampled]"), counted, points=12)
    counts = recording.stacks("-e", "pause", "--measure", "count")
    assert counts.total() == after - before and counts.ending("System.gc()").total() >= 1, counts
    assert 0 < recording.stacks("-e", "heap").total() < 20 * MIB


@pytest.mark.full
def test_they_reach_diff_and_the_back_ends(heap):
    jvm = heap(*SMALL_TLABS)
    recordings = []
    for dumps in (2, 7):
        with Recorder("-p", jvm.pid, "-e", "alloc,pause,heap") as recording:
            jvm.do("split 20 64", "gc 1", f"dump {dumps}")
        recordings.append(recording)
    difference = hearth("diff", *(each.path for each in recordings), "-e", "pause", "--measure", "count",
                        "--format", "folded").stdout
    assert "java;ThreadDump 2 7\n" in difference
    with Pyroscope() as receiver:
        recording.report("--push", f"pyroscope={receiver.url}")
    got = {series.type.split(":")[1]: receiver.stacks(series.type) for series in receiver.series}
    assert got["pause_count"]["ThreadDump",] == 7, got
    assert any("Heap$Order" in stack for stack in got["alloc_space"]), got
    assert any("[Java heap]" in stack for stack in got["inuse_space"]), got


def test_past_the_budget_totals_stay_exact(heap):
    jvm = heap("-XX:TLABSize=16k", "-XX:-ResizeTLAB")
    with Recorder("-p", jvm.pid, "-e", "alloc") as recording:
        counted = jvm.do("split 600 64")
    stacks = recording.stacks("-e", "alloc")
    assert stacks.total() == pytest.approx(counted, rel=0.005)
    # So short a burst gets a few hundred stacks, and a share's standard deviation is under 3 points.
    assert_split(stacks, counted, points=14)
    objects = recording.stacks("-e", "alloc", "--measure", "count").ending("Heap$Order").total()
    assert objects == pytest.approx(stacks.ending("Heap$Order").total() / 40, rel=0.25)


@pytest.mark.full
def test_short_threads_count_for_what_they_allocate_and_not_for_their_tlabs(heap):
    jvm = heap("-XX:TLABSize=512k", "-XX:-ResizeTLAB")
    with Recorder("-p", jvm.pid, "-e", "alloc") as recording:
        counted = jvm.do("threads 300")
    assert recording.stacks("-e", "alloc").total() == pytest.approx(counted, rel=0.05)


@pytest.mark.parametrize("is_child", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_launched_jvm(is_child, tmp_path):
    log, through = tmp_path / "log", ("sh", "-c", '"$@"; true', "sh") if is_child else ()
    command = jdks.system().command("Heap", "-Xmx64m", f"-Xlog:safepoint:file={log}:pid", *SMALL_TLABS)
    with Recording("-e", "alloc,pause", "--exact", "--", *through, *command) as recording:
        # A child's probes come late, and its counters then tell of the pauses that it has had.
        recording.send("gc 3")
        recording.wait_for("done 1 ")
        pid = int(re.search(r"\[(\d+)\]", log.read_text())[1])
        wait_until(lambda: has_breakpoints(pid), "the probes")
        # Once a reading is due, hearth does not go idle before it has made it.
        time.sleep(READING_INTERVAL_S)
        wait_until_taken_in(recording, "libjvm.so")
        recording.wait(input="split 300 64\ngc 1\ndump 1\n")
    counted = int(re.search(r"done 2 (\d+)", recording.check().stdout)[1])
    assert_split(recording.stacks("-e", "alloc"), counted, points=6)
    counts = recording.stacks("-e", "pause", "--measure", "count")
    assert counts.total() == log.read_text().count('Safepoint "'), counts


@pytest.mark.full
@pytest.mark.parametrize("keeps_debug_file", [True, False], ids=["debug-file", "none"])
def test_a_stripped_libjvm(keeps_debug_file, heap, tmp_path):
    jvm = heap(*SMALL_TLABS, jdk=stripped_copy(jdks.system(), tmp_path, keeps_debug_file))
    before = settle_pauses(jvm)
    with Recorder("-p", jvm.pid, "-e", "alloc,pause", "--exact") as recording:
        counted = jvm.do("split 400 64")
        after = settle_pauses(jvm)
    assert_pauses(recording.stacks, jvm, before, after)
    assert ("debug symbols" in recording.stderr) != keeps_debug_file, recording.stderr
    if keeps_debug_file:
        assert_split(recording.stacks("-e", "alloc"), counted, points=6)
        return
    stacks = recording.stacks("-e", "alloc", "--threads")
    own = stacks.calling(THREAD, "[allocation frames missing]")
    assert own.total() == pytest.approx(counted, rel=0.002), stacks


@pytest.mark.full
def test_without_counters_probes_still_see_every_pause(heap):
    jvm = heap("-XX:-UsePerfData")
    before = settle_pauses(jvm)
    with Recorder("-p", jvm.pid, "-e", "pause") as recording:
        jvm.do("gc 2")
        after = settle_pauses(jvm)
    assert assert_pauses(recording.stacks, jvm, before, after)[0].under("ThreadDump")
    assert "-XX:-UsePerfData" in recording.stderr


def wait_for_a_pause(jvm):
    before = len(jvm.pauses())
    wait_until(lambda: len(jvm.pauses()) > before, "the JVM to be allocating")


def test_probes_are_only_in_the_target_and_killing_hearth_leaves_it_running(heap):
    jvm, bystander = heap("-XX:TLABSize=4k", "-XX:-ResizeTLAB"), heap()
    with Recording("-p", jvm.pid, "-e", "alloc,pause") as recording:
        recording.wait_for("Recording ")
        assert has_breakpoints(jvm.pid) and not has_breakpoints(bystander.pid)
        jvm.send("churn 1")
        wait_for_a_pause(jvm)
        recording.stop(signal.SIGKILL)
    wait_for_a_pause(jvm)
    assert "done 1 " not in jvm.stdout
    assert jvm.wait(input="gc 1\n") == 0 and "done 2 " in jvm.stdout


def test_all_places_no_probe_and_has_pauses_from_counters(heap):
    jvm = heap()
    before = settle_pauses(jvm)
    with Recorder("-p", jvm.pid, "-e", "all") as recording:
        after = settle_pauses(jvm)
        assert not has_breakpoints(jvm.pid)
    assert_pauses(recording.stacks, jvm, before, after)


def agents_jvms():
    system = [pytest.param(jdks.system(), "G1", id="system-G1")]
    chosen = ("jdk8-Parallel", "jdk11-G1", "jdk21-Z", "jdk25-Z")
    return system + [each for each in each_collector() if each.id in chosen]


@pytest.mark.parametrize("jdk, collector", agents_jvms())
def test_the_agent_has_pauses_and_a_rising_floor_with_no_probe(jdk, collector, heap, cgroup, tmp_path):
    jvm = heap(f"-XX:+Use{collector}GC", "-XX:+PerfDisableSharedMem", jdk=jdk, cgroup=cgroup)
    before = settle_pauses(jvm)
    floors = []
    with Agent(tmp_path / "store", "-p", jvm.pid, interval="200ms") as agent:
        agent.settle()
        for _ in range(3):
            # ZGC counts at its last pause, before it has moved anything.
            jvm.do("leak 30", "gc 2")
            agent.settle()
            agent.settle()
            series = {event["name"]: event for event in json.loads(agent.text("/timeline"))["events"]}
            floors.append(series["heap"]["values"][-1] / MIB)
        jvm.do("dump 4")
        after = settle_pauses(jvm)
        assert not has_breakpoints(jvm.pid)
        agent.finish()
    assert [floors[1] - floors[0], floors[2] - floors[1]] == pytest.approx([30, 30], abs=8), floors
    assert "alloc" not in series

    where = ("--where", "cgroup=" + open(f"/proc/{jvm.pid}/cgroup").read().rpartition("::")[2].strip())
    times, logged = assert_pauses(lambda *arguments: agent.query(*arguments, *where), jvm, before, after)
    assert times.ending(TO_SAFEPOINT).total() == pytest.approx(sum(pause.reaching_us for pause in logged),
                                                               rel=0.05, abs=100)
    counts = agent.query("-e", "pause", "--measure", "count")
    # Parallel's request is met by two collections in one stop.
    assert counts.ending("[outside collections]").total() >= (1 if collector == "Parallel" else 5), counts
    if collector == "Z":
        assert "System.gc()" not in counts.frames() and counts.ending("[cause not known]")
    else:
        assert 3 <= counts.ending("System.gc()").total() <= jvm.stdout.count(" bytes"), counts


@pytest.mark.full
def test_an_agent_that_takes_no_stacks_finds_the_jvms_of_a_cgroup(heap, cgroup, tmp_path):
    outsider = heap()
    with Agent(tmp_path / "store", "--cgroup", cgroup.path, "-e", "pause") as agent:
        jvm = heap(cgroup=cgroup)
        outsider.do("gc 5")
        jvm.do("gc 2")
        count = settle_pauses(jvm)
        agent.settle()
        agent.finish()
    assert agent.query("-e", "pause", "--measure", "count").total() == count


@pytest.mark.full
def test_javac_has_whole_stacks_that_end_in_classes(tmp_path):
    source = ROOT / "tests/workloads/java/Heap.java"
    javac = (jdks.system().tool("javac"), "-J-XX:TLABSize=16k", "-J-XX:-ResizeTLAB")
    stacks = record("-e", "alloc", "--", *javac, "-d", tmp_path, source).stacks().without("[not sampled]")
    assert stacks.whole().total() >= 0.9 * stacks.total() and stacks.ending("byte[]"), stacks
    assert stacks.ending(re.compile(r"^com\.sun\.tools\.javac\.")).under("com.sun.tools.javac.Main.main")
