"""The page's history, address, search and table: what is shown is what they say."""

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness import hearth, synthetic, wait_until
from harness.browser import Page
from harness.synthetic import MS, sample


@pytest.fixture
def page(show, shop):
    return show("shop.html", "report", shop)


@pytest.fixture
def folded(show, tmp_path):
    """folded(TEXT, *OPTIONS) opens the page of folded text."""
    def write_and_open(text, *options, **others):
        (tmp_path / "in").write_text(text)
        return show("in.html", "report", tmp_path / "in", *options, **others)

    return write_and_open


def focused(page):
    return page.run("return document.activeElement.textContent")


def test_back_undoes_a_search_and_keeps_the_zoom(page):
    page.click_frame("shop.Server.handle")
    zoomed = page.address()
    page.press("/", "json", Keys.ENTER, "/", "cache")
    assert page.address() == zoomed | {"search": "cache"}
    page.back()
    assert page.text(".matched") == "71.43% matched in the zoom"
    page.back()
    assert page.address() == zoomed and page.share("shop.Server.handle") == 1 and page.text(".matched") == ""
    page.forward()
    assert page.find("input").get_attribute("value") == "json"


def test_back_undoes_a_search_on_a_fresh_page(page):
    page.press("/", "json")
    assert page.address() == {"search": "json"}
    page.back()
    assert page.text(".total") == "100 samples" and page.find("input").get_attribute("value") == ""


def test_a_search_that_is_typed_again_is_no_step(page):
    for _ in range(3):
        page.press("/", "json", Keys.ENTER)
        assert page.address() == {"search": "json"}
    page.press("r")
    assert page.address() == {"search": "json", "reverse": "1"}
    page.reload()
    searched = {"search": "json"}
    for travel, address in [(page.back, searched), (page.back, {}), (page.forward, searched),
                            (page.forward, searched | {"reverse": "1"})]:
        travel()
        assert page.address() == address and page.text(".total") == "100 samples"


def test_the_table_says_whether_it_is_of_the_zoom(page):
    page.click_frame("shop.Cache.fill")
    page.click("Table")
    assert "all stacks, not only of the zoom toshop.Cache.fill(10 samples)" in page.text(".coverage")
    assert page.rows(".frames")[0] == ["50 50.00%", "50 50.00%", "shop.Json.parse"]
    page.click("Only the zoom")
    assert page.rows(".frames")[0] == ["10 100.00%", "10 100.00%", "shop.Json.parse"]
    assert len(page.rows(".frames")) == 4
    page.click("shop.Json.parse")
    assert page.rows(".callers") == [["10 100.00%", "shop.Cache.fill"]]
    page.click("Show in graph")
    assert page.share("shop.Cache.fill") == 1 and page.text(".matched") == "100.00% matched in the zoom"


def test_show_in_graph_leaves_a_zoom_that_lacks_the_frame(page):
    page.click_frame("shop.Server.handle")
    for button in ("Table", "shop.Main.load", "Show in graph"):
        page.click(button)
    assert page.share("shop.Main.load") == approx(0.2) and page.text(".matched") == "20.00% matched"
    assert "zoom" not in page.address()


def test_show_in_graph_finds_a_frame_that_is_thin_or_far_up(folded):
    trunk = ";".join(f"f{level}" for level in range(100))
    page = folded(f"{trunk};high 50000\nmain;low 50000\nmain;thin 1\n")
    for name in ("high", "thin"):
        for button in ("Table", name, "Show in graph"):
            page.click(button)
        assert page.hover(name)
        page.press("/", Keys.ESCAPE)


def test_a_zoom_in_a_reversed_graph_outlasts_the_table(page):
    page.press("r")
    page.click_frame("shop.Json.parse")
    page.press("t", "t")
    assert page.share("shop.Json.parse") == 1


def test_no_call_crosses_from_the_sleeper_to_the_waker(show, tmp_path):
    path = synthetic.write_recording(tmp_path / "in.pb.gz", [
        sample("wakeup", "run;take;park;--;java;[thread feeder];run;put;unpark", 1, 30 * MS),
        sample("wakeup", "run;sleep;--;[interrupt];tick", 1, 10 * MS)])
    page = show("a.html", "report", path, fragment="view=table&frame=run")
    assert page.rows(".callees[data-side=sleeper]") == [["30.0 ms 75.00%", "take"],
                                                        ["10.0 ms 25.00%", "sleep"]]
    assert page.rows(".callees[data-side=waker]") == [["30.0 ms 100.00%", "put"]]
    page.click("park")
    assert page.texts(".calls h3") == ["Callers in the sleeper", "Callees in the sleeper"]
    assert page.rows(".callees") == []


