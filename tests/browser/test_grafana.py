"""`/grafana` and the dashboard's SQL, drawn by Grafana's own flame graph component.

The graph is read as a user reads it: from the tooltip at each place where it has painted a frame.
"""

import collections
import json
import shutil
import urllib.parse

import pytest

from harness import ROOT, clickhouse, hearth, run, wait_until
from harness.agents import Serve, query
from harness.browser import Page
from harness.environment import CACHE
from harness.synthetic import CPU_PERIOD_NS, HOSTILE_NAMES, cpu, write_recording

pytestmark = pytest.mark.full

NOON = 1_700_049_600
MARKUP = HOSTILE_NAMES[1]
# Names that sort between a frame and its callees, a recursion, and a frame with samples of its own.
HOSTS = {"a": {"main;a": 1, "main;a;x": 2, "main;a b": 4, "main;a;main;a": 1, f"{MARKUP};é": 2},
         "b": {"main;a;x": 5, "main;a!": 2, "start": 3}}
STACKS = {host: collections.Counter({tuple(stack.split(";")): count for stack, count in stacks.items()})
          for host, stacks in HOSTS.items()}


@pytest.fixture(scope="module")
def panel(driver, tmp_path_factory):
    modules, folder = CACHE / "grafana/node_modules", tmp_path_factory.mktemp("grafana")
    assert modules.is_dir(), "Grafana's flame graph is not installed; run scripts/setup --full"
    shutil.copy(ROOT / "tests/browser/grafana/panel.cjs", folder)
    # A button for a service of Grafana's, which is shown only when the data asks for it.
    (folder / "assistant.js").write_text("export const OpenAssistantButton = null;")
    run(next(modules.glob("@esbuild/*/bin/esbuild")), "panel.cjs", "--bundle", "--outfile=panel.js",
        "--alias:@grafana/assistant=./assistant.js", '--define:process.env.NODE_ENV="production"',
        "--define:global=window", "--log-level=error", cwd=folder, env={"NODE_PATH": modules}, timeout=600)
    (folder / "panel.html").write_text(
        '<!doctype html><meta charset="utf-8"><main></main><script src="panel.js"></script>')
    page = Page(driver, folder / "panel.html")
    yield page
    assert not page.run("return window.injected")
    # Grafana's icons are files of its server.
    assert [error for error in page.errors() if ".svg" not in error and "ERR_FAILED" not in error] == []


@pytest.fixture(scope="module", params=clickhouse.ENGINES)
def server(request, tmp_path_factory):
    """Has the service `web` twice, as after a lost answer, and others' samples beside it."""
    samples = [cpu(stack, count, service="web", host=host)
               for host, stacks in HOSTS.items() for stack, count in stacks.items()]
    samples += [cpu("main;other", 16, service="db", host="a"), cpu("main;early", 9, window=1, service="web")]
    path = write_recording(tmp_path_factory.mktemp("fleet") / "fleet.pb.gz", samples,
                           [(NOON, 10), (NOON - 600, 10)])
    with clickhouse.cluster(1, request.param) as [running]:
        running.sql("SYSTEM STOP MERGES")
        for _ in range(2):
            hearth("report", path, "--push", f"clickhouse={running.url}")
        yield running


def draw(panel, rows, unit, columns):
    """Maps the path of each frame to its width in columns and the figures of its tooltip."""
    assert panel.run("return mount(...arguments)", rows, unit) is None
    # In one script, so that the graph cannot be resized in between.
    read = wait_until(lambda: panel.run("return isDrawn() && readColumns(arguments[0])", columns),
                      "the graph to be drawn", 120)
    widths, figures = collections.Counter(), {}
    for tooltips in read:
        for depth, tooltip in enumerate(tooltips):
            path = tuple(each[0] for each in tooltips[:depth + 1])
            widths[path] += 1
            assert figures.setdefault(path, tooltip[1:]) == tooltip[1:]
    return {path: (widths[path], figures[path]) for path in widths}


def totals(stacks):
    """By the path of each frame from the root."""
    found = collections.Counter()
    for stack, count in stacks.items():
        for depth in range(len(stack) + 1):
            found["all", *stack[:depth]] += count
    return found


def check_time_graph(panel, rows):
    stacks = STACKS["a"] + STACKS["b"]

    def shown(count):
        time = f"{count * CPU_PERIOD_NS // 10**6} ms" if count else "0 ns"
        return f"{time} ({100 * count // stacks.total()}%)"

    assert draw(panel, rows, "ns", stacks.total()) == {
        path: (count, ["Time", f"Total: {shown(count)}", f"Self: {shown(stacks[path[1:]])}",
                       f"Samples: {count * CPU_PERIOD_NS:,}"])
        for path, count in totals(stacks).items()}


def test_the_dashboards_sql(panel, server):
    panels = json.loads((ROOT / "packaging/examples/grafana-dashboard.json").read_text())["panels"]
    (graph,) = [each for each in panels if each["type"] == "flamegraph"]
    assert graph["fieldConfig"]["defaults"]["unit"] == "ns"
    sql = graph["targets"][0]["rawSql"].replace("${service:sqlstring}", "'web'").replace(
        "$__timeFilter(time)", f"time >= toDateTime({NOON}) AND time <= toDateTime({NOON + 60})")
    answer = json.loads(server.sql(f"{sql} FORMAT JSON"))
    # Grafana's data source goes by the columns' types.
    numbers = {column["name"] for column in answer["meta"] if "Int" in column["type"]}
    check_time_graph(panel, [{name: int(value) if name in numbers else value for name, value in row.items()}
                             for row in answer["data"]])


def rows_from(serve, *parameters):
    return json.loads(serve.text("/grafana?" + urllib.parse.urlencode(parameters)))


@pytest.mark.parametrize("server", clickhouse.ENGINES[-1:], indirect=True)
def test_the_route_over_a_fleet_and_one_host_against_the_rest(panel, server):
    web = [("from", NOON), ("to", NOON + 60), ("where", "service=web")]
    with Serve("--clickhouse", server.url) as serve:
        check_time_graph(panel, rows_from(serve, *web, ("measure", "time")))
        rows = rows_from(serve, *web, ("where", "host=a"), ("before-where", "service=web"),
                         ("before-where", "host!=a"))
    before, after = totals(STACKS["b"]), totals(STACKS["a"])
    drawn = draw(panel, rows, "short", before["all",] + after["all",])
    assert {path: (width, figures[-1].split("\t")[:3]) for path, (width, figures) in drawn.items()} == {
        path: (count, ["Samples", str(before[path]), str(after[path])])
        for path, count in (before + after).items()}


def test_the_route_over_what_an_agent_stored(panel, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/store/version-2.db", tmp_path / "hearth.db")
    stacks = query(tmp_path, "-e", "faults")
    with Serve("--store", tmp_path) as serve:
        rows = rows_from(serve, ("event", "faults"), ("from", 0))
    drawn = draw(panel, rows, "short", stacks.total())
    assert {path: (width, figures[-1]) for path, (width, figures) in drawn.items()} == {
        path: (count, f"Samples: {count}") for path, count in totals(stacks).items()}
