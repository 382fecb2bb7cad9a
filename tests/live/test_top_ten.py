"""The table that ends a recording of waits."""

from harness import hearth


def test_a_wait_goes_to_the_frame_that_asked_for_it(tmp_path):
    script = """import contextlib, socket, struct
server = socket.create_server(("127.0.0.1", 0))
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
with contextlib.suppress(BlockingIOError):
    server.accept()"""
    lines = hearth("record", "-e", "offcpu", "--include", "accept4", "--", "/usr/bin/python3", "-c",
                   script, cwd=tmp_path).stderr.splitlines()
    first_row = lines[1 + next(at for at, line in enumerate(lines) if "SELF%" in line)].split()
    assert (first_row[0], first_row[-1]) == ("100.0%", "accept4")
    assert "100% of this is threads waiting for work; --hide-idle leaves that out." in lines
    assert "schedule" in hearth("report", tmp_path / "hearth.pb.gz", "--format", "folded").stdout
