"""`hearth time` of native functions, against what the workloads know of themselves."""

import json
import pathlib
import re
import shutil
import signal

import pytest
from harness import bench, hearth, parse_folded, wait_until, workloads
from harness.timing import Timing, callees, check_round, counts, is_between, time_command, truth_of

ROUND = ["inner", "outer", "fibonacci", "p?ng"]


def calls(*flags, **options):
    return workloads.build("timing/calls.c", *flags, **options)


def code_is_original(pid):
    """Whether the program's code in memory is still that of its file."""
    path = pathlib.Path(f"/proc/{pid}/exe").resolve()
    line = next(line for line in open(f"/proc/{pid}/maps") if " r-xp " in line and str(path) in line)
    start, end, offset = (int(number, 16) for number in re.match(r"(\w+)-(\w+) \S+ (\w+)", line).groups())
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        in_file = path.read_bytes()[offset:offset + end - start]
        return memory.read(len(in_file)) == in_file


@pytest.mark.parametrize("flags, compiler", [
    pytest.param(["-O2"], None, marks=pytest.mark.guest), (["-O0", "-no-pie"], None), (["-O2"], "clang"),
    (["-O2", "-static"], None),
], ids=["gcc", "unoptimized", "clang", "static"])
def test_counts_and_times_of_a_launched_program(flags, compiler):
    names = [*ROUND, "empty", "worker", "tail_*", "count_down", "jumper", "after_jump"]
    timing = time_command(names, calls(*flags, compiler=compiler))
    table, truth = timing.table(), truth_of(timing)
    check_round(table, truth)
    assert is_between(table["inner"]["max_ms"], truth["longest"])
    assert counts(table, "empty", "worker", "count_down", "tail_caller", "tail_callee") == [2005, 4, 5, 5, 5]
    assert callees(table["tail_caller"])["tail_callee"]["total_ms"] >= 5
    assert callees(table["worker"])["empty"]["count"] == 2000
    # A call that longjmp has left has no time, and is nobody's caller afterwards.
    assert (table["jumper"]["count"], table["jumper"]["entries_without_exit"]) == (0, 5)
    stacks = hearth("report", timing.path, "--format", "folded", "--measure", "count").stdout
    assert "calls;after_jump;empty 5\n" in stacks and "jumper;" not in stacks


@pytest.mark.guest("5.10", "6.1")
def test_a_function_that_ends_in_another_library_and_a_library_function():
    table = time_command(["nap", "libc:usleep"], calls()).table()
    assert counts(table, "nap", "usleep") == [5, 10]
    assert callees(table["nap"])["usleep"]["count"] == 5
    assert table["nap"]["total_ms"] >= 5


def test_hearths_own_calls_before_the_exec_do_not_count():
    assert time_command(["libc:execve", "outer"], calls()).table().keys() == {"outer"}


def test_a_running_process_alone_is_timed_and_gets_its_code_back(spawn):
    target, twin = (spawn(calls(), "wait").wait_for("ready") for _ in range(2))
    with Timing(ROUND, "-p", target.pid) as timing:
        timing.ready()
        assert not code_is_original(target.pid) and code_is_original(twin.pid)
        twin.send()
        target.send()
        truth_of(twin)
        truth = truth_of(target)
        check_round(timing.finish(), truth)
    assert code_is_original(target.pid)


def test_the_probes_go_when_hearth_is_killed(spawn):
    target = spawn(calls(), "wait").wait_for("ready")
    with Timing(["outer", "nap"], "-p", target.pid) as timing:
        timing.ready().stop(signal.SIGKILL)
    wait_until(lambda: code_is_original(target.pid), "the breakpoints to go")
    assert target.wait(input="\n") == 0 and truth_of(target)


def probe_links(pid):
    return sum(link["link_type"] != "raw_tracepoint" for link in bench.bpf_objects(pid, "link").values())


def test_a_child_is_timed_once_it_is_found_and_a_notice_says_so(spawn):
    parent = spawn(calls(), "fork").wait_for("ready")
    with Timing(["outer"], "-p", parent.pid) as timing:
        links_of_one = probe_links(timing.ready().pid)
        parent.send()
        wait_until(lambda: probe_links(timing.pid) == 2 * links_of_one, "the child to be found")
        parent.send()
        truth_of(parent)
        assert timing.finish()["outer"]["count"] == 20
        assert "child processes count only from when" in timing.stderr


def test_a_cgroup(spawn, cgroup):
    members = [spawn(calls(), "wait", cgroup=cgroup).wait_for("ready") for _ in range(2)]
    with Timing(["outer"], "--cgroup", cgroup) as timing:
        timing.ready()
        for member in members:
            member.send()
            truth_of(member)
        assert timing.finish()["outer"]["count"] == 40
        stacks = hearth("report", timing.path, "--format", "folded", "--pids", "--measure", "count").stdout
    assert sorted(stacks.splitlines()) == sorted(f"calls-{member.pid};outer 20" for member in members)


