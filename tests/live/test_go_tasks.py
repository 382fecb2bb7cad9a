"""The event `tasks`, against the runtime's own dump and against programs whose goroutines are known."""

import collections
import re
import shutil
import time

import pytest

from harness import (GUEST, Recorder, assert_near, bench, free_port, go, hearth, jdks, record, run,
                     wait_until, workloads)
from harness.agents import Agent
from harness.doctor import findings
from harness.native import holds_open

RUNNING = "[running]"
BRIEFLY = "1s" if GUEST else "0.3s"


def record_tasks(process, *options, duration=BRIEFLY):
    return record("-e", "tasks", "-d", duration, *options, "-p", process.pid)


def goroutines(recording, *options):
    """How many goroutines each stack had, on average."""
    stacks = recording.stacks(*options)
    return type(stacks)({stack: value / recording.duration_us for stack, value in stacks.items()})


def assert_as_in_dump(recording, process):
    own = go.end_with_dump(process)
    assert len(own) == 10 and len({each.status for each in own}) >= 7, own
    by_status = collections.defaultdict(collections.Counter)
    for goroutine in own:
        by_status[goroutine.status][goroutine.frames] += 1
    for status, truth in by_status.items():
        where = ["state=syscall"] if status == "syscall" else ["state=waiting", f"wait_reason={status}"]
        seen = goroutines(recording, "--lines", *(word for each in where for word in ("--where", each)))
        seen = seen.under(re.compile(r"^main\.")).without(re.compile(r"^main\.main:"))
        counts = {stack[1:]: count for stack, count in seen.items()}
        assert counts == pytest.approx(truth, rel=0.01), (truth, seen)


def assert_parked_scene(spawn, program):
    process = go.start_scene(spawn, program, "parked")
    go.wait_until_at_rest(process)
    recording = record_tasks(process)
    assert_as_in_dump(recording, process)
    assert "100.0% of stacks whole, 100.0% of frames named" in recording.stderr
    labelled = goroutines(recording, "--where", "job=report")
    assert labelled.under("main.with", "main.inlinedReceive") == labelled
    assert labelled.total() == pytest.approx(1, 0.01)


@pytest.mark.guest("5.10", "arm64")
@pytest.mark.parametrize("compiler", go.versions())
def test_frames_lines_and_states_equal_the_runtimes_dump(spawn, compiler):
    assert_parked_scene(spawn, go.scenes(compiler))


@pytest.mark.full
@pytest.mark.parametrize("link", ["external", "internal"])
def test_a_stripped_position_independent_program(spawn, link):
    assert_parked_scene(spawn, go.scenes(None, "-buildmode=pie", f"{go.STRIPPED} -linkmode={link}"))


@pytest.mark.full
def test_a_goroutine_in_c_is_in_a_system_call(spawn):
    sleeper = spawn(go.build("native/crossings.go"), "sleep", 600000).wait_for("ready")
    recording = record_tasks(sleeper)
    in_c = goroutines(recording, "--where", "state=syscall").ending("runtime.cgocall").whole()
    assert in_c.under("runtime.goexit", "main.cross").total() == pytest.approx(1, 0.1), recording.stacks()


@pytest.mark.guest("arm64")
def test_running_and_preempted_goroutines_are_accounted_for(spawn):
    process = go.start_scene(spawn, go.scenes(), "spinners", 4, prefix=["env", "GOMAXPROCS=1"])
    recording = record_tasks(process, duration="1s")
    spinners = goroutines(recording, "--where", "job=spin")
    assert_near(spinners.total(), 4, spinners, rel=0.1)
    preempted = goroutines(recording, "--where", "state=runnable").under("runtime.asyncPreempt")
    chain = ("main.checkout", "main.spin", "runtime.asyncPreempt")
    assert preempted.total() > 2 and preempted.whole().calling(*chain) == preempted, preempted
    running = goroutines(recording, "--where", "state=running", "--where", "job=spin", "--hide-idle")
    assert running and running.calling("runtime.goexit", re.compile(r"^main\.main\."), RUNNING) == running
    assert f"goroutines were {RUNNING}" in recording.stderr


@pytest.mark.full
@pytest.mark.parametrize("depth, marker", [(500, "runtime.goexit"), (5000, "[truncated]")])
def test_deep_stacks(spawn, depth, marker):
    process = go.start_scene(spawn, go.scenes(), "deep", depth)
    go.wait_until_at_rest(process)
    (stack,) = record_tasks(process).stacks("--where", "job=deep")
    assert stack[1] == marker
    assert stack.count("main.recurse") in ([501] if depth == 500 else range(2000, depth))


