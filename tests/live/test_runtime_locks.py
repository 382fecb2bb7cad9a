"""The event `lock` on Java's and Python's own locks, against workloads that measure their holds."""

import json
import re

import pytest

from harness import Recorder, jdks, pythons, record, rubies, workloads

HOLD_S = 0.15
NEWCOMERS = 300
QUITTERS = 400
# So that the only collection is the one that the scene "moving" asks for.
AMPLE_HEAP = ("-Xms512m", "-Xmn256m", "-XX:TLABSize=32k")
NO_CPU = "[holder waited for a CPU]"
JAVA_SCENES = {
    "monitor": "[monitor of Locks$Ledger]",
    "class": "[monitor of Locks$Ledger.class]",
    "reentrant": "[ReentrantLock]",
    "readwrite": "[ReentrantReadWriteLock]",
    "stamped": "[StampedLock]",
    "patient": "[ReentrantLock]",
    "notified": "[monitor of Locks$Ledger]",
    "signalled": "[ReentrantLock]",
    "moving": "[ReentrantLock]",
}
PYTHON_SCENES = {"lock": "[threading.Lock]", "rlock": "[threading.RLock]"}


def record_scenes(spawn, command):
    """Its waits for locks by thread, its measures, and the length of the recording."""
    program = spawn(*command).wait_for("ready")
    with Recorder("-e", "lock", "-p", program.pid) as recording:
        program.send("")
        program.wait_for("}")
    truth = json.loads(program.stdout.splitlines()[-1])
    return recording.stacks("--threads"), truth, recording.duration_us


def of_thread(waits, name):
    return waits.where(lambda stack: re.match(rf"\[?{name}\b", stack[1]))


def held_by(waits, waiter, lock, holder, *frames):
    return of_thread(waits, waiter).calling(lock, "--", holder).under("--", *frames).total()


def check_scenes(waits, truth, markers, frame, least_share=0.95):
    for scene, (least_us, most_us) in truth.items():
        held_us = held_by(waits, f"{scene}-poster", markers[scene], f"{scene}-auditor", frame)
        assert least_share * least_us < held_us < 1.05 * most_us, f"{scene}: {of_thread(waits, scene)!r}"


def check_java(spawn, jdk, *flags):
    command = [*jdk.command("Locks", *AMPLE_HEAP, *flags), int(HOLD_S * 1000)]
    waits, truth, duration_us = record_scenes(spawn, command)
    assert truth.keys() == JAVA_SCENES.keys()
    check_scenes(waits, truth, JAVA_SCENES, "Locks.audit")
    reentry_us = held_by(waits, "reentry-poster", "[monitor of Locks$Mailbox]", "reentry-auditor")
    assert reentry_us > HOLD_S * 1e6 / 2, of_thread(waits, "reentry")
    # A monitor's waiter wakes now and then. If it does so before hearth has read it, that sleep is not seen.
    for waiter, lock, holder, least_share in (("has-lock", "[monitor of Locks$Account]", "has-monitor", 0.4),
                                              ("has-monitor", "[ReentrantLock]", "has-lock", 0.8)):
        held_us = held_by(waits, waiter, lock, holder, "Locks.transfer")
        stuck = of_thread(waits, waiter)
        assert held_us > max(least_share * duration_us, 0.95 * stuck.total()), stuck
    # Each of the 14 has waited throughout. They may meet at a real lock for a moment, as to load a class.
    assert of_thread(waits, "idler").total() < 0.3 * duration_us


@pytest.mark.parametrize("jdk", jdks.every())
def test_javas_locks_have_their_holders(spawn, jdk):
    check_java(spawn, jdk)


@pytest.mark.full
@pytest.mark.parametrize("version, flags", [
    (8, "-XX:-UseCompressedOops"),
    # A cycle of these collectors leaves a sleeping thread's reference to its lock out of date.
    (17, "-XX:+UseZGC -XX:+DisableExplicitGC"),
    (25, "-XX:+UseZGC -XX:+DisableExplicitGC"),
    (25, "-XX:+UseCompactObjectHeaders -XX:+UseShenandoahGC -XX:+DisableExplicitGC"),
])
def test_javas_locks_with_other_headers_and_pointers(spawn, version, flags):
    jdk = next((jdk for jdk in jdks.available() if jdk.version == version), None)
    if not jdk:
        pytest.skip(f"JDK {version} is not installed: run scripts/setup --full")
    check_java(spawn, jdk, *flags.split())


