"""The findings above the graph, and the graph of `lock` that they lead to."""

import json
import re

import pytest
from pytest import approx

from harness import hearth, synthetic
from harness.browser import Page
from harness.synthetic import MS, cpu, sample

LOCK_COLOR = (0xF5, 0xB9, 0x3B)
POST = "shop.Server.handle_[j];shop.Ledger.post_[j];ObjectMonitor::enter_[c];futex_wait_[k];schedule_[k]"
HOLDER = "[monitor of Ledger];--;auditor;shop.Auditor.run_[j];shop.Ledger.audit_[j];[holder slept]"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """For two seconds a thread of one program waits for a lock. For two more, another program computes."""
    poster = dict(process="java", pid=7, thread="poster", tid=8)
    job = dict(process="cron", pid=9, thread="cron", tid=9)
    waiting = [each for window in (0, 1) for each in [
        sample("offcpu", POST, 10, 900 * MS, window=window, state="interruptible", **poster),
        sample("lock", f"{POST};{HOLDER}", 10, 900 * MS, window=window, **poster),
        cpu("shop.Server.handle_[j]", 2, window, **poster)]]
    computing = [cpu(stack, count, window, **job) for window in (2, 3)
                 for stack, count in [("main;nightly;crunch", 60), ("main;hourly;crunch", 35), ("main", 3)]]
    return synthetic.write_recording(tmp_path_factory.mktemp("findings") / "in.pb.gz", waiting + computing)


def explained(recording, *options):
    findings = json.loads(hearth("explain", recording, "--json", *options).stdout)
    return [finding["text"] for finding in findings]


def follow(page, kind):
    link = page.find(f".findings li:nth-child({page.texts('.findings b').index(kind) + 1}) a")
    fragment = link.get_attribute("href").split("#")[1]
    link.click()
    return fragment


@pytest.mark.parametrize("options, kinds", [([], {"lock", "cpu"}), (["--where", "process=cron"], {"cpu"}),
                                            (["--to", "2s"], {"lock"})])
def test_findings_are_those_of_explain_under_the_same_filter(show, recording, options, kinds):
    page = show("a.html", "report", recording, *options)
    assert page.texts(".findings span") == explained(recording, *options)
    assert set(page.texts(".findings b")) == kinds
    assert page.find(".findings").rect["height"] < 70


@pytest.mark.parametrize("options", [[], ["--signatures", "--lines", "--reverse", "--threads"]])
def test_a_link_leads_to_its_event_and_frame_from_any_view(show, recording, tmp_path, options):
    page = show("a.html", "report", recording, *options, fragment="from=2&where.thread=cron&view=table")
    assert page.text(".findings div .note") == "of the whole page"
    fragment = follow(page, "lock")
    for shown in (lambda: page, lambda: Page(page.driver, tmp_path / "a.html", fragment)):
        assert shown().texts("nav [aria-selected=true], .total") == ["lock", "1.80 s"]
        assert page.text(".status strong").startswith("[monitor of Ledger]")


def test_a_frame_with_several_callers_is_shown_under_all_of_them(show, recording):
    page = show("a.html", "report", recording)
    follow(page, "cpu")
    assert page.share("main") == 1 and page.share("hourly") == approx(35 / 98)
    assert page.text(".matched") == "96.94% matched in the zoom"
    assert page.address()["where.process"] == "cron"


def test_nothing_alarming_when_nothing_stands_out(show, recording, tmp_path):
    page = show("a.html", "report", synthetic.write_recording(tmp_path / "in", [cpu("main", 1, window=9)]))
    assert page.text(".findings.clear li").startswith("Nothing stands out") and not page.texts(".findings a")
    page.click("More")
    assert "offcpu" in page.text(".findings .note")
    assert show("diff.html", "diff", recording, recording).texts(".findings") == []


def test_hostile_names_in_a_finding_stay_text(show, tmp_path):
    name = synthetic.HOSTILE_NAMES[0]
    samples = [cpu(["main", name], 99, window, process=name, pid=1, thread=name, tid=1) for window in (0, 1)]
    page = show("a.html", "report", synthetic.write_recording(tmp_path / "in", samples))
    assert name in page.text(".findings span")
    follow(page, "cpu")
    assert page.text(".status strong") == name and page.run("return window.injected") is None


def test_lock_opens_where_the_lock_and_its_holder_are(show, tmp_path):
    callers = ";".join(f"f{level}" for level in range(80))
    deep = synthetic.write_recording(tmp_path / "in", [sample("lock", f"{callers};{HOLDER}", 1, MS)])
    page = show("a.html", "report", deep)
    assert page.hover("[monitor of Ledger]") and page.hover("shop.Ledger.audit") and page.hover("f79")


@pytest.mark.parametrize("event, thread", [("lock", "[mutex];--;{}"), ("wakeup", "--;[java];[thread {}]")])
def test_a_pool_is_one_holder_or_waker_until_split_by_thread(show, tmp_path, event, thread):
    def stack(name):
        return [synthetic.Frame(each, *synthetic.MARKER) for each in thread.format(name).split(";")]

    def frame(name):
        return stack(name)[-1].name

    page = show("a.html", "report", synthetic.write_recording(tmp_path / "in", [
        sample(event, ["post", *stack(name), "audit"], 1, MS) for name in ("exec-1", "exec-2", "lone-1")]))
    for _ in ("upright", "reversed"):
        assert (page.share(frame("exec-*")), page.share(frame("lone-1"))) == approx((2 / 3, 1 / 3))
        page.press("r")
    page.press("h")
    assert page.share(frame("exec-2")) == approx(1 / 3)


@pytest.mark.parametrize("options", [[], ["--reverse"]])
def test_lock_tells_the_waiter_the_lock_and_the_holder_apart(show, recording, options):
    page = show("a.html", "report", recording, "-e", "lock", *options)
    assert page.texts(".legend span")[-2:] == ["lock", "holder"]
    svg = hearth("report", recording, "-e", "lock", "--format", "svg", *options).stdout
    sides = {"shop.Ledger.post": "waiter, Java", "[monitor of Ledger]": "lock",
             "shop.Ledger.audit": "holder, Java"}
    for name, side in sides.items():
        page.hover(name)
        assert page.text(".tooltip .kind") == side
        assert (page.color(name) == LOCK_COLOR) == (side == "lock")
        assert bytes(page.color(name)).hex() == re.search(re.escape(name) + r' \(.*?fill="#(\w+)"', svg)[1]
