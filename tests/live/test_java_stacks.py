"""Java call chains against workloads whose true profile is known, on every JDK."""

import os
import re
import signal

import pytest

from harness import HEARTH, ROOT, Recorder, assert_near, java, jdks, run, tolerance, wait_until

SHARES = {("sixty",): 0.6, ("rest", "thirty"): 0.3, ("rest", "ten"): 0.1}
# The JIT compiles in the foreground, so all is compiled when a workload says that it is warm.
FOREGROUND = "-Xbatch"


def record_shares(spawn, jdk, *flags, depth=0):
    process = spawn(*jdk.command("Shares", *flags), depth).wait_for("warm")
    return java.record_busy([process.pid], tolerance(2500, 500))


def check_shares(recording, depth=0):
    stacks = java.methods(java.walked(recording))
    stacks = stacks.where(lambda stack: any("Shares." in frame for frame in stack))
    assert stacks.total() >= tolerance(1500, 200), stacks
    for leaves, share in SHARES.items():
        chain = tuple(f"Shares.{name}" for name in ("main", *["descend"] * (depth + 1), "round", *leaves))
        assert_near(stacks[chain] / stacks.total(), share, stacks, abs=tolerance(0.04, 0.1))


@pytest.mark.guest("6.1", "arm64")
@pytest.mark.parametrize("jdk", jdks.every())
def test_inlined_methods_have_their_shares(spawn, jdk):
    # Whether C2 inlines a method depends on what it happened to compile first. The shares hold either way.
    for _ in range(4):
        process = spawn(*jdk.command("Shares", "-XX:+PrintCompilation"), 0).wait_for("warm")
        wait_until(lambda: re.search(r" 4 +Shares::(round|descend)", process.stdout), "C2")
        recording = java.record_busy([process.pid], tolerance(2500, 500))
        process.stop()
        check_shares(recording)
        annotated = java.walked(recording, "--annotate").under(re.compile(r"^Shares\.main"))
        if annotated.share("Shares.thirty_[i]") > 0.2:
            break
    assert annotated.share("Shares.thirty_[i]") > 0.2, annotated
    assert java.walked(recording).under("Shares.main").share("JavaMain", "call_stub", "Shares.main") > 0.999


@pytest.mark.parametrize("flag", ["-Xint", "-XX:TieredStopAtLevel=1"])
@pytest.mark.parametrize("jdk", jdks.every())
def test_shares_in_the_lower_tiers(spawn, jdk, flag):
    check_shares(record_shares(spawn, jdk, flag))


@pytest.mark.parametrize("jdk", jdks.every())
def test_shares_700_frames_deep(spawn, jdk):
    check_shares(record_shares(spawn, jdk, depth=700), depth=700)


@pytest.mark.parametrize("flags", [["-XX:+UseParallelGC"], ["-XX:+UseG1GC"], ["-XX:+UseZGC", "-Xmx64m"]],
                         ids=["parallel", "g1", "z"])
@pytest.mark.parametrize("jdk", jdks.every(since=17))
def test_shares_and_thread_names_with_each_collector(spawn, jdk, flags):
    recording = record_shares(spawn, jdk, *flags)
    check_shares(recording)
    assert {stack[1] for stack in java.walked(recording, "--threads").under("Shares.main")} == {"main"}


@pytest.mark.parametrize("jdk", jdks.every(since=25))
def test_shares_and_thread_names_with_compact_headers(spawn, jdk):
    recording = record_shares(spawn, jdk, "-XX:+UseCompactObjectHeaders")
    check_shares(recording)
    assert {stack[1] for stack in java.walked(recording, "--threads").under("Shares.main")} == {"main"}


def test_a_stack_deeper_than_the_limit_says_so(spawn):
    process = spawn(*jdks.system().command("Shares", "-Xint"), 3000).wait_for("warm")
    stacks = java.record_busy([process.pid], 200).stacks().under("Shares.round")
    assert stacks.total() > 50
    assert not stacks.whole()
    truncated = stacks.calling("java", "[truncated]")
    assert truncated and all(len(stack) > 1024 for stack in truncated)


PASSAGE_CALLERS = {
    "slowLoop": "main", "fastRound": "slowLoop", "fastCalls": "fastRound", "fastMiddle": "fastCalls",
    "slowWide": "fastMiddle", "fastWide": "slowWide", "slowInner": "fastWide", "fastLeaf": "slowInner",
    "fastDispatch": "fastRound", "fastCopy": "fastRound", "fastAllocate": "fastRound",
    "fastClock": "fastRound", "fastCatch": "fastRound", "fastPass": "fastCatch", "slowThrow": "fastPass",
    "fastHandle": "fastRound", "slowTarget": "fastHandle", "lambda": "fastDispatch",
    "fastPosition": "fastRound",
}
# Stubs and functions of the JVM, and the one method of the workload that reaches each.
PASSAGE_LEAVES = {"arraycopy": "fastCopy", "multianewarray": "fastAllocate", "JVM_MaxMemory": "fastClock",
                  "jni_fast_Get": "fastPosition"}