@pytest.mark.parametrize("name", ["in.html", "in.svg"])
def test_search_takes_escapes_and_pasted_names(show, tmp_path, name):
    (tmp_path / "in").write_text("Shop.Cart.add 10\nShop$Ledger.post 20\nv::operator[](int) 30\nrest 40\n")
    page = show(name, "report", tmp_path / "in")
    for search, verdict in [(r"shop\.\S+", "10.00%"), ("Shop$Ledger.post", "20.00%"),
                            ("operator[](", "30.00%"), ("SHOP", "No match"), ("rest(", "Bad pattern")]:
        page.run("location.hash = new URLSearchParams({search: arguments[0]})", search)
        wait_until(lambda verdict=verdict: verdict in page.text(".matched, #matched"), f"{search}: {verdict}")


# The second pair has one FNV-1a hash.
@pytest.mark.parametrize("names", [("処理A", "計算A"), ("costarring", "liquid")])
def test_a_link_opens_its_own_frame(folded, tmp_path, names):
    for name, other in (names, names[::-1]):
        page = folded("".join(f"main;{each} 1\n" for each in names))
        page.click_frame(name)
        page = Page(page.driver, tmp_path / "in.html", f"zoom={page.address()['zoom']}")
        assert page.share(name) == 1 and page.box(other) is None


def test_the_table_has_arrow_keys(page):
    page.press("t", Keys.ARROW_DOWN)
    names = [row[-1] for row in page.rows(".frames")]
    assert focused(page) == names[0] == "shop.Json.parse"
    for key, index in [(Keys.ARROW_DOWN, 1), (Keys.END, -1), (Keys.ARROW_UP, -2), (Keys.HOME, 0)]:
        page.press(key)
        assert focused(page) == names[index]
    page.press(Keys.ENTER, Keys.ARROW_RIGHT, Keys.ARROW_DOWN)
    assert focused(page) == "shop.Cache.fill"
    page.press(Keys.ENTER)
    assert page.text(".calls h2") == "shop.Cache.fill" and focused(page) == "shop.Server.handle"
    page.press(Keys.ARROW_LEFT)
    assert focused(page) == "shop.Cache.fill"
    assert page.texts(".frames tbody [tabindex='0']") == ["shop.Cache.fill"]


def test_a_zoom_that_is_not_shown_leaves_the_address(page, tmp_path):
    page.click_frame("shop.Server.handle")
    zoom = page.address()["zoom"]
    page.click("Threads")
    assert page.address() == {"threads": "1"}
    page.back()
    assert page.share("shop.Server.handle") == 1
    assert Page(page.driver, tmp_path / "shop.html", f"threads=1&zoom={zoom}").address() == {"threads": "1"}


def test_only_the_left_button_chooses_a_range(page):
    strip = page.find(".plot canvas").rect
    page.run("addEventListener('contextmenu', event => event.preventDefault())")
    for action in ("mousePressed", "mouseReleased"):
        page.mouse(action, strip["x"] + 20, strip["y"] + 10, "right")
    assert page.address() == {} and page.text(".total") == "100 samples"


def test_a_filter_does_not_follow_to_an_event_without_its_label(show, tmp_path):
    path = synthetic.write_recording(tmp_path / "in.pb.gz", [
        sample("offcpu", "read", 1, 3 * MS, state="uninterruptible", thread="a"),
        sample("offcpu", "poll", 1, 4 * MS, state="interruptible", thread="b"),
        sample("wakeup", "read;--;[interrupt]", 1, 3 * MS, thread="a"),
        sample("wakeup", "poll;--;[interrupt]", 1, 4 * MS, thread="b")])
    page = show("a.html", "report", path, fragment="where.thread=a")
    Select(page.find("select[aria-label=state]")).select_by_value("uninterruptible")
    page.click("wakeup")
    assert page.text(".total") == "3.00 ms" and page.address() == {"event": "wakeup", "where.thread": "a"}


def test_halves_round_as_on_the_command_line(show, tmp_path):
    path = synthetic.write_recording(tmp_path / "in.pb.gz", [
        sample("offcpu", "a", 1, 1125 * MS), sample("offcpu", "b", 1, 34875 * MS)])
    page = show("a.html", "report", path)
    assert page.hover("a").startswith("1.12 s · 3.12% of all")
    assert "a (1.12 s, 3.12%)" in hearth("report", path, "--format", "svg").stdout
    assert '"self_percent": 3.12,' in hearth("report", path, "--json").stdout


def test_a_woken_goroutine_is_not_idle(show, tmp_path):
    stack = "java.util.concurrent.ThreadPoolExecutor.getTask_[j]"
    path = synthetic.write_recording(tmp_path / "in.pb.gz", [
        sample("offcpu", stack, 1, 3 * MS, state="runnable"),
        sample("offcpu", stack, 1, 4 * MS, state="waiting")])
    assert show("a.html", "report", path, fragment="noidle=1").text(".total") == "3.00 ms"
    assert hearth("report", path, "--hide-idle").stdout.endswith(" 3000\n")
