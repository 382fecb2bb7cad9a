"""--format trace, and a timeline's way through report, on a recording with known contents."""

import gzip
import shutil

import pytest

from harness import hearth, run
from harness.synthetic import (HOSTILE_NAMES, HOSTILE_NAMES_SHOWN, MS, START_NS, Lane, Slice, cpu,
                               write_recording)
from harness.traces import Trace

SHOP = dict(process="shop", pid=7)
LANES = [
    Lane(dict(SHOP, thread="poster", tid=8), [
        Slice("running", 10), Slice("interruptible", 80, "main;post;lock", "auditor", "main;audit;unlock"),
        Slice("throttled", 2, "main;post;lock"), Slice("merged", 8, merged=(40, 4, 1, 3)), Slice("lost", 1),
    ], [(5, "main;post")]),
    Lane(dict(SHOP, thread="auditor", tid=9), [
        Slice("uninterruptible", 85, "main;audit;fsync", "interrupt"), Slice("running", 15),
    ]),
    Lane(dict(SHOP, thread="[pauses]"), [Slice("pause", 3, "Collect;[System.gc]", gap_ms=20)]),
]


def write(path, lanes):
    return write_recording(path, [cpu("main;post", 1, **LANES[0].labels, route="/post")], lanes=lanes)


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop.pb.gz", LANES)


def trace(*arguments):
    return Trace(hearth("report", *arguments, "--format", "trace").stdout)


def outline(lane):
    return [(each.kind, (each.start_ns - START_NS) / MS, each.duration_ns / MS) for each in lane.slices]


def test_a_trace_has_the_slices_with_their_stacks_and_an_arrow_from_the_waker(shop, tmp_path):
    hearth("report", shop, "-o", tmp_path / "shop.trace.json")
    read = Trace((tmp_path / "shop.trace.json").read_text())
    poster, auditor = read.lanes[8], read.lanes[9]
    assert (read.processes, poster.name, auditor.name) == ({7: "shop"}, "poster", "auditor")
    assert outline(poster) == [("running", 0, 10), ("blocked", 10, 80), ("throttled", 90, 2),
                               ("merged", 92, 8), ("lost", 100, 1)]
    assert poster.slices[1].args == dict(state="interruptible", stack="lock\npost\nmain", waker="auditor",
                                         waker_pid=7, waker_tid=9, waker_stack="unlock\naudit\nmain")
    assert poster.slices[3].args == dict(state="merged", slices=40, running_us=4000, runnable_us=1000,
                                         blocked_us=3000)
    (tick,) = poster.ticks
    assert (tick.start_ns, tick.frames()) == (START_NS + 5 * MS, ["post", "main"])
    assert auditor.slices[0].args["waker"] == "[interrupt]"
    assert read.arrows == [(auditor, poster, START_NS + 90 * MS)]
    assert outline(read.lane("[pauses]")) == [("pause", 20, 3)]


@pytest.mark.parametrize("condition", ["thread=poster", "route=/post"])
def test_where_keeps_lanes_and_still_names_their_wakers(shop, condition):
    read = trace(shop, "--where", condition)
    assert list(read.lanes) == [8] and not read.arrows
    assert read.lanes[8].slices[1].args["waker"] == "auditor"


def test_from_and_to_cut_slices_within_a_window(shop):
    read = trace(shop, "--from", "50ms", "--to", "96ms")
    assert outline(read.lanes[8]) == [("blocked", 50, 40), ("throttled", 90, 2), ("merged", 92, 4)]
    assert read.lanes[8].slices[2].args["running_us"] == 2000
    assert read.start_ns == START_NS + 50 * MS and len(read.lanes) == 2
    assert "waker" not in trace(shop, "--to", "50ms").lanes[8].slices[1].args
    assert "no window" in hearth("report", shop, "--from", "1h", "--format", "trace", status=1).stderr


def test_a_rewritten_recording_keeps_its_timeline_and_opens_in_pprof(shop, tmp_path):
    copy = tmp_path / "copy.pb.gz"
    hearth("report", shop, "-o", copy)
    assert len({hearth("report", each, "--format", "trace").stdout for each in (shop, copy)}) == 1
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    assert "post" in run("go", "tool", "pprof", "-top", copy).stdout


def test_threads_of_two_hosts_with_one_id_get_a_track_each(shop):
    assert sorted(lane.name for lane in trace(shop, shop).lanes.values()) == sorted(
        2 * [lane.labels["thread"] for lane in LANES])


def test_names_stay_text(tmp_path):
    lanes = [Lane(dict(process=name, pid=1 + i, thread=name, tid=1 + i),
                  [Slice("idle", 1, [name], name, [name])])
             for i, name in enumerate(HOSTILE_NAMES)]
    read = trace(write(tmp_path / "hostile.pb.gz", lanes))
    assert [lane.name for lane in read.lanes.values()] == HOSTILE_NAMES
    assert [lane.slices[0].args["stack"] for lane in read.lanes.values()] == HOSTILE_NAMES_SHOWN


def test_the_longest_slices_have_whole_stacks_when_not_all_fit(tmp_path):
    deep = ["main", *(f"{'long' * 2000}{number}" for number in range(100)), "a", "b", "c", "d"]
    slices = [Slice("interruptible", 80 if number == 7 else 1, deep) for number in range(100)]
    (lane,) = trace(write(tmp_path / "deep.pb.gz", [Lane(LANES[0].labels, slices)])).lanes.values()
    assert [each.duration_ns for each in lane.slices if "stack" in each.args] == [80 * MS]
    assert sum("brief_stack" in each.args for each in lane.slices) == 99


def test_input_without_a_timeline_is_refused(tmp_path):
    refused = hearth("report", write(tmp_path / "cpu.pb.gz", ()), "-o", tmp_path / "x.trace.json", status=1)
    assert "has no timeline" in refused.stderr and not (tmp_path / "x.trace.json").exists()


def test_a_waker_that_is_no_lane_is_damage(shop):
    wakers = bytes([6 << 3 | 2, 5, 0, 3, 0, 0, 0])
    whole = gzip.decompress(shop.read_bytes())
    assert whole.count(wakers) == 1
    shop.write_bytes(whole.replace(wakers, wakers.replace(b"\3", b"\5")))
    assert "timeline is damaged" in hearth("report", shop, status=1).stderr
