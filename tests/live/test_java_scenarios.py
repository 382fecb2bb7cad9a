"""JVMs that start, die, churn, hide in containers or are not what hearth knows; and real programs."""

import contextlib
import ctypes
import mmap
import os
import pathlib
import re
import shutil
import signal
import stat
import sys

import pytest

from harness import (ROOT, Cgroup, Recorder, Recording, Tomcat, hearth, java, jdks, record, run, wait_until,
                     workloads)
from harness.bench import bpf_objects, cpu_seconds

NOBODY = 65534
GUEST_CLASS = re.compile(r"^Guest(\d+)\.")


def check_quality(stacks):
    quality = java.quality(stacks)
    assert quality.samples > 500
    assert quality.whole >= 0.97, stacks - stacks.whole()
    assert quality.unnamed < 0.005, stacks.under("[unknown]")


SOURCES = [ROOT / f"tests/workloads/java/{name}.java" for name in ("Blocked", "Churn", "Passages")]


@pytest.mark.parametrize("jdk", jdks.every())
def test_javac_from_its_first_instruction(jdk, tmp_path):
    stacks = java.walked(record("-F", 997, "--", jdk.tool("javac"), "-d", tmp_path, *SOURCES))
    check_quality(stacks)
    assert stacks.under("Threads::create_vm")
    assert stacks.share("JavaMain", "com.sun.tools.javac.Main.main") > 0.2


def test_a_jvm_that_comes_and_goes_while_a_window_cannot_end(spawn, tmp_path):
    """As when a starved task holds up the kernel's grace period, for which the end of a window waits."""
    script = 'read go; "$@"; echo compiled; read go'
    with Recording("-F", 997, "--", "sh", "-c", script, "sh", "javac", "-d", tmp_path, *SOURCES) as recording:
        recording.wait_for("Recording ")
        brake = spawn("strace", "-qq", "-e", "bpf", "-e", "inject=bpf:delay_enter=100s", "-p", recording.pid)
        brake.wait_for("bpf(")
        recording.send()
        recording.wait_for("compiled\n")
        brake.kill()
        recording.wait(input="\n")
        stacks = java.walked(recording)
    assert stacks.share("com.sun.tools.javac.Main.main") > 0.2
    assert java.quality(stacks).unnamed < 0.02


def test_tomcat_starting_and_under_load():
    with Tomcat(start=False) as server, Recording("-F", 499, "--", *server.command) as start_up:
        server.process = start_up
        server.wait_until_serving()
        pid = int(pathlib.Path(f"/proc/{start_up.pid}/task/{start_up.pid}/children").read_text())
        with Recorder("-F", 499, "-p", pid) as load:
            goal = cpu_seconds(pid) + 3
            while cpu_seconds(pid) < goal:
                server.load(1)
        os.kill(pid, signal.SIGKILL)
        start_up.wait()
    check_quality(java.walked(start_up, "--threads").without(re.compile("^http-nio")))
    check_quality(java.walked(load))
    serving = java.walked(load, "--threads").under("java.lang.Thread.run", "OrdersServlet.doGet")
    assert serving
    assert all(re.fullmatch(r"http-nio-127\.0\.0\.1-\d+-exec-\d+", stack[1]) for stack in serving), serving


@pytest.mark.parametrize("jdk", jdks.every())
def test_no_wrong_method_while_code_and_classes_churn(spawn, jdk):
    flags = ["-XX:ReservedCodeCacheSize=3m", "-XX:+UseSerialGC", "-Xmx32m",
             "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::applyAsLong"]
    process = spawn(*jdk.command("Churn", *flags)).wait_for("warm")
    stacks = java.record_busy([process.pid], 4000).stacks().under(GUEST_CLASS)
    seen = set()
    for stack in stacks.under(re.compile(r"^Churn\.lane")):
        numbers = {int(match[1]) for match in map(GUEST_CLASS.match, stack) if match}
        assert len(numbers) == 1 and f"Churn.lane{min(numbers) % 3}" in stack, ";".join(stack)
        seen |= numbers
    assert len(seen) >= 10


def test_names_outlive_a_killed_jvm(spawn):
    process = spawn(*jdks.system().command("Shares"), 0).wait_for("warm")
    with Recorder("-p", process.pid, "-F", 999) as recording:
        java.wait_for_cpu(process.pid, 1)
        process.kill()
    stacks = java.walked(recording, "--threads").where(lambda stack: stack[1] == "main")
    assert stacks.share("Shares.main", "Shares.round") > 0.95, stacks


