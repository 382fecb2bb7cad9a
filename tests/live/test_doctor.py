"""`hearth doctor`, against what really happens when one records."""

import pathlib
import re
import shutil

import pytest
from harness import HEARTH, ROOT, hearth, jdks, record, run, workloads
from harness.doctor import findings, machine_report

NOBODY = 65534


def examine(process):
    return findings(hearth("doctor", "-p", process.wait_for("ready").pid))


@pytest.mark.guest
def test_its_verdict_on_an_event_is_that_of_record(tmp_path):
    found = findings(machine_report())
    for subject in ("kernel", "BTF", "privileges", "lockdown", "recording", "kernel names", "cpu",
                    "uprobe:..."):
        assert found[subject][0] == "ok", found[subject]
    for event in ("cycles", "llc-misses"):
        recorded = hearth("record", "-e", event, "-o", tmp_path / "r.pb.gz", "--", "true", status=None)
        verdict, text = found[event]
        assert (verdict == "ok") == (recorded.returncode == 0)
        assert verdict == "ok" or text in recorded.stderr


def test_it_covers_the_events_that_the_shells_complete():
    script = run(ROOT / "packaging/help/generate", HEARTH, "fish").stdout
    completed = set(re.search(r"bundle' -s e -l event -x -a '(.*?)'", script)[1].split())
    listed = set(findings(machine_report(), "Events"))
    assert listed == completed - {"all"} | {"tracepoint:...", "uprobe:..."}


def test_it_puts_no_probe_in_its_own_code():
    stacks = record("-F", 999, "--", HEARTH, "doctor").stacks()
    assert stacks.under("trial_attach") and stacks.under("uprobe_notify_resume") == {}


def test_without_root_it_says_what_to_do(public_path):
    result = run(shutil.copy(HEARTH, public_path), "doctor", status=1,
                 user=NOBODY, group=NOBODY, extra_groups=[])
    verdict, text = findings(result)["privileges"]
    assert verdict == "no" and "sudo" in text and "CAP_BPF" in text


def test_a_native_program_with_and_without_symbols(spawn):
    whole = examine(spawn(workloads.build("timing/calls.c"), "wait"))
    assert whole["calls"] == ("ok", "walked by its unwind tables; named from its symbols")
    assert "unwind tables" in whole["libc.so.6"][1]
    verdict, text = examine(spawn(workloads.build("timing/calls.c", "-s"), "wait"))["calls"]
    assert verdict == "hint" and "stripped" in text


@pytest.mark.parametrize("jdk", jdks.every())
def test_hotspot_is_examined_without_being_touched(spawn, jdk):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "-XX:+DisableAttachMechanism"]
    program = ["-cp", jdks.classes("timing/Calls"), "Calls", "wait"]
    plain, tuned = spawn(jdk.java, *program), spawn(jdk.java, *flags, *program)
    found = examine(plain)
    assert found["HotSpot"][0] == found["attach"][0] == "ok" and str(jdk.version) in found["HotSpot"][1]
    assert "-XX:+DebugNonSafepoints" in found["inlining"][1]
    assert not pathlib.Path(f"/tmp/.java_pid{plain.pid}").exists()
    found = examine(tuned)
    assert "inlining" not in found and "DisableAttachMechanism" in found["attach"][1]


def test_openj9s_flags(spawn, cleanup):
    program = workloads.build("timing/openj9.c", name="libj9vm29.so")
    found = examine(spawn(program))
    assert "-XX:+PerfTool" in found["perf map"][1] and "-Xjit:perfTool" in found["perf map"][1]
    assert "-Xlp:codecache:pagesize=4k" in found["code cache"][1]
    tuned = spawn(program, "-Xlp:codecache:pagesize=4k")
    perf_map = pathlib.Path(f"/tmp/perf-{tuned.pid}.map")
    perf_map.write_text("1000 10 com/example/App.run()V_warm\n")
    cleanup.callback(perf_map.unlink)
    found = examine(tuned)
    assert found["perf map"][0] == "ok" and "code cache" not in found


def test_a_process_that_does_not_exist():
    assert "no process with PID 2147483647" in hearth("doctor", "-p", 2147483647, status=1).stderr


def test_another_users_process_needs_root(spawn, public_path):
    result = run(shutil.copy(HEARTH, public_path), "doctor", "-p", spawn("sleep", 60).pid, status=1,
                 user=NOBODY, group=NOBODY, extra_groups=[])
    assert "run hearth with sudo" in result.stderr
