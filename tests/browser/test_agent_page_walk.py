"""Random steps on the agent's page. After each, its figures are those of its downloads and of the command
line; and a reload, Back and Forward show again what was shown."""

import random

from agreement import check, shown
from figures import narrower

from harness.stores import END, START, unix_ms

SEEDS = {"chromium": 1, "firefox": 2}
FILTERS = [("thread", "http-exec-*"), ("thread", "http-exec-2"), ("service", "shop"),
           ("thread", "main", "!="), ("process", "cron", "!=")]
SWITCHES = {"Graph", "Table", "count", "time", "Hide idle", "Hide kernel", "Hide native", "Threads",
            "Reverse", "Normalize"}


def drag(page, choices):
    first, last = page.extent()
    page.drag(*sorted(choices.uniform(first, last) for _ in range(2)))


def type_times(page, choices):
    start = choices.randrange(END)
    page.go_to(str(START + start), choices.choice([str(START + start + choices.randrange(1, 300)), "now"]))


def compare(page, choices):
    page.click("Compare")
    if "before" in page.address() and choices.random() < 0.8:
        yield
        drag(page, choices)


def change_filter(page, choices):
    if page.conditions() and choices.random() < 0.6:
        page.click(f"{choices.choice(page.conditions())} ×")
    else:
        page.filter(*choices.choice(FILTERS))


def switch(page, choices):
    offered = page.run("return [...document.querySelectorAll('.toolbar button')]"
                       ".filter(each => each.checkVisibility()).map(each => each.textContent)")
    page.click(choices.choice(sorted(SWITCHES.intersection(offered)) or ["Clear range"]))


def zoom(page, choices):
    if shown(page).rows:
        page.click("Graph")
        yield
    if names := narrower(shown(page).frames):
        page.click_frame(choices.choice(names))


def choose_event(page, choices):
    page.click(choices.choice(["cpu", "cpu", "offcpu", "wall", "runq"]))


def change_time(page, choices):
    action = choices.choice(["Zoom in", "Clear range", "Refresh", "15m", "all"])
    if action[0].isupper():
        page.click(action)
    else:
        page.select("#agent-look-back", action)


def steps(page, choices):
    """Takes every kind of step, in an order of its own, and yields after each."""
    counts = {drag: 3, type_times: 2, compare: 2, change_filter: 3, switch: 9, zoom: 3, choose_event: 3,
              change_time: 3}
    for act in choices.sample(list(counts), sum(counts.values()), counts=counts.values()):
        yield from act(page, choices) or ()
        yield


def test_the_figures_the_downloads_and_the_address_agree(browse, browser_name, served, tmp_path):
    choices = random.Random(SEEDS[browser_name])
    page = browse("event=cpu&range={}-{}".format(*unix_ms(500, 740)))
    trail = [(page.driver.current_url, check(page, served, tmp_path))]
    for _ in steps(page, choices):
        here = page.driver.current_url, check(page, served, tmp_path)
        if here[0] == trail[-1][0]:
            assert here == trail[-1]
            continue
        trail.append(here)
        if choices.random() < 0.2:
            page.reload()
            assert (page.driver.current_url, shown(page)) == here
    assert len({seen.total for _, seen in trail}) > 5
    for earlier in reversed(trail[:-1]):
        page.back()
        assert (page.driver.current_url, shown(page)) == earlier
    page.forward()
    assert (page.driver.current_url, shown(page)) == trail[1]
    # A side without samples is refused.
    assert all("status of 400" in error for error in page.errors())