def test_a_jvm_that_starts_later_in_a_cgroup(spawn, cgroup):
    command = jdks.system().command("Shares")
    with Recorder("--cgroup", cgroup.path, "-F", 999) as recording:
        process = spawn(*command, 0, cgroup=cgroup).wait_for("warm")
        java.wait_for_cpu(process.pid, 0.5)
    stacks = java.walked(recording)
    assert stacks.under("Threads::create_vm")
    assert stacks.under("Shares.main", "Shares.sixty").total() > 100
    assert stacks.whole().total() > 0.97 * stacks.total(), stacks - stacks.whole()


def test_a_library_that_is_loaded_late_needs_no_prompt_answer(spawn):
    """A JVM's stack that waits for a library's table cannot be walked, so the table must come first."""
    process = spawn(*jdks.system().command("LateLibrary")).wait_for("started")
    with Recorder("-p", process.pid, "-F", 499) as recording:
        process.send()
        process.wait_for("loaded")
        java.wait_until_taken_in(recording, "/libzip.so")
        recording.signal(signal.SIGSTOP)
        process.send()
        java.wait_for_cpu(process.pid, 0.4)
        recording.signal(signal.SIGCONT)
    stacks = java.walked(recording).under(re.compile("^Java_java_util_zip_Deflater_deflate"))
    assert stacks.total() > 50
    assert stacks.share("JavaMain", "LateLibrary.main") > 0.98, stacks


def only_child(pid):
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children")
    return int(wait_until(children.read_text, "a child"))


def test_two_jvms_in_containers_both_pid_1_and_not_root(spawn, public_path):
    pids = []
    for user, name in ((NOBODY, "Shares"), (NOBODY - 1, "Passages")):
        classes = shutil.copytree(jdks.classes(f"java/{name}"), public_path / name)
        isolation = ["unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--reuid={user}",
                     f"--regid={user}", "--clear-groups"]
        process = spawn(*isolation, jdks.system().java, "-XX:-UsePerfData", "-cp", classes, name, 0, cwd="/")
        pids.append(only_child(process.wait_for("warm").pid))
    stacks = java.record_busy(pids, 500).stacks("--pids", "--threads")
    for pid, own, other in zip(pids, ("Shares", "Passages"), ("Passages", "Shares")):
        assert stacks.of(f"java-{pid}").calling("main").under(f"{own}.main").total() > 100, stacks
        assert not stacks.of(f"java-{pid}").under(re.compile(rf"^{other}\."))


def test_a_jvm_that_handles_no_signals_is_left_alone():
    """With -Xrs, SIGQUIT would kill it; without, it would print a thread dump."""
    for flags in (["-Xrs"], []):
        recording = record("-e", "cpu,offcpu", "-F", 999, "--", *jdks.system().command("Blocked", *flags))
        assert recording.stdout == "started\n"
        assert java.walked(recording, "-e", "cpu").under("Threads::create_vm")


def test_an_unrecognised_layout_gives_native_frames_and_one_notice(spawn, tmp_path):
    system = jdks.system()
    jdk = jdks.Jdk(system.version, tmp_path / "jdk")
    run("cp", "--recursive", "--symbolic-link", system.home, jdk.home)
    # The JVM finds its home from where these two really are.
    for path in (jdk.home / "bin/java", jdk.home / "lib/server/libjvm.so"):
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content.replace(b"_scopes_pcs_offset\0", b"_scopes_pcs_offzet\0"))
        path.chmod(0o755)
    process = spawn(*jdk.command("Passages")).wait_for("warm")
    recording = java.record_busy([process.pid], 1000)

    assert recording.stderr.count("is not recognised") == 1, recording.stderr
    assert "nmethod::_scopes_pcs_offset" in recording.stderr
    stacks = java.walked(recording)
    assert not stacks.under(re.compile(r"^Passages\."))
    assert stacks.under("[incomplete]", re.compile("^(OptoRuntime|os|InterpreterRuntime)::")), stacks
    assert not stacks.under("JavaMain")


