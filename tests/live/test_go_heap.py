"""`alloc` and `inuse` of Go programs, against the runtime's own count and its own heap profile."""

import collections
import math
import re
import signal
import struct
import urllib.request

import pytest

from harness import Recorder, go, record, run, wait_until
from harness.agents import Agent

MIB = 1 << 20
# With this rate a GiB has 32,768 samples, so 4 sigma of it are 2.2%.
OFTEN = 32 << 10
MISSED = "alloc and inuse miss the Go heap"


def program(compiler=None, *flags):
    return go.build("go/heap.go", compiler, *(flags or [go.STRIPPED]))


def start(spawn, path, *rate, **options):
    """Each processor's first sample still comes at the rate that the program began with."""
    return spawn(path, *rate, env={"GOMAXPROCS": "2"}, **options).wait_for("ready")


def do(process, rounds, steps):
    """Returns the bytes that runtime.MemStats counted for it."""
    before = len(process.stdout)
    process.send(f"{rounds} {steps}")
    return int(wait_until(lambda: re.match(r"took (\d+)\n", process.stdout[before:]), steps, timeout=120)[1])


def own_profile(process):
    """Bytes allocated and in use by stack, scaled as pprof does, with frames as `name:line`."""
    before = len(process.stderr)
    do(process, 1, "gc profile")
    text = process.stderr[before:]
    rate = int(re.search(r"@ heap/(\d+)", text)[1]) / 2
    allocated, in_use = collections.Counter(), collections.Counter()
    records = re.findall(r"^\d+: (\d+) \[([1-9]\d*): (\d+)\] @.*\n((?:#.*\n)+)", text, re.M)
    for held, count, taken, body in records:
        calls = re.findall(r"^#\t\S+\t+(\S+)\+0x\S+\s+\S+:(\d+)", body, re.M)
        stack = tuple(f"{name}:{line}" for name, line in reversed(calls))
        weight = -1 / math.expm1(-int(taken) / int(count) / rate)
        allocated[stack] += int(taken) * weight
        in_use[stack] += int(held) * weight
    return allocated, in_use


def of_steps(stacks):
    """Those of the steps that allocate, from `main.main` on."""
    found = collections.Counter()
    for stack, value in stacks.items():
        names = [frame.partition(":")[0] for frame in stack]
        if value and {"main.small", "main.large", "main.leak", "main.maker.run"} & set(names):
            found[stack[names.index("main.main"):]] += value
    return dict(found)


def assert_as_in_own_profile(spawn, path):
    process = start(spawn, path)
    with Recorder("-e", "alloc,inuse", "-p", process.pid) as recording:
        do(process, 20, "small large wrapped leak")
        truths = own_profile(process)
    assert len(of_steps(truths[0])) >= 3 and any("inlinedTwice" in str(each) for each in of_steps(truths[0]))
    for event, truth in zip(("alloc", "inuse"), truths):
        stacks = recording.stacks("-e", event, "--lines")
        assert of_steps(stacks) == pytest.approx(of_steps(truth), rel=1e-4)
        leak = stacks.under(re.compile(r"^main\.leak:"))
        assert leak and leak.whole() == leak
    assert MISSED not in recording.stderr and "overflow" not in recording.stderr


@pytest.mark.guest("5.10", "arm64")
@pytest.mark.parametrize("compiler", go.versions())
def test_stacks_lines_and_bytes_equal_the_programs_own_profile(spawn, compiler):
    assert_as_in_own_profile(spawn, program(compiler))


@pytest.mark.full
@pytest.mark.parametrize("flags", [("-buildmode=pie", go.STRIPPED), ("-ldflags=-compressdwarf=false",)],
                         ids=["stripped-pie", "dwarf"])
def test_other_builds(spawn, flags):
    assert_as_in_own_profile(spawn, program(None, *flags))


def test_alloc_has_the_split_and_the_total_of_the_recording_alone(spawn):
    process = start(spawn, program(), OFTEN)
    do(process, 300, "churn large")
    with Recorder("-e", "alloc", "-p", process.pid) as recording:
        truth = do(process, 1024, "small large")
    stacks = recording.stacks()
    assert stacks.total() == pytest.approx(truth, rel=0.05)
    assert stacks.under("main.small").total() / stacks.total() == pytest.approx(0.75, abs=0.03)
    assert stacks.under("main.large").total() / stacks.total() == pytest.approx(0.25, abs=0.03)
    assert not stacks.under("main.churn")
    assert recording.stacks("--measure", "count").under("main.large").total() == pytest.approx(1024, rel=0.01)


