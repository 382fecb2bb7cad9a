"""What the agent does and says when its store is removed or damaged, and when windows stop."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import socket
import sqlite3

import pytest

from harness import HEARTH, ROOT, Process, hearth, run, wait_until
from harness.agents import Agent, disk_filled, query

PAGE_BYTES = 4096
VERSION_1 = ROOT / "tests/fixtures/store/version-1.db"


def touched(store):
    return query(store, "-e", "faults").ending("touch_pages").total()


def read_number(store, sql):
    with contextlib.closing(sqlite3.connect(store / "hearth.db")) as database:
        return database.execute(sql).fetchone()[0]


def zero_index(store, name):
    page = read_number(store, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")
    with open(store / "hearth.db", "r+b") as file:
        os.pwrite(file.fileno(), bytes(PAGE_BYTES), (page - 1) * PAGE_BYTES)


def copy_version_1(store):
    store.mkdir()
    shutil.copy(VERSION_1, store / "hearth.db")


def test_a_removed_store_is_started_anew_and_pushing_goes_on(tmp_path, store, worker):
    exported = tmp_path / "exported"
    with Agent(store, "-p", worker.pid, "-e", "faults", "--export-dir", exported) as agent:
        worker.do("touch", 10)
        agent.settle()
        wait_until(lambda: run("rm", "-r", store, status=None).returncode == 0, "the removal")
        worker.do("touch", 20)
        agent.settle()
        assert touched(store) in (20, 30)
        assert agent.metrics()["hearth_store_removals_total"] >= 1
        assert agent.get("/healthz").status == 200
        agent.finish()
    assert "removed or replaced" in agent.stderr
    counts = re.findall(r"touch_pages (\d+)", "".join(path.read_text() for path in exported.iterdir()))
    assert sum(map(int, counts)) == 30


@pytest.mark.parametrize("version", [1, 2])
def test_a_zeroed_index_page_keeps_no_window_out(store, worker, version):
    if version == 1:
        copy_version_1(store)
    else:
        with Agent(store, "-p", worker.pid, "-e", "faults") as agent:
            worker.do("touch", 30)
            agent.finish()
    zero_index(store, "stacks_by_hash")
    with Agent(store, "-p", worker.pid, "-e", "faults", "--retention", 0) as agent:
        worker.do("touch", 10)
        agent.settle()
        metrics = agent.metrics()
        agent.finish()
    [aside] = store.glob("damaged-*")
    assert (touched(store), touched(aside)) == (10, 30)
    assert f"hearth query --store {aside}" in agent.stderr
    assert (metrics["hearth_store_damages_total"], metrics["hearth_store_set_aside"]) == (1, 1)
    assert metrics["hearth_store_set_aside_bytes"] > PAGE_BYTES


def test_a_read_only_store_is_refused_at_the_start(store, worker, cleanup):
    with Agent(store, "-p", worker.pid, "-e", "faults") as agent:
        agent.stop(signal.SIGKILL)
    run("mount", "--bind", "-o", "ro", store, store)
    cleanup.callback(run, "umount", store)
    assert "read-only" in hearth("agent", "--store", store, "-p", worker.pid, status=1, timeout=20).stderr


def test_a_conversion_has_the_room_of_the_old_log(tmp_path, store, worker, cleanup):
    run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path)
    cleanup.callback(run, "umount", tmp_path)
    copy_version_1(store)
    with contextlib.closing(sqlite3.connect(store / "hearth.db", isolation_level=None)) as database:
        for _ in range(200):
            database.execute("UPDATE state SET boot_ns = boot_ns + 1")
        log = (store / "hearth.db-wal").read_bytes()
    (store / "hearth.db-wal").write_bytes(log)
    (tmp_path / "filler").write_bytes(bytes(shutil.disk_usage(tmp_path).free - 64 * 1024))
    with Agent(store, "-p", worker.pid, "-e", "faults") as agent:
        agent.finish()
    assert (read_number(store, "PRAGMA user_version"), touched(store)) == (2, 30)


def test_a_conversion_that_is_killed_at_any_step_loses_nothing(tmp_path, store, worker):
    copy_version_1(store)
    before = query(store, "--threads")
    shutil.rmtree(store)
    versions = set()
    for call in ("pwrite64", "fdatasync", "fsync", "unlink", "unlinkat", "renameat,renameat2"):
        for number in range(1, 100, 7 if call == "pwrite64" else 1):
            copy_version_1(store)
            killer = ["strace", "-qq", "-o", tmp_path / "calls", "-e", f"trace={call}",
                      "-e", f"inject={call}:signal=KILL:when={number}"]
            with Process(*killer, HEARTH, "agent", "--store", store, "-p", worker.pid, "-e", "faults",
                         "--retention", 0) as agent:
                wait_until(lambda: not agent.running() or "now has checksums" in agent.stderr, "its end")
            assert query(store, "--threads") == before
            versions.add(read_number(store, "PRAGMA user_version"))
            shutil.rmtree(store)
            if "now has checksums" in agent.stderr:
                break
    assert versions == {1, 2}


def test_without_room_to_convert_it_goes_on_in_the_old_format(tmp_path, store, worker, cleanup):
    run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path)
    cleanup.callback(run, "umount", tmp_path)
    copy_version_1(store)
    (tmp_path / "filler").write_bytes(bytes(shutil.disk_usage(tmp_path).free - 64 * 1024))
    for version in (1, 2):
        with Agent(store, "-p", worker.pid, "-e", "faults", "--retention", 0) as agent:
            (tmp_path / "filler").unlink(missing_ok=True)
            worker.do("touch", 10)
            agent.finish()
        assert ("stays without checksums" in agent.stderr) == (version == 1)
        assert (read_number(store, "PRAGMA user_version"), touched(store)) == (version, 30 + 10 * version)
        assert not list(store.glob("*.new*")) + list(store.glob("damaged*"))


class Watchdog:
    """Stands in for systemd's socket."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0", 1))
        self.socket.setblocking(False)
        self.env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": 200_000}

    def take(self):
        """The messages since the last call."""
        messages = []
        with contextlib.suppress(BlockingIOError):
            while True:
                messages.append(self.socket.recv(4096).decode())
        return messages

    def is_fed_with(self, status, timeout=30):
        """Waits for a report of that status, and tells whether it also keeps the watchdog from firing."""
        reports = wait_until(lambda: [text for text in self.take() if status in text], status, timeout)
        return "WATCHDOG=1" in reports[-1].splitlines()


