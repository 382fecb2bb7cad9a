"""One agent's windows give the same costs and comparisons from its store as from ClickHouse."""

import json

import pytest

from harness import Cgroup, clickhouse, parse_folded
from harness.agents import Agent, Serve, Worker
from harness.truth import RATE_HZ


def test_a_store_and_a_fleet_agree(tmp_path):
    with (clickhouse.cluster(1) as [server], Cgroup() as cgroup, Worker("first", cgroup=cgroup) as first,
          Worker("second", cgroup=cgroup) as second):
        with Agent(tmp_path, "--cgroup", cgroup, "-F", RATE_HZ, "-e", "cpu,offcpu", "--push",
                   f"clickhouse={server.url}") as agent:
            first.do("spin", 600)
            second.do("whirl", 200)
            agent.settle()
            latest_s = json.loads(agent.text("/source"))["latest"] / 1000
            [sent] = [name for name in agent.metrics() if name.startswith("hearth_push_sent_windows_total")]
            stored = agent.metrics()["hearth_windows_total"]
            agent.wait_for_metric(sent, lambda windows: windows >= stored)
            asked = [f"/costs?to={latest_s}", f"/folded?to={latest_s}&where=service=second&rest=service"]
            with Serve("--store", tmp_path) as store, Serve("--clickhouse", server.url) as fleet:
                own, copied, pushed = ([source.text(path) for path in asked] for source in
                                       (agent, store, fleet))
                time_us = parse_folded(fleet.text(f"/folded?to={latest_s}&measure=time")).total()
    assert own == copied
    costs = [json.loads(answers[0]) for answers in (own, pushed)]
    for answer in costs:
        assert [row["value"] for row in answer["rows"]] == ["first", "second"]
        start_ms, end_ms = answer["range"]
        assert answer["rate"] * (end_ms - start_ms) / 1e6 == pytest.approx(time_us, rel=0.01)
    for ours, theirs in zip(costs[0]["rows"], costs[1]["rows"]):
        assert ours["host_rate"] == pytest.approx(theirs["host_rate"], rel=0.01)
    baselines = [sum(int(line.split()[-2]) for line in answers[1].splitlines()) for answers in (own, pushed)]
    assert baselines[0] == pytest.approx(baselines[1], rel=0.01, abs=1) and baselines[0] > 0
