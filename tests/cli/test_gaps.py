"""Time in which an agent was down, or ran without an event, thins out no rate."""

import json

import pytest

from harness import hearth, stores
from harness.agents import Serve
from harness.stores import START
from harness.synthetic import MS, sample, write_recording

EARLY, LATE = (0, 200), (1000, 1100)
# Seconds of a recorded second.
CPU_RATE, WAIT_RATE = 0.9, 0.5


def recording(path, starts, version):
    """Version 2 begins when the agent is told to record waits too."""
    samples = []
    for number in range(len(starts)):
        labels = dict(window=number, service="shop", process="java", thread="main", tid=7, version=version)
        samples += [sample("cpu", "main;work", 900, round(10000 * CPU_RATE) * MS, **labels),
                    sample("inuse", "main;cache", 1, 1000, **labels)]
        samples += [sample(event, f"main;{event}", 1, round(10000 * WAIT_RATE) * MS, **labels)
                    for event in ("offcpu", "runq") if version == 2]
    return write_recording(path, samples, [(START + start, 10) for start in starts])


def write_store(folder, detail):
    """The agent is down from 50 to 100 s, and between the two ranges."""
    return stores.write_from(
        folder / "store", recording(folder / "1.pb.gz", [*range(0, 50, 10), *range(100, 150, 10)], 1),
        recording(folder / "2.pb.gz", [*range(150, EARLY[1], 10), *range(*LATE, 10)], 2), detail=detail)


@pytest.fixture(scope="module", params=[("1d", 15), ("20s", 1)], ids=["fine", "rolled-up"])
def serve(request, tmp_path_factory):
    detail, windows = request.param
    store = write_store(tmp_path_factory.mktemp("gaps"), detail)
    with Serve("--store", store) as running:
        running.store = store
        assert len(json.loads(running.text(f"/timeline?{during(EARLY)}"))["windows"]) == windows
        yield running


def during(stretch, prefix=""):
    return f"{prefix}from={START + stretch[0]}&{prefix}to={START + stretch[1]}"


def columns(folded):
    lines = (line.rsplit(" ", 2) for line in folded.splitlines())
    return {stack: [int(before), int(after)] for stack, before, after in lines}


@pytest.mark.parametrize("event", ["cpu", "offcpu", "wall", "inuse"])
def test_steady_work_shows_no_change(serve, event, tmp_path):
    files = [tmp_path / "early.pb.gz", tmp_path / "late.pb.gz"]
    for path, (start, end) in zip(files, (EARLY, LATE)):
        hearth("query", "--store", serve.store, "--from", START + start, "--to", START + end, "-o", path)
    for before, after, step in ((EARLY, LATE, 1), (LATE, EARLY, -1)):
        served = columns(serve.text(f"/folded?event={event}&per-second&{during(before, 'before-')}&"
                                    f"{during(after)}"))
        assert served and all(old == new > 0 for old, new in served.values()), served
        assert columns(hearth("diff", *files[::step], "-e", event, "--per-second").stdout) == served


def test_a_value_that_began_with_the_event_is_not_scaled_twice(serve):
    asked = f"/folded?event=offcpu&where=version=2&per-second&{during(EARLY, 'before-')}&{during(LATE)}"
    assert columns(serve.text(asked)) == {"java;main;offcpu": [round(100e6 * WAIT_RATE)] * 2}


def test_a_side_without_the_event_is_refused(tmp_path):
    with Serve("--store", write_store(tmp_path, "1d")) as serve:
        answer = serve.get(f"/folded?event=offcpu&per-second&{during((0, 50), 'before-')}&{during(LATE)}")
    assert answer.status == 400 and b"offcpu was not recorded for the baseline" in answer.body


def test_a_cost_and_its_notices_are_those_of_its_event(serve):
    partly = "recorded for only a part of that time: offcpu 33%"
    for event, rate, notices in (("cpu", CPU_RATE * 1e9, []), ("inuse", 1000, []),
                                 ("offcpu", WAIT_RATE * 1e9, [partly]),
                                 ("wall", (CPU_RATE + 2 * WAIT_RATE) * 1e9, [f"{partly}, runq 33%"])):
        answer = serve.get(f"/costs?event={event}&{during(EARLY)}")
        [row] = json.loads(answer.body)["rows"]
        assert [row["rate"], row["host_rate"]] == pytest.approx([rate, rate])
        assert json.loads(answer.headers.get("Hearth-Notices", "[]")) == notices
    assert "Hearth-Notices" not in serve.get(f"/folded?{during(EARLY)}").headers


def test_steady_work_has_level_bars(serve):
    series = {each["name"]: each["rates"] for each in json.loads(serve.text("/timeline"))["events"]}
    for event, rate in (("cpu", 90), ("offcpu", WAIT_RATE * 1e9), ("inuse", 1000)):
        assert {round(each) for each in series[event]} - {0} == {rate}


def test_findings_leave_out_the_gaps_beside_a_level(tmp_path):
    explained = hearth("explain", "--store", write_store(tmp_path, "1d"), "--to", START + 150)
    assert "computed for 90.0 s (90% of its time)" in " ".join(explained.stdout.split())