@pytest.mark.parametrize("jdk", jdks.every())
def test_javas_newest_thread_is_seen_at_a_lock(spawn, jdk):
    """One new thread of JDK 8 in twenty sleeps after it is listed and before its stack is."""
    jvm = spawn(*jdk.command("Newcomers"), NEWCOMERS).wait_for("ready")
    with Recorder("-e", "lock", "-p", jvm.pid) as recording:
        jvm.send("")
        jvm.wait_for("done")
    seen = {stack[1] for stack in recording.stacks("--threads").under("Newcomers.post", "[ReentrantLock]")}
    assert len(seen) >= 0.98 * NEWCOMERS


def test_a_waiter_that_gives_up_has_released_nothing(spawn):
    """With so many locks and threads that a cache would forget some of their owners."""
    jvm = spawn(*jdks.system().command("Quitters", *AMPLE_HEAP), QUITTERS).wait_for("ready")
    with Recorder("-e", "lock", "-p", jvm.pid) as recording:
        jvm.send("")
        jvm.wait_for("done")
    waits = recording.stacks("--threads").under("[ReentrantLock]")
    assert of_thread(waits, "stayer").share("--", "main") > 0.9
    assert not waits.under("--", "pthread_cond_signal")


@pytest.mark.parametrize("jdk", jdks.every())
def test_a_monitor_whose_waiter_wakes_in_a_collection_keeps_its_name(spawn, jdk):
    jvm = spawn(*jdk.command("Collected", "-XX:+UseSerialGC")).wait_for("ready")
    with Recorder("-e", "lock", "-p", jvm.pid) as recording:
        jvm.send("")
        jvm.wait_for("done")
    waits = of_thread(recording.stacks("--threads"), "waiter")
    assert not waits.under("[monitor]")
    assert waits.calling("[monitor of Collected$Ledger]", "--", "main")


def check_gil(waits, least_us, most_us):
    """Its waiters wake every 5 ms, and on a busy machine then spend much of their time in the run queue."""
    waits = of_thread(waits, "gil-poster").under("[GIL]").without(NO_CPU)
    held_us = held_by(waits, "gil-poster", "[GIL]", "gil-auditor", "py::hog", "[holder slept]")
    # A holder that is preempted as it lets go may not be known, or known only at its next release, in another
    # function. But no other thread is blamed.
    assert waits.without("[holder not known]").share("--", "gil-auditor") > 0.95, waits
    assert held_us > 0.2 * waits.total(), waits
    assert 0.05 * least_us < held_us < 1.05 * most_us


@pytest.mark.parametrize("python", pythons.every())
def test_pythons_locks_have_their_holders(spawn, python):
    command = [python.path, workloads.SOURCES / "python/locks.py", HOLD_S]
    waits, truth, duration_us = record_scenes(spawn, command)
    if not python.is_free_threaded:
        check_gil(waits, *truth.pop("gil"))
    # Python cannot ask who is queued for a lock, so a poster that only seemed to be may miss a round.
    check_scenes(waits, truth, PYTHON_SCENES, "py::audit", least_share=0.6)
    for scene, lock in PYTHON_SCENES.items():
        posted = of_thread(waits, f"{scene}-poster").under(lock).without(NO_CPU)
        assert posted.share("--", f"{scene}-auditor") > 0.9, posted
    stuck = of_thread(waits, "has-one").under("[threading.RLock]")
    assert stuck.total() > 0.8 * duration_us
    assert stuck.share("--", "has-other" if python.minor >= 11 else "[holder not known]") > 0.99
    # Each of the 16 has waited throughout. They do need the GIL.
    assert of_thread(waits, "idler").without("[GIL]").total() < 0.3 * duration_us


@pytest.mark.parametrize("ruby", rubies.every(("3.3", "4.0"), system=False))
def test_rubys_gvl_has_its_holder(spawn, ruby):
    waits, truth, _ = record_scenes(spawn, [ruby.path, "--disable-gems", workloads.SOURCES / "ruby/gvl.rb"])
    # The rest of their lateness is time in the run queue.
    held_us = held_by(waits, "poster", "[GVL]", "auditor", "Object#audit")
    assert 0.5 * truth["late_us"] < held_us < 1.5 * truth["late_us"]
    assert held_us > 0.7 * of_thread(waits, "poster").without(NO_CPU).total()


@pytest.mark.full
def test_an_idle_tomcat_waits_for_no_lock(tomcat):
    server = tomcat()
    server.load(1)
    recording = record("-e", "lock,offcpu", "-d", "1s", "-p", server.pid)
    assert recording.stacks("-e", "lock").total() < 0.01 * recording.stacks("-e", "offcpu").total()
