"""The HTML page in Chromium. The figures are those of synthetic.write_shop."""

import re

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness import hearth, synthetic, wait_until
from harness.browser import Page


@pytest.fixture
def page(show, shop):
    return show("shop.html", "report", shop)


def test_opens_on_cpu_with_the_recordings_facts(page):
    assert page.text("h1") == "java -jar shop.jar"
    assert page.text(".title p") == "shop-1 · 2023-11-14 22:13:20 UTC · 4 s"
    assert page.texts("nav button") == ["cpu", "offcpu", "runq", "tcp-accept", "tcp-send", "cycles",
                                        "instructions", "wall", "tcp", "cpi"]
    assert page.texts(".summary > *") == ["100 samples", "90% whole stacks", "96.4% named frames", "0 lost"]
    assert page.texts(".legend span") == ["Java", "inlined", "interpreted", "native", "C++", "kernel"]
    assert page.share("shop.Server.handle") == approx(0.7)
    assert page.hover("shop.Server.handle") == "70 samples · 70.00% of all · self 5 samples"
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_zoom_is_shared_through_the_address_and_undone_by_back(page, tmp_path):
    page.click_frame("shop.Server.handle")
    assert page.share("shop.Json.parse") == approx(40 / 70)
    assert page.box("shop.Main.load") is None
    assert "57.14% of the zoom" in page.hover("shop.Json.parse")
    wait_until(lambda: page.run("return location.hash"))
    fragment = page.run("return location.hash.slice(1)")
    page.driver.back()
    wait_until(lambda: page.box("shop.Main.load"))

    shared = Page(page.driver, tmp_path / "shop.html", fragment)
    assert shared.share("shop.Server.handle") == 1
    shared.click("Reset zoom")
    assert shared.share("shop.Server.handle") == approx(0.7)


def test_search_counts_a_stack_once(page):
    plain = page.color("shop.Json.parse")
    page.press("/", "json|cache")
    assert page.text(".matched") == "50.00% matched"
    assert page.color("shop.Json.parse") == page.color("shop.Cache.fill") != plain
    page.press("(")
    assert page.text(".matched") == "Bad pattern"
    page.press(Keys.ESCAPE)
    assert page.color("shop.Json.parse") == plain


def test_tabs_and_measures(page):
    page.click("time")
    assert page.text(".total") == "1.00 s"
    page.click("offcpu")
    assert page.hover("shop.Cache.lock").startswith("900 ms · 23.08% of all")
    page.click("count")
    assert page.text(".total") == "8 waits"
    page.click("wall")
    assert page.hover("shop.Server.handle").startswith("1.70 s · 34.00% of all")
    page.click("Hide idle")
    assert page.text(".total") == "2.00 s"
    page.click("tcp")
    assert (page.share("[send]"), page.share("[accept]")) == approx((0.8, 0.2))
    assert page.text(".summary .poor") == "3 lost"


def test_cpi_colours(page):
    page.click("cpi")
    assert page.hover("compute").endswith("CPI 0.25") and page.hover("chase").endswith("CPI 4.00")
    assert page.hover("rare").endswith("too few samples for a CPI")
    red, blue, grey = map(page.color, ["compute", "chase", "rare"])
    assert red[0] > red[2] + 100 and blue[2] > blue[0] + 100 and max(grey) - min(grey) < 10


def test_reverse_and_icicle(page):
    assert page.box("all")["y"] > page.box("java")["y"]
    page.click("Icicle")
    assert page.box("all")["y"] < page.box("java")["y"]
    page.click("Reverse")
    assert page.share("shop.Json.parse") == approx(0.5)
    assert page.box("shop.Json.parse")["y"] == page.box("vfs_write")["y"] < page.box("write")["y"]


def test_table_sorts_and_shows_callers_and_callees(page):
    page.click("Reverse")
    page.click("Table")
    assert page.rows(".frames")[0] == ["50 50.00%", "50 50.00%", "shop.Json.parse"]
    page.click("Total")
    assert [row[2] for row in page.rows(".frames")[:2]] == ["start_thread", "shop.Server.handle"]
    page.click("Frame")
    names = [row[2] for row in page.rows(".frames")]
    assert names == sorted(names)
    page.click("shop.Json.parse")
    assert page.rows(".callers") == [["40 80.00%", "shop.Server.handle"], ["10 20.00%", "shop.Cache.fill"]]
    page.click("Graph")
    page.click_frame("shop.Server.handle", "right")
    assert page.rows(".callees") == [["40 57.14%", "shop.Json.parse"], ["15 21.43%", "write"],
                                     ["10 14.29%", "shop.Cache.fill"]]
    page.click("Show in graph")
    assert page.text(".matched") == "70.00% matched"


