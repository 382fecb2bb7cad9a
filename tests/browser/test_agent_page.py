"""The agent's page in a browser, over a store in which a workload did one thing and then another."""

import json
import os
import time
import types
import urllib.parse

import pytest
from selenium.webdriver.support.select import Select

from harness import Cgroup, parse_folded, wait_until
from harness.agent_page import AgentPage
from harness.agents import Agent, Worker
from harness.truth import RATE_HZ

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the agent loads BPF programs, which needs root")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    with (Cgroup() as cgroup, Worker("first", cgroup=cgroup) as first,
          Worker("second", cgroup=cgroup) as second,
          Agent(tmp_path_factory.mktemp("store"), "--cgroup", cgroup, "-F", RATE_HZ, "--label",
                f"note={MARKUP}") as agent):
        first.do("spin", 200)
        agent.settle()
        between_ms = time.time() * 1000
        agent.settle()
        second.do("whirl", 200)
        agent.settle()
        windows = json.loads(agent.text("/timeline"))["windows"]
        extent = windows[0][0], windows[-1][1]
        yield types.SimpleNamespace(agent=agent, extent=extent, early=(extent[0], between_ms),
                                    late=(between_ms, extent[1]))


@pytest.fixture
def page(driver, history):
    opened = AgentPage(driver, f"{history.agent.url}/#zoom={history.extent[0]}-{history.extent[1]}")
    yield opened
    assert opened.errors() == []


def test_it_opens_on_the_last_minutes_with_a_timeline_for_each_event(driver, history):
    page = AgentPage(driver, history.agent.url)
    events = page.texts("#agent-events button")
    assert events[:4] == ["cpu", "offcpu", "runq", "wall"] and {"faults", "disk", "tcp"} <= set(events)
    assert page.find("[data-event=cpu] path").get_attribute("d").count("M") >= 2
    assert {"spin_first", "spin_second"} <= page.frames()
    page.click("offcpu")
    assert "schedule" in page.frames()
    assert page.errors() == []


def test_a_drag_chooses_a_range_which_the_address_and_downloads_keep(page, history):
    page.drag(*history.late)
    assert {"spin_first", "spin_second"} & page.frames() == {"spin_second"}
    assert parse_folded(history.agent.text(page.download_path("folded"))).processes() == {"second"}
    for route, start in (("svg", b"<"), ("html", b"<!"), ("pprof", b"\x1f\x8b")):
        assert history.agent.get(page.download_path(route)).body.startswith(start)
    assert "spin_first" not in AgentPage(page.driver, page.driver.current_url).frames()
    page.click("Clear range")
    assert "spin_first" in page.frames()
    page.back()
    assert "spin_first" not in page.frames()


def test_a_label_filters_and_stays_text(page):
    for key, value in (("service", "first"), ("note", MARKUP)):
        Select(page.find("#agent-key")).select_by_value(key)
        assert value in page.texts("#agent-values option")
        page.find("#agent-value").send_keys(value)
        page.click("Filter")
    assert {"spin_first", "spin_second"} & page.frames() == {"spin_first"}
    assert page.texts("#agent-conditions button") == ["service=first ×", f"note={MARKUP} ×"]
    assert page.texts("img") == []
    page.click("service=first ×")
    assert "spin_second" in page.frames()


def test_findings_are_those_of_the_range(page, history):
    for stretch in (history.early, history.late):
        page.drag(*stretch)
        query = urllib.parse.urlsplit(page.download_path("pprof")).query
        expected = json.loads(history.agent.text(f"/explain?{query}"))
        texts = [finding["text"] for finding in expected["findings"][:2]] or [expected["all_clear"]]
        assert page.texts(".findings span, .findings.clear li") == texts


def test_a_finding_leads_to_its_event_filter_and_frame(driver, history):
    """Which findings there are depends on the machine's load, so the route's answer is made up here."""
    page = AgentPage(driver, f"{history.agent.url}/#event=offcpu&where=process=first&where=process=second")
    evidence = dict(event="cpu", measure=None, where=["process=second"], frame="spin_second")
    page.run("""const [answer] = arguments, real = fetch;
        window.fetch = async (url, options) => {
            if (url.pathname !== "/explain") return real(url, options);
            window.asked = url.searchParams.getAll("where");
            return Response.json(answer);
        }""", dict(findings=[dict(kind="cpu", text=MARKUP, evidence=evidence)], all_clear=None, caveat=None))
    page.click("Refresh")
    assert page.run("return asked") == ["process=first", "process=second"]
    assert page.texts(".findings span") == [MARKUP]
    page.find(".findings a").click()
    page.loaded()
    assert page.text(".status strong") == "spin_second"
    assert page.texts("#agent-conditions button") == ["process=second ×"]
    assert parse_folded(history.agent.text(page.download_path("folded"))).processes() == {"second"}
    driver.back()
    wait_until(lambda: len(page.texts("#agent-conditions button")) == 2)
    assert page.errors() == []


def test_two_ranges_are_compared(page, history):
    page.drag(*history.early)
    page.click("Compare")
    page.drag(*history.late)
    assert page.text("#agent-status").startswith("Comparing")
    page.frames()
    rows = {cell: row for row in page.rows("#agent-viewer") for cell in row}
    assert any(cell.startswith("-") for cell in rows["spin_first"])
    assert any(cell.startswith("+") for cell in rows["spin_second"])
    lines = history.agent.text(page.download_path("folded")).splitlines()
    assert {line.split()[-1] for line in lines if "spin_first" in line} == {"0"}
