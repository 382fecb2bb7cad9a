"""Java call chains against workloads whose true profile is known, on every JDK."""

import re
import signal

import pytest

from harness import Recorder, assert_near, java, jdks, tolerance, wait_until, workloads

SHARES = {("sixty",): 0.6, ("rest", "thirty"): 0.3, ("rest", "ten"): 0.1}
# The JIT compiles in the foreground, so all is compiled when a workload says that it is warm.
FOREGROUND = "-Xbatch"


def record_enough(process):
    """On the host a share's standard deviation is then 0.6 points."""
    return java.record_busy([process.pid], tolerance(7500, 500), rate_hz=tolerance(5999, java.FREQUENCY_HZ))


def record_shares(spawn, jdk, *flags, depth=0):
    return record_enough(spawn(*jdk.command("Shares", *flags), depth).wait_for("warm"))


def check_shares(recording, depth=0):
    stacks = java.methods(java.walked(recording))
    stacks = stacks.where(lambda stack: any("Shares." in frame for frame in stack))
    assert stacks.total() >= tolerance(1500, 200), stacks
    for leaves, share in SHARES.items():
        chain = tuple(f"Shares.{name}" for name in ("main", *["descend"] * (depth + 1), "round", *leaves))
        assert_near(stacks[chain] / stacks.total(), share, stacks, abs=tolerance(0.04, 0.1))


@pytest.mark.guest("5.10", "6.1", "arm64")
@pytest.mark.parametrize("jdk", jdks.every())
def test_inlined_methods_have_their_shares(spawn, jdk):
    process = spawn(*jdk.command("Shares", "-XX:+PrintCompilation"), 0, "until-told")
    # Until C2 has compiled descend, C1's version may have taken in round and rest, and be calling the leaves.
    wait_until(lambda: re.search(r" 4 +Shares::descend \(", process.stdout), "C2", timeout=60)
    process.send()
    recording = record_enough(process.wait_for("warm"))
    process.kill()
    check_shares(recording)
    annotated = java.walked(recording, "--annotate").under(re.compile(r"^Shares\.main"))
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


def check_deoptimized(spawn, jdk, *flags):
    commands = ["quiet", "exclude,Deoptimized::main", "exclude,Deoptimized::spin"]
    flags = [*flags, FOREGROUND, *(f"-XX:CompileCommand={command}" for command in commands)]
    process = spawn(*jdk.command("Deoptimized", "-XX:TieredStopAtLevel=1", *flags)).wait_for("warm")
    stacks = java.walked(java.record_busy([process.pid], 200), "--annotate")
    stacks = stacks.under(re.compile(r"^Deoptimized\."))
    chain = ["Deoptimized.main", "Deoptimized.compiled_[j]", "Deoptimized.inlined_[i]", "Deoptimized.spin"]
    assert stacks.whole().calling(*chain).total() == stacks.total() > 100, stacks


@pytest.mark.parametrize("jdk", jdks.every())
def test_a_frame_that_awaits_deoptimization_keeps_its_inlined_methods(spawn, jdk):
    check_deoptimized(spawn, jdk)


@pytest.mark.parametrize("jdk", jdks.every(since=25, until=25))
def test_a_jvm_with_the_field_names_of_jdk_26_is_recognised(spawn, jdk):
    agent = workloads.build("java/later_tables.c", "-shared", "-fPIC")
    check_deoptimized(spawn, jdk, f"-agentpath:{agent}")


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


def dumped_frames(entry):
    """A thread's frames in a thread dump, outermost first, as (method, line or None)."""
    frames = re.findall(r"^\tat ([^(]+)\(.*?(?::(\d+))?\)$", entry, re.MULTILINE)
    generated = re.compile(r"(\$\$Lambda|\$D?MH)(\$\d+)?/\w+")
    return [(generated.sub(r"\1", name), line or None) for name, line in reversed(frames)]


# What a dump says once each is blocked for good. On its way there, it may stand still for a compiler.
BLOCKED_THREADS = {
    "blocked-worker-on-a-monitor": r"BLOCKED \(on object monitor\)\s+at Blocked.enterMonitor",
    "blocked-worker-on-a-lock": r"WAITING \(parking\)",
    "blocked-worker-in-a-sleep-café": r"TIMED_WAITING \(sleeping\)",
    "blocked-worker-on-a-socket-注文": r"(socketRead0|SocketDispatcher.read0)\(.*Native Method",
}


def thread_dump(process):
    """The frames of BLOCKED_THREADS, or None if one of them is not there yet."""
    start = len(process.stdout)
    process.signal(signal.SIGQUIT)
    wait_until(lambda: "JNI global ref" in process.stdout[start:], "a thread dump")
    dump = process.stdout[start:]
    entries = {thread: re.search(rf'^"{re.escape(thread)}".*?\n\n', dump, re.MULTILINE | re.DOTALL)[0]
               for thread in BLOCKED_THREADS}
    if not all(re.search(BLOCKED_THREADS[thread], entry) for thread, entry in entries.items()):
        return None
    return {thread: dumped_frames(entry) for thread, entry in entries.items()}


@pytest.mark.parametrize("flags", [
    pytest.param([], id="interpreted", marks=pytest.mark.guest("arm64")),
    pytest.param(["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Blocked*::*",
                  "-XX:CompileCommand=compileonly,java.util.concurrent.locks.*::*",
                  "-XX:CompileCommand=compileonly,java.lang.Thread::*"], id="compiled"),
])
@pytest.mark.parametrize("jdk", jdks.every())
def test_blocked_threads_equal_a_thread_dump(spawn, jdk, flags):
    process = spawn(*jdk.command("Blocked", *flags)).wait_for("started")
    dump = wait_until(lambda: thread_dump(process), "the threads to block")
    with Recorder("-p", process.pid, "-e", "offcpu") as recording:
        assert thread_dump(process) == dump
    # A thread that wakes while its stack is being copied loses that wait. The JVM's periodic threads can, and
    # so can the one on the monitor, which tries again every second.
    stacks = recording.stacks("--threads", "--lines")
    never_waking = dump.keys() - {"blocked-worker-on-a-monitor"}
    assert not any(stack[1] in never_waking for stack in stacks.under("[lost]"))
    stacks = stacks.without("[lost]")

    for thread, expected in dump.items():
        (stack, _), *_ = stacks.where(lambda stack: stack[1] == thread).most_common()
        frames = [frame.partition(":")[::2] for frame in stack[2:] if "::" not in frame]
        assert [(name, line or None) for name, line in frames if java.is_method(name)] == expected
        assert "[incomplete]" not in stack
    assert recording.stacks("--signatures").under("Blocked.sleep(long, java.lang.String[])")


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
