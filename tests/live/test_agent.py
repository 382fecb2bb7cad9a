"""The agent's windows against what a workload did: through restarts, crashes, a full disk and clock steps."""

import contextlib
import fcntl
import json
import os
import pathlib
import random
import re
import shutil
import signal
import socket
import sqlite3
import struct
import time

import pytest

from harness import ROOT, Cgroup, assert_near, hearth, parse_folded, run, wait_until, workloads
from harness.agents import Agent, Worker, disk_filled, orders_program, query
from harness.truth import RATE_HZ

UNIT = ROOT / "packaging/hearth-agent.service"
CONTAINER = "0123456789abcdef" * 4
POD = "5f1b7c1e-8a3d-4c2b-9e6f-0a1b2c3d4e5f"


def touched(store, *arguments):
    """Exact, as long as a test takes few enough faults to stay within the agent's budget."""
    return query(store, "-e", "faults", *arguments).ending("touch_pages").total()


def windows(store):
    with contextlib.closing(sqlite3.connect(store / "hearth.db")) as database:
        return database.execute("SELECT start_ns, end_ns FROM spans WHERE level = 0 ORDER BY id").fetchall()


def tcp_sockets(pid):
    tables = "".join(path.read_text() for path in pathlib.Path(f"/proc/{pid}/net").glob("tcp*"))
    sockets = {f"socket:[{line.split()[9]}]" for line in tables.splitlines()}
    return sockets & set(run("ls", "-l", f"/proc/{pid}/fd", status=None).stdout.split())


def test_windows_add_up_to_the_work_across_restarts(store, worker):
    spun_us = 0
    for _ in range(3):
        with Agent(store, "-p", worker.pid, "-F", RATE_HZ, "-e", "cpu,faults", interval="100ms") as agent:
            worker.do("touch", 30)
            spun_us += worker.do("spin", 300)
            agent.finish()
    assert touched(store) == 90
    cpu = query(store, "--measure", "time")
    assert_near(cpu.under("main", "spin_first").total(), spun_us, rel=0.1)
    times = windows(store)
    assert len(times) > 6
    assert sum(end != start for (_, end), (start, _) in zip(times, times[1:])) == 2


def test_a_sleeper_is_charged_every_window_once(store, worker):
    with Agent(store, "-p", worker.pid) as agent:
        agent.wait_for_metric("hearth_store_windows_total", lambda stored: stored >= 8)
        agent.finish()
    recorded_us = sum(end - start for start, end in windows(store)) / 1000
    blocked_us = query(store, "-e", "offcpu").under("echo").total()
    assert_near(blocked_us, recorded_us, rel=0.1)
    assert re.search("recording cpu, offcpu, runq, faults, disk, tcp-", agent.stderr)


def test_a_range_gives_the_work_of_its_time_while_the_agent_writes(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "faults") as agent:
        worker.do("touch", 20)
        agent.settle()
        between = time.time()
        agent.settle()
        worker.do("touch", 10)
        agent.settle()
        assert (touched(store, "--to", between), touched(store, "--from", between)) == (20, 10)
        assert touched(store, "--from", "-5m", "--to", "now") == 30


def test_every_sample_has_its_labels(store, cgroup, cleanup):
    pod = cgroup.child(f"kubepods-pod{POD.replace('-', '_')}.slice").child(f"crio-{CONTAINER}.scope")
    inside = cleanup.enter_context(Worker("inside", cgroup=pod))
    service = cleanup.enter_context(Worker("shop", cgroup=cgroup.child("shop.service")))
    with Agent(store, "--cgroup", cgroup, "-F", RATE_HZ, "--label", "zone=eu 1") as agent:
        inside.do("spin", 100)
        service.do("spin", 100)
        agent.settle()
        agent.finish()
    for condition in (f"container={CONTAINER}", f"pod={POD}", "service=inside", f"pid={inside.pid}"):
        assert query(store, "--where", condition).processes() == {"inside"}, condition
    for condition in ("unit=shop.service", f"cgroup=/{cgroup.path.name}/shop.service", "process=shop"):
        assert query(store, "--where", condition).processes() == {"shop"}, condition
    for event in ("cpu", "offcpu"):
        labelled = query(store, "-e", event, "--where=zone=eu 1", f"--where=host={socket.gethostname()}")
        assert labelled == query(store, "-e", event) != {}


def faults_by_unit(store, *units):
    return [touched(store, "--where", f"unit={unit}") for unit in units]


