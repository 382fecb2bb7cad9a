"""An SVG from 100,000 stacks beside flamegraph.pl, and how quickly the page opens and zooms."""

import pathlib
import statistics
import tempfile

from harness import HEARTH, bench, hearth, synthetic
from harness.browser import Page
from harness.drivers import chromium

STACKS = 100_000
FLAMEGRAPH_PL = pathlib.Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
# Each ends when the browser has painted the result.
OPENED_MS = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"
ZOOM_MS = """
    const [level, done] = arguments, {graph} = viewer;
    const node = (graph.levels[level] ?? graph.levels.at(-1)).toSorted((a, b) => b.width - a.width)[0];
    const start = performance.now();
    graph.zoomTo(node);
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""


def svg(folded):
    return bench.measure(HEARTH, "report", folded, "--format", "svg")


def compare_svg(folded):
    contenders = {"hearth": lambda: svg(folded)}
    if FLAMEGRAPH_PL.exists():
        contenders["flamegraph.pl"] = lambda: bench.measure("perl", FLAMEGRAPH_PL, folded)
    else:
        print("flamegraph.pl (libdevel-nytprof-perl) is not installed, so there is no peer")
    results = bench.alternate(contenders, rounds=3)
    title = f"SVG from {STACKS:,} stacks, {folded.stat().st_size / 1e6:.0f} MB of folded text"
    bench.show(f"{title}: time", results, "s", "wall_s", "flamegraph.pl", goal="0.1 x, aim 0.05 x")
    bench.show(f"{title}: CPU", results, "s", "cpu_s", "flamegraph.pl")
    bench.show(f"{title}: memory", results, "MB", "peak_mb", "flamegraph.pl", goal="0.33 x")


def time_page(folded):
    path = folded.with_suffix(".html")
    hearth("report", folded, "-o", path)
    opened, zoomed = [], []
    with chromium(1920, 1080) as driver:
        for _ in range(5):
            Page(driver, path)
            opened.append(driver.execute_async_script(OPENED_MS))
            zoomed.append([driver.execute_async_script(ZOOM_MS, level) for level in (4, 10, 16, 22, 0)])
    title = f"The page of {STACKS:,} stacks, {path.stat().st_size / 1e6:.1f} MB"
    bench.show(f"{title}: from navigation to the first picture", {"hearth": opened}, "ms", goal="1000 ms")
    zooms = {"the median of five": [*map(statistics.median, zoomed)], "the slowest": [*map(max, zoomed)]}
    bench.show(f"{title}: a zoom", zooms, "ms", goal="50 ms")


def compare_sizes(folded):
    larger = synthetic.write_large_folded(folded.with_name("larger"), 10 * STACKS)
    results = bench.alternate({"usual": lambda: svg(folded), "ten times": lambda: svg(larger)}, rounds=3)
    bench.show("SVG from ten times as many stacks: CPU", results, "s", "cpu_s", "usual", goal="10 x")
    bench.show("SVG from ten times as many stacks: memory", results, "MB", "peak_mb", "usual", goal="10 x")


with tempfile.TemporaryDirectory(prefix="hearth-bench-", dir="/var/tmp") as directory:
    stacks = synthetic.write_large_folded(pathlib.Path(directory) / "stacks", STACKS)
    compare_svg(stacks)
    time_page(stacks)
    compare_sizes(stacks)
