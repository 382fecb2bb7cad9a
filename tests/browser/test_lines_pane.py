"""The pane that gives the chosen frame's time by line."""

import json

import pytest

from harness import hearth, stores, wait_until
from harness.agent_page import AgentPage
from harness.agents import Serve
from harness.lines import MARKUP, write_lines, write_tree
from harness.synthetic import Frame, cpu, write_recording


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("lines") / "lines.pb.gz")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("tree"))


def totals(page):
    return {line: int(total.split()[0]) for total, line, _ in page.rows(".lines") if total}


def test_a_frame_leads_to_its_lines_and_back(show, recording, tree):
    page = show("a.html", "report", recording, "--source", tree)
    assert not page.find(".lines").is_displayed()
    page.click_frame("mix", "right")
    assert page.texts(".lines h3 span") == ["/build/7/native/mix.c", "text from native/mix.c"]
    assert page.rows(".lines")[:6] == [
        ["2 3.33%", "?", "line not known"], ["", "3", "// 3"], ["", "4", "// 4"],
        ["", "5", "int mix(int x) {"], ["50 83.33%", "6", "    x *= x;"], ["8 13.33%", "7", "    copy(&x);"]]
    assert page.texts(".lines .hottest .number") == ["6"]
    assert page.texts(".after-gap .number") == ["3", "17"]
    assert "of its 60 samples" in page.text(".lines .note") and "twice" in page.text(".lines .note")
    page.back()
    wait_until(lambda: not page.find(".lines").is_displayed())


@pytest.mark.parametrize("fragment, options", [
    ("reverse=1&nokernel=1&threads=1", []), ("where.thread=b", ["--where", "thread=b"]),
    ("from=0&to=1", ["--to", "1s"]), ("event=wakeup&measure=count", ["-e", "wakeup", "--measure", "count"])])
def test_the_figures_are_those_of_the_command_line(show, recording, fragment, options):
    page = show("a.html", "report", recording, fragment=f"view=table&frame=mix&{fragment}")
    rows = json.loads(hearth("report", recording, "--format", "source", "--function", "mix", "--json",
                             *options).stdout)
    assert rows and totals(page) == {str(row["line"] or "?"): row["total"] for row in rows}
    assert "--source DIR" in page.text(".lines .note") and len(page.rows(".lines")) == len(rows)


def test_source_stays_text_and_a_missing_file_says_why(show, recording, tree):
    page = show("a.html", "report", recording, "--source", tree / "src",
                fragment="view=table&frame=shop.Cart$Line.add")
    assert page.text(".lines .hottest .code").endswith(MARKUP) and not page.run("return window.injected")
    page.find("td.name [title='py::index']").click()
    assert page.texts(".lines h3 span") == ["/srv/app/views.py", "is in no folder of --source"]
    assert page.rows(".lines") == [["15 100.00%", "3", ""]]
    page.find("td.name [title='copy']").click()
    assert not page.find(".lines").is_displayed()


def test_a_difference_shows_both_sides_of_each_line(show, recording, tree, tmp_path):
    after = write_lines(tmp_path / "after.pb.gz", hot=4)
    page = show("a.html", "diff", recording, after, "--source", tree, fragment="view=table&frame=mix")
    assert page.texts(".lines .hottest td") == ["-36", "50", "14 58.33%", "6", "    x *= x;"]
    page.resize(900, 800)
    code, pane = (page.run("return document.querySelector(arguments[0]).getBoundingClientRect()", selector)
                  for selector in (".lines .hottest .code", ".listing"))
    assert pane["right"] - code["left"] > pane["width"] / 2


def test_a_long_function_opens_at_its_hottest_line(show, tmp_path):
    samples = [cpu([Frame("long", file="long.c", line=line)], 1 + (line == 200)) for line in range(1, 401)]
    page = show("a.html", "report", write_recording(tmp_path / "long.pb.gz", samples),
                fragment="view=table&frame=long")
    assert page.run("""
        const {x, y, height} = document.querySelector(".lines .hottest .number").getBoundingClientRect();
        return document.elementFromPoint(x + 2, y + height / 2).textContent""") == "200"
    assert len(page.rows(".lines")) == 300 and "without its 100 lightest lines" in page.text(".lines h3")


def test_a_served_page_has_the_pane_under_its_own_filter(driver, recording, tree, tmp_path):
    with Serve("--store", stores.write_from(tmp_path / "store", recording), "--source", tree) as serve:
        page = AgentPage(driver, serve.url)
        page.click("Table")
        page.find("td.name [title='mix']").click()
        assert totals(page) == {"?": 2, "6": 50, "7": 8, "20": 10}
        assert page.text(".lines .hottest .code") == "    x *= x;"
        page.filter("thread", "b")
        assert totals(page) == {"6": 10, "20": 10}
        page.resize(900, 800)
        assert 0 < page.rectangle(".lines")["height"] and page.rectangle(".lines")["bottom"] <= 800
        assert page.errors() == []
