"""Past its budgets the agent keeps totals, and each stack's share of them, and says that it has sampled."""

import gzip
import json
import os
import time

import pytest

from harness import Recorder, assert_near, hearth, record, wait_until
from harness.agents import Agent, Worker, query
from harness.truth import known

ROUNDS = 15
# For work whose stacks are nearly all alike, and so are taken far apart. A window that began just before its
# end might have none of them, and some per cent of so short a run would be [not sampled].
ONE_WINDOW = "1h"


def work(program):
    program.send("go")
    program.wait_for("done")


def record_both_ways(store, program, events, interval="1s"):
    """The agent and `record --exact` watch the same work. The later to attach sees the other's delay."""
    target = ["-e", events, "-p", program.wait_for("ready").pid]
    with Agent(store, *target, interval=interval) as agent, Recorder("--exact", *target) as exact:
        work(program)
        agent.finish()
    return exact


def compare(store, exact, event, measure, functions, rel=0):
    view = ["-e", event, "--measure", measure]
    stored, truth = query(store, *view), exact.stacks(*view)
    # The two do not watch it stand by for equally long.
    if measure == "time":
        stored, truth = stored.without("stand_by"), truth.without("stand_by")
    assert_near(stored.total(), truth.total(), view, rel=rel)
    for function in functions:
        assert_near(stored.under(function).total() / stored.total(),
                    truth.under(function).total() / truth.total(), [*view, function], abs=0.02)


@pytest.mark.guest("6.1")
def test_a_few_large_sends_among_many_small_ones_keep_their_bytes(store, spawn):
    exact = record_both_ways(store, spawn(known("uneven"), "sends"), "tcp", ONE_WINDOW)
    sent = query(store, "-e", "tcp-send", "--measure", "bytes")
    assert sent.total() == ROUNDS * (5000 * 100 + (4 << 20))
    assert sent.under("write_large").total() == ROUNDS * (4 << 20)
    for measure in ("count", "bytes"):
        compare(store, exact, "tcp-send", measure, ["write_small", "write_large"])
        compare(store, exact, "tcp-receive", measure, ["read_all"])


def test_short_waits_among_long_ones_keep_their_time(store, spawn):
    exact = record_both_ways(store, spawn(known("uneven"), "waits"), "offcpu,runq,wakeup,switches")
    for event in ("offcpu", "wakeup"):
        for measure in ("count", "time"):
            compare(store, exact, event, measure, ["nap_briefly", "nap_long"], rel=0.02)
    for event in ("runq", "switches"):
        compare(store, exact, event, "count", ["nap_briefly"], rel=0.002)


def test_huge_pages_among_small_ones_keep_their_bytes(store, spawn):
    exact = record_both_ways(store, spawn(known("uneven"), "faults"), "faults", ONE_WINDOW)
    for measure in ("count", "bytes"):
        compare(store, exact, "faults", measure, ["touch_small", "touch_huge"])


def test_large_writes_among_small_ones_keep_their_bytes_and_time(store, spawn, disk_path):
    program = spawn(known("uneven"), "disk", disk_path / "file")
    with Recorder("--exact", "-e", "disk", "-p", program.wait_for("ready").pid) as earlier:
        exact = record_both_ways(store, program, "disk")
    for measure in ("count", "bytes"):
        compare(store, exact, "disk", measure, ["write_small", "write_large"])
    # Their programs start their clocks one after another, so the agent's time lies between the other two.
    view = ["--measure", "time"]
    times = exact.stacks(*view), query(store, *view), earlier.stacks(*view)
    for functions in ([], ["write_large"]):
        least, stored, most = (stacks.under(*functions).total() for stacks in times)
        assert_near(stored, min(max(stored, least), most), (functions, least, most), rel=0.02)


