"""Hardware counters: end to end wherever the machine has them, and a plain refusal where it does not."""

import functools
import re

import pytest

from harness import GUEST, HEARTH, hearth, record, run
from harness.truth import known

PERF_NAMES = {"llc-misses": "cache-misses", "stalls": "stalled-cycles-backend", "cycles": "cycles",
              "instructions": "instructions"}
pytestmark = pytest.mark.usefixtures("steady_clock")


@functools.cache
def machine_counts(event):
    if GUEST:
        return GUEST == "arm64" and event in ("cycles", "instructions")
    return bool(re.search(r"^\d", run("perf", "stat", "-x,", "-e", PERF_NAMES[event], "true").stderr, re.M))


def need(*events):
    for event in events:
        if not machine_counts(event):
            pytest.skip(f"this machine has no counter for {event}")


@pytest.fixture(scope="module")
def counted():
    need("cycles", "instructions")
    return record("-e", "cpi", "--", known("counters"), 1500, 8000 if GUEST else 0)


@pytest.mark.guest("arm64")
@pytest.mark.parametrize("event", ["cycles", "instructions"])
def test_samples_times_period_equal_the_counter(counted, event):
    stacks = counted.stacks("-e", event)
    for function in ("compute", "chase"):
        truth = counted.truth[function][event]
        assert stacks.under("main", function).total() == pytest.approx(truth, rel=0.1)


@pytest.mark.guest("arm64")
def test_cpi_is_in_each_tooltip(counted):
    picture = counted.report("-e", "cpi", "--format", "svg")
    for function in ("compute", "chase"):
        shown = float(re.search(rf"<title>{function} [^<]*?CPI:? ([\d.]+)", picture)[1])
        truth = counted.truth[function]
        assert shown == pytest.approx(truth["cycles"] / truth["instructions"], rel=0.2)


@pytest.mark.parametrize("event", ["llc-misses", "stalls"])
def test_memory_bound_code_has_most_misses_and_stalls(event):
    need(event)
    assert record("-e", event, "--", known("counters"), 1000).stacks().share("main", "chase") > 0.5


@pytest.mark.parametrize("event", PERF_NAMES)
def test_the_counter_asked_for_is_the_one_that_perf_asks_for(event, tmp_path):
    perf = run("perf", "stat", "-vv", "-e", PERF_NAMES[event], "true", status=None).stderr
    attributes = perf.split("perf_event_attr:")[1].split("---")[0]
    # perf leaves out the fields that are 0.
    expected = tuple(int((re.search(rf"^ +{field} +(\w+)", attributes, re.M) or [0, "0"])[1], 0)
                     for field in ("type", "config"))
    trace = tmp_path / "trace"
    run("strace", "-fXraw", "-etrace=perf_event_open", "-o", trace,
        HEARTH, "record", "-e", event, "--", "true", cwd=tmp_path, status=None)
    asked = set()
    for kind, config in re.findall(r"\{type=(\w+),.*? config=([^,]+),", trace.read_text()):
        # strace shows config as fields joined by |; those above bit 31 choose a kind of core.
        asked.add((int(kind, 0), int(config.split("|")[-1], 0)))
    software = 1
    assert {counter for counter in asked if counter[0] != software} == {expected}


@pytest.mark.parametrize("event", PERF_NAMES)
def test_a_missing_counter_is_refused_and_never_replaced_by_a_clock(event, tmp_path):
    if machine_counts(event):
        pytest.skip(f"this machine has a counter for {event}")
    result = hearth("record", "-e", event, "--", "touch", "ran", cwd=tmp_path, status=1)
    assert event in result.stderr and "virtual machine" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_all_skips_missing_counters_with_a_notice():
    recording = record("-e", "all", "--", known("counters"), 100)
    assert recording.stacks("-e", "cpu").total() > 0
    for event in PERF_NAMES:
        hearth("report", recording.path, "-e", event, status=0 if machine_counts(event) else 1)
        assert event in recording.stderr