@pytest.mark.guest
def test_a_short_job_has_its_own_cgroups_labels_and_not_its_launchers(store, cgroup, spawn):
    """Each job's cgroup is removed as soon as it has ended. It takes enough faults for some to be sampled."""
    launch = """read go; for job in 1 2 3 4 5; do
        mkdir "$0/job-$job.scope"
        echo touch 400 | sh -c 'echo $$ >"$0/cgroup.procs"; exec "$1"' "$0/job-$job.scope" "$1"
        rmdir "$0/job-$job.scope"
    done"""
    launcher = spawn("sh", "-c", launch, cgroup, orders_program(), cgroup=cgroup.child("launcher.service"))
    with Agent(store, "--cgroup", cgroup, "-e", "faults") as agent:
        launcher.wait(input="go\n")
        agent.settle()
        agent.finish()
    jobs = query(store, "-e", "faults", "--pids", "--where", "process=orders")
    view = ["-e", "faults", "--pids", "--where=process=orders"]
    by_unit = [query(store, *view, f"--where=unit=job-{job}.scope") for job in range(1, 6)]
    assert [len(stacks.processes()) for stacks in by_unit] == [1] * 5
    assert sum(stacks.total() for stacks in by_unit) == jobs.total()


@pytest.mark.parametrize("hierarchy", [{}, {"controller": "pids", "version": 1}], ids=["v2", "v1"])
def test_labels_follow_a_process_that_moves(store, worker, hierarchy):
    with Cgroup(**hierarchy) as group, Agent(store, "-p", worker.pid, "-e", "faults") as agent:
        for unit, pages in (("first.service", 5), ("second.service", 11)):
            group.child(unit).add(worker.pid)
            worker.do("touch", pages)
        agent.settle()
        agent.finish()
    assert faults_by_unit(store, "first.service", "second.service") == [5, 11]


def test_a_launched_java_program_is_named_by_its_main_class(store):
    with Agent(store, "-e", "cpu", "-F", 99, "--", *workloads.java("agent/Busy.java")) as agent:
        wait_until(lambda: query(store, "--where", "service=Busy").under("Busy.main", "Busy.spin"),
                   "Java frames", timeout=60)
        assert agent.wait(input="end") == 3
    assert "the target has ended" in agent.stderr


def test_a_service_is_named_even_if_its_exec_is_slow(store, cgroup, spawn):
    """The agent hears of an exec before the arguments are in place, and this many take milliseconds."""
    command = [orders_program("java"), "Shop", *[""] * 100_000]
    with Agent(store, "--cgroup", cgroup, "-e", "faults") as agent:
        for _ in range(40):
            spawn(*command, cgroup=cgroup).wait_for("ready")
        agent.settle()
        agent.finish()
    started = query(store, "-e", "faults", "--pids", "--where", "process=java")
    assert started == query(store, "-e", "faults", "--pids", "--where=process=java", "--where=service=Shop")
    assert started


def test_kill_9_loses_only_the_open_window(store, worker):
    for round_number in range(1, 4):
        with Agent(store, "-p", worker.pid, "-e", "faults", interval="100ms") as agent:
            worker.do("touch", 20)
            agent.settle()
            stored = agent.metrics()["hearth_store_windows_total"]
            agent.stop(signal.SIGKILL)
        assert touched(store) == 20 * round_number
        assert len(windows(store)) >= stored
    with sqlite3.connect(store / "hearth.db") as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@contextlib.contextmanager
def mounted(image, path):
    """Gives a function that cuts the power: ext4 drops all that it has not written yet, its journal too."""
    ext4_ioc_shutdown, without_flushing, loop_major = 0x8004587D, 2, 7

    def cut_power():
        assert os.major(os.fstat(root).st_dev) == loop_major
        fcntl.ioctl(root, ext4_ioc_shutdown, struct.pack("I", without_flushing))

    run("mount", "-o", "loop", image, path)
    root = os.open(path, os.O_RDONLY)
    try:
        yield cut_power
    finally:
        os.close(root)
        run("umount", path)


@pytest.mark.skipif(not os.path.exists("/dev/loop-control") or not shutil.which("mkfs.ext4"),
                    reason="needs loop devices and mkfs.ext4")
