"""By default the agent leaves other system calls alone most of the time, and still shows accepts."""

import contextlib
import json
import pathlib
import time

import pytest

from harness import assert_near
from harness.agents import Agent, query
from harness.truth import known

KERNEL_TYPES = pathlib.Path("/sys/kernel/btf/vmlinux")
pytestmark = pytest.mark.skipif(b"btf_trace_sched_exit_tp\0" not in KERNEL_TYPES.read_bytes(),
                                reason="before Linux 6.16, waits need the end of every system call")


def watches_system_calls(agent):
    for path in pathlib.Path(f"/proc/{agent.pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            if "tp_name:\tsys_exit\n" in path.read_text():
                return True
    return False


def share_watched(agent, windows):
    looks, last = [], agent.metrics()["hearth_windows_total"] + windows
    while agent.metrics()["hearth_windows_total"] < last:
        for _ in range(10):
            looks.append(watches_system_calls(agent))
            time.sleep(0.003)
    return sum(looks) / len(looks)


def test_accepts_and_splices_are_seen_in_slices_and_scaled(tmp_path, spawn):
    relay = spawn(known("uneven"), "relays").wait_for("ready")
    relay.send("go")
    with Agent(tmp_path, "-p", relay.pid, interval="1s") as agent:
        watched = share_watched(agent, windows=10)
        agent.finish()
    assert watched < 0.25
    rounds = query(tmp_path, "-e", "tcp-send").under("write_small").total()
    assert query(tmp_path, "-e", "tcp-send", "--measure", "bytes").total() == rounds * 1000
    assert_near(query(tmp_path, "-e", "tcp-accept").under("connect_often").total(), rounds, rel=0.35)
    spliced = query(tmp_path, "-e", "tcp-receive", "--measure", "bytes").under("splice_in").total()
    assert_near(spliced, rounds * 1000, rel=0.35)


def test_naming_accepts_has_them_all_watched(tmp_path, spawn):
    with Agent(tmp_path, "-p", spawn("cat").pid, "-e", "tcp,tcp-accept") as agent:
        assert share_watched(agent, windows=2) == 1


def test_bytes_are_exact_by_every_call_that_the_socket_tracepoints_show(tmp_path):
    with Agent(tmp_path, "-e", "tcp", "--", known("tcp"), "127.0.0.1", 40, 6) as agent:
        agent.wait()
    truth = json.loads(agent.stdout.splitlines()[-1])
    traced = {name: moved for name, moved in truth.items()
              if isinstance(moved, dict) and ("splice" not in name or moved["event"] == "tcp-send")}
    assert len(traced) == 17
    for name, moved in traced.items():
        sizes = query(tmp_path, "-e", moved["event"], "--measure", "bytes")
        assert sizes.without("move_nothing").under(name).total() == moved["bytes"], name
