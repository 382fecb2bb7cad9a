"""`hearth bundle`: what the archive holds, what it must not, and whom it leaves alone."""

import json
import os
import pathlib
import re
import shutil
import stat
import tarfile

import pytest
from harness import HEARTH, hearth, jdks, parse_folded, run, wait_until, workloads

SECRET = "swordfish-4242"
NOBODY = 65534


class Bundle:
    def __init__(self, path):
        self.path = path
        with tarfile.open(path) as tar:
            assert {entry.mode for entry in tar} == {0o600}
            self.files = {entry.name.split("/", 1)[1]: tar.extractfile(entry).read() for entry in tar}
        self.manifest = json.loads(self.files["manifest.json"])
        listed = {entry["path"]: entry["bytes"] for entry in self.manifest["contents"]}
        assert listed == {name: len(data) for name, data in self.files.items() if name != "manifest.json"}

    def text(self, name):
        return self.files[name].decode(errors="replace")

    def why_missing(self, what):
        [why] = [entry["why"] for entry in self.manifest["missing"] if what in entry["what"]]
        return why


def bundle(directory, *arguments, **options):
    result = hearth("bundle", "-o", directory / "case.tar.gz", *arguments, **options)
    return Bundle(directory / "case.tar.gz"), result


def java(*flags, jdk=None):
    return [(jdk or jdks.system()).java, *flags, "-cp", jdks.classes("timing/Calls"), "Calls", "wait"]


def openj9():
    return workloads.build("timing/openj9.c", name="libj9vm29.so")


def test_one_command_gathers_everything_and_another_user_can_open_it(spawn, public_path):
    program = workloads.build("timing/calls.c")
    log = public_path / "verbosegc.log"
    log.write_bytes(b"<gc/>\n" * 50_000)
    hearth("bundle", "-e", "cpu,offcpu", "-F", 499, "--add", log, "--add", "/nonexistent.log",
           "--", "sh", "-c", f"{program}; exit 5",
           status=5, cwd=public_path, env={"PASSWORD": SECRET, "TZ": "IST-5:30"})
    [path] = public_path.glob("*.tar.gz")
    assert re.fullmatch(r"diag_hearth_.+_\d{8}_\d{6}\.tar\.gz", path.name)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    found = Bundle(path)
    for event in ("cpu", "offcpu"):
        forward, backward = found.text(f"{event}.svg"), found.text(f"{event}-reversed.svg")
        assert "<svg" in forward and "<svg" in backward and forward != backward
    assert "main" in found.text("cpu-top.txt") and "<html" in found.text("profile.html")
    assert re.search(r"start: +\d{4}-\d\d-\d\dT[\d:.]+\+05:30 IST, uptime \d+", found.text("system/time.txt"))
    assert run("uname", "-r").stdout.strip() in found.text("system/uname.txt")
    assert "processor" in found.text("system/cpuinfo") and " _stext\n" in found.text("system/kallsyms")
    assert "system/System.map" in found.files or "No such file" in found.why_missing("System.map")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    assert build_id in found.text("build-ids.txt")
    assert found.files["added/verbosegc.log"] == log.read_bytes()
    assert "No such file" in found.why_missing("/nonexistent.log")
    assert not any(SECRET.encode() in data or "core" in name for name, data in found.files.items())

    shutil.chown(path, NOBODY)
    opened = run(shutil.copy(HEARTH, public_path), "report", path, "-e", "cpu",
                 user=NOBODY, group=NOBODY, extra_groups=[])
    assert parse_folded(opened.stdout).under("main", "play_round").total() > 0


def link(path, target, owner):
    path.symlink_to(target)
    os.lchown(path, owner, owner)
    return path


def test_a_link_leads_only_to_what_its_owner_could_have_given(public_path):
    secret, logs = public_path / "secret", public_path / "logs"
    secret.write_text(SECRET)
    logs.mkdir()
    (logs / "gc.0").write_text("collected")
    for path in (logs, logs / "gc.0"):
        shutil.chown(path, NOBODY)
    good = [link(logs / "current", "../logs/gc.0", NOBODY), link(public_path / "roots", logs / "gc.0", 0),
            link(public_path / "folder", "logs", 0) / "gc.0"]
    bad = [link(logs / "stolen", secret, NOBODY), link(logs / "up", "..", NOBODY) / "secret",
           link(public_path / "chain", "logs/stolen", 0)]
    circle, swapped = link(logs / "circle", "circle", 0), logs / "swapped"
    swapped.write_text("harmless at first")
    found, result = bundle(public_path, *(f"--add={path}" for path in [*good, *bad, circle, swapped]),
                           "--user", NOBODY, "--", "ln", "-sf", secret, swapped)
    added = {name: data for name, data in found.files.items() if name.startswith("added/")}
    assert added == {f"added/{path.name}": b"collected" for path in good}
    for path in [*bad, swapped]:
        assert f"link of user {NOBODY}" in found.why_missing(str(path)) and str(path) in result.stderr
    assert "Too many levels" in found.why_missing(str(circle))