def test_connects_and_accepts_keep_their_counts(store, spawn):
    exact = record_both_ways(store, spawn(known("uneven"), "connects"), "tcp-connect,tcp-accept")
    for event in ("tcp-connect", "tcp-accept"):
        assert f"sampled: {event};" in hearth("query", "--store", store, "-e", event).stderr
        compare(store, exact, event, "count", ["connect_rarely"])
    assert query(store, "-e", "tcp-connect", "--where", "result=established").total() == 5000


def test_record_keeps_each_threads_count_exactly():
    recording = record("-e", "switches", "--", known("costs"), "switch", 100_000)
    switches = recording.stacks("--where", f"tid={recording.truth['pid']}").ending("[voluntary]")
    assert "; sampled" in recording.stderr
    # The workload does not count those of its start and its exit.
    assert 0 <= switches.total() - recording.truth["caller"]["voluntary"] < 20


def test_the_number_of_stacks_does_not_follow_the_number_of_threads(store, spawn):
    pool = spawn(known("uneven"), "pool").wait_for("ready")
    started = time.monotonic()
    with Agent(store, "-e", "offcpu", "-p", pool.pid, interval="1h") as agent:
        work(pool)
        agent.finish()
    waits = query(store, "-e", "offcpu", "--measure", "count").under("nap_in_new_places")
    assert_near(waits.total(), 600 * 25, rel=0.02)
    # One CPU's burst and rate, and the first wait of each thread.
    assert 400 < len(waits) < 2000 + 50 * (time.monotonic() - started) + 600


def test_a_quiet_process_beside_a_storm_has_every_stack(store, spawn):
    storm = spawn(known("uneven"), "storm").wait_for("ready")
    with Worker() as quiet, Agent(store, "-e", "faults", "-p", f"{storm.pid},{quiet.pid}") as agent:
        os.sched_setaffinity(quiet.pid, os.sched_getaffinity(storm.pid))
        storm.send("go")
        agent.wait_for_metric('hearth_samples_total{event="faults"}', lambda faults: faults > 500_000)
        quiet.do("touch", 10)
        agent.finish()
    assert query(store, "-e", "faults").of("orders").ending("touch_pages").total() == 10


def test_every_output_of_sampled_data_says_so_and_no_other(store, spawn, tmp_path):
    program = spawn(known("uneven"), "sends").wait_for("ready")
    with Agent(store, "-e", "tcp", "-p", program.pid, "--export-dir", tmp_path / "exports") as agent:
        work(program)
        wait_until(lambda: query(store, "-e", "tcp-send").total() == ROUNDS * 5001, "all sends")
        for event, is_sampled in (("tcp-send", True), ("tcp", True), ("tcp-connect", False)):
            for route in ("folded", "svg", "top", "grafana"):
                answer = agent.get(f"/{route}?event={event}")
                assert answer.headers["Hearth-Sampled"] == (event if is_sampled else None), route
                assert route not in ("svg", "top") or (b"(sampled)" in answer.body) == is_sampled, route
            assert json.loads(agent.text(f"/top?event={event}&json"))[0].get("sampled", False) == is_sampled
            folded = hearth("query", "--store", store, "-e", event, "--format", "folded")
            assert (f"sampled: {event};" in folded.stderr) == is_sampled
            assert all(line.rsplit(" ", 1)[1].isdigit() for line in folded.stdout.splitlines())
        assert '"weighted":true' in agent.text("/data?event=tcp-send")
        assert b"sampled: tcp-send" in gzip.decompress(agent.get("/pprof?event=tcp-send").body)
        for where in ("", f"?where=pid={program.pid}"):
            events = json.loads(agent.text("/timeline" + where))["events"]
            sampled = {event["name"]: event["sampled"] for event in events}
            assert sampled["tcp-send"] and sampled["tcp"] and not sampled.get("tcp-connect")
        agent.finish()
    marks = list(tmp_path.glob("exports/*.sampled"))
    assert all(mark.with_suffix(".folded").exists() for mark in marks)
    marked = {mark.suffixes[0] for mark in marks}
    assert {".tcp-send"} <= marked <= {".tcp-send", ".tcp-receive", ".tcp-accept"}
