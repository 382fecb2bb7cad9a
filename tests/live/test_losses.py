"""What a program that the kernel did not run would have counted is made up for, or is counted as lost."""

import contextlib
import ctypes
import json
import mmap
import os
import pathlib
import re
import signal
import time

import pytest

from harness import Recorder, assert_near, hearth, run, wait_until
from harness.agents import Worker
from harness.truth import known

PIDFD_GETFD = 438


def status_of(process):
    """The fields of /proc/PID/stat from the state on."""
    return pathlib.Path(f"/proc/{process.pid}/stat").read_text().rsplit(") ", 1)[1].split()


def faults_of(process):
    return int(status_of(process)[7]) + int(status_of(process)[9])


def cpu_ticks_of(process):
    return int(status_of(process)[11]) + int(status_of(process)[12])


def lost(recording, event):
    figure = re.search(rf"^{event}: .*?; ([\d,]+) lost", recording.stderr, re.MULTILINE)[1]
    return int(figure.replace(",", ""))


def bpftool(*arguments):
    return json.loads(run("bpftool", "--json", *arguments).stdout)


def find_variables(recording):
    """hearth's descriptor of the map that holds its programs' variables, and where each one lies."""
    for path in pathlib.Path(f"/proc/{recording.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            number = re.search(r"^map_id:\s+(\d+)", path.read_text(), re.MULTILINE)
            if number and (found := bpftool("map", "show", "id", number[1]))["name"].endswith(".bss"):
                types = bpftool("btf", "dump", "id", found["btf_id"])["types"]
                [section] = [entry for entry in types if entry["name"] == ".bss"]
                places = {types[entry["type_id"] - 1]["name"]: entry for entry in section["vars"]}
                return int(path.name), places
    raise AssertionError("hearth has no such map")


@contextlib.contextmanager
def overlooking(recording, process):
    """Meanwhile the programs take the process for no target, which is as if the kernel had skipped them."""
    descriptor, variables = find_variables(recording)
    table = variables["ever_targets"]
    place = table["offset"] + process.pid % table["size"]
    handle = os.pidfd_open(recording.pid)
    copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, handle, descriptor, 0)
    with mmap.mmap(copy, place + 1) as memory:
        os.close(copy)
        os.close(handle)
        assert memory[place] == 1
        memory[place] = 0
        yield
        memory[place] = 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the test must run while its workload does")
def test_a_wait_whose_end_went_unseen_keeps_its_time_and_its_stack():
    with Worker() as worker:
        # Nothing preempts it, so the one switch to it is the one that goes unseen.
        os.sched_setscheduler(worker.pid, os.SCHED_FIFO, os.sched_param(2))
        wait_until(lambda: status_of(worker)[0] == "S")
        ticks = cpu_ticks_of(worker)
        with Recorder("-e", "offcpu,runq,wakeup", "-p", worker.pid) as recording:
            # So that a window has ended, and has had its part of the wait.
            time.sleep(1.5)
            with overlooking(recording, worker):
                worker.send("spin 800")
                wait_until(lambda: cpu_ticks_of(worker) > ticks + 2)
            worker.wait_for("done 1 ")
            wait_until(lambda: status_of(worker)[0] == "S")
            spun_us = int(worker.stdout.split()[-1])
    reading = recording.stacks("-e", "wakeup", "--measure", "count").under("main", re.compile("pipe_read"))
    assert reading.total() == 2
    assert reading.ending("[still asleep]").total() == 1
    asleep_us = recording.stacks("-e", "wakeup").under("main").ending("[still asleep]").total()
    waited_us = (recording.stacks("-e", "offcpu") + recording.stacks("-e", "runq")).under("main").total()
    assert asleep_us < recording.duration_us - 1_500_000 - spun_us
    assert_near(waited_us, recording.duration_us - spun_us, rel=0.02)


@pytest.fixture
def skipping(spawn, tmp_path, cleanup):
    """The kernel preempts, and CPU 0 is shared with a tool that keeps reading a BPF map."""
    run("mount", "-t", "debugfs", "none", tmp_path)
    cleanup.callback(run, "umount", tmp_path)
    setting = tmp_path / "sched/preempt"
    cleanup.callback(setting.write_text, re.search(r"\((\w+)\)", setting.read_text())[1])
    setting.write_text("full")
    os.sched_setaffinity(spawn(known("map_reader")).wait_for("ready").pid, {0})


@pytest.mark.guest_only("6.1", "6.12")
def test_skipped_faults_are_lost_to_the_process_that_took_them_and_to_no_other(skipping, cleanup):
    """Each busy process is a chance that the skipping begins within a fault and lasts to its last one."""
    idle, *busy = (cleanup.enter_context(Worker(name)) for name in ["idle"] + 8 * ["busy"])

    def touch_and_rest(pages):
        for worker in busy:
            worker.do("touch", pages)
        wait_until(lambda: all(status_of(worker)[0] == "S" for worker in [idle, *busy]))
        return sum(map(faults_of, busy))

    for worker in busy:
        os.sched_setaffinity(worker.pid, {0})
    before = touch_and_rest(1)
    with (Recorder("-e", "faults", "-p", ",".join(str(worker.pid) for worker in busy)) as of_busy,
          Recorder("-e", "faults", "-p", idle.pid) as of_idle):
        for _ in range(4):
            after = touch_and_rest(200)
    assert of_idle.stacks() == {} and lost(of_idle, "faults") == 0
    assert of_busy.stacks().total() == of_busy.stacks().of("busy").total() == after - before
    assert of_busy.stacks().under("[lost]").total() == lost(of_busy, "faults") > 0
    assert "frame pointer" not in of_busy.stderr and "The kernel skipped" in of_busy.stderr


def test_waits_that_found_the_ring_full_are_counted_and_none_is_left_asleep(spawn):
    """While hearth is stopped, new stacks fill its ring. A nap that earlier windows had part of ends then."""
    napper = spawn(known("scheduler"), "sleep").wait_for("ready")
    flood = spawn(known("flood")).wait_for("ready")
    with Recorder("-e", "wakeup", "--exact", "-p", f"{napper.pid},{flood.pid}") as recording:
        time.sleep(1.5)
        os.kill(recording.pid, signal.SIGSTOP)
        flood.send("go")
        flood.wait_for("flooded")
        napper.wait(input="go\n")
        os.kill(recording.pid, signal.SIGCONT)
    naps = recording.stacks().under("sleep_until_told")
    assert naps.total() > 500_000 and naps.ending("[still asleep]") == {}
    assert re.search(r"\d+ long waits are not in this list",
                     hearth("report", recording.path, "--format", "waits").stderr)
