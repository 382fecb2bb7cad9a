"""What may be tried only on a machine of one's own: -a, CPU hotplug, and the stricter verifiers."""

import pathlib
import re
import time

import pytest

from harness import GUEST, HEARTH, ROOT, Recorder, assert_near, bench, run, tolerance, wait_until
from harness.agents import Agent
from harness.truth import RATE_HZ, known, spinner

# The verifier gives up at a million. A program near that passes on one kernel and fails on the next.
MOST_VERIFIED_INSTRUCTIONS = 250_000
# All the events' programs together. A copy of the walker in each would pass it.
MOST_VERIFIED_IN_EVENTS = 1_000_000
pytestmark = pytest.mark.usefixtures("steady_clock")


def runtime_rows(kind):
    rows = re.search(rf"#define RUNTIME_{kind}.*?\n\n", (ROOT / "include/runtime/table.h").read_text(), re.S)
    return re.findall(r"ROW\(\w+, (\w+)", rows[0])


def programs_for_this_kernel(has_counters, is_oldest):
    """The names of all programs in the sources, less those that this machine has no use for."""
    sources = "".join(path.read_text() for path in (ROOT / "bpf").rglob("*.bpf.c"))
    types = pathlib.Path("/sys/kernel/btf/vmlinux").read_bytes()
    written_out = re.findall(r'^SEC\((?:"(?:raw_tp|tp_btf)/(\w+)"|[^)]+)\)\s+int (\w+)', sources, re.M)
    names = {name for tracepoint, name in written_out
             if not tracepoint or f"btf_trace_{tracepoint}\0".encode() in types}
    names |= {f"on_tracepoint_{slot}" for slot in re.findall(r"^TRACEPOINT_PROGRAM\((\d)", sources, re.M)}
    names |= {"on_uprobe_0", *re.findall(r"^(?:PLACED|PAIRED)_PROBE\((\w+)", sources, re.M)}
    hooks = re.findall(r'ROW\((\w+), ', (ROOT / "include/runtime/walkers.h").read_text())
    names |= {f"walk_{walker}_{hook}" for walker in ["native", *runtime_rows("MACHINES")] for hook in hooks}
    # These are loaded here for one hook only. Their runtimes' tests load them for others.
    on_need = [*runtime_rows("ENGINES"), *(f"{name}_heap" for name in ["go", *runtime_rows("INTERPRETERS")])]
    names |= {f"walk_{walker}_perf" for walker in on_need}
    off_system_calls = {"on_untraced_call_exit", "on_arrival", "on_socket_end"}
    names -= {"on_waiting_call_exit"} if "on_scheduler_exit" in names else off_system_calls
    names -= {"describe_kernel_address"} if is_oldest else {
        "print_kernel_address", "locate_registers", "on_allocating_task_free"}
    if not has_counters:
        names.remove("on_counter_overflow")
    return names


def verify(title, start):
    """Maps each program that a command loads to its verified instructions, and prints their sum."""
    began = time.monotonic()
    with start() as command:
        seconds = time.monotonic() - began
    logs = re.findall(r"prog '(\w+)': -- BEGIN.*?^processed (\d+) insns", command.stderr, re.S | re.M)
    counts = {name: int(count) for name, count in logs}
    in_events = sum(count for name, count in counts.items() if not name.startswith("walk_"))
    print(f"\n{title}: ready in {seconds:.2f} s, {len(counts)} programs, {sum(counts.values()):,} verified "
          f"instructions, {in_events:,} in events, the largest {max(counts.values()):,}", end="")
    assert "refused" not in command.stderr
    assert max(counts.values()) < MOST_VERIFIED_INSTRUCTIONS, counts
    assert in_events < MOST_VERIFIED_IN_EVENTS, counts
    return counts, command.stderr


