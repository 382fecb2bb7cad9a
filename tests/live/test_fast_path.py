"""By default the agent leaves other system calls alone most of the time, and still shows accepts."""

import contextlib
import json
import pathlib
import socket
import struct
import sys
import time

import pytest

from harness import assert_near, wait_until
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


def test_the_stacks_of_accepts_and_splices_are_taken_in_slices(tmp_path, spawn):
    relay = spawn(known("uneven"), "relays").wait_for("ready")
    relay.send("go")
    with Agent(tmp_path, "-p", relay.pid, interval="1s") as agent:
        watched = share_watched(agent, windows=10)
        agent.finish()
    assert watched < 0.25
    sends = query(tmp_path, "-e", "tcp-send")
    rounds = sends.total()
    # A short window may have no stack.
    assert sends.share("write_small") > 0.9 and not sends.without("write_small").without("[not sampled]")
    assert query(tmp_path, "-e", "tcp-send", "--measure", "bytes").total() == rounds * 1000
    accepts = query(tmp_path, "-e", "tcp-accept")
    # The agent begins and ends in mid-round.
    assert abs(accepts.total() - rounds) <= 2 and accepts.share("connect_often") > 0.8
    spliced = query(tmp_path, "-e", "tcp-receive", "--measure", "bytes").under("splice_in").total()
    assert_near(spliced, rounds * 1000, rel=0.35)


SERVER = """
import os, socket, struct, sys
listener = socket.create_server(("127.0.0.1", 0))
print("port", listener.getsockname()[1], flush=True)
def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
def fork(peer):
    if not os.fork():
        peer.recv(1)
        os._exit(0)
    os.wait()
uses = {"read": lambda peer: peer.recv(1), "write": lambda peer: peer.send(b"x"), "close": id, "reset": reset,
        "be reset": id, "fork": fork}
for line in sys.stdin:
    if line != "\\n":
        with listener.accept()[0] as peer:
            uses[line.strip()](peer)
    else:
        listener.close()
    print("served", flush=True)
"""


@pytest.mark.parametrize("use", ["read", "write", "close", "reset", "be reset", "fork"])
def test_every_accept_counts_once_for_its_process_however_rare(use, tmp_path, spawn):
    server = spawn(sys.executable, "-c", SERVER).wait_for("port")
    address = "127.0.0.1", int(server.stdout.split()[1])

    def order(line):
        served = server.stdout.count("served")
        server.send(line)
        wait_until(lambda: server.stdout.count("served") > served, "the server")

    with Agent(tmp_path, "-e", "tcp", "-p", server.pid, interval="1h") as agent:
        for _ in range(7):
            with socket.create_connection(address) as client:
                client.send(b"x")
                if use == "be reset":
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    client.close()
                order(use)
        with socket.create_connection(address):
            order("")
        agent.finish()
    assert query(tmp_path, "-e", "tcp-accept").total() == 7
    assert query(tmp_path, "-e", "tcp-accept", "--where", f"pid={server.pid}").total() == 7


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
