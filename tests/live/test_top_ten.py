"""The table that ends a recording of waits."""

import os

import pytest

from harness import hearth, pythons


@pytest.mark.parametrize("is_known, waiter", [(True, "py::socket.accept"), (False, "accept4")])
def test_a_wait_goes_to_the_frame_that_asked_for_it(is_known, waiter, tmp_path):
    python = pythons.SYSTEM if is_known else pythons.from_the_future(tmp_path)
    script = """import contextlib, socket, struct
server = socket.create_server(("127.0.0.1", 0))
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
with contextlib.suppress(BlockingIOError):
    server.accept()"""
    lines = hearth("record", "-e", "offcpu", "--include", "accept4", "--", python.path, "-c",
                   script, cwd=tmp_path).stderr.splitlines()
    first_row = lines[1 + next(at for at, line in enumerate(lines) if "SELF%" in line)].split()
    assert (first_row[0], first_row[-1]) == ("100.0%", waiter)
    assert not any("waiting for work" in line for line in lines)
    assert "schedule" in hearth("report", tmp_path / "hearth.pb.gz", "--format", "folded").stdout


def test_waits_for_work_are_pointed_out(tmp_path):
    result = hearth("record", "-e", "offcpu", "--include", "^epoll_p?wait$", "--", "node", "-e",
                    "setTimeout(() => {}, 1000)", cwd=tmp_path)
    assert "100% of this is threads waiting for work; --hide-idle leaves that out." in result.stderr


def test_a_wait_is_charged_to_its_javascript_function(tmp_path):
    script = "function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500) } nap();"
    result = hearth("record", "-e", "offcpu", "--include", "^nap$", "--", "node", "--perf-basic-prof",
                    "--interpreted-frames-native-stack", "-p", script + "process.pid", cwd=tmp_path)
    os.unlink(f"/tmp/perf-{int(result.stdout)}.map")
    lines = result.stderr.splitlines()
    assert lines[1 + next(at for at, line in enumerate(lines) if "SELF%" in line)].split()[-1] == "nap"
