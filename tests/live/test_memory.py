"""malloc and inuse, against programs that know what they have taken and freed."""

import json
import os
import pathlib
import re
import signal
import sysconfig
import time

import pytest

from harness import GUEST, Recorder, Recording, assert_near, hearth, record, run, wait_until, workloads
from harness.agents import Agent

BOTH = ("-e", "malloc,inuse")
KEEP_CALLERS = "-fno-optimize-sibling-calls"
FUNCTIONS = {"malloc", "calloc", "realloc", "memalign", "aligned_alloc", "posix_memalign", "free"}
LINKED_IN = ("-Wl,-Bstatic", "-ljemalloc_pic", "-Wl,-Bdynamic", "-lm")
ALLOCATORS = [
    pytest.param((), None, id="glibc", marks=pytest.mark.guest),
    pytest.param(("-static",), None, id="glibc-static", marks=pytest.mark.full),
    pytest.param((), "musl-gcc", id="musl"),
    pytest.param(("-static",), "musl-gcc", id="musl-static", marks=pytest.mark.full),
    pytest.param(("-ljemalloc",), None, id="jemalloc"),
    pytest.param(LINKED_IN, None, id="jemalloc-linked-in", marks=pytest.mark.full),
    pytest.param(("-ltcmalloc_minimal",), None, id="tcmalloc", marks=pytest.mark.full),
    pytest.param(("-lmimalloc",), None, id="mimalloc", marks=pytest.mark.full),
]


def heap(*flags, compiler=None):
    return workloads.build("memory/heap.c", KEEP_CALLERS, *flags, compiler=compiler)


def truth_of(output):
    return {name: int(value) for name, value in re.findall(r"^(\S+) (\d+)$", output, re.MULTILINE)}


def assert_exact(recording, output, events=("malloc", "inuse")):
    truth = truth_of(output)
    names = [name for name in truth if f"{name}:held" in truth]
    assert names
    for event in events:
        # What printing takes is not the function's own.
        stacks = recording.stacks("-e", event).without(re.compile("printf"))
        found = {name: stacks.under(name).total() for name in names}
        assert found == {name: truth[name + (":held" if event == "inuse" else "")] for name in names}, stacks


def probed_among(pid, library, functions=FUNCTIONS):
    """Those of the library's functions whose first bytes in the process are not those in the file."""
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text()
    start, offset, path = re.search(rf"(\w+)-\w+ r-xp (\w+) .* (/\S*{library}\S*)", maps).groups()
    offsets = {name: int(address, 16)
               for address, name in re.findall(r"(\w+) [TW] (\w+)", run("nm", "-D", path).stdout)}
    with open(path, "rb") as file, open(f"/proc/{pid}/mem", "rb") as memory:
        return {name for name in functions if os.pread(file.fileno(), 96, offsets[name]) != os.pread(
            memory.fileno(), 96, int(start, 16) - int(offset, 16) + offsets[name])}


def await_probes(pid, library, functions=FUNCTIONS):
    wait_until(lambda: probed_among(pid, library, functions) == functions, f"probes in {library}")


@pytest.mark.parametrize("flags, compiler", ALLOCATORS)
def test_every_way_to_allocate_counts_once(flags, compiler):
    recording = record(*BOTH, "--exact", "--", heap(*flags, compiler=compiler), "ways")
    assert_exact(recording, recording.stdout)


@pytest.mark.parametrize("without", ["", "uprobe-sessions", "cookies,loops"])
@pytest.mark.parametrize("event", ["malloc", "inuse"])
@pytest.mark.full
def test_each_event_alone_and_on_older_kernels(event, without):
    recording = record("-e", event, "--exact", "--", heap(), "ways", env={"HEARTH_WITHOUT": without})
    assert_exact(recording, recording.stdout, [event])


@pytest.mark.parametrize("library", [
    "stdc++", "jemalloc", pytest.param("tcmalloc_minimal", marks=pytest.mark.full),
    pytest.param("mimalloc", marks=pytest.mark.full)])
def test_new_counts_once_and_may_be_left_by_an_exception(library):
    program = workloads.build("memory/operators.cpp", KEEP_CALLERS, "-Wl,--no-as-needed", f"-l{library}")
    # Debian's mimalloc is built as C, and aborts where it would throw.
    fails = library != "mimalloc"
    recording = record(*BOTH, "--exact", "--", program, *["fail"] * fails)
    assert ("caught" in recording.stdout and "jumped" in recording.stdout) == fails
    assert "cannot follow" not in recording.stderr
    assert_exact(recording, recording.stdout)
    assert_exact(record("-e", "malloc", "--exact", "--", program), recording.stdout, ["malloc"])


