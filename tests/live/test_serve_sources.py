"""One agent's windows give the same costs and comparisons from its store as from ClickHouse.

Both are asked about the same windows, in times, so the figures differ only by their rounding. One worker is
always asleep, so no window is without samples, which ClickHouse would not know of.
"""

import json

import pytest

from harness import Cgroup, clickhouse, parse_folded
from harness.agents import Agent, Serve, Worker
from harness.truth import RATE_HZ


def ask(source, to):
    comparison = source.text(f"/folded?to={to}&measure=time&where=service=second&rest=service")
    return dict(costs=json.loads(source.text(f"/costs?to={to}")),
                time_us=parse_folded(source.text(f"/folded?to={to}&measure=time")).total(),
                baseline_us=sum(int(line.split()[-2]) for line in comparison.splitlines()))


def test_a_store_and_a_fleet_agree(tmp_path):
    with (clickhouse.cluster(1) as [server], Cgroup() as cgroup, Worker("first", cgroup=cgroup) as first,
          Worker("second", cgroup=cgroup) as second):
        with Agent(tmp_path, "--cgroup", cgroup, "-F", RATE_HZ, "-e", "cpu,offcpu", "--push",
                   f"clickhouse={server.url}") as agent:
            first.do("spin", 600)
            second.do("whirl", 200)
            agent.settle()
            to = json.loads(agent.text("/source"))["latest"] / 1000
            agent.catch_up()
            with Serve("--store", tmp_path) as store:
                own, copied = ask(agent, to), ask(store, to)
        with Serve("--clickhouse", server.url) as fleet:
            pushed = ask(fleet, to)
    assert own == copied
    for answers in (own, pushed):
        costs = answers["costs"]
        assert [row["value"] for row in costs["rows"]] == ["first", "second"]
        start_ms, end_ms = costs["range"]
        assert costs["rate"] * (end_ms - start_ms) / 1e6 == pytest.approx(answers["time_us"], rel=0.01)
    for ours, theirs in zip(own["costs"]["rows"], pushed["costs"]["rows"]):
        assert ours["host_rate"] == pytest.approx(theirs["host_rate"], rel=1e-6)
    for name in ("time_us", "baseline_us"):
        assert own[name] == pytest.approx(pushed[name], rel=0.001) and own[name] > 0
