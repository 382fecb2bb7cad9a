"""lock, against a workload that measures how long each holder made its waiters wait."""

import json
import pathlib
import re
import shutil

import pytest

from harness import GUEST, Recorder, Stacks, assert_near, record, run, wait_until, workloads
from harness.agents import Agent

ACCOUNTS = "[mutex accounts_lock]"
NOT_KNOWN = "[holder not known]"
ON_CPU_OR_READY = re.compile(r"^\[holder (ran|waited for a CPU)\]$")
OLDEST_KERNEL = ("sched-exit,uprobe-sessions,uprobe-sets,socket-tracepoints,growing-hashes,dynptrs,"
                 "switch-state,pointer-arguments,atomics,loops,typed-tasks,task-storage,cookies,snprintf")


def contend(**options):
    return workloads.build("locks/contend.c", "-fno-optimize-sibling-calls", **options)


def await_sleep(process):
    stat = pathlib.Path(f"/proc/{process.pid}/stat")
    wait_until(lambda: ") S " in stat.read_text(), "its first thread's sleep")


def lock_waits(recording):
    return recording.stacks("-e", "lock", "--threads")


def assert_held(waits, truth, holder="auditor", function="audit"):
    """The workload gives the least and the most that the holder can have made the others wait.

    A waiter that is ready to take a free lock holds the others up too, so no share of the whole is safe
    from a busy machine. But the holder must have all of its own, and none of theirs.
    """
    held = waits.under("post_entry").calling("--", holder).under("--", function)
    least_us, most_us = truth[holder]
    assert 0.98 * least_us <= held.total() <= 1.02 * most_us, (truth, waits)
    return held


def assert_slept(held, truth):
    assert held.ending("[holder slept]").total() >= 0.95 * truth["waiters"] * truth["slept_us"], (truth, held)


@pytest.mark.parametrize("kind, marker", [
    ("mutex", ACCOUNTS), ("inherit", ACCOUNTS), ("shared", "[mutex]"),
    ("rwlock-readers", "[rwlock catalog_lock]"),
    *(pytest.param(kind, ACCOUNTS, marks=pytest.mark.full) for kind in ("recursive", "errorcheck")),
])
def test_a_convoys_time_goes_to_the_thread_that_slept_with_the_lock(kind, marker):
    recording = record("-e", "lock", "--", contend(), "sleeps", kind)
    held = assert_held(lock_waits(recording).calling(marker, "--"), recording.truth)
    assert_slept(held, recording.truth)


@pytest.mark.parametrize("kind", ["flock", "posix", "ofd"])
def test_file_locks_are_named_by_their_path(kind, tmp_path):
    recording = record("-e", "lock", "--", contend(), "sleeps", kind, tmp_path / "ledger")
    held = assert_held(lock_waits(recording).calling(f"[file lock {tmp_path}/ledger]", "--"), recording.truth)
    assert_slept(held, recording.truth)


@pytest.fixture(scope="module")
def stripped_libc(tmp_path_factory):
    """With no build ID and no link, its debug file cannot be found."""
    folder = tmp_path_factory.mktemp("stripped")
    path = re.search(r"libc\.so\.6 => (\S+)", run("ldd", contend()).stdout)[1]
    run("objcopy", "--strip-all", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink",
        path, folder / "libc.so.6")
    return f"LD_LIBRARY_PATH={folder}"


@pytest.mark.parametrize("kind", ["timed", "robust", "rwlock"])
def test_a_stripped_c_library_serves(kind, stripped_libc):
    recording = record("-e", "lock", "--", "env", stripped_libc, contend(), "sleeps", kind)
    assert assert_held(lock_waits(recording), recording.truth).under("[libc.so.6]")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["mutex", "rwlock"])
def test_musl(kind):
    recording = record("-e", "lock", "--", contend(compiler="musl-gcc"), "sleeps", kind)
    assert_held(lock_waits(recording).under(re.compile(rf"^\[{kind} ")), recording.truth)


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_rust(tmp_path):
    run("rustc", "-O", "--edition=2021", "-o", tmp_path / "contend", workloads.SOURCES / "locks/contend.rs")
    waits = lock_waits(record("-e", "lock", "--", tmp_path / "contend"))
    for marker, waiters in [("[mutex contend::ACCOUNTS]", 3), ("[rwlock contend::CATALOG]", 6)]:
        held = waits.calling(marker, "--", "auditor").under("--", re.compile("contend::audit"))
        assert held.ending("[holder slept]").total() >= 0.95 * waiters * 100_000, waits
    assert not waits.under(re.compile("Condvar|recv"))


def test_a_holder_that_computes():
    """If it is preempted often, how much of the hold it ran for is an estimate."""
    recording = record("-e", "lock", "--", contend(), "computes", "mutex")
    truth = recording.truth
    held = assert_held(lock_waits(recording), truth)
    assert held.ending("[holder ran]").total() >= 0.4 * truth["waiters"] * truth["computed_us"], (truth, held)
    assert held.ending(ON_CPU_OR_READY).total() >= 0.9 * truth["auditor"][0], (truth, held)


def test_a_holder_that_waits_for_a_disk(disk_path):
    recording = record("-e", "lock", "--", contend(), "syncs", "mutex", cwd=disk_path)
    held = assert_held(lock_waits(recording), recording.truth)
    if recording.truth["synced_us"] < 5000:
        pytest.skip("fsync hardly waits on this disk")
    assert held.ending("[holder waited for a disk]"), held


