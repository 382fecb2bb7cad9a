"""How `hearth record` starts, ends and refuses."""

import os
import pty
import pwd
import re
import signal

import pytest

from harness import HEARTH, Recorder, Recording, bench, hearth, parse_folded, record, run, wait_until
from harness.native import walked
from harness.near import assert_near
from harness.truth import RATE_HZ, spinner

NOBODY = pwd.getpwnam("nobody")
SUDO = {"SUDO_UID": NOBODY.pw_uid, "SUDO_GID": NOBODY.pw_gid, "SUDO_USER": "nobody"}


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", 128 + 15)])
def test_the_status_is_the_commands_own_once_the_output_is_written(script, status):
    assert record("-e", "faults", "--", "sh", "-c", script, status=status).stacks().of("sh").total() > 0


def test_a_command_keeps_its_streams_and_inherits_nothing_else():
    script = "cat; echo to-stderr >&2; ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n"
    with Recording("--", "sh", "-c", script) as recording:
        assert recording.wait(input="through\n") == 0
    assert recording.stdout == run("sh", "-c", script, input="through\n").stdout
    assert "to-stderr\n" in recording.stderr


def test_default_outputs_and_the_top_ten(tmp_path):
    result = hearth("record", "--", spinner("first"), 300, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["hearth.html", "hearth.pb.gz"]
    assert re.search(r"%.* (spin_first|work_sampled)$", result.stderr, re.MULTILINE)
    assert result.stdout == ""


def test_report_gives_what_record_could_have_written(tmp_path):
    recording = record("-e", "cpu,faults", "-o", tmp_path / "%e.folded", "--", spinner("first"), 200)
    for event in ("cpu", "faults"):
        assert parse_folded((tmp_path / f"{event}.folded").read_text()) == recording.stacks("-e", event) != {}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "exit"])
def test_every_ending_leaves_complete_output(ending, spawn):
    target = spawn("sh", "-c", "read line; $0 200; echo spun; read line", spinner("first"))
    with Recorder("-F", 4999, "-p", target.pid) as recording:
        target.send()
        target.wait_for("spun")
        if ending == "exit":
            target.send()
        else:
            recording.signal(ending)
        assert recording.wait() == 0
    assert_near(recording.stacks("--measure", "time").under("spin_first").total(), 200e3, rel=0.15)
    assert ending == "exit" or target.running()


def test_ctrl_c_at_a_terminal_ends_a_launched_command_and_the_recording():
    with Recording("-e", "faults", "--", spinner("first"), "--wait", 0) as recording:
        recording.wait_for("ready")
        os.killpg(recording.pid, signal.SIGINT)
        assert recording.popen.wait(60) == 128 + signal.SIGINT
    assert recording.stacks().of("first").total() > 0


def test_a_duration_ends_the_recording_and_leaves_the_target_alone(spawn):
    target = spawn(spinner("first"), 600_000)
    recording = record("-F", RATE_HZ, "-d", "500ms", "-p", target.pid)
    assert 0.5e6 <= recording.duration_us < 2e6
    assert walked(recording).share("spin_first") > 0.9
    assert target.running()


def test_a_progress_line_appears_only_on_a_terminal(spawn):
    target = spawn(spinner("first"), 600_000)
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        record("-d", "1500ms", "-p", target.pid, stderr=stderr)
        shown = terminal.read(1 << 16)
    assert re.search(rb"\r[^\n]*\d", shown)
    assert not re.search("[\r\x1b]", record("-d", "1500ms", "-p", target.pid).stderr)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_loaded(ending, spawn):
    with Recording("-e", "all", "-p", spawn("cat").pid) as recording:
        recording.wait_for("Recording ")
        held = {kind: set(bench.bpf_objects(recording.pid, kind)) for kind in ("prog", "map", "link")}
        assert all(held.values())
        recording.stop(ending)

    def still_loaded(kind):
        listing = run("bpftool", kind, "show", status=None).stdout
        return held[kind] & set(map(int, re.findall(r"^(\d+):", listing, re.MULTILINE)))

    wait_until(lambda: not any(map(still_loaded, held)), "the kernel to free hearth's objects")
    assert os.listdir(recording.path.parent) == ([] if ending == signal.SIGKILL else [recording.path.name])