def test_a_link_in_a_container_stays_in_it(spawn, tmp_path):
    log = tmp_path / "gc.log"
    log.write_text("the host's")
    inside = spawn("unshare", "--mount", "sh", "-ec", f"""
        mount -t tmpfs none {tmp_path}; echo inside > {log}; ln -s {log} {tmp_path}/absolute
        ln -s {'../' * 30}{log} {tmp_path}/climbing; echo ready; exec sleep 60""").wait_for("ready")
    added = [f"--add=/proc/{inside.pid}/root{tmp_path}/{name}" for name in ("absolute", "climbing")]
    found, _ = bundle(tmp_path, "-p", inside.pid, "-d", "10ms", *added)
    assert found.text("added/absolute") == found.text("added/climbing") == "inside\n"


@pytest.mark.parametrize("jdk", jdks.every())
def test_each_jvm_gives_a_thread_dump_unless_asking_is_unsafe(spawn, tmp_path, jdk):
    flags = [[], ["-XX:+DisableAttachMechanism"], ["-Xrs", "-XX:+DisableAttachMechanism"]]
    jvms = [spawn(*java(*each, jdk=jdk), env={"PASSWORD": SECRET}) for each in flags]
    willing, disabled, unhandled = jvms
    for jvm in jvms:
        jvm.wait_for("ready")
    found, result = bundle(tmp_path, "-p", ",".join(str(jvm.pid) for jvm in jvms), "-d", "100ms")
    assert "at Calls.obey" in found.text(f"processes/{willing.pid}/thread-dump-1.txt")
    assert "DisableAttachMechanism" in found.why_missing(f"thread dump of process {disabled.pid}")
    assert "SIGQUIT would kill it" in found.why_missing(f"thread dump of process {unhandled.pid}")
    assert f"no thread dump of process {disabled.pid}" in result.stderr
    assert not any(SECRET.encode() in data for data in found.files.values())
    assert [(jvm.wait(), jvm.stdout, jvm.stderr) for jvm in jvms] == [(0, "ready\n", "")] * 3


def test_a_launched_jvm_is_asked_before_it_exits_and_its_exit_map_is_kept(spawn, tmp_path):
    if jdks.system().version < 17:
        pytest.skip("-XX:+DumpPerfMapAtExit needs JDK 17")
    running = spawn(HEARTH, "bundle", "-o", tmp_path / "case.tar.gz", "--",
                    *java("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")).wait_for("ready")
    pid = int(run("pgrep", "-P", running.pid, "java").stdout)
    socket, trigger = pathlib.Path(f"/tmp/.java_pid{pid}"), pathlib.Path(f"/tmp/.attach_pid{pid}")
    wait_until(lambda: socket.exists() and not trigger.exists(), "hearth to connect")
    assert running.wait(input="\n") == 0
    perf_map = pathlib.Path(f"/tmp/perf-{pid}.map")
    written = perf_map.read_bytes()
    perf_map.unlink()
    found = Bundle(tmp_path / "case.tar.gz")
    assert '"main"' in found.text(f"processes/{pid}/thread-dump-1.txt")
    assert found.files[f"processes/{pid}/perf-{pid}.map"] == written


def test_a_javacore_names_threads_and_loses_its_environment(spawn, tmp_path):
    (dumps := tmp_path / "dumps").mkdir()
    variables = {"IBM_JAVACOREDIR": "dumps", "PASSWORD": f"first line\n{SECRET}"}
    jvm = spawn(openj9(), cwd=tmp_path, env=variables).wait_for("ready")
    unhandled = spawn(openj9(), "-Xrs", cwd=tmp_path).wait_for("ready")
    found, result = bundle(tmp_path, "-p", f"{jvm.pid},{unhandled.pid}", "-d", "500ms")
    [original] = dumps.iterdir()
    assert SECRET in original.read_text() and str(original) in result.stderr
    javacore = found.text(f"processes/{jvm.pid}/javacore-1.txt")
    assert "END OF DUMP" in javacore and "com/example/App.run" in javacore
    assert not any(SECRET.encode() in data for data in found.files.values())
    assert ";Default Executor-thread-1234;" in hearth("report", found.path, "--threads").stdout
    assert "SIGQUIT would kill it" in found.why_missing(f"process {unhandled.pid}, less")
    assert unhandled.running()


