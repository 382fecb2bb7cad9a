"""--children, and what is said of the children that a target has without it."""

import os
import tarfile
import urllib.request

import pytest

from harness import HEARTH, Recorder, free_port, hearth, parse_folded, record, run, wait_for_port
from harness.agents import Agent
from harness.timing import Timing
from harness.truth import RATE_HZ, known, spinner


@pytest.fixture
def family(spawn):
    """A shell with a child, and below that a grandchild that spins when it is sent a line."""
    script = """sh -c '"$0" --wait 300; exit 0' "$0"; echo spun; read line; exit 0"""
    return spawn("sh", "-c", script, spinner("worker")).wait_for("ready")


def work(family):
    family.send()
    family.wait_for("spun")


@pytest.mark.guest("5.10", "6.1", "6.12")
def test_record_takes_the_descendants_and_nobody_else(family, spawn):
    stranger = spawn(spinner("stranger"), 600000)
    with Recorder("-F", RATE_HZ, "-p", family.pid, "--children") as recording:
        work(family)
    assert stranger.running() and "leaving out" not in recording.stderr
    stacks = recording.stacks()
    assert stacks.of("worker").whole().under("main", "spin_worker")
    assert stacks.processes() <= {"sh", "worker"}


def test_children_that_are_left_out_are_named_in_place_of_other_advice(family, spawn):
    said = record("-p", family.pid, "-d", "100ms").stderr
    assert "leaving out 2 child processes" in said and "--children records" in said
    assert "too little CPU" not in said
    said = record("-p", spawn("sleep", 600).pid, "-d", "100ms").stderr
    assert "--children" not in said


def test_no_process_escapes_by_forking_while_the_recording_begins(spawn):
    parent = spawn(known("relays"), 3, 50).wait_for("ready")
    with Recorder("-F", RATE_HZ, "--follow", "-p", parent.pid, "--children") as recording:
        assert parent.wait(input="\n") == 0
        # It ends by itself only if each process was counted in once and out once.
        assert recording.wait() == 0
    assert len(recording.stacks("--pids").under("last_leg").processes()) == 3


def test_hearth_is_no_child_of_the_shell_that_it_records():
    script = "$0 record -e wall -p $$ $1 -d 200ms --format folded; exit 0"
    assert parse_folded(run("sh", "-c", script, HEARTH, "--children").stdout).processes() == {"sh"}
    assert "--children" not in run("sh", "-c", script, HEARTH).stderr


def test_top(spawn):
    parent = spawn("sh", "-c", "$0 --wait 600000; exit 0", spinner("worker")).wait_for("ready")
    parent.send()
    top = ("top", "-p", parent.pid, "-d", "500ms", "--format", "folded")
    assert "spin_worker" in hearth(*top, "--children").stdout
    assert "leaving out 1 child process " in hearth(*top).stderr


@pytest.mark.parametrize("lines, flags", [("pid = {}\nchildren = true", ""), ("pid = {}", "--children"),
                                          ("children = true", "-p {}")])
def test_agent(lines, flags, family, tmp_path):
    (tmp_path / "conf").write_text(lines.format(family.pid))
    with Agent(tmp_path / "store", "-e", "cpu", "-F", 199, "--config", tmp_path / "conf",
               *flags.format(family.pid).split()) as agent:
        work(family)
        assert agent.finish().query().under("spin_worker").total() > 0


def test_time(family):
    with Timing(["spin_worker"], "-p", family.pid, "--children") as timing:
        timing.ready()
        work(family)
        assert timing.finish()["spin_worker"]["count"] == 1


def test_bundle_and_doctor(family, tmp_path):
    hearth("bundle", "-p", family.pid, "--children", "-d", "200ms", "-o", tmp_path / "case.tar.gz")
    with tarfile.open(tmp_path / "case.tar.gz") as tar:
        [build_ids] = [tar.extractfile(entry).read() for entry in tar if "build" in entry.name]
    assert b"/worker\n" in build_ids
    assert "(worker)" in hearth("doctor", "-p", family.pid, "--children").stdout
    alone = hearth("doctor", "-p", family.pid).stdout
    assert "(worker)" not in alone and "add --children" in alone


@pytest.mark.full
def test_the_workers_of_nginx(spawn, tmp_path):
    port = free_port()
    folders = "".join(f"{kind}_temp_path {tmp_path}/{kind};"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "conf").write_text(f"""
        daemon off; worker_processes 2; pid {tmp_path}/pid; events {{}}
        http {{ {folders} access_log off; server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}""")
    master = spawn("nginx", "-e", "stderr", "-c", tmp_path / "conf",
                   env={"PATH": os.environ["PATH"] + ":/usr/sbin"})
    wait_for_port(port, master)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"http://127.0.0.1:{port}/").close()
    with Recorder("-e", "tcp-accept", "-p", master.pid, "--children") as recording:
        for _ in range(20):
            opener.open(f"http://127.0.0.1:{port}/").close()
    assert recording.stacks("--measure", "count").under("ngx_event_accept").total() == 20