def test_two_holders_each_get_their_own_and_the_total_is_that_of_offcpu():
    recording = record("-e", "lock,offcpu", "--", contend(), "two", "mutex")
    waits = lock_waits(recording)
    assert_held(waits, recording.truth)
    assert_held(waits, recording.truth, "reviewer", "review")
    blocked = recording.stacks("-e", "offcpu").under("post_entry", "pthread_mutex_lock", re.compile("futex"))
    assert waits.under("post_entry", "pthread_mutex_lock").total() == pytest.approx(blocked.total(), rel=0.01)


@pytest.mark.guest
def test_a_chain_of_two_locks_and_a_deadlock(spawn):
    with spawn(contend(), "deadlock", "mutex").wait_for("ready") as stuck:
        await_sleep(stuck)
        chain = spawn("sh", "-c", 'read go; exec "$0" chain mutex', contend())
        with Recorder("-e", "lock", "-p", f"{stuck.pid},{chain.pid}") as recording:
            chain.wait(input="\n")
    waits, truth = lock_waits(recording), json.loads(chain.stdout)
    least_us = (0.7 if GUEST else 0.9) * truth["slept_us"]
    held = assert_held(waits, truth)
    assert held.ending("[holder waited for a lock]").total() >= truth["waiters"] * least_us, (truth, held)
    inner = waits.under("write_journal").calling("[mutex journal_lock]", "--", "archiver")
    assert inner.ending("[holder slept]").total() >= least_us, (truth, waits)

    for waiter, lock, holder in [("deadlock", "[mutex journal_lock]", ("archiver", "lock_in_other_order")),
                                 ("lock_in_other_order", ACCOUNTS, ("auditor", "deadlock"))]:
        found = waits.under(waiter, lock, "--", *holder).ending("[holder waited for a lock]")
        assert found.total() >= max(0.95 * waits.under(waiter, lock).total(), least_us), waits


@pytest.mark.parametrize("kind", ["mutex", "inherit", "rwlock", "posix"])
def test_a_holder_that_never_releases_is_named_by_the_lock(kind, spawn, tmp_path):
    file = [tmp_path / "ledger"] if kind == "posix" else []
    stuck = spawn(contend(), "stuck", kind, *file).wait_for("ready")
    await_sleep(stuck)
    recording = record("-e", "lock", "-d", "200ms", "--children", "-p", stuck.pid)
    waits = lock_waits(recording)
    held = waits.under("post_entry").calling("--", "auditor").under("--", "hold_for_ever")
    assert held.ending("[holder slept]") == waits
    assert recording.stacks("-e", "lock", "--measure", "count").total() == 6


def test_the_owner_is_found_in_a_pid_namespace_of_its_own(spawn):
    stuck = spawn("unshare", "--pid", "--fork", "--mount-proc", contend(), "stuck", "mutex").wait_for("ready")
    waits = lock_waits(record("-e", "lock", "-d", "200ms", "--children", "-p", stuck.pid))
    assert waits and waits.calling(ACCOUNTS, "--", "auditor") == waits


def test_a_wait_from_before_the_recording_goes_to_the_thread_that_ends_it(spawn):
    """musl's mutex names no owner."""
    stuck = spawn(contend(compiler="musl-gcc"), "stuck", "mutex").wait_for("ready")
    unreleased = lock_waits(record("-e", "lock", "-d", "100ms", "-p", stuck.pid))
    assert unreleased and unreleased.calling(ACCOUNTS, "--", NOT_KNOWN) == unreleased
    with Recorder("-e", "lock", "-p", stuck.pid) as recording:
        stuck.wait(input="\n")
    waits = lock_waits(recording)
    assert waits.calling(ACCOUNTS, "--", "auditor")
    assert not waits.under(NOT_KNOWN)


def test_a_waiter_that_gives_up_names_the_owner(spawn):
    holder = spawn(contend(), "timeout", "timed").wait_for("ready")
    with Recorder("-e", "lock", "-p", holder.pid) as recording:
        holder.send()
        wait_until(lambda: holder.stdout.count("ready") == 2, "the timeout")
    waits = lock_waits(recording)
    assert waits and waits.under("give_up").calling(ACCOUNTS, "--", "auditor") == waits


@pytest.mark.parametrize("compiler", [None, "musl-gcc"])
def test_conditions_semaphores_barriers_and_joins_are_no_locks(compiler, spawn):
    idle = spawn(contend(compiler=compiler), "idle", "mutex").wait_for("ready")
    with Recorder("-e", "lock,offcpu", "-p", idle.pid) as recording:
        idle.wait(input="\n")
    assert recording.stacks("-e", "offcpu").under("idle")
    assert recording.stacks("-e", "lock") == Stacks()


@pytest.mark.parametrize("without", ["", OLDEST_KERNEL], ids=["as-found", "oldest"])
def test_the_agent_samples_a_storm_and_keeps_its_total(without, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARTH_WITHOUT", without)
    storm = spawn("sh", "-c", 'read go; "$0" storm mutex; read end', contend())
    with Agent(tmp_path / "store", "-e", "lock", "-p", storm.pid) as agent:
        storm.send()
        storm.wait_for("pid")
        agent.settle()
        waits = agent.query("-e", "lock")
    truth = json.loads(storm.stdout)
    assert_near(waits.total(), truth["blocked_us"], rel=0.05)
    assert waits.calling("--", "reviewer").total() >= 0.4 * truth["reviewer"][0], (truth, waits)
    assert waits.share(NOT_KNOWN) < 0.02, waits


def test_wakeup_names_the_wakers_thread():
    waits = record("-e", "wakeup", "--", contend(), "two", "mutex").stacks("-e", "wakeup").under("post_entry")
    assert waits.calling("--", "auditor", "[thread reviewer]").under("--", "review")
    assert waits.calling("--", "auditor", "_start").under("--", "audit")