def assert_leak_found(stacks, leaked_bytes, *callers):
    assert_near(stacks.whole().under(*callers, "leak_small").total(), leaked_bytes, rel=0.1)
    assert stacks.under("churn_large").total() < 0.02 * leaked_bytes


@pytest.mark.full
def test_a_small_leak_stands_out_from_large_churn():
    recording = record(*BOTH, "--", heap(), 150_000)
    truth = truth_of(recording.stdout)
    assert_leak_found(recording.stacks("-e", "inuse"), truth["leak_small"], "main")
    taken = recording.stacks("-e", "malloc")
    assert_near(taken.total(), truth["leak_small"] + truth["churn_large"], rel=0.0001)
    assert taken.share("churn_large") > 0.99
    assert re.search(r"^inuse: .*; 0 lost;.* sampled$", recording.stderr, re.MULTILINE)
    assert re.search(r"The probes slowed the target: [\d,]+ hits took about .*, \d+% of", recording.stderr)


def test_what_a_program_kept_shows_however_long_its_exit_takes():
    recording = record("-e", "inuse", "--exact", "--", heap(), "linger")
    assert recording.stacks().under("main", "leak_small").total() == 100 * 48, recording.stderr


@pytest.mark.full
def test_more_blocks_than_are_remembered_keep_their_sum():
    recording = record("-e", "inuse", "--exact", "--", heap(), "flood",
                       env={"HEARTH_WITHOUT": "growing-hashes"})
    assert re.search(r"^inuse: .*; 0 lost;.* sampled$", recording.stderr, re.MULTILINE)
    assert recording.stacks().under("hold_at_once").total() == 4 << 20
    # Each block that is left may stand for eight, which gives a standard error of 0.8%.
    assert_near(recording.stacks().under("leak_small").total(), 48 * 100_000, rel=0.04)


@pytest.mark.full
def test_a_leak_in_a_python_extension(spawn):
    module = workloads.build("memory/leaky.c", "-shared", "-fPIC", "-DFOR_PYTHON", KEEP_CALLERS,
                             f"-I{sysconfig.get_path('include')}", name="leaky.so")
    script = ("import leaky\ndef serve():\n for _ in range(100000): leaky.work()\n"
              "print('ready'); input(); serve(); print('done'); input()")
    target = spawn("/usr/bin/python3", "-uc", script, cwd=module.parent).wait_for("ready")
    with Recorder("-e", "inuse", "-p", target.pid) as recording:
        target.send()
        target.wait_for("done")
    assert_leak_found(recording.stacks(), 10_000_000, "py::serve")


@pytest.mark.full
def test_a_leak_under_jni(spawn):
    library = workloads.build("memory/leaky.c", "-shared", "-fPIC", KEEP_CALLERS, name="libleaky.so")
    target = spawn(*workloads.java("memory/Leaks.java"), library, 100_000).wait_for("ready")
    with Recorder("-e", "inuse", "-p", target.pid) as recording:
        target.send()
        target.wait_for("done")
    assert_leak_found(recording.stacks(), 10_000_000, "Leaks.serve", "Leaks.work")
    assert target.wait(input="\n") == 0


@pytest.mark.full
def test_go_may_move_its_stacks():
    recording = record(*BOTH, "--exact", "--", workloads.build("memory/moving.go"))
    assert recording.stacks("-e", "inuse").under("main.descend", "leak_from_go").total() == 400_000


def await_readiness(process, times):
    wait_until(lambda: process.stdout.count("ready") == times, "the workload's next step")


