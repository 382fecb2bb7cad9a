"""An hour of 1,000 hosts in ClickHouse: how fast it goes in, how much room it takes, a graph of it all, and
the views of `hearth serve` in which a regression on ten hosts is found.

fleet_replay.c describes the fleet. The first 59 minutes go in as one push for each host, to save time. The
last goes in as agents send it, a push for each window, and gives the rate that the sizing rests on.

The rows are `query` and `views`. HEARTH_BENCH_HOSTS changes the number of hosts, and
HEARTH_BENCH_ENGINE=current the server. HEARTH_BENCH_FLEET names a folder in which that server's data is kept:
a run that finds the replay there only times its rows.
"""

import collections
import concurrent.futures
import contextlib
import os
import pathlib
import sys
import tempfile
import time

from harness import BUILD, HEARTH, ROOT, bench, clickhouse, hearth, parse_folded, run, wait_until
from harness.agent_page import AgentPage
from harness.agents import Serve
from harness.drivers import chromium

HOSTS = int(os.environ.get("HEARTH_BENCH_HOSTS", 1000))
MINUTES, WINDOW_STACKS, SENDERS = 60, 500, 4
START = 1_700_000_000 // 3600 * 3600
REGRESSION = START + 600
SIZED_HOSTS, SIZED_DAYS = 10_000, 30
View = collections.namedtuple("View", "shown_s complete_s clickhouse_s serve_s")
# Seconds from the navigation to the first frame in which the element is not busy. Polling from outside would
# take a part of the cores that are being timed.
SECONDS_UNTIL_READY = """
    const [selector, done] = arguments, element = document.querySelector(selector);
    const check = () => element.ariaBusy === "false"
        && requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
    new MutationObserver(check).observe(element, { attributeFilter: ["aria-busy"] });
    check();"""


def wait_for_merges(server):
    wait_until(lambda: not server.number("SELECT count() FROM system.merges"), "the merges", 600)


def replay(server, first_minute, minutes):
    """Prints the rate, and returns the samples sent and the server's CPU seconds for each window."""
    def send(share):
        first, end = HOSTS * share // SENDERS, HOSTS * (share + 1) // SENDERS
        return int(run(BUILD / "bench/fleet_replay", server.url, first, end - first,
                       START + 60 * first_minute, minutes, REGRESSION, timeout=1800).stdout)

    cpu_s, start = bench.cpu_seconds(server.process.pid), time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(SENDERS) as senders:
        samples = sum(senders.map(send, range(SENDERS)))
    rate = HOSTS * minutes / (time.perf_counter() - start)
    wait_for_merges(server)
    window_cpu_s = (bench.cpu_seconds(server.process.pid) - cpu_s) / (HOSTS * minutes)
    print(f"  {minutes:>2} a push: {rate:6.0f} windows/s, {rate * WINDOW_STACKS:9,.0f} stacks/s, "
          f"{window_cpu_s * 1000:.2f} ms of the server's CPU a window, merges included", flush=True)
    return samples, window_cpu_s


