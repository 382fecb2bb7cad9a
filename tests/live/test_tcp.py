"""TCP calls and bytes equal the workload's own count, by whichever system call, and nothing else counts."""

import socket
import sys

import pytest

from harness import record
from harness.truth import known

CONNECTIONS = 40
pytestmark = pytest.mark.guest


@pytest.fixture(scope="module", params=["127.0.0.1", "::1"])
def address(request):
    try:
        socket.create_server((request.param, 0), family=socket.getaddrinfo(request.param, 0)[0][0]).close()
    except OSError:
        pytest.skip(f"this machine has no loopback address {request.param}")
    return request.param


@pytest.fixture(scope="module", params=[socket.IPPROTO_TCP, socket.IPPROTO_MPTCP], ids=["tcp", "mptcp"])
def traffic(address, request):
    try:
        socket.socket(proto=request.param).close()
    except OSError:
        pytest.skip("this kernel has no Multipath TCP")
    return record("-e", "tcp", "--", known("tcp"), address, CONNECTIONS, int(request.param))


def test_connects_have_their_peer_result_and_time(traffic, address):
    host = f"[{address}]" if ":" in address else address
    opened = traffic.stacks("-e", "tcp-connect", "--where", f"peer={host}:{traffic.truth['port']}")
    assert opened.total() == opened.under("main", "open_connection").total() == CONNECTIONS
    refused = traffic.stacks("-e", "tcp-connect", "--where", "result=failed")
    assert refused.total() == refused.under("be_refused").total() == 1
    times = traffic.stacks("-e", "tcp-connect", "--measure", "time")
    assert 0 < times.under("open_connection").total() <= traffic.truth["connect_us"]


def test_calls_and_bytes_by_every_system_call(traffic):
    counts, sizes = (traffic.stacks("-e", "tcp", "--measure", measure) for measure in ("count", "bytes"))
    truth = {function: dict(moved) for function, moved in traffic.truth.items() if isinstance(moved, dict)}
    assert len(truth) == 18
    measured = {}
    for function, moved in truth.items():
        marker = {"tcp-send": "[send]", "tcp-receive": "[receive]"}[moved.pop("event")]
        calls, size = (stacks.without("move_nothing").under(function).ending(marker).total()
                       for stacks in (counts, sizes))
        measured[function] = {"calls": calls, "bytes": size}
    assert measured == truth
    # Only the one byte is moved: not again by the peek, nor by the calls that return 0 or fail.
    assert counts.under("move_nothing").total() == sizes.under("move_nothing").total() == 2


def test_transfers_say_who_opened_their_connection():
    program = """if True:
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())
        accepted, _ = server.accept()
        client.send(b"ask"), accepted.recv(9), accepted.send(b"reply"), client.recv(9)"""
    recording = record("-e", "tcp", "--", sys.executable, "-c", program)
    sizes = [recording.stacks("-e", event, "--measure", "bytes", "--where", f"connection={origin}").total()
             for origin in ("opened", "accepted") for event in ("tcp-send", "tcp-receive")]
    assert sizes == [3, 5, 5, 3]


def test_accepts_count_and_other_sockets_and_bystanders_do_not(traffic):
    stacks = traffic.stacks("-e", "tcp")
    assert stacks.ending("[connect]").total() == CONNECTIONS + 1
    for function in ("by_accept", "by_accept4"):
        assert stacks.under("main", function).ending("[accept]").total() == CONNECTIONS / 2
    assert stacks.ending("[accept]").total() == CONNECTIONS
    assert stacks.under("not_tcp") == stacks.under("bystander") == {}