def is_true_passage(stack):
    chain = [frame.split(".")[1].split("$")[0] for frame in stack if frame.startswith("Passages.")]
    reached = [caller for leaf, caller in PASSAGE_LEAVES.items() if any(leaf in frame for frame in stack)]
    return all(caller == chain[-1] for caller in reached) and chain[0] == "main" and all(
        PASSAGE_CALLERS.get(callee) == caller for caller, callee in zip(chain, chain[1:]))


def start_passages(spawn, jdk, tier):
    commands = ["quiet", "exclude,Passages::slow*", "dontinline,Passages::*"]
    flags = [tier, FOREGROUND, *(f"-XX:CompileCommand={command}" for command in commands)]
    return spawn(*jdk.command("Passages", *flags)).wait_for("warm")


@pytest.mark.parametrize("tier", ["-XX:-TieredCompilation", "-XX:TieredStopAtLevel=3"], ids=["c2", "c1"])
@pytest.mark.parametrize("jdk", jdks.every())
def test_the_stack_is_right_at_every_instruction(spawn, jdk, tier):
    run("make", "-s", "-C", ROOT, "build/step_through", timeout=600)
    process = start_passages(spawn, jdk, tier)
    tids = map(int, os.listdir(f"/proc/{process.pid}/task"))
    main_thread = sorted(tids, key=lambda tid: (tid < process.pid, tid))[1]  # IDs wrap around
    steps = run(HEARTH.with_name("step_through"), process.pid, main_thread, 1, 8000, timeout=120).stdout
    lines = steps.split("\n\n")[0].splitlines()
    assert len(lines) == 8000

    incomplete, before = [], None
    for line in lines:
        stack = re.sub(r"_\[[ij]\]", "", line.split(" 1\t")[0]).split(";")
        chain = [frame for frame in stack if frame.startswith("Passages.")]
        if "[incomplete]" in stack:
            incomplete.append(line)
            chain = None
        else:
            assert is_true_passage(stack), line
            # An instruction makes at most one call or return, so a lost innermost frame shows as a jump.
            assert not before or chain in (before, before[:-1]) or chain[:-1] == before, (before, line)
        before = chain
    assert len(incomplete) < 0.01 * len(lines), incomplete[:10]
    getting = [line for line in lines if "jni_fast_Get" in line]
    assert all(";Java_java_io_RandomAccessFile_getFilePointer;" in line for line in getting), getting
    assert not set(getting) & set(incomplete)


@pytest.mark.parametrize("jdk", jdks.every())
def test_no_frame_is_skipped_or_invented_between_frames(spawn, jdk):
    process = start_passages(spawn, jdk, "-XX:+TieredCompilation")
    stacks = java.walked(java.record_busy([process.pid], tolerance(2000, 1000)), "--threads")
    stacks = stacks.where(lambda stack: stack[1] == "main")
    whole = stacks.whole().under(re.compile(r"^Passages\."))
    assert whole.total() > 0.98 * stacks.total() > 0, stacks - whole
    wrong = whole.where(lambda stack: not is_true_passage(stack))
    assert not wrong, wrong


LEAF_CALLERS = {
    "jbyte_": ["first", "copyBytes"], "jshort_": ["second", "copyShorts"], "jint_": ["third", "copyInts"],
    "jlong_": ["copyLongs"], "javaTimeNanos": ["second", "nanos"], "javaTimeMillis": ["fourth", "millis"],
}


def callers_of_leaves(spawn, jdk, *flags):
    """For each routine that was sampled, the chains of inlined methods shown under it."""
    commands = ["quiet", "dontinline,Leaves::round", "dontinline,Leaves::call"]
    flags = [*flags, FOREGROUND, *(f"-XX:CompileCommand={command}" for command in commands)]
    process = spawn(*jdk.command("Leaves", *flags)).wait_for("warm")
    stacks = java.record_busy([process.pid], tolerance(1000, 400)).stacks().under("Leaves.round")
    shown = {leaf: [[frame.removeprefix("Leaves.") for frame in stack[stack.index("Leaves.round") + 1:]
                     if frame.startswith("Leaves.")] for stack in stacks.under(re.compile(leaf))]
             for leaf in LEAF_CALLERS}
    assert shown["javaTimeNanos"] and shown["javaTimeMillis"], stacks
    return shown


