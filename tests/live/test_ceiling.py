"""Past --max-cpu the agent thins what costs most and then slices it. Every window has every event."""

import json
import os
import re
import time

import pytest

from harness import GUEST, assert_near, wait_until
from harness.agents import Agent, query
from harness.truth import RATE_HZ, known

PERCENT = 3 / os.cpu_count()
# An eighth of 999 Hz is in step with a scheduler that changes tasks every 4 ms, and may always miss one.
THINNED_RATE_HZ = RATE_HZ if GUEST else 4999


def of_event(metrics, name, event):
    return metrics[f'hearth_{name}{{event="{event}"}}']


@pytest.mark.guest("6.1")
def test_under_a_ceiling_that_cannot_be_met_every_event_stays_and_is_scaled(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "cpu,offcpu,runq,faults,disk,tcp-send", "-F", THINNED_RATE_HZ,
               "--max-cpu", 0.00001, interval="1s") as agent:
        agent.wait_for_metric('hearth_event_time_ratio{event="offcpu"}', lambda ratio: ratio == 1 / 64, 120)
        agent.settle()
        since = time.time()
        spun_us = worker.do("spin", 600)
        agent.settle()
        metrics, timeline = agent.metrics(), json.loads(agent.text("/timeline"))
        until = time.time()
        agent.finish()
    assert (metrics["hearth_thinning_factor"], of_event(metrics, "event_time_ratio", "cpu")) == (8, 1)
    assert {value for name, value in metrics.items() if name.startswith("hearth_event_shed")} == {0}
    assert all(None not in event["values"] for event in timeline["events"])
    steps = re.findall("over --max-cpu: offcpu, runq: (.*)", agent.stderr)
    assert "of the time" not in steps[0] and steps[-1] == "taking one stack in 8, for 1/64 of the time"
    assert_near(query(store, "--measure", "time").under("spin_first").total(), spun_us, rel=0.25)
    windows = [(start, end) for start, end in timeline["windows"] if since <= (start + end) / 2000 < until]
    view = ["-e", "offcpu", "--from", windows[0][0] / 1000, "--to", windows[-1][1] / 1000]
    asleep_us = query(store, *view).whole().under("echo", re.compile("pipe_read")).total()
    assert_near(asleep_us, (windows[-1][1] - windows[0][0]) * 1000, rel=0.1)


def test_slices_of_short_waits_add_up_to_the_time_that_passed(store, spawn):
    nappers = spawn(known("uneven"), "naps").wait_for("ready")
    with Agent(store, "-p", nappers.pid, "-e", "offcpu,runq", "--max-cpu", 0.00001, interval="1s") as agent:
        nappers.send("go")
        agent.wait_for_metric('hearth_event_time_ratio{event="offcpu"}', lambda ratio: ratio == 1 / 64)
        agent.settle()
        since = time.time()
        agent.settle()
        agent.settle()
        timeline = json.loads(agent.text("/timeline"))
    windows = [window for window in timeline["windows"] if window[0] > since * 1000]
    view = ["--from", windows[0][0] / 1000, "--to", windows[-1][1] / 1000]
    waited = query(store, "-e", "offcpu", *view) + query(store, "-e", "runq", *view)
    assert_near(waited.total(), 5 * (windows[-1][1] - windows[0][0]) * 1000, rel=0.1)


def storm_until_sliced(agent, worker):
    ratio = 'hearth_event_time_ratio{event="offcpu"}'
    wait_until(lambda: worker.do("switch", 500) and agent.metrics()[ratio] < 1, "slices", timeout=120)


def test_only_what_costs_is_restrained(store, worker):
    events = ("cpu", "offcpu", "tcp-connect")
    with Agent(store, "-p", worker.pid, "-e", ",".join(events), "--max-cpu", PERCENT, interval="1s") as agent:
        storm_until_sliced(agent, worker)
        metrics = agent.metrics()
    assert metrics["hearth_bpf_cpu_seconds_total"] > 0.01
    assert [of_event(metrics, "event_thinning_factor", event) for event in events] == [1, 8, 1]


@pytest.mark.full
def test_it_recovers_after_a_storm(store, worker):
    with Agent(store, "-p", worker.pid, "-e", "cpu,offcpu", "--max-cpu", PERCENT, interval="1s") as agent:
        storm_until_sliced(agent, worker)
        agent.wait_for("offcpu: recording in full", timeout=300)
        metrics = agent.metrics()
    assert (metrics["hearth_thinning_factor"], of_event(metrics, "event_time_ratio", "offcpu")) == (1, 1)