@pytest.mark.full
@pytest.mark.parametrize("compiler", go.versions([go.NEWEST]))
def test_goroutines_that_never_rest_get_no_wrong_stack(spawn, compiler):
    process = go.start_scene(spawn, go.scenes(compiler), "restless")
    recording = record_tasks(process, duration="2s")
    stacks = goroutines(recording)
    assert stacks.whole() == stacks
    inner = stacks.under(re.compile(r"^main\.(leftInner|rightInner|deeper)$"))
    right = (inner.calling("main.alternate", "main.leftOuter", "main.leftInner").without("main.deeper") +
             inner.calling("main.alternate", "main.rightOuter", "main.rightInner"))
    assert inner.total() > 5 and not inner - right, inner - right
    for side, line in (("left", "leftOuter(pause)"), ("right", "rightOuter(pause)")):
        number = (workloads.SOURCES / "go/scenes.go").read_text().split("\n").index(f"\t\t{line}") + 1
        called = recording.stacks("--lines").under(re.compile(rf"^main\.{side}Outer:"))
        assert called.under(f"main.alternate:{number}") == called


@pytest.mark.full
def test_a_hundred_thousand_goroutines_at_a_bounded_cost(spawn):
    process = go.start_scene(spawn, go.scenes(), "crowd", 100_000)
    wait_until(lambda: not record_tasks(process, duration="10ms").stacks("--where", "state=runnable"), "rest")
    with Recorder("-e", "tasks", "-p", process.pid) as recording:
        before = bench.cpu_seconds(recording.pid)
        time.sleep(3)
        spent = bench.cpu_seconds(recording.pid) - before
    stacks = goroutines(recording)
    truth = {"Often": 60_000, "Sometimes": 30_000, "Seldom": 10_000, "Alone": 1}
    counts = {name: stacks.under(f"main.wait{name}").total() for name in truth}
    assert counts == pytest.approx(truth, rel=0.01)
    assert_near(spent / recording.duration_us * 1e6, 0.05, abs=0.15)


@pytest.mark.full
def test_goroutines_that_live_for_a_millisecond_add_up(spawn):
    process = go.start_scene(spawn, go.scenes(), "relays", 50)
    stacks = goroutines(record_tasks(process, duration="2s")).under("main.relay")
    assert_near(stacks.total(), 50, stacks, rel=0.15)
    assert stacks.whole() == stacks


def load(spawn, port, path, connections):
    return spawn("wrk", "-t1", f"-c{connections}", "-d600s", f"http://127.0.0.1:{port}{path}")


def test_handlers_that_wait_for_a_backend_and_for_a_mutex(spawn):
    port = free_port()
    shop = spawn(go.build("go/shop.go"), f"127.0.0.1:{port}").wait_for("ready")
    load(spawn, port, "/price", 20)
    load(spawn, port, "/pay", 10)
    wait_until(lambda: goroutines(record_tasks(shop, duration="50ms")).under("runtime/pprof.Do").total() > 25)
    recording = record("-e", "wall,tasks", "-d", "1s", "-p", shop.pid)
    assert "-e tasks shows it" not in recording.stderr
    pricing = goroutines(recording, "-e", "tasks", "--where", "route=/price", "--where", "wait_reason=select")
    asking = pricing.under("net/http.(*conn).serve", "main.askBackend", "net/http.(*persistConn).roundTrip")
    paying = goroutines(recording, "-e", "tasks", "--where", "route=/pay", "--where", "state=waiting")
    locking = paying.calling("main.updateLedger", "sync.(*Mutex).Lock")
    assert_near({"backend": asking.total(), "mutex": locking.total()}, {"backend": 20, "mutex": 9}, rel=0.25)
    busy = goroutines(recording, "-e", "tasks", "--hide-idle", "--where", "state=waiting")
    handlers = busy.under(re.compile(r"^main\.(askBackend|updateLedger|slowBackend)$"))
    assert handlers.total() > 0.9 * busy.total() and not (asking + locking) - handlers, busy - handlers


@pytest.mark.full
def test_prometheus_under_load_is_whole_and_named(spawn, tmp_path):
    server, port = go.start_prometheus(spawn, tmp_path)
    load(spawn, port, "/api/v1/query?query=sum(vector(1))", 64)
    recording = record("-e", "cpu,tasks", "-F", 499, "-d", "3s", "-p", server.pid)
    whole, named = re.search(r"tasks: .* ([\d.]+)% of stacks whole, ([\d.]+)% of", recording.stderr).groups()
    assert float(whole) >= 99 and float(named) >= 99.5, recording.stderr
    assert goroutines(recording, "-e", "tasks").under("net/http.(*conn).serve").total() > 30


@pytest.mark.full
def test_programs_that_start_later_are_charged_for_their_lives():
    """It runs until its input ends. A look that came before it had parked stands for up to 0.3 s."""
    script = f"sleep 0.3; {go.scenes()} parked; sleep 0.7"
    with Recorder("-e", "tasks", "--", "sh", "-c", script) as recording:
        recording.wait_for("ready\n")
        time.sleep(1)
        recording.wait()
    stacks = recording.stacks("--where", "job=report").under("main.inlinedReceive")
    assert stacks.processes() == {"scenes"}
    assert 1 - 0.3 < stacks.total() / 1e6 < recording.duration_us / 1e6 - 1 + 0.3, stacks


