"""`hearth time` of Java methods, and the care with which it attaches."""

import functools
import json
import os
import pathlib
import random
import re
import shutil
import signal
import struct

import pytest
from harness import BUILD, HEARTH, hearth, jdks, run, wait_until, workloads
from harness.timing import Timing, callees, check_round, counts, time_command, truth_of

ROUND = ["Calls.inner", "Calls.outer", "Calls.fibonacci", "Calls.p?ng"]
EVERYTHING = [*ROUND, "Calls.pay", "Calls.checkout", "Calls.empty", "Calls.overflow", "Calls.atExit",
              "Calls.Cart.*", "Calls$Cart.<init>", "Calls$Plugin.run", "java.util.UUID.fromString"]
NOBODY = 65534


@functools.cache
def classes_for(jdk):
    """Each JDK compiles for itself, so that the agent meets every class file version."""
    directory = BUILD / "workloads" / f"timing-{jdk}"
    directory.mkdir(parents=True, exist_ok=True)
    source = workloads.SOURCES / "timing/Calls.java"
    run(jdk.tool("javac"), "-J-XX:TieredStopAtLevel=1", "-d", directory, source)
    return directory


def java(*flags, jdk=None, classes=None):
    classes = classes or (classes_for(jdk) if jdk else jdks.classes("timing/Calls"))
    return [(jdk or jdks.system()).java, "-Xss512k", *flags, "-cp", classes, "Calls"]


def mailboxes(pid):
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text()
    return {pathlib.Path(f"/proc/{pid}/root{path}") for path in re.findall(r"(/\S+/hearth-time-\w+)/", maps)}


def answer(jvm, line):
    before = jvm.stdout
    jvm.send(line)
    return wait_until(lambda: (new := jvm.stdout[len(before):]).endswith("\n") and new, "an answer").strip()


def check_everything(table, truth):
    check_round(table, truth, "Calls.")
    rows = ["Calls.checkout", "Calls.pay(int, double)", "Calls.pay(java.lang.String)"]
    assert counts(table, *rows) == [40, 40, 10]
    assert [table[name]["exceptions"] for name in rows] == [10, 10, 0]
    assert counts(table, "Calls.empty", "Calls$Cart.compareTo", "Calls$Plugin.run") == [400_000, 1, 1]
    assert counts(table, "Calls$Cart.<init>(int)", "Calls$Cart.<init>(java.lang.StringBuilder)") == [1, 1]
    assert table["java.util.UUID.fromString"]["count"] == 1
    overflow = table["Calls.overflow"]
    assert overflow["exceptions"] == overflow["count"] > 500 and overflow["total_ms"] == overflow["max_ms"]
    assert not truth["sees_asm"]


@pytest.mark.parametrize("jdk", jdks.every())
def test_a_launched_jvm(jdk):
    timing = time_command(EVERYTHING, *java("-Xverify:all", jdk=jdk))
    table = timing.table()
    check_everything(table, truth_of(timing))
    assert table["Calls.atExit"]["count"] == 1
    assert "no call of" not in timing.stderr
    assert all(line.startswith("hearth: ") for line in timing.stderr.splitlines())


@pytest.mark.parametrize("jdk", jdks.every())
def test_a_running_jvm_is_timed_restored_and_timed_again(spawn, jdk):
    jvm = spawn(*java(jdk=jdk), "wait").wait_for("ready")
    with Timing([*EVERYTHING, "Calls.witness"], "-p", jvm.pid) as timing:
        timing.ready()
        [mailbox] = mailboxes(jvm.pid)
        answer(jvm, "")
        check_everything(timing.finish(), truth_of(jvm))
    assert answer(jvm, "probe") == "original" and not mailbox.exists()
    with Timing(["Calls.out*"], "-p", jvm.pid) as timing:
        timing.ready()
        answer(jvm, "")
        assert {row["name"]: row["count"] for row in timing.finish().values()} == {"Calls.outer": 20}
    assert jvm.wait() == 0 and "Full thread dump" not in jvm.stdout