@pytest.mark.parametrize("keeps_frame_pointer", [True, False])
def test_java_perfmap_takes_names_from_the_map(spawn, cleanup, keeps_frame_pointer):
    flags = [f"-XX:{'+' if keeps_frame_pointer else '-'}PreserveFramePointer", "-Xbatch",
             "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Shares::round",
             "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
    process = spawn(*jdks.system().command("Shares", *flags), 0).wait_for("warm")
    cleanup.callback(pathlib.Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
    with Recorder("-p", process.pid, "-F", 999, "--java", "perfmap") as recording:
        java.wait_for_cpu(process.pid, 0.5)
        process.stop()
    stacks = java.walked(recording).under("Shares.round")
    assert stacks.total() > 200, java.walked(recording)
    if keeps_frame_pointer:
        assert stacks.share("JavaMain", "Shares.descend", "Shares.round") > 0.9, stacks
    else:
        assert stacks.calling("[incomplete]", "Shares.round") == stacks
        assert "-XX:+PreserveFramePointer" in recording.stderr


@pytest.mark.parametrize("has_map", [True, False])
def test_openj9_gets_its_innermost_method_only(spawn, cleanup, has_map):
    """The workload only imitates what hearth sees of OpenJ9: its library's name, and its perf map's lines."""
    library = workloads.build("java/other_jvm.c", "-shared", "-fPIC", name="libj9vm29.so")
    process = spawn(workloads.build("java/other_jvm.c"), library, *["map"] * has_map).wait_for("warm")
    cleanup.callback(pathlib.Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
    recording = java.record_busy([process.pid], 300)
    leaf = "com.example.Shop.total" if has_map else "[unknown]"
    stacks = java.walked(recording)
    assert stacks.calling("other_jvm", "[incomplete]", leaf).total() > 0.95 * stacks.total(), stacks
    assert recording.stderr.count("-Xjit:perfTool") == (0 if has_map else 1)


@pytest.mark.parametrize("jdk", jdks.every())
def test_stubs_that_run_before_the_interpreter_get_no_advice_on_perf_maps(spawn, jdk):
    # The stub that examines the CPU is slow under a hypervisor. The heap is touched next, and the JVM is
    # stopped in that, before it has an interpreter.
    flags = ["-XX:+UseSerialGC", "-Xms2g", "-XX:+AlwaysPreTouch"]
    with Cgroup() as cgroup, Recorder("--cgroup", cgroup.path, "-F", 9999) as recording:
        process = spawn(jdk.java, *flags, "-version", cgroup=cgroup)
        memory = pathlib.Path(f"/proc/{process.pid}/statm")
        wait_until(lambda: int(memory.read_text().split()[1]) * mmap.PAGESIZE > 60 << 20, "the heap")
        process.signal(signal.SIGSTOP)
        java.wait_until_taken_in(recording, "/libjvm.so")
    assert java.walked(recording).under("Threads::create_vm")
    assert "perf map" not in recording.stderr


def test_code_that_a_library_of_a_jvm_generated_is_not_blamed_on_the_jvm(spawn):
    library = workloads.build("java/generating_agent.c", "-shared", "-fPIC")
    process = spawn(*jdks.system().command("Blocked", f"-agentpath:{library}")).wait_for("started")
    recording = java.record_busy([process.pid], 100)
    assert "a library such as JNA" in recording.stderr and "jcmd" not in recording.stderr


def test_a_device_that_is_mapped_as_libjvm_is_not_opened(spawn, tmp_path):
    device = tmp_path / "libjvm.so"
    os.mknod(device, stat.S_IFCHR | 0o600, os.stat("/dev/zero").st_rdev)
    script = ("import mmap, sys, time; file = open(sys.argv[1]); "
              "kept = mmap.mmap(file.fileno(), 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC); "
              "print('mapped', flush=True); time.sleep(600)")
    process = spawn(sys.executable, "-c", script, device).wait_for("mapped")
    libc, in_open = ctypes.CDLL(None), 0x20
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as opens:
        assert libc.inotify_add_watch(opens.fileno(), bytes(device), in_open) > 0
        report = hearth("doctor", "-p", process.pid, status=None)
        assert not opens.read(4096)
        device.open().close()
        assert opens.read(4096)
    assert "is not a regular file" in report.stdout


@contextlib.contextmanager
def layouts_filled(recording):
    """Leaves no room in the recording's map of layouts."""
    libbpf = ctypes.CDLL("libbpf.so.1")
    for map_id, fields in bpf_objects(recording.pid, "map").items():
        fd, info = libbpf.bpf_map_get_fd_by_id(map_id), ctypes.create_string_buffer(40)
        assert libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint32(len(info)))) == 0
        if info[24:32] == b"layouts\0":
            break
        os.close(fd)
    keys = [ctypes.byref(ctypes.c_uint64(2**62 + i)) for i in range(int(fields["max_entries"]))]
    for key in keys:
        assert libbpf.bpf_map_update_elem(fd, key, bytes(int(fields["value_size"])), ctypes.c_uint64(0)) == 0
    yield
    for key in keys:
        libbpf.bpf_map_delete_elem(fd, key)
    stored = ctypes.c_uint64()
    wait_until(lambda: libbpf.bpf_map_get_next_key(fd, None, ctypes.byref(stored)) == 0, "another try", 10)
    os.close(fd)


def test_a_layout_that_finds_no_room_is_reported_and_stored_later(spawn):
    with Cgroup() as cgroup, Recorder("--cgroup", cgroup.path, "-F", 199) as recording:
        with layouts_filled(recording):
            process = spawn(*jdks.system().command("Shares", "-Xint"), 0, cgroup=cgroup).wait_for("warm")
            recording.wait_for("too many processes run such code")
        java.wait_for_cpu(process.pid, 0.5)
    assert java.walked(recording).whole().under("Shares.main", "Shares.round").total() > 50