def test_power_loss_loses_only_the_open_window(tmp_path, worker):
    image, disk, store = tmp_path / "image", tmp_path / "disk", tmp_path / "disk/store"
    disk.mkdir()
    run("mkfs.ext4", "-q", image, "32M")
    moments, stored = random.Random(8), 0
    for round_number in range(1, 5):
        with mounted(image, disk) as cut_power:
            with Agent(store, "-p", worker.pid, "-e", "faults", interval="100ms") as agent:
                worker.do("touch", 20)
                agent.settle()
                # Shortly after a window's end, when it is on its way to the disk.
                time.sleep(-time.time() % 0.1 + moments.uniform(0, 0.03))
                stored += agent.metrics()["hearth_store_windows_total"]
                cut_power()
                agent.stop(signal.SIGKILL)
        with mounted(image, disk):
            assert touched(store) == 20 * round_number
            assert len(windows(store)) >= stored
            stored = len(windows(store))
            assert run("sqlite3", store / "hearth.db", "PRAGMA integrity_check").stdout == "ok\n"


def test_a_second_agent_is_refused_and_the_store_is_private(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "cpu", listen=False) as agent:
        assert "another agent" in hearth("agent", "--store", store, "-p", worker.pid, status=1).stderr
        assert {path.stat().st_mode & 0o077 for path in [store, *store.iterdir()]} == {0}
        assert tcp_sockets(agent.pid) == set()
        agent.finish()


def test_a_newer_store_is_refused_untouched(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "cpu") as agent:
        agent.finish()
    database = sqlite3.connect(store / "hearth.db")
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in store.iterdir()}
    assert "version 99" in hearth("agent", "--store", store, "-p", worker.pid, status=1).stderr
    assert {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in store.iterdir()} == before


def test_an_agent_continues_a_store_of_version_1(store, worker):
    store.mkdir()
    (store / "hearth.db").write_bytes((ROOT / "tests/fixtures/store/version-1.db").read_bytes())
    with Agent(store, "-p", worker.pid, "-e", "faults", "--retention", 0) as agent:
        worker.do("touch", 10)
        agent.finish()
    assert touched(store) == 30 + 10
    assert (store / "hearth.db").stat().st_mode & 0o077 == 0


def test_retention_removes_old_windows(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "faults") as agent:
        worker.do("touch", 10)
        agent.finish()
    assert touched(store) == 10
    with Agent(store, "-p", worker.pid, "-e", "faults", "--retention", "1s"):
        wait_until(lambda: touched(store) == 0, "the window to expire")


def test_a_storm_of_threads_keeps_to_the_size_limit_and_leaves_the_history(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "faults,offcpu,runq", "--max-size=1M", interval="2s") as agent:
        worker.do("touch", 10)
        agent.settle()
        sizes = []
        for _ in range(10):
            assert worker.do("threads", 3000) == 3000
            sizes.append(agent.metrics()["hearth_store_size_bytes"])
        agent.settle()
        metrics = agent.metrics()
        agent.finish()
    assert max(*sizes, metrics["hearth_store_size_bytes"]) <= 1 << 20
    first = hearth("query", "--store", store, "-e", "faults", f"--where=tid={worker.pid}", "--format=folded")
    assert parse_folded(first.stdout).ending("touch_pages").total() == 10
    assert "tid=[other]" in first.stderr and "stored as [other]" in agent.stderr
    assert touched(store, "--where", "tid=[other]", "--where", f"pid={worker.pid}") > 0
    assert metrics["hearth_store_merged_labels_total"] > 0


def test_on_a_full_disk_it_says_so_goes_on_and_resumes(tmp_path, worker, cleanup):
    run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path)
    cleanup.callback(run, "umount", tmp_path)
    with Agent(tmp_path / "store", "-p", worker.pid, "-e", "faults") as agent:
        worker.do("touch", 10)
        with disk_filled(agent.store):
            agent.wait_for_metric("hearth_store_writable", lambda writable: not writable)
            worker.do("touch", 20)
            agent.wait_for_metric("hearth_store_write_errors_total", lambda errors: errors >= 3)
            assert agent.stderr.count("disk is full") == 1
            health = agent.get("/healthz")
            assert health.status == 503 and b"disk is full" in health.body
            assert agent.get("/healthz?liveness").status == 200
        agent.wait_for("can be written again")
        wait_until(lambda: agent.get("/healthz").status == 200, "health")
        agent.finish()
    assert touched(tmp_path / "store") == 30


