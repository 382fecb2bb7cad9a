"""The slowest calls that `hearth time` lists, and with `-e wall` where their time went."""

import contextlib
import datetime
import json
import pathlib
import re

import pytest
from harness import HEARTH, hearth, jdks, run, workloads
from harness.timing import Timing, time_command

MS = 10**6
# The workloads read another clock, and Java 8 reads whole milliseconds of it.
CLOCK_ERROR_NS = 1.1 * MS
EPOCH = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)


def native():
    return workloads.build("timing/slow_calls.c")


def java(*flags, jdk=None):
    return [(jdk or jdks.system()).java, *flags, "-cp", jdks.classes("timing/SlowCalls"), "SlowCalls"]


def unix_ns(text):
    return (datetime.datetime.fromisoformat(text) - EPOCH) // datetime.timedelta(microseconds=1) * 1000


def is_within(time_ns, bounds_ns):
    return bounds_ns[0] - CLOCK_ERROR_NS <= time_ns <= bounds_ns[1] + CLOCK_ERROR_NS


def planted_calls(row, process, count, tid_of=str):
    """Checks the list against what the workload measured. Gives those calls by their thread's first word."""
    truths = [json.loads(line) for line in process.stdout.splitlines() if line.startswith('{"thread"')]
    lengths = [call["duration_ms"] for call in row["slowest"]]
    assert len(truths) == count and len(lengths) == 5 and row["count"] > 2000 * count
    assert lengths == sorted(lengths, reverse=True) and lengths[0] == row["max_ms"]
    found = {}
    for truth in truths:
        [call] = [call for call in row["slowest"] if call.get("thread", "") == truth["thread"] and
                  is_within(unix_ns(call["start"]), truth["start"]) and
                  is_within(unix_ns(call["start"]) + call["duration_ms"] * MS, truth["end"])]
        assert call.get("tid") == tid_of(truth["tid"])
        found[truth["thread"].split(" ")[0]] = call
    return found


def tids_outside(pid):
    """By the number that each thread has in its container."""
    numbers = []
    for task in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            numbers.append(re.search(r"NSpid:\t(.*)", (task / "status").read_text())[1].split())
    return {int(each[-1]): each[0] for each in numbers}


def test_native_calls():
    timing = time_command(["serve"], native())
    calls = planted_calls(timing.table()["serve"], timing, 4)
    assert all("parts" not in call for call in calls.values())
    text = hearth("report", timing.path, "--format", "methods").stdout
    sleeper = calls["sleeper"]
    assert f"from {sleeper['start']}  pid {sleeper['pid']}  thread sleeper  tid {sleeper['tid']}\n" in text


def test_native_calls_when_hearth_is_in_a_container(tmp_path):
    result = run("unshare", "--pid", "--fork", "--mount-proc", HEARTH, "time", "-m", "serve", "--json", "-o",
                 tmp_path / "table", "--", native())
    planted_calls(json.loads((tmp_path / "table").read_text())[0], result, 4)


@pytest.mark.parametrize("jdk", jdks.every())
def test_java_calls(jdk):
    timing = time_command(["SlowCalls.serve"], *java(jdk=jdk))
    planted_calls(timing.table()["SlowCalls.serve"], timing, 3)


def test_a_jvm_with_its_own_numbers_and_clock(spawn):
    container = spawn("unshare", "--pid", "--time", "--monotonic", "86400", "--fork", "--mount-proc",
                      *java("-XX:-UseDynamicNumberOfCompilerThreads"), "wait").wait_for("ready")
    pid = int(run("pgrep", "-P", container.pid).stdout)
    with Timing(["SlowCalls.serve"], "-p", pid) as timing:
        timing.ready()
        container.send("")
        outside = container.wait_for("done") and tids_outside(pid)
        planted_calls(timing.finish()["SlowCalls.serve"], container, 3, outside.get)


@pytest.mark.parametrize("jdk", jdks.every(since=25))
def test_a_virtual_thread_gets_no_carriers_number(jdk):
    timing = time_command(["SlowCalls.serve"], *java(jdk=jdk), "virtual")
    [call] = planted_calls(timing.table()["SlowCalls.serve"], timing, 1, lambda _: None).values()
    assert call["call_in"] == "virtual thread"


