"""How quickly the page opens on the timeline of a minute of Tomcat under full load, and zooms there."""

import statistics

from harness import Recorder, bench, hearth
from harness.browser import Page
from harness.drivers import chromium
from harness.tomcat import Tomcat

SECONDS = 60
# Each ends when the browser has painted the result.
OPENED_MS = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"
KEY_MS = """
    const [key, done] = arguments, start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""


def record_tomcat():
    with Tomcat() as tomcat:
        tomcat.load(5)
        with Recorder("-p", tomcat.pid, "-e", "wall,pause") as recording:
            load = tomcat.load(SECONDS, connections=32)
    return recording, load


def time_page(recording, load):
    path = recording.path.with_name("tomcat.html")
    hearth("report", recording.path, "-o", path)
    opened, zoomed, graphed = {"the graph": [], "the timeline": []}, [], []
    with chromium(1920, 1080) as driver:
        for _ in range(5):
            for view, fragment in zip(opened, ("", "view=timeline")):
                page = Page(driver, path, fragment)
                opened[view].append(driver.execute_async_script(OPENED_MS))
            zoomed.append([driver.execute_async_script(KEY_MS, key) for key in "+++n0"])
            driver.execute_async_script(KEY_MS, "Escape")
            graphed.append(driver.execute_async_script(KEY_MS, "f"))
        size = ", ".join(page.texts(".summary > *"))
    title = f"{SECONDS} s of Tomcat, {load.requests:,} requests, {size}, {path.stat().st_size / 1e6:.1f} MB"
    bench.show(f"{title}: from navigation to the first picture", opened, "ms", goal="1000 ms")
    zooms = {"the median of five": [*map(statistics.median, zoomed)], "the slowest": [*map(max, zoomed)]}
    bench.show("A zoom of the timeline", zooms, "ms")
    bench.show("The flame graph of the whole minute", {"hearth": graphed}, "ms")


time_page(*record_tomcat())
