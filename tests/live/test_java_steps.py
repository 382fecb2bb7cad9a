"""Java stacks where no frame has its usual shape, mostly by single-stepping a JVM."""

import contextlib
import functools
import itertools
import os
import re
import signal
import subprocess

import pytest

from harness import HEARTH, ROOT, java, jdks, run, tolerance, workloads

MOST_STEPS = 300_000


def compiler_flags(*commands):
    """The JIT compiles in the foreground, so all is compiled when a workload says that it is warm."""
    return ["-Xbatch", *(f"-XX:CompileCommand={command}" for command in ("quiet", *commands))]


@functools.cache
def stepping_tool():
    run("make", "-s", "-C", ROOT, "build/step_through", timeout=600)
    return HEARTH.with_name("step_through")


@contextlib.contextmanager
def stepping(process):
    """Gives a line of step_through's for each instruction of the main thread, and then ends the JVM."""
    tids = map(int, os.listdir(f"/proc/{process.pid}/task"))
    main_thread = sorted(tids, key=lambda tid: (tid < process.pid, tid))[1]  # IDs wrap around
    command = [stepping_tool(), process.pid, main_thread, 1, MOST_STEPS]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as tool:
        try:
            yield itertools.takewhile(str.strip, tool.stdout)
        finally:
            process.signal(signal.SIGKILL)
            tool.kill()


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
    flags = compiler_flags("exclude,Passages::slow*", "dontinline,Passages::*")
    return spawn(*jdk.command("Passages", tier, *flags)).wait_for("warm")


@pytest.mark.parametrize("tier", ["-XX:-TieredCompilation", "-XX:TieredStopAtLevel=3"], ids=["c2", "c1"])
@pytest.mark.parametrize("jdk", jdks.every())
def test_the_stack_is_right_at_every_instruction(spawn, jdk, tier):
    with stepping(start_passages(spawn, jdk, tier)) as steps:
        lines = list(itertools.islice(steps, 8000))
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


ROUNDS = {
    "math": ["sine", "power", "logarithm", "remainder", "checksum", "sineByHandle"],
    "array": ["copy", "search", "encode", "multiply"],
    "crypto": ["digest", "encrypt", "exponentiate"],
    "foreign": ["down", "downForErrno", "downAndUp"],
}
TIERS = {"c2": "-XX:-TieredCompilation", "c1": "-XX:TieredStopAtLevel=1",
         "interpreted": "-XX:-TieredCompilation"}


def start_round(spawn, jdk, name, tier, *flags):
    """In the interpreted tier the JDK's own methods are still compiled, which keeps a round short."""
    workload = "Foreign" if name == "foreign" else "Routines"
    excluded = "*" if tier == "interpreted" else "main"
    commands = [f"dontinline,{workload}::*", f"exclude,{workload}::{excluded}"]
    flags = [TIERS[tier], *flags, *compiler_flags(*commands)]
    if name == "foreign":
        command = [jdk.java, *flags, "--enable-native-access=ALL-UNNAMED", "--enable-preview", "--source",
                   jdk.version, workloads.SOURCES / "java/since21/Foreign.java"]
    else:
        command = [*jdk.command(workload, *flags), name]
    return spawn(*command).wait_for("warm")


def own_methods(frames):
    return [match[1] for frame in frames if (match := re.match(r"(?:Routines|Foreign)\.([a-zA-Z]+)", frame))]


def is_true_round(frames, name):
    """Whether the workload's methods on the stack call each other so."""
    methods = own_methods(frames)
    if methods[:2] != ["main", f"{name}Round"][:len(methods)] or not methods:
        return False
    if len(methods) > 2 and methods[2] in ROUNDS[name]:
        return methods[3:] in ([], ["compare"] if methods[2] == "downAndUp" else [])
    return all(re.match("litter|lambda", method) for method in methods[2:])


def real_frames(line):
    """Not inlined ones, nor the one that comes with a signal's handler, for it to return to."""
    frames = line.split(" 1\t")[0].split(";")
    by_signal = ("__restore_rt", "[libc.so.6]")
    return [frame for frame in frames if not frame.endswith("_[i]") and frame not in by_signal]


def follows(before, now):
    """An instruction makes at most one call, return or jump."""
    return any(one == other for one in (before, before[:-1]) for other in (now, now[:-1]))