@pytest.mark.parametrize("tier", ["-XX:-TieredCompilation", "-XX:TieredStopAtLevel=1"], ids=["c2", "c1"])
@pytest.mark.parametrize("jdk", jdks.every())
def test_a_call_with_no_record_shows_no_method_that_is_not_running(spawn, jdk, tier):
    shown = callers_of_leaves(spawn, jdk, tier)
    for leaf, true_chain in LEAF_CALLERS.items():
        assert all(chain == true_chain[:len(chain)] for chain in shown[leaf]), (leaf, shown[leaf])
    # These two have a check or a call on either side, within the methods named.
    assert all(chain == ["second", "copyShorts"] for chain in shown["jshort_"]), shown
    assert all(chain == ["second"] for chain in shown["javaTimeNanos"]), shown


@pytest.mark.parametrize("jdk", jdks.every())
def test_debug_non_safepoints_gives_every_call_its_whole_chain(spawn, jdk):
    flags = ["-XX:-TieredCompilation", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    for leaf, chains in callers_of_leaves(spawn, jdk, *flags).items():
        assert all(chain == LEAF_CALLERS[leaf] for chain in chains), (leaf, chains)


def dumped_frames(dump, thread):
    """A thread's frames in a thread dump, outermost first, as (method, line or None)."""
    entry = re.search(rf'^"{re.escape(thread)}".*?\n\n', dump, re.MULTILINE | re.DOTALL)[0]
    frames = re.findall(r"^\tat ([^(]+)\(.*?(?::(\d+))?\)$", entry, re.MULTILINE)
    generated = re.compile(r"(\$\$Lambda|\$D?MH)(\$\d+)?/\w+")
    return [(generated.sub(r"\1", name), line or None) for name, line in reversed(frames)]


BLOCKED_THREADS = {
    "blocked-worker-on-a-monitor": "Blocked.enterMonitor",
    "blocked-worker-on-a-lock": "park",
    "blocked-worker-in-a-sleep-café": "Thread.sleep",
    "blocked-worker-on-a-socket-注文": "Blocked.read",
}


def thread_dump(process):
    start = len(process.stdout)
    process.signal(signal.SIGQUIT)
    wait_until(lambda: "JNI global ref" in process.stdout[start:], "a thread dump")
    dump = process.stdout[start:]
    return {thread: dumped_frames(dump, thread) for thread in BLOCKED_THREADS}


def settled_thread_dump(process):
    first, second = thread_dump(process), thread_dump(process)
    blocked = all(any(call in name for name, _ in first[thread]) for thread, call in BLOCKED_THREADS.items())
    return first if blocked and first == second else None


@pytest.mark.parametrize("flags", [
    pytest.param([], id="interpreted", marks=pytest.mark.guest("arm64")),
    pytest.param(["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Blocked*::*",
                  "-XX:CompileCommand=compileonly,java.util.concurrent.locks.*::*",
                  "-XX:CompileCommand=compileonly,java.lang.Thread::*"], id="compiled"),
])
@pytest.mark.parametrize("jdk", jdks.every())
def test_blocked_threads_equal_a_thread_dump(spawn, jdk, flags):
    process = spawn(*jdk.command("Blocked", *flags)).wait_for("started")
    dump = wait_until(lambda: settled_thread_dump(process), "the threads to block")
    with Recorder("-p", process.pid, "-e", "offcpu") as recording:
        assert thread_dump(process) == dump
    stacks = java.walked(recording, "--threads", "--lines")

    for thread, expected in dump.items():
        (stack, _), *_ = stacks.where(lambda stack: stack[1] == thread).most_common()
        frames = [frame.partition(":")[::2] for frame in stack[2:] if "::" not in frame]
        assert [(name, line or None) for name, line in frames if java.is_method(name)] == expected
        assert "[incomplete]" not in stack
    assert java.walked(recording, "--signatures").under("Blocked.sleep(long, java.lang.String[])")


@pytest.mark.parametrize("flags", [[FOREGROUND], ["-Xint"], ["-XX:+UseZGC", "-Xmx64m"]],
                         ids=["compiled", "interpreted", "z"])
@pytest.mark.parametrize("jdk", jdks.every(since=21))
def test_a_running_virtual_thread_shows_its_own_frames(spawn, jdk, flags):
    process = spawn(*jdk.command("Virtual", *flags)).wait_for("warm")
    stacks = java.methods(java.record_busy([process.pid], 1000).stacks())
    working = stacks.under("Virtual.work")
    chain = ["Virtual.serve", *["Virtual.descend"] * 40, "Virtual.work"]
    right = working.whole().calling(*chain).under("java.util.concurrent.ForkJoinWorkerThread.run", *chain)
    assert right.total() > 0.99 * working.total() > 300, working - right
    assert len(right) == 1, right
    assert not stacks.under("Virtual.parkForGood")
