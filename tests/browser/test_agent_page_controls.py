"""The controls of the agent's page: what they keep, where they are, and what they do when it fails."""

import contextlib
import datetime
import math
import os
import signal
import socket
import urllib.parse

import pytest
from agreement import check, shown
from selenium.webdriver.common.keys import Keys

from harness import stores, wait_until
from harness.agent_page import AgentPage
from harness.agents import Serve
from harness.stores import END, QUIET, SPIKE, START, unix_ms

SPIKE_RANGE = "range={}-{}".format(*unix_ms(*SPIKE))


def local(seconds):
    return str(datetime.datetime.fromtimestamp(START + seconds))


def only_failed_requests(page):
    return all("ERR_" in error for error in page.errors())


def test_another_event_keeps_the_filter_and_the_view(browse):
    page = browse()
    page.filter("thread", "http-exec-2")
    for button in ("Threads", "time", "Table"):
        page.click(button)
    page.find(".search input").send_keys("Cache")
    page.click("offcpu")
    seen = shown(page)
    assert seen.conditions == ["thread=http-exec-2"] and {"Table", "Threads"} <= set(seen.pressed)
    assert "shop.Cache.lock" in seen.names and page.address()["view.search"] == "Cache"


@pytest.fixture
def kept_port():
    """A port that servers may listen on in turn, and that the system gives to nobody else in between."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_the_page_outlives_its_server(driver, served, kept_port):
    with Serve("--store", served.store, port=kept_port) as first:
        page = AgentPage(driver, first.url)
    page.click("offcpu")
    wait_until(lambda: page.message().startswith("hearth does not answer"), "the failure")
    assert page.total() is None and not page.is_enabled("[data-route=svg]")
    with Serve("--store", served.store, port=kept_port):
        wait_until(page.total, "the page to recover", 120)
        page.loaded()
        assert shown(page).event == "offcpu" and not page.message()
    assert only_failed_requests(page)


@contextlib.contextmanager
def hung(serve):
    serve.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, serve.pid, os.WSTOPPED)
    yield
    serve.signal(signal.SIGCONT)


def test_a_hung_server_is_told_of_given_up_on_and_asked_again(driver, served):
    with Serve("--store", served.store) as serve:
        page = AgentPage(driver, serve.url)
        page.run("""window.said = [];
            const message = document.getElementById("agent-message-text");
            new MutationObserver(() => said.push(message.textContent)).observe(message, {childList: true})""")

        def wait_for_message(start):
            wait_until(lambda: any(text.startswith(start) for text in page.run("return said")), start, 120)

        with hung(serve):
            page.find("#agent-events [data-id=offcpu]").click()
            wait_for_message("hearth has not answered yet")
            # Only the wait of more than a minute is cut short, for the next request alone.
            page.run("""const real = setTimeout;
                window.setTimeout = (act, ms) =>
                    ms > 60000 ? (window.setTimeout = real)(act) : real(act, ms)""")
            page.find("#agent-events [data-id=runq]").click()
            wait_for_message("hearth does not answer")
            assert page.total() is None
        wait_until(page.total, "the page to recover", 120)
        page.loaded()
        assert shown(page).event == "runq" and not page.message()
    assert only_failed_requests(page)


def test_a_retry_leaves_alone_what_is_typed(driver, tmp_path):
    store = stores.write_empty(tmp_path / "store")
    with Serve("--store", store) as serve:
        page = AgentPage(driver, serve.url)
        wait_until(lambda: page.message() == "Nothing is stored yet. The page keeps trying.", "the message")
        page.type("#agent-from", "2023-11")
        stores.append(store, [0, 10])
        wait_until(page.total, "the first window", 120)
        page.loaded()
        assert page.times()[0] == "2023-11"
        page.press(Keys.ESCAPE)
        assert page.times() == [local(-890), local(10)]


@pytest.mark.parametrize("zoom", [(0, END), (700, 745), (-90000, END)])
def test_a_label_of_the_axis_stands_at_its_time(browse, zoom):
    page = browse("event=cpu&zoom={}-{}".format(*unix_ms(*zoom)))
    track = page.rectangle("#agent-track")
    labels = page.run("""return [...document.querySelectorAll("#agent-axis span")].map(label =>
        [label.textContent, label.getBoundingClientRect().toJSON()])""")
    assert len(labels) >= 4
    for text, box in labels:
        share = (box["x"] + box["width"] / 2 - track["x"]) / track["width"]
        # No label is of a time more exact than its text.
        step = {5: 60, 8: 1, 10: 60}[len(text)]
        pixel = (zoom[1] - zoom[0]) / track["width"]
        at = zoom[0] + share * (zoom[1] - zoom[0])
        near = {local(seconds) for seconds in range(math.ceil(at - pixel), math.floor(at + pixel) + 1)
                if seconds % step == 0}
        assert any(time.endswith((f" {text}", f" {text}:00")) or time == f"{text} 00:00:00" for time in near)


def test_a_link_has_its_own_range_on_its_timeline(browse):
    page = browse(f"span=1m&event=cpu&{SPIKE_RANGE}")
    first, last = page.extent()
    assert first < unix_ms(*SPIKE)[0] < unix_ms(*SPIKE)[1] < last and page.total() == "602 samples"
    page = browse(f"span=1h&event=cpu&until={unix_ms(END)[0]}&range={unix_ms(-2000)[0]}-{unix_ms(-1900)[0]}")
    page.select("#agent-look-back", "15m")
    assert "range" not in page.address() and page.total()


@pytest.mark.parametrize("width", [1280, 900])
def test_the_first_screen_has_the_graph(browse, driver, width):
    driver.set_viewport(width, 660)
    page = browse()
    assert [name[:3] for name in page.texts("#agent-events .unused")] == ["tcp"] * 5
    for frame in ("all", "shop.Server.handle", "shop.Json.parse"):
        assert page.hover(frame) and page.box(frame)["y"] + page.box(frame)["height"] <= 660
    assert page.rectangle("#agent-viewer footer")["bottom"] <= 660
    assert page.run("return document.documentElement.scrollWidth") <= width


def test_times_are_typed_as_the_command_line_takes_them(browse, served):
    page = browse()
    in_zone = (datetime.datetime.fromtimestamp(START + 480, datetime.timezone(datetime.timedelta(hours=2))))
    for start in (local(480)[:16], str(START + 480), in_zone.isoformat(), str(in_zone)):
        page.go_to(start, local(540))
        assert page.address()["range"] == "{}-{}".format(*unix_ms(480, 540))
        for spelled in (urllib.parse.quote(start), urllib.parse.quote(start, safe="+")):
            assert served.text(f"/folded?from={spelled}&to={START + 540}") == served.text(
                page.download_path("folded"))
    for start, complaint in (("2023-02-30", "Write a time like"), (local(600), "must start before")):
        page.go_to(start, local(540))
        assert complaint in page.run("return document.querySelector('#agent-range input:invalid')"
                                     ".validationMessage")
        assert page.address()["range"] == "{}-{}".format(*unix_ms(480, 540))


def test_every_value_that_is_offered_has_samples(browse):
    page = browse(SPIKE_RANGE)
    page.select("#agent-key", "thread")
    totals = {}
    for value in page.texts("#agent-values option"):
        page.filter("thread", value)
        totals[value] = page.total()
        page.click(f"thread={value} ×")
    assert totals == {"http-exec-*": "544 samples", "http-exec-1": "221 samples",
                      "http-exec-2": "323 samples", "cron": "41 samples", "main": "17 samples"}


def test_a_button_that_can_do_nothing_looks_so(browse):
    def opacities():
        return page.run("return ['zoom', 'clear', 'compare'].map(id => "
                        "Number(getComputedStyle(document.getElementById(`agent-${id}`)).opacity))")

    page = browse()
    assert max(opacities()) <= 0.5
    page.drag(*unix_ms(*SPIKE))
    assert min(opacities()) == 1


def test_compare_never_loses_the_range(browse):
    page = browse(SPIKE_RANGE)
    chosen = page.address()["range"]
    page.run("""for (const detail of [1, 2])
        document.getElementById("agent-compare").dispatchEvent(new MouseEvent("click", {detail}))""")
    page.loaded()
    assert page.address()["before"] == chosen
    page.click("Compare")
    assert page.address()["range"] == chosen and "before" not in page.address()


def test_back_undoes_one_step_of_any_kind(browse, served, tmp_path):
    page = browse()
    states = []
    for step in (lambda: page.drag(*unix_ms(*QUIET)), lambda: page.click_frame("shop.Server.handle"),
                 lambda: page.find(".search input").send_keys("parse"), lambda: page.click("Table"),
                 lambda: page.click("Services"), lambda: page.click("service")):
        states.append((page.address(), shown(page), page.rows("#agent-costs")))
        step()
    for state in reversed(states):
        page.back()
        assert (page.address(), shown(page), page.rows("#agent-costs")) == state
    assert check(page, served, tmp_path).total


def test_a_search_that_is_typed_again_is_no_step(browse):
    page = browse()
    for _ in range(3):
        page.press("/", "json", Keys.ENTER)
    for travel, search in ((page.back, None), (page.forward, "json")):
        travel()
        assert page.address().get("view.search") == search


def test_the_keyboard_keeps_its_place(browse):
    page = browse(SPIKE_RANGE)
    for selector in ("#agent-events [data-id=offcpu]", "#agent-clear", "#agent-tabs [data-id=Services]"):
        page.find(selector).send_keys(Keys.ENTER)
        page.loaded()
        assert page.run("return document.activeElement.matches(arguments[0])", selector)
    assert (shown(page).event, page.address()["by"]) == ("offcpu", "service")
    assert "range" not in page.address()
    page.press("1")
    page.loaded()
    assert shown(page).event == "cpu"