def test_filters_by_process_and_thread(page):
    def choose(label, value):
        Select(page.find(f"select[aria-label={label}]")).select_by_value(value)
        return page.text(".total")

    assert choose("process", "cron") == "10 samples"
    assert choose("thread", "worker-2") == "0 samples" and page.find(".graph .empty").is_displayed()
    assert choose("process", "") == "20 samples"
    assert choose("thread", "worker-*") == "70 samples"
    page.click("Threads")
    assert page.share("worker-1") == approx(50 / 70)


def test_hiding_frames_keeps_their_samples(page):
    page.click("Hide kernel")
    assert page.box("vfs_write") is None and page.hover("write").endswith("self 15 samples")
    page.click("Hide native")
    assert page.box("write") is None and page.hover("shop.Server.handle").endswith("self 20 samples")
    assert page.text(".total") == "100 samples"


def test_dragging_over_the_time_strip(page):
    strip = page.find(".plot canvas").rect
    for action, share in [("mousePressed", 0.01), ("mouseMoved", 0.2), ("mouseReleased", 0.45)]:
        page.mouse(action, strip["x"] + share * strip["width"], strip["y"] + 10)
    assert (page.text(".total"), page.text(".caption strong")) == ("50 samples", "0 s – 2 s")
    assert page.share("shop.Main.load") == approx(0.4)
    page.find(".plot canvas").send_keys(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    wait_until(lambda: page.run("return location.hash") == "#from=2")
    assert page.text(".total") == "50 samples"
    assert page.box("shop.Main.load") is None
    page.click("Whole time")
    assert page.text(".total") == "100 samples"


def test_keyboard(page):
    page.press(*[Keys.ARROW_UP] * 4)
    assert page.text(".status strong") == "shop.Server.handle"
    page.press(Keys.ARROW_LEFT, Keys.ENTER)
    assert page.share("shop.Main.load") == 1
    page.press(Keys.ESCAPE, "/", "vfs", Keys.ENTER, "c")
    assert page.rows(".callers") == [["15 100.00%", "write"]]
    page.press("2", "m")
    assert page.text(".total") == "8 waits"
    page.press("?")
    assert page.find("dialog").is_displayed()


def test_a_zoom_keeps_the_focus_and_moves_nothing_else(page):
    def places():
        return [page.box("all"), *(page.find(part).rect for part in ("input", ".unzoom", "footer"))]

    before = places()
    page.press(*[Keys.ARROW_UP] * 4, Keys.ARROW_LEFT, Keys.ENTER)
    assert page.share("shop.Main.load") == 1 and places() == before
    assert page.driver.switch_to.active_element == page.find(".graph")
    assert page.text(".status strong") == "shop.Main.load"
    for control in (page.find("select[aria-label=thread]"), page.find(".unzoom")):
        page.run("arguments[0].focus(); viewer.graph.zoomTo(viewer.graph.levels[1][0])", control)
        assert page.driver.switch_to.active_element == control
    page.press(Keys.ENTER)
    assert page.share("shop.Main.load") == approx(0.2) and page.driver.switch_to.active_element == control


def test_a_match_thinner_than_a_pixel_shows(show, tmp_path):
    (tmp_path / "in").write_text("a 1000\nneedle 1\nz 1000\n")
    page = show("a.html", "report", tmp_path / "in", fragment="search=needle")
    assert page.box("needle")["width"] < 1
    assert page.run("""
        const canvas = document.querySelector(".graph canvas");
        return new Uint32Array(canvas.getContext("2d").getImageData(0, 1, canvas.width, 1).data.buffer)
            .filter(pixel => pixel === 0xfff079e8).length""") == 1


def test_theme_follows_the_system_until_it_is_switched(page):
    def brightness():
        return int(re.search(r"\d+", page.run("return getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() > 200
    page.driver.set_dark(True)
    assert brightness() < 50
    page.click("Theme")
    assert brightness() > 200


def test_view_options_become_the_first_view(show, shop):
    page = show("a.html", "report", shop, "-e", "offcpu", "--measure", "count", "--threads", "--inverted",
                "--hide-idle", "--signatures", "--title", "Waits")
    assert (page.text("h1"), page.text(".total")) == ("Waits", "6 waits")
    assert page.box("all")["y"] < page.box("worker-2")["y"] < page.box("shop.Cache.lock(int)")["y"]


def test_colours_are_those_of_the_svg(page, shop):
    svg = hearth("report", shop, "--format", "svg").stdout
    for name in ["shop.Server.handle", "shop.Main.load", "vfs_write"]:
        fill = re.search(re.escape(name) + r' \(.*?fill="#(\w+)"', svg)[1]
        assert page.color(name) == tuple(bytes.fromhex(fill))


def test_a_method_has_the_colour_of_its_larger_part(show, tmp_path):
    (tmp_path / "in").write_text("f_[j];a 3\nf_[i];b 2\nf_[i];c 2\ng_[i];f_[i] 1\n")
    page = show("a.html", "report", tmp_path / "in")
    assert page.hover("f").startswith("7 samples") and page.text(".tooltip .kind") == "inlined"
    svg = hearth("report", tmp_path / "in", "--format", "svg").stdout
    assert set(re.findall(r'>f \(.*?fill="#(\w+)"', svg)) == {bytes(page.color("f")).hex()}


def test_a_nonsense_fragment_does_no_harm(show, shop):
    fragment = "event=x&measure=y&zoom=9-z&colors=constructor&sort=q&frame=w"
    page = show("a.html", "report", shop, fragment=fragment)
    assert page.share("shop.Server.handle") == approx(0.7)


def test_a_stack_deeper_than_any_canvas_scrolls(show, tmp_path):
    (tmp_path / "deep").write_text(";".join(f"f{level}" for level in range(5000)) + " 1\n")
    page = show("deep.html", "report", tmp_path / "deep")
    assert page.hover("f0").startswith("1 sample ·")
    assert re.fullmatch(r"↑ 49\d\d more levels", page.text(".beyond"))
    page.press("/", "f4999", Keys.ENTER)
    assert page.hover("f4999").endswith("self 1 sample")
    wait_until(lambda: page.color("f4999") == (0xE8, 0x79, 0xF0))
    assert not page.find(".beyond").is_displayed()


def test_difference(show, tmp_path):
    (tmp_path / "before").write_text("main;gone 10\nmain;same 20\nmain;grew 20\n")
    (tmp_path / "after").write_text("main;new 20\nmain;same 20\nmain;grew 60\n")
    page = show("diff.html", "diff", tmp_path / "before", tmp_path / "after")
    assert page.text(".total") == "50 samples → 100 samples"
    assert page.hover("gone").endswith("before 10 samples · -10 (vanished)")
    assert page.hover("grew").endswith("+40 (+200.00%)") and page.hover("new").endswith("(new)")
    assert page.color("gone")[2] > page.color("gone")[0] and page.color("grew")[0] > page.color("grew")[2]
    page.click("Table")
    assert [(row[0], row[-1]) for row in page.rows(".frames")[:3]] == [("+40", "grew"), ("+20", "new"),
                                                                       ("-10", "gone")]
    page.click("Normalize")
    assert page.text(".total") == "100 samples (scaled from 50) → 100 samples"
    assert {row[-1]: row[0] for row in page.rows(".frames")}["same"] == "-20"


def test_a_difference_has_the_quality_of_its_worse_side(show, shop, tmp_path):
    clean = synthetic.write_recording(tmp_path / "clean", [synthetic.sample("cpu", "main", 1, 1)],
                                      command="new")
    page = show("diff.html", "diff", shop, clean)
    assert page.texts(".summary span")[:2] == ["90% whole stacks", "96.4% named frames"]
    assert page.text("h1") == "Difference"
    inputs = [line.split(" · ")[:2] for line in page.texts(".title p")]
    assert inputs == [["Before: shop.pb.gz", "java -jar shop.jar"], ["After: clean", "new"]]


def test_a_difference_offers_only_the_measures_of_both(show, shop, tmp_path):
    (tmp_path / "before").write_text("main 5\n")
    page = show("diff.html", "diff", tmp_path / "before", shop, fragment="measure=time")
    assert page.text(".total") == "5 samples → 100 samples" and "time" not in page.texts("button")


def test_hostile_names_stay_text(show, tmp_path):
    recording = synthetic.write_hostile(tmp_path / "hostile.pb.gz")
    page = show("hostile.html", "report", recording, "--subtitle", synthetic.HOSTILE_NAMES[1])
    for name in synthetic.HOSTILE_NAMES_SHOWN:
        assert page.hover(name).startswith("1 sample ·")
    page.click("Table")
    assert {row[2] for row in page.rows(".frames")} == {"root", *synthetic.HOSTILE_NAMES_SHOWN}
    assert page.text("h1") == page.texts("nav button")[1] == synthetic.HOSTILE_NAMES[0]
    assert page.run("return window.injected") is None and len(page.texts("script, img")) == 3


def test_what_grows_steadily_stands_apart_from_what_is_held(show, tmp_path):
    levels = {"held": [3000] * 8, "leak": range(500, 4001, 500), "late": [0] * 6 + [1000] * 2,
              "cache": [500, 1000, 1500] + [2000] * 5}
    path = synthetic.write_recording(tmp_path / "heap.pb.gz", [
        synthetic.sample("inuse", f"main;{name}", 1, level, window=window)
        for name, series in levels.items() for window, level in enumerate(series)])
    page = show("heap.html", "report", path)
    assert page.share("leak") == approx(0.4)
    assert page.texts(".legend span") == ["held", "half of each", "grows steadily"]
    assert "100.00% from steady growth" in page.hover("leak")
    assert "40.00% from steady growth" in page.hover("main")
    assert page.color("held") == page.color("late") == page.color("cache") != page.color("leak")
    assert Page(page.driver, tmp_path / "heap.html", "to=2").share("leak") == approx(0.2)