@pytest.mark.guest_only("6.1")
def test_the_whole_machine_with_a_program_that_starts_later(spawn):
    program = go.scenes()
    with Recorder("-a", "-e", "tasks") as recording:
        process = go.start_scene(spawn, program, "parked")
        go.wait_until_at_rest(process)
        wait_until(lambda: holds_open(recording, f"/proc/{process.pid}/mem"), "hearth to find the program")
        time.sleep(3)
    assert recording.stacks().processes() == {"scenes"}
    assert recording.stacks("--where", "job=report").under("main.inlinedReceive")


@pytest.mark.full
def test_another_users_program_in_namespaces_of_its_own(spawn, public_path):
    program, hidden = shutil.copy(go.scenes(), public_path), public_path / "hidden"
    hidden.mkdir()
    script = (f"mount -t tmpfs none {hidden} && cp {program} {hidden}/service && "
              f"exec setpriv --reuid 65534 --regid 65534 --clear-groups {hidden}/service parked")
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    process = go.start_scene(spawn, "sh", "-c", script, prefix=unshare)
    go.wait_until_at_rest(process)
    assert_as_in_dump(record_tasks(process, "--children"), process)


@pytest.mark.full
def test_the_agent_finds_a_program_that_starts_later(spawn, store, cgroup):
    with Agent(store, "-e", "tasks", "--cgroup", cgroup.path) as agent:
        process = spawn(go.scenes(), "parked", cgroup=cgroup).wait_for("ready")
        where = ("--where=job=report", "--where=wait_reason=chan receive", f"--where=pid={process.pid}")
        agent.settle()
        stacks = wait_until(lambda: agent.query("-e", "tasks", *where), "the goroutine")
        assert stacks.under("main.with", "main.inlinedReceive") == stacks


def test_an_unknown_version_gets_one_notice(spawn, tmp_path):
    known = go.scenes().read_bytes()
    version = re.search(rb"\xff Go buildinf:.{19}(go1\.\d\d)", known, re.DOTALL)
    program = tmp_path / "future"
    program.write_bytes(known[:version.start(1)] + b"go1.99" + known[version.end(1):])
    program.chmod(0o755)
    process = go.start_scene(spawn, program, "events")
    recording = record("-e", "faults,tasks", "-d", BRIEFLY, "-p", process.pid)
    assert recording.stderr.count("it is built with go1.99") == 1, recording.stderr
    assert recording.stacks("-e", "faults").under("main.touchPages")
    assert not recording.stacks("-e", "faults", "--where", "step=touch")
    assert not recording.stacks("-e", "tasks")
    verdict, text = findings(hearth("doctor", "-p", process.pid))["Go"]
    assert verdict == "hint" and "go1.99" in text


def test_the_top_ten_names_the_functions_that_wait(spawn, tmp_path):
    process = go.start_scene(spawn, go.scenes(), "crowd", 100)
    go.wait_until_at_rest(process)
    result = hearth("record", "-e", "tasks", "-d", "0.1s", "-p", process.pid, cwd=tmp_path)
    assert re.search(r"NAME\n.* main.waitOften\n.* main.waitSometimes\n", result.stderr), result.stderr


@pytest.mark.full
def test_the_doctor_names_the_version(spawn):
    process = go.start_scene(spawn, go.scenes(), "parked")
    verdict, text = findings(hearth("doctor", "-p", process.pid))["Go"]
    assert verdict == "ok" and text.startswith(run("go", "env", "GOVERSION").stdout.strip() + ";")
    assert "samples have their pprof labels" in text


def test_wall_says_that_it_cannot_see_parked_goroutines(spawn):
    process = go.start_scene(spawn, go.scenes(), "parked")
    recording = record("-e", "wall", "-d", "0.1s", "-p", process.pid)
    assert recording.stderr.count("-e tasks shows it") == 1, recording.stderr
    assert "-e tasks shows it" in hearth("report", recording.path, "-e", "wall", "--format", "folded").stderr
    other = spawn("cat")
    assert "goroutine" not in record("-e", "wall", "-d", "0.1s", "-p", other.pid).stderr
    assert "No goroutine was seen" in record_tasks(other, duration="0.1s").stderr


@pytest.mark.full
@pytest.mark.parametrize("jdk", jdks.every(since=21))
def test_wall_says_that_it_cannot_see_virtual_threads(spawn, jdk):
    process = spawn(*jdk.command("Virtual")).wait_for("warm")
    assert "A virtual thread that waits" in record("-e", "wall", "-d", "0.3s", "-p", process.pid).stderr