def test_a_goroutine_is_not_charged_with_its_threads_time():
    timing = time_command(["main.handle"], workloads.build("timing/goroutines.go"), options=["-e", "wall"])
    row = timing.table()["main.handle"]
    assert [call["call_in"] for call in row["slowest"]] == ["goroutine"] * 5
    assert row["slowest"][0]["duration_ms"] == row["max_ms"] and row["slowest"][-1]["duration_ms"] >= 2
    assert all(call["unknown_ms"] == call["duration_ms"] for call in row["slowest"])


def spent_ms(call, state, frame, waker=None):
    """Checks that the parts add up, and gives the time of those in that state under that frame."""
    states = ["running", "runnable", "throttled", "blocked", "paused", "unknown"]
    assert sum(part["duration_ms"] for part in call["parts"]) == pytest.approx(call["duration_ms"])
    assert sum(call[f"{each}_ms"] for each in states) == pytest.approx(call["duration_ms"])
    return sum(part["duration_ms"] for part in call["parts"]
               if part["state"] == state and frame in part["stack"] and
               waker in (None, (part.get("waker", {}).get("thread"), part.get("waker", {}).get("frame"))))


def check_causes(calls, planted_ms, prefix=""):
    """A busy machine adds to the time without a CPU, and may take a little from the start of a wait."""
    assert spent_ms(calls["sleeper"], "blocked", prefix + "nap") > 0.7 * planted_ms
    assert spent_ms(calls["computer"], "running", prefix + "compute") > 0.7 * planted_ms
    assert spent_ms(calls["poster"], "blocked", prefix + "post") > 0.5 * planted_ms
    # HotSpot's waiter also wakes by itself, after 1, 9, 73 and 585 ms.
    assert spent_ms(calls["poster"], "blocked", prefix + "post", ("auditor", prefix + "audit")) > 0
    assert max(calls[name]["running_ms"] for name in ("sleeper", "poster")) < 0.5 * planted_ms


def test_where_native_calls_spent_their_time():
    timing = time_command(["serve"], native(), options=["-e", "wall"])
    calls = planted_calls(timing.table()["serve"], timing, 4)
    check_causes(calls, 200)
    assert spent_ms(calls["dribbler"], "blocked", "dribble") > 0.7 * 200
    text = hearth("report", timing.path, "--format", "methods").stdout
    assert re.search(r"%  blocked in post < serve, woken by auditor in audit\n", text)
    assert re.search(r"%  on a CPU in compute < serve\n", text)
    assert json.loads(hearth("report", timing.path, "--json").stdout)[0] == timing.table()["serve"]
    assert ";serve;nap;" in hearth("report", timing.path, "-e", "wall").stdout
    assert json.loads(hearth("report", timing.path, "--format", "trace").stdout)["traceEvents"]


@pytest.mark.full
def test_a_call_of_short_waits_stays_explained_in_a_full_timeline():
    timing = time_command(["serve"], native(), "crowd", options=["-e", "wall"])
    calls = planted_calls(timing.table()["serve"], timing, 4)
    assert spent_ms(calls["dribbler"], "blocked", "dribble") > 0.7 * 200
    trace = json.loads(hearth("report", timing.path, "--format=trace", "--where=thread=dribbler").stdout)
    assert sum(event.get("cat") == "blocked" and "dribble" in event["name"]
               for event in trace["traceEvents"]) > 300


def test_where_java_calls_spent_their_time():
    timing = time_command(["SlowCalls.serve"], *java(), options=["-e", "wall"])
    check_causes(planted_calls(timing.table()["SlowCalls.serve"], timing, 3), 300, "SlowCalls.")


def test_a_pause_is_charged_to_the_call_that_it_held():
    timing = time_command(["SlowCalls.serve"], *java("-XX:+UseSerialGC"), "collect", options=["-e", "wall"])
    calls = planted_calls(timing.table()["SlowCalls.serve"], timing, 2)
    pauses = json.loads(hearth("report", timing.path, "--format", "waits", "--json", "--include", "System.gc",
                               "--where", "state=pause").stdout)
    # The pause may begin before the thread that asked for it has had a CPU to go to sleep on.
    held_ms = spent_ms(calls["collector"], "paused", "System.gc()") + calls["collector"]["runnable_ms"]
    assert held_ms > 0.5 * pauses[0]["duration_ms"]
    assert spent_ms(calls["sleeper"], "paused", "System.gc()") == 0


def test_events_without_wall_are_refused():
    assert "needs wall" in hearth("time", "-e", "cpu", "-m", "serve", "--", "true", status=2).stderr