@pytest.mark.parametrize("jdk", jdks.every())
def test_the_methods_are_restored_when_hearth_is_killed(spawn, jdk):
    jvm = spawn(*java(jdk=jdk), "wait").wait_for("ready")
    with Timing(["Calls.witness"], "-p", jvm.pid) as timing:
        timing.ready()
        [mailbox] = mailboxes(jvm.pid)
        assert answer(jvm, "probe") == "instrumented"
        second = hearth("time", "-p", jvm.pid, "-m", "Calls.outer", status=1)
        assert "another 'hearth time' is at work" in second.stderr
        timing.stop(signal.SIGKILL)
    wait_until(lambda: not mailbox.exists(), "the agent to clean up")
    assert answer(jvm, "probe") == "original"


def test_the_counts_survive_a_jvm_that_halts():
    with Timing(ROUND, "--", *java(), "wait") as timing:
        assert timing.wait(input="\nhalt\n") == 7
    check_round(timing.table(), truth_of(timing), "Calls.")


def test_a_call_still_open_at_the_end_claims_no_share(spawn):
    jvm = spawn(*java(), "wait").wait_for("ready")
    with Timing(["Calls.outer", "Calls.inner"], "-p", jvm.pid) as timing:
        timing.ready()
        answer(jvm, "")
        answer(jvm, "hold")
        table = timing.finish()
    outer = table["Calls.outer"]
    assert (outer["count"], outer["entries_without_exit"], table["Calls.inner"]["count"]) == (20, 1, 64)
    assert abs(callees(outer)["Calls.inner"]["total_ms"] + outer["self_ms"] - outer["total_ms"]) < 1e-3


def test_a_server_that_a_start_script_leaves_behind(tmp_path):
    script = tmp_path / "start"
    script.write_text(f"#!/bin/sh\n{' '.join(map(str, java()))} &\n")
    script.chmod(0o755)
    timing = time_command(ROUND, script, options=["--follow"])
    check_round(timing.table(), truth_of(timing), "Calls.")
    assert not pathlib.Path(re.search(r"-javaagent:(\S+)/launcher", timing.stderr)[1]).exists()


def test_the_classes_that_the_agent_itself_uses_can_be_timed_or_are_refused():
    names = ["java.util.HashMap.*", "java.nio.*.*Long", "java.lang.ThreadLocal.get", "java.lang.Math.max",
             "Calls.outer"]
    timing = time_command(names, *java())
    table = timing.table()
    assert table["Calls.outer"]["count"] == 20 and table["java.util.HashMap.get"]["count"] > 0
    assert not any(name.endswith("putLong") and row["count"] > 1000 for name, row in table.items())
    assert "cannot time java.lang.ThreadLocal.get: the timing itself depends on it" in timing.stderr


@pytest.mark.parametrize("name, near", [
    ("Calls.fibonaci", "Calls.fibonacci"), ("Cals.outer", "Calls.*"),
    ("HashMap.get", "java.util.HashMap.*"), ("Calls$Plugin.rum", "Calls$Plugin.run"),
])
def test_a_wrong_name_in_a_running_jvm_fails_at_once(spawn, name, near):
    jvm = spawn(*java(), "wait").wait_for("ready")
    message = hearth("time", "-p", jvm.pid, "-m", "Calls.witness", "-m", name, status=1).stderr
    assert f"no function or method matches '{name}'" in message
    assert f"the nearest names are {near}" in message
    wait_until(lambda: answer(jvm, "probe") == "original", "the methods to be restored")


def test_a_method_without_its_class_is_told_so(spawn):
    jvm = spawn(*java(), "wait").wait_for("ready")
    assert "a Java method needs its class" in hearth("time", "-p", jvm.pid, "-m", "outer", status=1).stderr


