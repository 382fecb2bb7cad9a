"""The agent's page shows the figures that its downloads hold and `hearth query` gives, or says why not."""

import datetime
import json
import re

import pytest
from agreement import check

from harness import hearth, stores
from harness.agent_page import AgentPage
from harness.agents import Serve
from harness.browser import Page
from harness.stores import DOWN, NO_OFFCPU, QUIET, ROLLED_UP, SPIKE, START, unix_ms


def local(*seconds):
    return [str(datetime.datetime.fromtimestamp(START + each)) for each in seconds]


def during(stretch, name="range"):
    return "{}={}-{}".format(name, *unix_ms(*stretch))


def test_there_is_one_filter_and_one_chooser_of_events_and_downloads_follow_both(browse, served, tmp_path):
    page = browse(during(SPIKE))
    assert page.texts("#agent-viewer :is(select, [role=tab])") == []
    assert check(page, served, tmp_path).total == "602 samples"
    page.filter("thread", "http-exec-2")
    assert check(page, served, tmp_path).total == "323 samples"
    page.click("offcpu")
    assert check(page, served, tmp_path).total == "2.11 s"
    svg = served.text(page.download_path("svg"))
    assert "--where thread=http-exec-2" in svg and " to ".join(local(*SPIKE)) in svg


def test_downloads_leave_out_what_the_graph_hides(browse, served, tmp_path):
    page = browse(f"event=offcpu&{during(QUIET)}")
    for switch, frame in (("Hide idle", "java.util.concurrent.ThreadPoolExecutor.getTask"),
                          ("Hide kernel", "schedule"), ("Hide native", "Parker::park")):
        assert frame in page.frames()
        page.click(switch)
        seen = check(page, served, tmp_path)
        assert seen.names and frame not in seen.names
    (tmp_path / "saved.html").write_text(served.text(page.download_path("html")))
    saved = Page(page.driver, tmp_path / "saved.html", "view=table")
    assert (saved.text(".total"), saved.texts(".frames td.name")) == (seen.total, seen.names)


def test_a_switch_stays_in_sight_while_it_hides_frames(browse, served, tmp_path):
    page = browse("event=cpu&view.nonative=1&view.noidle=1&where=thread=main")
    assert {"Hide native", "Hide idle"} <= set(check(page, served, tmp_path).pressed)


def test_a_link_cannot_choose_behind_the_back_of_the_controls(browse, served, tmp_path):
    page = browse("event=cpu&view.event=offcpu&view.where.thread=http-exec-2&view.from=9&view.measure=bytes")
    seen = check(page, served, tmp_path)
    assert (seen.event, seen.conditions) == ("offcpu", ["thread=http-exec-2"])
    assert not [name for name in page.address() if name.startswith("view.")]


def test_half_a_comparison_shows_and_downloads_the_baseline(browse, served, tmp_path):
    page = browse(during(SPIKE))
    page.click("Compare")
    assert check(page, served, tmp_path).total == "602 samples"
    assert page.text("#agent-status").startswith("This is the baseline.")


def test_what_is_stored_later_changes_neither_a_link_nor_a_download(driver, tmp_path):
    store = stores.append(tmp_path / "store", range(0, 61, 10))
    with Serve("--store", store) as serve:
        serve.store = store
        page = AgentPage(driver, serve.url)
        links = {driver.current_url: check(page, serve, tmp_path)}
        page.go_to(local(30)[0], "now")
        seen = links[driver.current_url] = check(page, serve, tmp_path)
        assert seen.times == local(30, 60) and page.extent() == unix_ms(0, 60)
        stores.append(store, range(60, 101, 10))
        assert check(page, serve, tmp_path) == seen
        for link, earlier in links.items():
            assert check(AgentPage(driver, link), serve, tmp_path) == earlier
        page = AgentPage(driver, next(iter(links)))
        page.click("Refresh")
        assert page.times() == local(-800, 100)
        page.back()
        assert page.times() == local(-840, 60) and page.errors() == []


def test_a_range_that_begins_before_the_timeline_has_no_false_gap(browse):
    page = browse(f"span=1m&event=cpu&{during((780, 860))}")
    assert page.text("#agent-status").startswith("Showing 80 s. ") and page.texts(".agent-gap") == []


def test_the_gaps_that_are_stated_are_those_of_the_event(browse):
    page = browse(f"event=offcpu&{during((0, DOWN[0]))}")
    assert page.text("#agent-status").startswith("Showing 10 min, with gaps.")
    page.click("cpu")
    assert page.text("#agent-status").startswith("Showing 10 min. ")


def test_a_drag_snaps_to_windows_and_go_changes_nothing(browse, served, tmp_path):
    page = browse()
    page.drag(*unix_ms(723, 735.5))
    seen, address = check(page, served, tmp_path), page.address()
    assert seen.times == local(*SPIKE) and page.text("#agent-status").startswith("Showing 17 s.")
    page.click("Go")
    assert (check(page, served, tmp_path), page.address()) == (seen, address)


def test_windows_shorter_than_a_second_have_their_milliseconds_shown(driver, tmp_path):
    store = stores.write_short_windows(tmp_path / "store")
    with Serve("--store", store) as serve:
        serve.store = store
        page = AgentPage(driver, serve.url)
        page.drag(*unix_ms(1.25, 1.7))
        seen = check(page, serve, tmp_path)
        assert [time[-7:] for time in seen.times] == [":01.200", ":01.800"] and seen.total == "11 samples"