@pytest.fixture
def watchdog(tmp_path, cleanup, request):
    watchdog = Watchdog(getattr(request, "param", "") + str(tmp_path / "s"))
    cleanup.callback(watchdog.socket.close)
    return watchdog


@pytest.mark.parametrize("watchdog", ["", "@"], ids=["path", "abstract"], indirect=True)
def test_a_store_that_cannot_be_made_fails_health_and_the_watchdog(tmp_path, worker, watchdog):
    store, blocked = tmp_path / "link/store", tmp_path / "blocked"
    (tmp_path / "real").mkdir()
    store.parent.symlink_to("real")
    with Agent(store, "-p", worker.pid, "-e", "faults", env=watchdog.env) as agent:
        assert watchdog.is_fed_with("STATUS=ok")
        blocked.touch()
        blocked.rename(store.parent)
        health = wait_until(lambda: (answer := agent.get("/healthz")).status == 503 and answer, "a 503")
        assert b"not being stored" in health.body and b"Not a directory" in health.body
        assert agent.get("/healthz?liveness").status == 503
        assert not watchdog.is_fed_with("Not a directory")
        worker.do("touch", 10)
        store.parent.unlink()
        assert watchdog.is_fed_with("STATUS=ok")
        assert agent.get("/healthz").status == 200
        agent.finish()
    assert touched(store) == 10


def test_a_full_disk_is_no_damage_and_no_cause_for_a_restart(tmp_path, worker, watchdog, cleanup):
    disk = tmp_path / "disk"
    run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk)
    cleanup.callback(run, "umount", disk)
    with Agent(disk / "store", "-p", worker.pid, "-e", "faults", env=watchdog.env) as agent:
        with disk_filled(agent.store):
            assert watchdog.is_fed_with("disk is full")
        assert watchdog.is_fed_with("STATUS=ok")
        assert agent.metrics()["hearth_store_set_aside"] == 0


def test_a_full_disk_with_room_in_the_log_is_no_fault(tmp_path, store, worker, cleanup):
    run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path)
    cleanup.callback(run, "umount", tmp_path)
    with Agent(store, "-p", worker.pid, "-e", "faults") as agent:
        wait_until(lambda: (store / "hearth.db-wal").stat().st_size > 200_000, "a longer log")
        run("dd", "if=/dev/zero", f"of={tmp_path}/filler", "bs=4k", status=1)
        worker.do("touch", 10)
        agent.settle()
        agent.finish()
    assert "disk is full" not in agent.stderr and touched(store) == 10


def test_another_processs_watchdog_is_not_fed(store, worker, watchdog):
    with Agent(store, "-p", worker.pid, "-e", "faults", env={**watchdog.env, "WATCHDOG_PID": 1}) as agent:
        agent.settle()
    assert watchdog.take() == []


@pytest.mark.full
def test_a_lock_is_no_damage_and_no_cause_for_a_restart(store, worker, watchdog):
    with Agent(store, "-p", worker.pid, "-e", "faults", env=watchdog.env) as agent:
        with contextlib.closing(sqlite3.connect(store / "hearth.db", timeout=60)) as database:
            database.execute("BEGIN IMMEDIATE")
            worker.do("touch", 10)
            assert watchdog.is_fed_with("is locked", timeout=120)
            assert agent.get("/healthz").status == 503
        agent.finish()
    assert touched(store) == 10 and not list(store.glob("damaged*"))


@contextlib.contextmanager
def thread_held(tid):
    """Stops one thread of a child, and none of the others."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(seize, tid, None, None) == 0 and ptrace(interrupt, tid, None, None) == 0
    os.waitid(os.P_PID, tid, os.WSTOPPED)
    try:
        yield
    finally:
        ptrace(detach, tid, None, None)


@pytest.mark.full
def test_when_windows_stop_health_and_the_watchdog_fail(store, worker, watchdog):
    with Agent(store, "-p", worker.pid, "-e", "faults", env=watchdog.env, interval="1s") as agent:
        agent.settle()
        with thread_held(agent.pid):
            assert not watchdog.is_fed_with("no window has been made", timeout=180)
            health = agent.get("/healthz")
            assert health.status == 503 and b"no window has been made" in health.body
        assert watchdog.is_fed_with("STATUS=ok")
        agent.finish()