def test_probes_follow_fork_dlopen_and_exec_and_stay_in_the_target(spawn):
    program = heap()
    bystander = spawn(program, "ways", "wait").wait_for("ready")
    target = spawn(program, "descend", "wait").wait_for("ready")
    with Recorder(*BOTH, "--exact", "-p", target.pid) as recording:
        target.send()
        await_readiness(target, 2)
        child = int(pathlib.Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
        target.send()
        await_readiness(target, 3)
        # The fork was reported before this, so the child has its own probes in the C library by then.
        await_probes(child, "mimalloc", {"mi_malloc"})
        target.send()
        await_readiness(target, 4)
        target.send()
        await_readiness(target, 5)
        assert not probed_among(bystander.pid, "libc.so")
    assert not probed_among(child, "libc.so")
    assert recording.stacks("-e", "malloc").under("in_child").total() == 777
    assert recording.stacks("-e", "malloc").under("from_library").total() == 123456
    assert_exact(recording, target.stdout, ["inuse"])
    assert "that come later are probed" in recording.stderr


@pytest.mark.full
def test_a_process_that_joins_the_cgroup_is_probed(spawn, cgroup):
    spawn("sleep", "inf", cgroup=cgroup)
    with Recorder(*BOTH, "--exact", "--cgroup", cgroup.path) as recording:
        target = spawn(heap("-ljemalloc"), "ways", "wait", cgroup=cgroup).wait_for("ready")
        await_probes(target.pid, "jemalloc")
        await_probes(target.pid, "libc.so", FUNCTIONS | {"mmap", "mremap", "munmap", "reallocarray"})
        target.send()
        await_readiness(target, 2)
    assert_exact(recording, target.stdout)


@pytest.mark.parametrize("filter_is_set", [True, False])
def test_returns_are_not_probed_where_a_seccomp_filter_would_see_them(filter_is_set, spawn, monkeypatch):
    if not filter_is_set and "Seccomp:\t0" not in pathlib.Path("/proc/self/status").read_text():
        pytest.skip("the tests themselves run under a seccomp filter")
    monkeypatch.setenv("HEARTH_WITHOUT", "unfiltered-returns")
    target = spawn(workloads.build("memory/filtered.c"), *["filter"] * filter_is_set).wait_for("ready")
    with Recorder(*BOTH, "-p", target.pid) as recording:
        assert probed_among(target.pid, "libc.so") == (set() if filter_is_set else FUNCTIONS)
    assert ("seccomp" in recording.stderr) == filter_is_set


@pytest.mark.guest("5.10", "6.1")
def test_killing_hearth_in_mid_probe_leaves_the_target_running(spawn):
    target = spawn(heap(), "busy").wait_for("ready")
    maps = pathlib.Path(f"/proc/{target.pid}/maps")
    with Recording(*BOTH, "-p", target.pid) as recording:
        recording.wait_for("Recording ")
        wait_until(lambda: "[uprobes" in maps.read_text(), "a probe to fire")
        recording.stop(signal.SIGKILL)
        wait_until(lambda: GUEST or not probed_among(target.pid, "libc.so"), "the probes to go")
    target.send()
    await_readiness(target, 2)
    assert target.wait(input="\n") == 0


def test_a_level_is_not_added_up_over_windows(tmp_path):
    recording = record("-e", "inuse", "--exact", "--", heap(), "grow")
    assert_exact(recording, recording.stdout, ["inuse"])
    assert re.search(r"^inuse: 20\d objects, 5\.9\d* MiB", recording.stderr, re.MULTILINE)
    early = recording.stacks("--to", "1s")
    assert early.under("hold_at_once").total() == 4 << 20
    assert 0 < early.under("grow_steadily").total() < 2_000_000
    hearth("report", recording.path, "--to", "1s", "-o", tmp_path / "early.pb.gz")
    difference = hearth("diff", tmp_path / "early.pb.gz", recording.path, "--format", "folded").stdout
    assert re.search(rf"hold_at_once;malloc {4 << 20} {4 << 20}$", difference, re.MULTILINE)


@pytest.mark.full
def test_the_agent_stores_levels_and_a_query_gives_their_mean(spawn, store):
    target = spawn(heap(), "ways", "wait").wait_for("ready")
    with Agent(store, "-e", "cpu,malloc,inuse", "-p", target.pid, interval="1s") as agent:
        target.send()
        await_readiness(target, 2)
        agent.settle()
        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
        agent.settle()
        # A live profile cuts its windows into slices, each of which has the level.
        assert agent.get("/debug/pprof/profile?seconds=1").status == 200
        agent.settle()
        timeline = json.loads(agent.text("/timeline"))
        agent.finish()
    truth = truth_of(target.stdout)
    held = agent.query("-e", "inuse", "--from", since).under("by_growing").total()
    assert_near(held, truth["by_growing:held"], rel=0.001)
    assert agent.query("-e", "inuse").under("by_growing").total() <= held * 1.001
    series, = (each for each in timeline["events"] if each["name"] == "inuse")
    assert series["level"] and held < series["values"][-1] < 1.5 * sum(
        value for name, value in truth.items() if name.endswith(":held"))


def test_all_leaves_them_out_and_faults_points_to_them():
    recording = record("-e", "all", "--", heap(), "ways")
    assert not re.search("^(malloc|inuse|alloc):", recording.stderr, re.MULTILINE)
    assert "for who keeps the memory, inuse" in recording.stderr