def test_flags_override_the_config_file(tmp_path, store, worker):
    config = tmp_path / "agent.conf"
    config.write_text(f'event = faults\nlabel = a=1\nlabel = "b=1"\nstore = {tmp_path}/x\n')
    with Agent(store, "-p", worker.pid, "--label", "b=2", "--config", config) as agent:
        worker.do("touch", 10)
        agent.finish()
    assert touched(store, "--where", "a=1", "--where", "b=2") == 10
    assert not (tmp_path / "x").exists()


def unit_capabilities():
    names = re.search("^CapabilityBoundingSet=(.*)", UNIT.read_text(), re.MULTILINE)[1]
    return names.lower().replace("cap_", "").split()


@pytest.mark.guest("6.12")
def test_the_units_capabilities_are_enough(store, public_path, spawn):
    private = public_path / "private"
    private.mkdir(mode=0o700)
    program = private / "orders"
    program.write_bytes(orders_program().read_bytes())
    program.chmod(0o700)
    for path in (private, program):
        os.chown(path, 65534, 65534)
    target = spawn(program, user=65534, group=65534).wait_for("ready")
    program.unlink()
    limited = ["setpriv", "--no-new-privs", "--bounding-set", ",+".join(["-all", *unit_capabilities()])]
    with Agent(store, "-p", target.pid, "-F", RATE_HZ, prefix=limited) as agent:
        target.send("spin 200")
        target.wait_for("done")
        agent.wait_for_metric("hearth_cpu_ratio", bool)
        agent.finish()
    assert not re.search("not recording|leaves out|not permitted|denied", agent.stderr), agent.stderr
    assert query(store).whole().under("main", "spin_first").total() > 0
    assert query(store, "-e", "offcpu").under("echo", "vfs_read").total() > 0


def system_calls_in(words):
    """Expands systemd's groups."""
    calls = {word for word in words if word[0] != "@"}
    for group in set(words) - calls:
        lines = run("systemd-analyze", "syscall-filter", group).stdout.splitlines()[1:]
        calls |= system_calls_in([line.strip() for line in lines if line.strip() and "#" not in line])
    return calls


def test_the_units_filter_allows_the_system_calls_that_it_makes(tmp_path, store, spawn):
    target = spawn(*workloads.java("agent/Busy.java")).wait_for("ready")
    tracer = ["strace", "-f", "-qq", "-o", tmp_path / "calls"]
    with Agent(store, "-p", target.pid, "--export-dir", tmp_path / "folded", prefix=tracer) as agent:
        agent.settle()
        agent.text("/svg")
        target.wait(input="end")
        assert agent.wait() == 0
    made = set(re.findall(r"^\d+ +(\w+)\(", (tmp_path / "calls").read_text(), re.MULTILINE))
    allowed, denied = re.findall("^SystemCallFilter=~?(.*)", UNIT.read_text(), re.MULTILINE)
    assert {"bpf", "perf_event_open"} <= made
    assert made - (system_calls_in(allowed.split()) - system_calls_in(denied.split())) == set()


@pytest.mark.guest_only("6.12")
def test_clock_steps_lose_and_double_nothing(store, worker, cleanup):
    def step(seconds):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)

    with Agent(store, "-p", worker.pid, "-e", "faults", "--retention", "1h", interval="500ms") as agent:
        for seconds in (-3, 10 ** 7, -10 ** 7 - 7200, 7203):
            worker.do("touch", 10)
            step(seconds)
            agent.settle()
        agent.finish()
    assert touched(store) == 40
    assert max(end - start for start, end in windows(store)) < 60e9


@pytest.mark.guest_only("6.1")
def test_the_target_is_the_config_files_or_else_the_machine(tmp_path, store, cleanup):
    first, second = (cleanup.enter_context(Worker(name)) for name in ("first", "second"))
    (tmp_path / "agent.conf").write_text(f"pid = {first.pid}\n")
    with Agent(tmp_path / "one", "-e", "cpu", "--config", tmp_path / "agent.conf") as agent:
        assert f"of PID {first.pid} " in agent.stderr
    with Agent(store, "-e", "cpu", "-F", RATE_HZ, interval="1s") as agent:
        def spinners():
            """While a guest's agent builds its first tables, it has no room for most copies of stacks."""
            first.do("spin", 200)
            second.do("spin", 200)
            agent.settle()
            return agent.query().under("main", "spin_first").processes()

        wait_until(lambda: spinners() == {"first", "second"}, "the stacks of both", timeout=60)
        assert {"first", "second"} <= set(json.loads(agent.text("/labels"))["service"])