def stored_bytes(server, tables):
    return server.number(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table IN ({tables})")


def query_command(server):
    return [HEARTH, "query", "--clickhouse", server.url, "--from", START, "--to", START + 60 * MINUTES]


def show_queries(server):
    graphs = {"the whole fleet": [], "one service": ["--where", "service=service-7"],
              "one host": ["--where", "host=host-7"], "a third, by another label": ["--where", "zone=zone-1"]}
    with tempfile.NamedTemporaryFile(suffix=".svg") as graph:
        results = bench.alternate({
            name: lambda where=where: bench.measure(*query_command(server), *where, "-o", graph.name)
            for name, where in graphs.items()})
    bench.show("An SVG of the hour", results, "s", "wall_s", goal="the whole fleet under 3 s")


def show_views(server):
    """Each view is opened by its address, in a new page, and timed until it is drawn and until it has its
    findings and labels too."""
    with Serve("--clickhouse", server.url) as serve, chromium(1280, 800) as driver:
        def cpu_seconds():
            return [bench.cpu_seconds(pid) for pid in (server.process.pid, serve.pid)]

        def open_view(fragment):
            driver.get("about:blank")
            before = cpu_seconds()
            driver.get(f"{serve.url}/#{fragment}")
            ends = [driver.execute_async_script(SECONDS_UNTIL_READY, part)
                    for part in ("#agent-shown", "body")]
            assert page.texts("#agent-shown :is(canvas, td)"), f"{fragment}: {page.message()}"
            assert "could not be had" not in page.text("body"), f"{fragment}: {page.text('#agent-findings')}"
            return View(*ends, *(now - then for now, then in zip(cpu_seconds(), before)))

        driver.set_script_timeout(300)
        page = AgentPage(driver, f"{serve.url}/#span=1h")
        found = ": ".join(page.texts("#agent-costs .findings :is(b, span)"))
        page.follow("#agent-costs .findings a")
        comparison = driver.current_url.split("#")[1]
        page.frames()
        print(f"\nThe page\n  finds: {found}\n  and then: {page.rows('#agent-viewer')[0][-1]}")
        hour = "span=1h&event=cpu"
        views = {"as it opens: services, 15 min": "", "services": f"{hour}&by=service",
                 "hosts": f"{hour}&by=host", "one service's graph": f"{hour}&where=service=service-7",
                 "ten hosts against the rest": comparison,
                 "two versions": f"{hour}&where=service=service-7&where=version=2&against=version=1",
                 "one host against the fleet": f"{hour}&where=host=host-7&rest=host",
                 "the whole fleet's graph": hour}
        results = bench.alternate({name: lambda fragment=fragment: open_view(fragment)
                                   for name, fragment in views.items()}, rounds=3)
        bench.show("A view of the hour is drawn", results, "s", "shown_s", goal="each within 3 s")
        bench.show("It has its findings and labels too", results, "s", "complete_s", goal="the same")
        bench.show("ClickHouse's CPU time for all that", results, "s", "clickhouse_s")
        bench.show("That of hearth serve", results, "s", "serve_s")
        print(f"  and at most {bench.peak_mb(serve.pid):.0f} MB")


def load(server):
    run("make", "-s", "-C", ROOT, "build/bench/fleet_replay", timeout=900)
    server.sql("DROP DATABASE IF EXISTS hearth")
    hearth("clickhouse", "create", server.url)
    print(f"\nIngest of {HOSTS:,} hosts, with the senders on the same machine")
    backlog_samples, _ = replay(server, 0, MINUTES - 1)
    live_samples, window_cpu_s = replay(server, MINUTES - 1, 1)
    stored = parse_folded(run(*query_command(server), timeout=600).stdout)
    assert stored.total() == backlog_samples + live_samples

    host_day_bytes = stored_bytes(server, "'windows'") / HOSTS * 24 * 60 / MINUTES
    stacks = server.number("SELECT uniqExact(id) FROM hearth.stacks")
    dictionary_bytes = stored_bytes(server, "'stacks', 'frames'")
    print(f"\nSpace\n  {host_day_bytes / 1e6:.2f} MB a host and day, and {dictionary_bytes / 1e6:.0f} MB "
          f"for the fleet's {stacks:,} stacks")
    print(f"\nFor {SIZED_HOSTS:,} such hosts, in proportion\n"
          f"  {SIZED_HOSTS / 60:.0f} pushes/s, which take {SIZED_HOSTS / 60 * window_cpu_s:.1f} cores; "
          f"{SIZED_HOSTS * host_day_bytes / 1e9:.0f} GB a day, "
          f"{SIZED_HOSTS * host_day_bytes * SIZED_DAYS / 1e12:.2f} TB for {SIZED_DAYS} days")


@contextlib.contextmanager
def loaded_server(directory):
    server = clickhouse.ClickHouse(os.environ.get("HEARTH_BENCH_ENGINE", clickhouse.OLD))
    server.directory.rmdir()
    server.directory = directory
    directory.mkdir(parents=True, exist_ok=True)
    is_loaded = directory / f"loaded-{HOSTS}-hosts"
    try:
        server.start()
        print(f"ClickHouse {server.sql('SELECT version()').strip()}")
        if not is_loaded.exists():
            for other in directory.glob("loaded-*-hosts"):
                other.unlink()
            load(server)
            is_loaded.touch()
        wait_for_merges(server)
        yield server
    finally:
        server.kill()


def main(rows):
    shows = {"query": show_queries, "views": show_views}
    chosen = [shows[row] for row in rows or shows]
    with tempfile.TemporaryDirectory() as scratch:
        with loaded_server(pathlib.Path(os.environ.get("HEARTH_BENCH_FLEET", scratch)).resolve()) as server:
            for show in chosen:
                show(server)


if __name__ == "__main__":
    main(sys.argv[1:])