def forged_counters(paths, chained, octaves):
    """A file as user/timing/java_counters.h describes it. Each path has one call, and that many octaves."""
    body = bytearray()

    def add(kind, subject, rest):
        offset = 40 + len(body)
        body.extend(struct.pack("<IIQ", kind, 2 + len(rest) // 8, subject) + rest)
        return offset

    add(4, 0, b"")
    methods = [add(1, 0, f"Calls.m{number}()".encode().ljust(16, b"\0")) for number in range(paths)]
    random.Random(1).shuffle(methods)
    path = 0
    for method in methods:
        path = add(2, method, struct.pack("<7Q", path * chained, 1, 1, 0, 1000, 1000, 1000))
        for octave in range(octaves):
            add(3, path, struct.pack("<33Q", octave, *[1] * 32))
    return b"!hearth1" + struct.pack("<4Q", 2, 40 + len(body), 0, 0) + body


@pytest.mark.parametrize("paths, chained, octaves, said", [
    (100_000, True, 0, "calls are not counted"), (1000, False, 50, "in no percentile"),
], ids=["deep", "wide"])
def test_forged_counters_take_bounded_memory(tmp_path, paths, chained, octaves, said):
    """Any number of files would each take gigabytes as stacks, or hundreds of megabytes as buckets."""
    copies = 8
    (tmp_path / "forged").write_bytes(forged_counters(paths, chained, octaves))
    forge = f'for n in $(seq 0 {copies - 1}); do cp forged "${{JAVA_TOOL_OPTIONS##*=}}/$n.counters"; done'
    result = run("prlimit", f"--data={768 << 20}", HEARTH, "time", "-m", "Calls.*", "--json", "--",
                 "sh", "-c", forge, cwd=tmp_path)
    assert said in result.stderr
    dropped = sum(map(int, re.findall(r"(\d+) calls are not", result.stderr.replace(",", ""))))
    assert sum(row["count"] for row in json.loads(result.stdout)) + dropped == copies * paths


def test_forged_slow_calls_are_checked(tmp_path):
    def slow(method, duration_ns, start_ns, name):
        return struct.pack("<IIQ3Q128s", 8, 21, method, duration_ns, start_ns, 1, name)

    counters = bytearray(forged_counters(1, False, 0))
    counters += slow(56, 2**63, 5, b"endless") + slow(56, 10**9, 2**62, b"to come")
    counters += slow(8, 10**9, 5, b"of no method")
    counters += b"".join(slow(56, 1000 + number, number, b"\x1b" * 128) for number in range(140_000))
    struct.pack_into("<Q", counters, 16, len(counters))
    (tmp_path / "forged").write_bytes(counters)
    forge = 'cp forged "${JAVA_TOOL_OPTIONS##*=}/0.counters"'
    result = hearth("time", "-m", "Calls.*", "--", "sh", "-c", forge, cwd=tmp_path)
    assert "slowest calls are not listed" in result.stderr
    assert re.findall(r"thread (.*)", result.stdout) == ["\\x1b" * 128] * 5


def test_a_wrong_name_in_a_launched_jvm_fails_but_the_rest_is_written():
    timing = time_command(["Calls.outer", "Calls.iner", "Calls.doze"], *java(), status=1)
    assert "no call of 'Calls.doze' was seen" in timing.stderr
    assert "'Calls.iner'; the nearest names are Calls.inner" in timing.stderr
    assert timing.table()["Calls.outer"]["count"] == 20
    assert "started no JVM" in time_command(["Calls.outer"], "true", status=1).stderr


@pytest.mark.parametrize("jdk", jdks.every())
@pytest.mark.parametrize("flags, variable, reason", [
    (["-XX:+DisableAttachMechanism"], "", "DisableAttachMechanism"),
    ([], "-XX:+DisableAttachMechanism", "DisableAttachMechanism"),
    (["-Xrs", "-XX:+DisableAttachMechanism"], "", "SIGQUIT would kill it"),
], ids=["option", "variable", "Xrs"])
def test_a_jvm_that_cannot_be_asked_safely_is_left_alone(spawn, jdk, flags, variable, reason):
    jvm = spawn(*java(*flags, jdk=jdk), "wait", env={"JAVA_TOOL_OPTIONS": variable or None}).wait_for("ready")
    assert reason in hearth("time", "-p", jvm.pid, "-m", "Calls.outer", status=1).stderr
    assert jvm.wait() == 0 and jvm.stdout == "ready\n"


def test_a_jvm_with_xrs_is_reached_through_its_socket_and_never_signalled(spawn):
    jvm = spawn(*java("-Xrs"), "wait").wait_for("ready")
    socket = pathlib.Path(f"/tmp/.java_pid{jvm.pid}")
    wait_until(socket.exists, "the attach socket")
    hearth("time", "-p", jvm.pid, "-m", "Calls.outer", "-d", "10ms")
    socket.unlink()
    assert "SIGQUIT would kill it" in hearth("time", "-p", jvm.pid, "-m", "Calls.outer", status=1).stderr
    assert jvm.wait() == 0 and jvm.stdout == "ready\n"


def test_a_jvm_that_is_still_starting_stays_alive(spawn, tmp_path):
    pause = tmp_path / "paused"
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup", f"-XX:PauseAtStartupFile={pause}"]
    jvm = spawn(*java(*flags), "wait")
    wait_until(pause.exists, "the JVM to pause")
    assert "still starting" in hearth("time", "-p", jvm.pid, "-m", "Calls.outer", status=1).stderr
    pause.unlink()
    assert jvm.wait() == 0 and jvm.stdout == "ready\n"


@pytest.mark.parametrize("jdk", jdks.every())
def test_another_users_jvm_in_a_container(spawn, jdk):
    # The JDK may lie in root's home, so it is mounted where the user can reach it.
    classes = jdks.classes("timing/Calls")
    root = jdk.home.parents[1] if (jdk.home.parents[1] / "conda-meta").exists() else jdk.home
    inner = (f"exec 3<{root} 4<{classes} && "
             "mount -t tmpfs none /tmp && mount -t tmpfs -o ro none /dev/shm && "
             "mkdir /tmp/jdk /tmp/classes && mount -c --rbind /proc/self/fd/3 /tmp/jdk && "
             "mount -c --bind /proc/self/fd/4 /tmp/classes && cd / && "
             f"exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "
             f"/tmp/jdk/{jdk.home.relative_to(root)}/bin/java -cp /tmp/classes Calls wait")
    container = spawn("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", inner)
    pid = int(run("pgrep", "-P", container.wait_for("ready").pid).stdout)
    with Timing(ROUND, "-p", pid) as timing:
        timing.ready()
        answer(container, "")
        check_round(timing.finish(), truth_of(container), "Calls.")
    assert not [name for name in os.listdir(f"/proc/{pid}/root/tmp") if "hearth" in name or "attach" in name]


def test_ones_own_jvm_needs_no_root(spawn, public_path):
    program = shutil.copy(HEARTH, public_path)
    classes = shutil.copytree(jdks.classes("timing/Calls"), public_path / "classes")
    as_nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": public_path}
    launched = run(program, "time", "-m", "Calls.outer", "--", *java(classes=classes), **as_nobody)
    assert re.search(r"^ +20 .* Calls.outer$", launched.stdout, re.MULTILINE)
    jvm = spawn(*java(classes=classes), "wait", **as_nobody).wait_for("ready")
    run(program, "time", "-p", jvm.pid, "-m", "Calls.outer", "-d", "10ms", **as_nobody)
    others = spawn(*java(), "wait").wait_for("ready")
    refusal = run(program, "time", "-p", others.pid, "-m", "Calls.outer", status=1, **as_nobody)
    assert "run hearth with sudo" in refusal.stderr
    timing = time_command(["Calls.outer"], *java(classes=classes), options=["--user", NOBODY], cwd="/")
    assert timing.table()["Calls.outer"]["count"] == 20


@pytest.mark.full
def test_each_request_of_a_running_tomcat(tomcat):
    server = tomcat()
    with Timing(["jakarta.servlet.http.HttpServlet.service", "OrdersServlet.*"], "-p", server.pid) as timing:
        timing.ready()
        for _ in range(50):
            server.wait_until_serving()
        table = timing.finish()
    # The client may have its last answer before the servlet has returned.
    do_get = table["OrdersServlet.doGet"]
    assert do_get["count"] + do_get["entries_without_exit"] == table["OrdersServlet.render"]["count"] == 50
    assert callees(do_get).keys() >= {"OrdersServlet.loadOrders", "OrdersServlet.render"}
    server.wait_until_serving()


@pytest.mark.parametrize("jdk", jdks.every(since=21))
def test_virtual_threads_that_change_carriers(jdk):
    table = time_command(["Calls.doze", "Calls.empty"], *java(jdk=jdk), "virtual").table()
    assert counts(table, "Calls.doze", "Calls.empty") == [5000, 5000]
    assert callees(table["Calls.doze"])["Calls.empty"]["count"] == 5000
    assert table["Calls.doze"]["total_ms"] >= 5000 * 5
