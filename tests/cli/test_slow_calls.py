"""The slowest calls in the table of methods, from recordings that are built as docs/format.md says."""

import json

from harness import hearth, synthetic
from harness.synthetic import MS, START_NS, sample

SERVE = "shop.Server.serve_[j]"
OUTER = f"shop.Main.loop_[j];{SERVE}"


def figure(name, stack, ms, start_ms=0, **labels):
    return sample("call-figures", stack, 1, ms * MS, figure=name, call_start=START_NS + start_ms * MS,
                  process="java", pid=7, thread="worker", tid=11, **labels)


def part(state, stack, ms, **labels):
    return figure("part", f"{stack};{SERVE}", ms, state=state, **labels)


def write_calls(path, *figures):
    return synthetic.write_recording(path, [sample("calls", SERVE, 9, 900 * MS), *figures])


def write_explained(path):
    return write_calls(
        path, figure("slow", SERVE, 100),
        part("blocked", f"{OUTER};shop.Cache.lock_[j];park;--;java;[thread auditor];shop.Cache.audit_[j]", 60,
             waker_tid=12),
        part("running", f"{OUTER};shop.Json.parse_[j];java.lang.String.split_[j]", 12),
        part("running", f"{OUTER};shop.Json.parse_[j]", 12),
        part("paused", "G1CollectFull;System.gc()", 10),
        part("blocked", f"{OUTER};read;--;peer;[thread peer];write", 4, waker_tid=99),
        part("runnable", OUTER, 1),
    )


def slowest(*arguments):
    return json.loads(hearth("report", *arguments, "--format", "methods", "--json").stdout)[0]["slowest"]


def test_parts_as_text(tmp_path):
    path = write_explained(tmp_path / "calls")
    assert hearth("report", path, "--format", "methods").stdout.splitlines()[3:] == [
        "The slowest calls of shop.Server.serve",
        "   100 ms  from 2023-11-14T22:13:20.000000Z  pid 7  thread worker  tid 11",
        "      60.0 ms  60%  blocked in shop.Cache.lock < shop.Server.serve, "
        "woken by auditor in shop.Cache.audit",
        "      24.0 ms  24%  on a CPU in shop.Json.parse < shop.Server.serve",
        "      10.0 ms  10%  paused by the JVM for G1CollectFull, System.gc()",
        "      4.00 ms   4%  blocked in shop.Server.serve, woken by peer (tid 99) in write",
        "      2.00 ms   2%  smaller parts",
    ]
    whole = hearth("report", path, "--format", "methods", "--whole-stacks").stdout
    assert "java.lang.String.split" in whole and "shop.Main.loop" in whole and "smaller parts" not in whole


def test_scattered_work_is_added_up(tmp_path):
    path = write_calls(tmp_path / "calls", figure("slow", SERVE, 100),
                       *(part("running", f"{OUTER};shop.Step.s{number}_[j]", 5) for number in range(20)))
    lines = hearth("report", path, "--format", "methods").stdout.splitlines()
    assert len(lines) == 10 and lines[-1] == "      80.0 ms  80%  on a CPU, in other parts"


def test_parts_add_up_whatever_a_filter_drops(tmp_path):
    path = write_explained(tmp_path / "calls")
    [call] = slowest(path)
    assert [call[f"{state}_ms"] for state in ("blocked", "running", "paused", "runnable", "unknown")] == [
        64, 24, 10, 1, 1]
    assert call["parts"][0] == {
        "state": "blocked", "duration_ms": 60, "frame": "shop.Cache.lock",
        "stack": ["shop.Main.loop", "shop.Server.serve", "shop.Cache.lock", "park"],
        "waker": {"process": "java", "thread": "auditor", "tid": "12", "frame": "shop.Cache.audit",
                  "stack": ["shop.Cache.audit"]}}
    [filtered] = slowest(path, "--exclude", "Json")
    assert (filtered["running_ms"], filtered["unknown_ms"]) == (0, 25)


def test_several_recordings_give_the_slowest_of_all(tmp_path):
    calls = [figure("slow", SERVE, ms, ms) for ms in range(1, 11)]
    paths = write_calls(tmp_path / "odd", *calls[::2]), write_calls(tmp_path / "even", *calls[1::2])
    assert [call["duration_ms"] for call in slowest(*paths)] == [10, 9, 8, 7, 6]


def test_a_recording_with_no_single_calls(tmp_path):
    path = write_calls(tmp_path / "calls", sample("call-figures", SERVE, 9, 900 * MS, figure="total"))
    assert slowest(path) == []
    assert len(hearth("report", path, "--format", "methods").stdout.splitlines()) == 2