def test_rolled_up_history_is_never_shown_as_less_time_than_it_is(browse, served, tmp_path):
    page = browse()
    page.drag(*unix_ms(100, 115))
    whole = check(page, served, tmp_path)
    assert whole.times == local(*ROLLED_UP) and page.text("#agent-status").startswith("Showing 5 min.")
    page.go_to(*local(100, 115))
    assert check(page, served, tmp_path).total == whole.total
    assert page.notices()[0].endswith("as the store has nothing finer for that time.")
    assert re.fullmatch(r"Showing whole windows: \S+ to \S+, 5 min\.", page.text("#agent-status"))
    mark, track = page.rectangle("#agent-chosen"), page.rectangle("#agent-track")
    assert mark["width"] > track["width"] * 0.3
    page.click("Services")
    assert "Change" not in page.texts("#agent-costs th")


@pytest.mark.parametrize(("event", "stretch", "words"), [
    ("cpu", (100, 115), "nothing finer"),
    ("offcpu", (NO_OFFCPU[0], DOWN[0]), "only a part of that time: offcpu 66%"),
    ("runq", QUIET, "the figures of single stacks are estimates"),
    ("cpu", (QUIET[0], SPIKE[1]), "nothing was recorded for 120 s of that time"),
])
def test_the_notices_of_query_reach_the_page_and_the_routes(browse, served, event, stretch, words):
    start, end = (START + each for each in stretch)
    [notice] = hearth("query", "--store", served.store, "--from", start, "--to", end, "-e",
                      event).stderr.splitlines()
    assert words in notice
    for route in ("folded", "svg", "html", "pprof", "top", "grafana", "costs"):
        answer = served.get(f"/{route}?from={start}&to={end}&event={event}")
        assert notice.removeprefix("hearth: ") in json.loads(answer.headers["Hearth-Notices"]), route
    page = browse(f"event={event}&{during(stretch)}")
    assert words in page.notices()[0].lower()
    page.click("Services")
    assert words in " ".join(page.notices()).lower()


def test_a_notice_is_in_the_zone_of_the_controls(browse):
    page = browse(during((100, 115)))
    page.run("window.Date.prototype.getTimezoneOffset = () => -330")
    page.click("runq")
    assert (page.text("#agent-zone"), page.times()[0]) == ("UTC+05:30", "2023-11-15 03:31:40")
    assert page.notices()[0].startswith("Showing 2023-11-15 03:30:00 to 2023-11-15 03:35:00, as the store")


def test_time_in_which_the_agent_was_down_is_no_profile_and_no_baseline(browse, served, tmp_path):
    page = browse("event=cpu&where=service=shop")
    gap, track = page.rectangle(".agent-gap"), page.rectangle("#agent-track")
    assert gap["width"] / track["width"] == pytest.approx(120 / stores.END, abs=0.003)
    page.drag(*unix_ms(630, 690))
    assert check(page, served, tmp_path).message == "Nothing was recorded then."
    page.click("Compare")
    assert not page.is_enabled("#agent-compare") and "before" not in page.address()
    page = browse(f"event=cpu&{during((630, 690), 'before')}&{during(SPIKE)}")
    assert page.total() is None and page.message().startswith("Nothing was recorded for the baseline")
    page = browse(f"event=cpu&where=thread=gone&{during(QUIET, 'before')}&{during(SPIKE)}")
    assert page.message().startswith("No sample of the selection has those labels")
    assert all("status of 400" in error for error in page.errors())


def test_an_event_or_a_label_without_samples_is_no_graph_of_nothing(browse):
    for fragment, message in (
        (f"event=offcpu&{during(NO_OFFCPU)}", "The event offcpu was not recorded then."),
        ("event=lock", "The event lock was not recorded then."),
        ("event=tcp", "There is no sample of tcp in that time."),
        ("event=offcpu&where=service=cron", "No sample of offcpu has these labels in that time."),
    ):
        page = browse(fragment)
        assert (page.total(), page.message()) == (None, message)


def test_a_spike_is_compared_with_a_longer_quiet_time_by_the_second(browse, served, tmp_path):
    page = browse("event=cpu&view.view=table")
    page.drag(*unix_ms(*QUIET))
    page.click("Compare")
    page.drag(*unix_ms(*SPIKE))
    seen = check(page, served, tmp_path)
    ranges = [" to ".join(time[11:] for time in local(*stretch)) for stretch in (SPIKE, QUIET)]
    assert seen.sides == ["everything", ranges[0], "17 s", "everything", ranges[1], "180 s; scaled × 0.09444"]
    changes = {row[-1]: row[0] for row in page.rows("#agent-viewer .frames")}
    assert seen.names[0] == "shop.Prices.reload" and changes["shop.Prices.reload"].startswith("+2.55 s")
    assert changes["shop.Json.parse"].split()[0] == "0"
    page.click("Stop comparing")
    assert check(page, served, tmp_path).total == "602 samples"


def test_a_gap_does_not_thin_out_a_baseline(browse, served, tmp_path):
    page = browse(f"event=cpu&{during((540, 780), 'before')}&{during((800, 860))}")
    assert check(page, served, tmp_path).sides[-1] == "120 s; scaled × 0.5"
    page = browse(f"event=offcpu&{during((NO_OFFCPU[0], 460), 'before')}&{during((800, 860))}")
    assert check(page, served, tmp_path).sides[-1] == "60 s"
