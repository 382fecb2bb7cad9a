"""The SVG flame graph in Chromium. The figures are those of synthetic.write_shop."""

from pytest import approx

from harness import synthetic
from harness.browser import Page

FIND = """const group = [...document.querySelectorAll("#frames g")]
    .find(g => g.firstChild.textContent.startsWith(arguments[0] + " ("));"""


def box(page, name):
    return page.run(FIND + "return group.children[1].getBoundingClientRect().toJSON()", name)


def point(page, name, *actions):
    at = box(page, name)
    for action in actions:
        page.mouse(action, at["x"] + at["width"] / 2, at["y"] + at["height"] / 2)


def share(page, name):
    return approx(box(page, name)["width"] / box(page, "all")["width"], abs=0.002)


def test_hover_zoom_and_reset(show, shop, tmp_path):
    page = show("shop.svg", "report", shop, "--width", "600")
    assert share(page, "shop.Server.handle") == 0.7
    point(page, "shop.Server.handle", "mouseMoved")
    assert page.text("#details") == "shop.Server.handle (70 samples, 70.00%)"
    assert "shop.Cache.fill" not in page.texts("#frames text")

    point(page, "shop.Cache.fill", "mousePressed", "mouseReleased")
    assert share(page, "shop.Cache.fill") == 1 and share(page, "shop.Main.load") == 0
    assert "shop.Cache.fill" in page.texts("#frames text")

    page = Page(page.driver, tmp_path / "shop.svg", page.run("return location.hash.slice(1)"))
    assert share(page, "shop.Cache.fill") == 1
    page.find("#unzoom").click()
    assert share(page, "shop.Main.load") == 0.2


def test_search_counts_a_stack_once(show, shop):
    page = show("shop.svg", "report", shop, "--inverted")
    page.find("#search").click()
    page.driver.switch_to.alert.send_keys("json|cache")
    page.driver.switch_to.alert.accept()
    assert page.text("#matched") == "Matched: 50.00%"
    assert len(page.texts(".match")) == 3
    page.find("#search").click()
    assert page.texts(".match") == []


def test_the_matched_share_is_of_the_zoom_and_back_undoes_that(show, shop):
    page = show("shop.svg", "report", shop, fragment="search=json")
    point(page, "shop.Server.handle", "mousePressed", "mouseReleased")
    assert page.text("#matched") == "Matched: 71.43% of the zoom"
    point(page, "write", "mousePressed", "mouseReleased")
    assert page.text("#matched") == "No match in the zoom"
    page.back()
    page.back()
    assert page.text("#matched") == "Matched: 50.00%" and share(page, "shop.Main.load") == 0.2


def test_a_share_that_may_lack_narrow_frames_says_so(show, shop):
    page = show("shop.svg", "report", shop, "--minwidth", "12%", fragment="search=json")
    assert page.text("#matched") == "Matched: at least 40.00%"


def test_a_count_name_is_no_part_of_a_frames_name(show, shop):
    page = show("a.svg", "report", shop, "--countname", "time (ms)", fragment="search=handle$")
    assert page.text("#matched") == "Matched: 70.00%"


def test_hostile_names_stay_text(show, tmp_path):
    recording = synthetic.write_hostile(tmp_path / "hostile.pb.gz")
    page = show("a.svg", "report", recording, "--title", synthetic.HOSTILE_NAMES[0], "--countname", "<b>")
    for name in synthetic.HOSTILE_NAMES_SHOWN:
        assert share(page, name.replace("\uffff", "\\uffff")) == 1 / 8
    point(page, synthetic.HOSTILE_NAMES[1], "mouseMoved", "mousePressed", "mouseReleased")
    assert page.text("#details") == synthetic.HOSTILE_NAMES[1] + " (1 <b>, 12.50%)"
    assert page.text("#title") == synthetic.HOSTILE_NAMES[0]
    assert page.run("return [window.injected, document.querySelectorAll('script, img').length]") == [None, 1]