def own_perf_map(process):
    """The path, which an earlier process with the same PID may have left a file at."""
    path = pathlib.Path(f"/tmp/perf-{process.pid}.map")
    path.unlink(missing_ok=True)
    return path


def test_a_perf_map_that_is_a_link_is_not_followed(spawn, cleanup, tmp_path):
    target = spawn(workloads.build("timing/calls.c"), "wait").wait_for("ready")
    (private := tmp_path / "private").write_text(SECRET)
    link = own_perf_map(target)
    link.symlink_to(private)
    cleanup.callback(link.unlink)
    found, _ = bundle(tmp_path, "-p", target.pid, "-d", "100ms")
    assert "not this process's own" in found.why_missing("perf map")
    assert not any(SECRET.encode() in data for data in found.files.values())


def test_a_perf_map_of_any_size_does_not_hold_up_the_bundle(spawn, cleanup, tmp_path):
    target = spawn("sleep", "60")
    perf_map = own_perf_map(target)
    with perf_map.open("x") as file:
        cleanup.callback(perf_map.unlink)
        file.truncate(2**30 + 1)
    found, _ = bundle(tmp_path, "-p", target.pid, "-d", "100ms")
    assert "limit of 1 GiB" in found.why_missing("perf map")


def test_a_core_dump_comes_with_a_warning_and_the_process_goes_on(spawn, tmp_path):
    if not shutil.which("gdb"):
        pytest.skip("--core needs gdb")
    jvm = spawn(openj9(), cwd=tmp_path, env={"PASSWORD": SECRET}).wait_for("ready")
    found, result = bundle(tmp_path, "-p", jvm.pid, "-d", "100ms", "--core")
    core = found.files[f"processes/{jvm.pid}/core.{jvm.pid}"]
    assert core.startswith(b"\x7fELF") and SECRET.encode() in core
    assert re.search(r"warning: .*pauses.*secret.*\n(.*\n)*.*pausing process", result.stderr)
    assert any("jpackcore" in note and "jextract" in note for note in found.manifest["notes"])
    assert "State:\tR" in pathlib.Path(f"/proc/{jvm.pid}/status").read_text()
    assert not list(tmp_path.glob(".hearth*"))


def swap_in(parent):
    """Makes a private directory with a file, and the environment in which it replaces hearth's new one."""
    (private := parent / "private").mkdir(0o700)
    (private / "core").write_text(SECRET)
    library = workloads.build("timing/swap_directory.c", "-shared", "-fPIC")
    return {"LD_PRELOAD": library, "SWAP_IN": private}


def test_no_core_dump_goes_into_a_directory_that_was_swapped_in(spawn, tmp_path):
    if not shutil.which("gdb"):
        pytest.skip("--core needs gdb")
    target = spawn("sleep", "60")
    found, _ = bundle(tmp_path, "-p", target.pid, "-d", "100ms", "--core", env=swap_in(tmp_path))
    assert "cannot make a directory of hearth's own" in found.why_missing("core dump")
    [swapped] = tmp_path.glob(".hearth-core-*")
    assert (swapped / "core").read_text() == SECRET


def test_the_java_agent_leaves_a_directory_that_was_swapped_in_alone(tmp_path):
    script = f"mount --bind {tmp_path} /dev/shm && SWAP_IN=/dev/shm/private {HEARTH} time -m a.B.c -- true"
    result = run("unshare", "--mount", "sh", "-c", script, env=swap_in(tmp_path), status=1)
    assert "started no JVM" in result.stderr
    [swapped] = tmp_path.glob("hearth-time-*")
    assert stat.S_IMODE(swapped.stat().st_mode) == 0o700 and (swapped / "core").read_text() == SECRET


def test_what_would_fail_at_the_end_is_refused_at_the_start(spawn, cgroup, tmp_path):
    target = spawn("sleep", "60")
    result = hearth("bundle", "-p", target.pid, "--add", "/nonexistent", status=1, cwd=tmp_path)
    assert "cannot add /nonexistent" in result.stderr
    result = hearth("bundle", "-p", target.pid, "-o", "case.zip", status=2, cwd=tmp_path)
    assert "end its name in .tar.gz" in result.stderr
    result = hearth("bundle", "--cgroup", cgroup, "--core", status=2, cwd=tmp_path)
    assert "choose some with -p" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.full
@pytest.mark.guest_only("6.12")
def test_the_whole_machine(spawn, tmp_path):
    jvm = spawn(openj9(), cwd=tmp_path).wait_for("ready")
    found, _ = bundle(tmp_path, "-a", "-d", "1s")
    assert "END OF DUMP" in found.text(f"processes/{jvm.pid}/javacore-1.txt")
    assert "libj9vm29.so" in found.text("build-ids.txt")
