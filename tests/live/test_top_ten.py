"""The table that ends a recording of waits."""

from harness import hearth


def test_a_wait_goes_to_the_frame_that_asked_for_it(tmp_path):
    script = "import select; select.epoll().poll(1)"
    lines = hearth("record", "-e", "offcpu", "--include", "epoll_wait", "--", "/usr/bin/python3", "-c",
                   script, cwd=tmp_path).stderr.splitlines()
    first_row = lines[1 + next(at for at, line in enumerate(lines) if "SELF%" in line)].split()
    assert (first_row[0], first_row[-1]) == ("100.0%", "epoll_wait")
    assert "100% of this is threads waiting for work; --hide-idle leaves that out." in lines
    assert "schedule" in hearth("report", tmp_path / "hearth.pb.gz", "--format", "folded").stdout