def test_a_path_counts_from_the_first_call_through_a_script(tmp_path):
    script = tmp_path / "start"
    script.write_text(f"#!/bin/sh\nexec {calls()}\n")
    script.chmod(0o755)
    assert time_command([f"{calls()}:outer"], script).table()["outer"]["count"] == 20


def test_a_deleted_program(spawn, tmp_path):
    copy = pathlib.Path(shutil.copy(calls(), tmp_path))
    target = spawn(copy, "wait").wait_for("ready")
    copy.unlink()
    with Timing(["outer"], "-p", target.pid) as timing:
        timing.ready()
        target.send()
        truth_of(target)
        assert timing.finish()["outer"]["count"] == 20


@pytest.mark.parametrize("flags", [["-O2"], ["-O0"], ["-O2", "-static"]], ids=" ".join)
def test_exceptions_pass_through_and_are_counted(flags):
    names = ["shop::pay", "shop::checkout", "shop::serve", "shop::release"]
    timing = time_command(names, workloads.build("timing/exceptions.cpp", *flags))
    table = timing.table()
    assert timing.stdout == "declined 10\n"
    rows = ["shop::serve", "shop::checkout", "shop::pay(int)", "shop::pay(char const*)", "shop::release"]
    assert counts(table, *rows) == [40, 40, 40, 10, 40]
    assert [table[name]["exceptions"] for name in rows] == [0, 10, 10, 0, 0]
    assert table["shop::pay(int)"]["total_ms"] >= 40
    assert callees(table["shop::checkout"])["shop::release"]["count"] == 40
    assert callees(table["shop::serve"])["shop::pay"]["count"] == 10


def test_what_only_a_return_probe_could_time_is_refused_in_cpp():
    timing = time_command(["shop::nap"], workloads.build("timing/exceptions.cpp"), status=1)
    assert "cannot time shop::nap" in timing.stderr and "-fno-optimize-sibling-calls" in timing.stderr
    assert timing.stdout == ""
    timing = time_command(["shop::*"], workloads.build("timing/exceptions.cpp"))
    assert timing.stderr.count("cannot time shop::nap") == 1 and timing.table()["shop::serve"]["count"] == 40


@pytest.mark.parametrize("flags", [
    pytest.param([], marks=pytest.mark.guest("arm64")),
    pytest.param(["-ldflags=-s -w"], marks=pytest.mark.full),
], ids=["whole", "stripped"])
def test_go_stacks_may_move_and_panics_be_recovered(flags):
    program = workloads.build("timing/goroutines.go", *flags)
    timing = time_command(["main.grow", "main.fail", "main.handle"], program)
    table = timing.table()
    assert timing.stdout == "sum 2000\n"
    assert counts(table, "main.handle", "main.grow", "main.fail") == [20, 2020, 20]
    assert [table[name]["exceptions"] for name in ("main.handle", "main.grow", "main.fail")] == [0, 0, 10]
    assert callees(table["main.handle"])["main.grow"]["count"] == 20
    assert table["main.handle"]["total_ms"] >= table["main.grow"]["total_ms"] >= 20 * 2


def test_a_wrong_name_suggests_near_ones_and_nothing_runs():
    timing = time_command(["outer", "fibonaci"], calls(), status=1)
    assert "no function or method matches 'fibonaci'; the nearest names are fibonacci" in timing.stderr
    assert timing.stdout == "" and not timing.path.exists()
    timing = time_command(["checkout"], workloads.build("timing/exceptions.cpp"), status=1)
    assert "the nearest names are shop::checkout" in timing.stderr


def test_the_table_the_graph_and_the_exit_status(tmp_path):
    lines = hearth("time", "-m", "outer", "-m", "inner", "--", calls()).stdout.splitlines()
    assert "count" in lines[1] and any(re.search(r"^ +60 .*% in inner$", line) for line in lines)
    hearth("time", "-m", "outer", "-m", "inner", "-o", "t.folded", "-o", "t.svg", "--", calls(), cwd=tmp_path)
    assert parse_folded((tmp_path / "t.folded").read_text()).under("outer", "inner").total() >= 120_000
    assert "inner" in (tmp_path / "t.svg").read_text()
    never = hearth("time", "-m", "libc:mkfifo", "--json", "--", "sh", "-c", "exit 3", status=3)
    assert json.loads(never.stdout) == [] and "none of the named functions was called" in never.stderr
    partly = hearth("time", "-m", "libc:mkfifo", "-m", "out*", "--", calls()).stderr
    assert re.findall("no call of '(.*)' was seen", partly) == ["libc:mkfifo"]


@pytest.mark.guest_only("6.12")
def test_the_whole_machine(spawn):
    target = spawn(calls(), "wait").wait_for("ready")
    with Timing(["calls:outer"], "-a") as timing:
        timing.ready()
        target.send()
        truth_of(target)
        assert timing.finish()["outer"]["count"] == 20