@pytest.mark.parametrize("without", [
    pytest.param("", id="as-found", marks=pytest.mark.guest),
    pytest.param("loops,cookies,dynptrs,snprintf,growing-hashes,switch-state", id="basic",
                 marks=pytest.mark.guest("6.1")),
])
def test_every_program_is_far_from_the_verifiers_limit(without, spawn, tmp_path, monkeypatch):
    """`record` has the native walker and lists waits; the agent has every runtime's and names cgroups."""
    monkeypatch.setenv("HEARTH_DEBUG", "verifier")
    monkeypatch.setenv("HEARTH_WITHOUT", without)
    tracepoints = [f"tracepoint:syscalls:sys_enter_{call}"
                   for call in ("sync", "chroot", "acct", "swapon", "reboot", "mount", "setns", "fsync")]
    target = spawn("cat").pid
    options = ["-e", ",".join(["all", *tracepoints, "uprobe:libc.so.6:getpid"]), "-p", target]
    of_record, said = verify("record", lambda: Recorder(*options))
    of_agent, _ = verify("agent", lambda: Agent(tmp_path / "store", *options, listen=False))
    of_memory, _ = verify("memory", lambda: Recorder("-e", "malloc,inuse,alloc,pause", "-p", target))
    of_its_agent, _ = verify("agent of memory",
                             lambda: Agent(tmp_path / "store", "-e", "inuse", "-p", target, listen=False))
    of_time, _ = verify("time", lambda: spawn(HEARTH, "time", "-m", "libc:getpid", "-p", target)
                        .wait_for("hearth: timing "))
    monkeypatch.setenv("HEARTH_DEBUG", "walkers")
    of_runtimes, _ = verify("runtimes", lambda: Recorder("-p", target))
    is_oldest = bool(without) or GUEST == "5.10"
    has_counters = "cycles" in said.partition("Recording ")[2]
    loaded = {*of_record, *of_agent, *of_memory, *of_its_agent, *of_time, *of_runtimes}
    assert loaded == programs_for_this_kernel(has_counters, is_oldest)
    assert not any(name.startswith("walk_native") for name in of_agent)


def cpu_us_of_child(reap):
    before_s = bench.children_cpu_seconds()
    reap()
    return (bench.children_cpu_seconds() - before_s) * 1e6


def assert_spun(sampled_us, asked_us, clock_us, rel):
    """A spinner counts a slow step as one tick, though it may get several. Its clock has them all."""
    assert_near(sampled_us, max(asked_us, min(sampled_us, clock_us)), rel=rel)


@pytest.mark.guest_only
def test_all_takes_old_and_new_processes_and_kernel_threads_but_no_idle_task(spawn):
    # Emulated, hearth's own work takes most of the one CPU. A spinner that it kept preempting would get up to
    # half as many ticks again as its clock accounts for.
    alone = "chrt", "--fifo", 1
    old = spawn(*alone, spinner("first"), "--wait", 500).wait_for("ready")
    sleeper = spawn(known("scheduler"), "sleep").wait_for("ready")
    new = *alone, spinner("second"), 500, known("calls"), 0
    with Recorder("-a", "-F", RATE_HZ, "-e", "wall,wakeup") as recording:
        clocks_us = {"first": cpu_us_of_child(old.wait), "second": cpu_us_of_child(lambda: run(*new))}
        run("/bin/echo", stdout=sleeper.popen.stdin)
        sleeper.wait()
    cpu = recording.stacks("-e", "cpu", "--measure", "time")
    for name, clock_us in clocks_us.items():
        assert_spun(cpu.of(name).under("main", f"spin_{name}").total(), 500e3, clock_us, tolerance(0.1))
    wall = recording.stacks("-e", "wall")
    assert wall.of(re.compile("^swapper")) == {}
    assert_near(wall.of("kthreadd").whole().total(), recording.duration_us, rel=0.05)
    wakers = recording.stacks("-e", "wakeup").under("sleep_until_told", "--", "echo")
    assert wakers.under("--", re.compile("^__libc_start")).total() > 0


@pytest.mark.guest_only("6.1")
def test_hearths_own_faults_do_not_feed_on_themselves():
    """With no table for its code, each one would send a copy of a stack, whose keeping faults again."""
    with Recorder("-a", "-e", "faults") as recording:
        run("true")
    own = recording.stacks("--threads").under("hearth-reader")
    assert own.total() < 100_000 and own.under("[incomplete]").total() < 100, own


@pytest.mark.parametrize("offline_at_the_start", [
    # In Linux 5.10 a perf event has no link by which to see that it is new.
    pytest.param(False, marks=pytest.mark.guest_only("6.1", "6.12", "arm64")),
    pytest.param(True, marks=pytest.mark.guest_only("6.1")),
])
def test_sampling_resumes_on_a_cpu_that_comes_back(offline_at_the_start, spawn, cleanup):
    online = pathlib.Path("/sys/devices/system/cpu/cpu1/online")
    cleanup.callback(online.write_text, "1")
    online.write_text("0" if offline_at_the_start else "1")
    target = spawn("sh", "-c", "read line; exec taskset -c 1 $0 1500", spinner("first"))
    with Recorder("-F", RATE_HZ, "-p", target.pid) as recording:
        links = bench.bpf_objects(recording.pid, "link").keys()
        online.write_text("0")
        online.write_text("1")
        wait_until(lambda: bench.bpf_objects(recording.pid, "link").keys() - links, "a new perf event")
        clock_us = cpu_us_of_child(target.wait)
    assert target.wait() == 0
    spun = recording.stacks("--measure", "time").of("first")
    assert_spun(spun.total(), 1500e3, clock_us, 0.4)
    assert spun.without("[lost]").share("main", "spin_first") > 0.8