def check_round(process, name):
    """Steps through the whole of every task, and returns all the frames seen."""
    tasks, seen, before = [], set(), None
    with stepping(process) as steps:
        for line in steps:
            frames = real_frames(line)
            # A poll's signal handler rewrites the frame under it. If the poll is a loop's, the stub has no
            # return address while it saves the registers.
            if "SafepointBlob" in frames:
                assert frames[1:] == ["[incomplete]", "SafepointBlob"] or is_true_round(frames, name), line
                before = None
                continue
            assert "[incomplete]" not in frames and is_true_round(frames, name), line
            assert not before or follows(before, frames), (before, line)
            task = own_methods(frames)[2:3]
            if task and task[0] in ROUNDS[name] and task != own_methods(before or [])[2:3]:
                tasks += task if before or task != tasks[-1:] else []
            before = frames
            seen.update(frames)
            # Stepping may have begun in the middle of the first task, so that one is gone through again.
            if len(tasks) == len(ROUNDS[name]) + 2:
                break
    assert tasks, "no task was reached"
    first = ROUNDS[name].index(tasks[0])
    # A task whose frame was skipped for a while is entered twice.
    assert tasks == (ROUNDS[name] * 3)[first:first + len(ROUNDS[name]) + 2]
    return seen


@pytest.mark.parametrize("tier, name", [
    *((tier, "math") for tier in TIERS), ("c2", "array"),
    *(pytest.param(tier, "array", marks=pytest.mark.full) for tier in ("c1", "interpreted")),
])
@pytest.mark.parametrize("jdk", jdks.every())
def test_the_stack_is_right_at_every_instruction_of_the_routines(spawn, jdk, tier, name):
    check_round(start_round(spawn, jdk, name, tier), name)


# Only C2 uses these routines. Those for a CPU with fewer extensions are longer, and keep data in rbp.
@pytest.mark.parametrize("flags", [[], pytest.param(["-XX:UseAVX=2"], marks=pytest.mark.full)],
                         ids=["native", "avx2"])
@pytest.mark.parametrize("jdk", jdks.every())
def test_the_stack_is_right_at_every_instruction_of_ciphers_and_digests(spawn, jdk, flags):
    check_round(start_round(spawn, jdk, "crypto", "c2", *flags), "crypto")


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("jdk", jdks.every(since=21))
def test_the_stack_is_right_at_every_instruction_of_downcalls_and_upcalls(spawn, jdk, tier):
    seen = check_round(start_round(spawn, jdk, "foreign", tier), "foreign")
    assert {"bsearch", "Foreign.compare_[j]"} <= seen and any("upcall_stub" in frame for frame in seen), seen


@pytest.mark.guest("6.1", "arm64")
@pytest.mark.parametrize("name, tier", [("math", "c1"), ("math", "interpreted"), ("array", "c2")])
@pytest.mark.parametrize("jdk", jdks.every())
def test_samples_in_routines_have_their_true_callers(spawn, jdk, name, tier):
    process = start_round(spawn, jdk, name, tier)
    stacks = java.walked(java.record_busy([process.pid], tolerance(1500, 300)), "--threads")
    stacks = stacks.where(lambda stack: stack[1] == "main")
    assert stacks.whole().total() > 0.995 * stacks.total() > 0, stacks - stacks.whole()
    wrong = stacks.whole().where(lambda stack: not is_true_round(stack, name))
    assert not wrong, wrong


@pytest.mark.parametrize("jdk", jdks.every())
def test_a_thread_that_a_signal_stops_in_a_loop_keeps_its_callers(spawn, jdk):
    process = spawn(*jdk.command("Polls", *compiler_flags("exclude,Polls::main"))).wait_for("warm")
    with stepping(process) as steps:
        polled = (line for line in steps if re.search(r"SafepointBlob;.*(ignal|__restore_rt)", line))
        lines = list(itertools.islice(polled, 10))
    assert len(lines) == 10
    assert all(re.search(r"Polls\.main_.*Polls\.spin_.*Safepoint", line) for line in lines), lines


@pytest.mark.parametrize("jdk", jdks.every())
def test_the_safepoint_stub_has_its_true_caller_or_none(spawn, jdk):
    process = spawn(*jdk.command("Polls", *compiler_flags("exclude,Polls::main"))).wait_for("warm")
    with stepping(process) as steps:
        lines = list(itertools.islice((line for line in steps if "SafepointBlob 1" in line), 120))
    whole = [line for line in lines if "[incomplete]" not in line]
    assert whole and all(re.search(r"Polls\.main_.*Polls\.spin_.*Safepoint", line) for line in whole), whole