def test_under_sudo_the_command_and_the_files_are_the_users(public_path):
    output = public_path / "out.folded"
    result = hearth("record", "-o", output, "--", "id", env=SUDO, cwd="/")
    assert result.stdout.startswith(f"uid={NOBODY.pw_uid}(") and "root" not in result.stdout
    assert (output.stat().st_uid, output.stat().st_gid) == (NOBODY.pw_uid, NOBODY.pw_gid)


@pytest.mark.parametrize("user, env, uid", [("nobody", {}, NOBODY.pw_uid), ("root", SUDO, 0)])
def test_user_chooses_who_runs_the_command(user, env, uid, public_path):
    result = hearth("record", "--user", user, "-o", public_path / "out.folded", "--", "id", "-u", env=env)
    assert int(result.stdout) == uid


def test_a_few_capabilities_are_enough():
    needed = "-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search,+checkpoint_restore,+ipc_lock"
    recording = record("-e", "wall", "-F", RATE_HZ, "--", spinner("first"), 200,
                       prefix=["setpriv", f"--bounding-set={needed}", "--inh-caps=-all"])
    assert walked(recording, "-e", "cpu").share("main", "spin_first") > 0.8


WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
WITHOUT_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /sys/kernel/btf && exec "$@"', "sh"]
ON_AN_OLD_KERNEL = ["setarch", "--uname-2.6"]


@pytest.mark.parametrize("prefix, arguments, status, message", [
    (WITHOUT_PRIVILEGE, [], 1, "CAP_BPF.*CAP_PERFMON"),
    (WITHOUT_BTF, [], 1, "BTF"),
    ([], ["-e", "cpu,cpus"], 2, "cpus"),
    ([], ["-e", "tracepoint:no:such"], 1, "no:such"),
    ([], ["-e", "uprobe:/bin/sh:no_such_symbol"], 1, "no_such_symbol"),
    ([], ["-F", "0"], 2, "from 1 to 20000 Hz"),
    ([], ["-F", "100000000"], 2, "from 1 to 20000 Hz"),
    ([], ["-d", "soon"], 2, "soon"),
    ([], ["-e", "offcpu", "--state", "sulking"], 2, "sulking"),
    ([], ["--state", "D"], 2, "-e offcpu"),
    ([], ["--min-wait", "1s"], 2, "-e offcpu"),
    ([], ["--user", "no-such-user"], 1, "no-such-user"),
    ([], ["-o", "/no/such/folder/x.svg"], 1, "/no/such/folder"),
    ([], ["-e", "cpu,offcpu", "-o", "one.svg"], 2, "%e"),
    ([], ["-p", "4194303"], 2, "target"),
])
def test_a_refusal_comes_before_anything_runs(prefix, arguments, status, message, tmp_path):
    result = run(*prefix, HEARTH, "record", *arguments, "--", "touch", "ran", cwd=tmp_path, status=None)
    assert result.returncode == status, result.stderr
    assert re.search(message, result.stderr)
    assert len(result.stderr.splitlines()) <= 2
    assert os.listdir(tmp_path) == []


def test_a_kernel_is_not_refused_for_its_number(tmp_path):
    run(*ON_AN_OLD_KERNEL, HEARTH, "record", "--", "touch", "ran", cwd=tmp_path)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("target, status, message", [
    (["-p", "4194303"], 1, "4194303"),
    (["--cgroup", "/sys/fs/cgroup/no-such-group"], 1, "no-such-group"),
    (["--cgroup", "/etc"], 1, "cgroup"),
    (["--", "no-such-program"], 1, "no-such-program"),
    pytest.param([], 2, "-p", marks=pytest.mark.guest_only("6.12")),
])
def test_a_missing_target_is_named(target, status, message, tmp_path):
    assert message in hearth("record", *target, cwd=tmp_path, status=status).stderr
    assert os.listdir(tmp_path) == []


def test_a_thread_is_refused_with_the_pid_to_give(spawn, tmp_path):
    script = "import threading; t = threading.Thread(target=input); t.start(); print('ready', flush=True)"
    process = spawn("/usr/bin/python3", "-c", script).wait_for("ready")
    [tid] = set(os.listdir(f"/proc/{process.pid}/task")) - {str(process.pid)}
    assert f"give -p {process.pid}" in hearth("record", "-p", tid, cwd=tmp_path, status=1).stderr


def test_push_credentials_do_not_reach_the_command():
    recording = record("--", "env", prefix=["env", "HEARTH_OTLP_TOKEN=secret", "HEARTH_OTHER=kept"])
    assert "HEARTH_OTHER=kept" in recording.stdout
    assert "secret" not in recording.stdout