def test_inuse_has_the_leak_and_neither_garbage_nor_what_was_there(spawn):
    process = start(spawn, program(), OFTEN)
    do(process, 64, "leak")
    with Recorder("-e", "inuse", "-p", process.pid) as recording:
        do(process, 128, "leak churn churn churn")
        do(process, 1, "gc")
        do(process, 50, "churn")
    stacks = recording.stacks()
    assert stacks.under("main.leak").total() == pytest.approx(128 * MIB, rel=0.1)
    assert stacks.without("main.leak").total() < 0.02 * 128 * MIB, stacks


@pytest.mark.full
def test_what_is_freed_leaves_the_level_and_deep_stacks_are_marked(spawn):
    process = start(spawn, program(), OFTEN)
    with Recorder("-e", "alloc,inuse", "-p", process.pid) as recording:
        do(process, 32, "leak deep gc")
        do(process, 1, "drop gc")
    assert not recording.stacks("-e", "inuse").under("main.leak")
    deep = recording.stacks("-e", "alloc").under("[truncated]", "main.recurse", "main.churn")
    assert deep.total() == pytest.approx(32 * MIB, rel=0.1)


@pytest.mark.full
def test_a_cgo_programs_two_heaps_count_once_each(spawn):
    process = start(spawn, go.build("go/both_heaps.go"), "sampled")
    with Recorder("-e", "alloc,inuse", "--exact", "-p", process.pid) as recording:
        process.send()
        process.wait_for("kept")
    stacks = recording.stacks("-e", "inuse")
    # A sample of the slice that holds the blocks, or of the runtime's own, would add half a MiB.
    assert stacks.under("main.keepInGo").total() == pytest.approx(64 * MIB, rel=0.02), stacks
    assert stacks.under("keep_in_c").total() == 32 * MIB, stacks
    others = stacks.without("main.keepInGo").without("keep_in_c").without("pthread_create")
    assert others.total() < 6 * MIB, others
    assert not recording.stacks("-e", "alloc").under("keep_in_c")


@pytest.mark.full
def test_one_notice_where_the_linker_has_switched_sampling_off(spawn):
    process = start(spawn, go.build("go/both_heaps.go"))
    with Recorder("-e", "alloc", "-p", process.pid) as recording:
        process.send()
        process.wait_for("kept")
    assert recording.stderr.count(MISSED) == 1 and "MemProfileRate" in recording.stderr
    assert not recording.stacks()
    assert MISSED not in record("-d", "0.1s", "-p", process.pid).stderr


@pytest.mark.full
def test_a_launched_program_counts_from_its_start_and_outlasts_its_exit():
    script = f"(echo 64 leak; echo 1 gc; echo 1000 nap) | {program()} {OFTEN // 4}"
    recording = record("-e", "alloc,inuse", "--", "sh", "-c", script)
    for event in ("alloc", "inuse"):
        stacks = recording.stacks("-e", event).under("main.main", "main.leak")
        assert stacks.total() == pytest.approx(64 * MIB, rel=0.1), recording.stderr
    assert MISSED not in recording.stderr


@pytest.mark.full
@pytest.mark.parametrize("field, reason", [(1, "more stacks than"), (5, "could not be read")],
                         ids=["circle", "depth"])
def test_a_forged_list_gets_a_notice(spawn, field, reason):
    """The newest bucket's own address is put in its link to the next, or in its depth."""
    path = program(None, "-ldflags=-compressdwarf=false")
    process = start(spawn, path)
    do(process, 20, "churn")
    head = int(re.search(r"^(\w+) . runtime\.mbuckets$", run("nm", path).stdout, re.M)[1], 16)
    process.signal(signal.SIGSTOP)
    with open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(head)
        newest = memory.read(8)
        memory.seek(struct.unpack("<Q", newest)[0] + 8 * field)
        memory.write(newest)
    recording = record("-e", "alloc", "-d", "0.2s", "-p", process.pid)
    assert recording.stderr.count(MISSED) == 1 and reason in recording.stderr
    assert not recording.stacks()


@pytest.mark.full
def test_the_agent_reads_a_program_that_starts_later(spawn, store, cgroup):
    with Agent(store, "-e", "alloc,inuse", "--cgroup", cgroup.path) as agent:
        agent.settle()
        process = start(spawn, program(), OFTEN, cgroup=cgroup)
        do(process, 32, "leak gc")
        for event in ("alloc", "inuse"):
            wait_until(lambda event=event: agent.query("-e", event).under("main.main", "main.leak"), event)


@pytest.mark.full
def test_prometheus_under_load_is_named(spawn, tmp_path):
    server, port = go.start_prometheus(spawn, tmp_path)
    with Recorder("-e", "alloc", "-p", server.pid) as recording:
        for _ in range(200):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read()
    stacks = recording.stacks()
    assert stacks.under(re.compile(r"prometheus\.\(\*Registry\)\.Gather")), stacks
    assert "100.0% of frames named" in recording.stderr
