"""The first view of a Java server, in a narrow window and in the dark."""

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys

from harness import hearth, synthetic, wait_until
from harness.synthetic import MS, START_UP, cpu, sample

LONG = "org.example.shop.checkout.DefaultTransactionalOrderProcessingServiceImplementation.reserveStock"
# Whether the elements are in the window with none of their text cut.
IS_WHOLE = """return [...document.querySelectorAll(arguments[0])].map(element => {
    const box = element.getBoundingClientRect();
    return box.width > 0 && box.top >= 0 && box.left >= 0 &&
        box.right <= innerWidth && box.bottom <= innerHeight &&
        (element instanceof SVGElement || element.scrollWidth <= element.clientWidth);
})"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """100 samples, a second of waiting for a lock and 18 of waiting for work."""
    serve = f"{START_UP};shop.Server.serve_[j]"
    return synthetic.write_recording(tmp_path_factory.mktemp("server") / "server.pb.gz", [
        cpu(f"{serve};{LONG}_[j]", 60, process="java"),
        cpu(f"{serve};JavaCalls::call_virtual;JavaCalls::call_helper;call_stub;shop.Hook.run_[0]", 29,
            process="java"),
        cpu(f"{serve};{';'.join(f'deep{level}' for level in range(90))}", 1, process="java"),
        cpu(START_UP, 10, process="java"),
        sample("offcpu", f"{serve};shop.Cache.lock_[j]", 1, 900 * MS, process="java"),
        sample("runq", serve, 1, 100 * MS, process="java"),
        sample("offcpu", f"{START_UP};java.util.concurrent.ThreadPoolExecutor.getTask_[j]", 1, 18000 * MS,
               process="java")])


def test_start_up_frames_are_folded_until_one_key_unfolds_them(show, server):
    page = show("a.html", "report", server)
    assert page.box("start_thread") is None and page.share("▸ start-up") == 1
    assert page.box("java")["y"] - page.box("shop.Server.serve")["y"] == 2 * page.box("java")["height"]
    assert page.text(".coverage span") == "Folded: start-up frames (up to 10 levels)."
    assert page.hover("java.lang.Thread.run").endswith("self 10 samples")
    assert page.share("call_stub") == approx(0.29)
    page.click_frame(LONG)
    page.press("u")
    assert page.box("▸ start-up") is None and page.share("start_thread") == page.share(LONG) == 1
    page.press("u")
    assert page.box("start_thread") is None and page.share(LONG) == 1
    assert "clone3;start_thread;" in hearth("report", server).stdout


def test_idle_threads_are_folded_and_still_counted(show, server):
    page = show("a.html", "report", server, "-e", "wall")
    assert page.text(".total") == "20.0 s" and page.share("▸ idle") == approx(0.1)
    assert "idle threads (18.0 s, 90.00% of all, drawn narrower)" in page.text(".coverage span")
    assert page.hover("shop.Cache.lock").startswith("900 ms · 4.50% of all")
    assert page.hover("java").startswith("2.00 s · 10.00% of all · without idle waits")
    page.click_frame("java")
    page.press("t")
    assert page.texts(".coverage span")[-1] == "(2.00 s, without idle waits)"
    page.press("t", Keys.ESCAPE)
    page.click_frame("▸ idle")
    assert page.share("java.util.concurrent.ThreadPoolExecutor.getTask") == approx(0.9)
    page.back()
    assert page.box("▸ idle")


def test_a_search_and_the_table_see_into_folds(show, server):
    page = show("a.html", "report", server, "-e", "wall")
    plain = page.color("▸ idle")
    page.press("/", "getTask", Keys.ENTER)
    assert page.text(".matched") == "90.00% matched"
    assert page.color("▸ idle") not in (plain, page.color("▸ start-up"))
    page.press(Keys.ESCAPE)
    for button in ("Table", "thread_native_entry", "Show in graph"):
        page.click(button)
    assert page.share("thread_native_entry") == 1


def test_names_keep_their_method_in_a_narrow_window(show, server, shop):
    page = show("a.html", "diff", shop, server, fragment="search=reserveStock")
    page.resize(900, 800)
    page.press("n")
    assert page.text(".status strong") == LONG and page.run(IS_WHOLE, ".status .method") == [True]
    page.press("t", Keys.ARROW_DOWN, Keys.ENTER)
    assert page.run(IS_WHOLE, ".frames .method") == [True]
    assert page.find(".frames td.name").rect["width"] > 300


def test_the_graph_keeps_the_method_of_a_long_name(show, server):
    page = show("a.html", "report", server)
    page.resize(500, 800)
    labels = page.run("""
        const labels = [];
        viewer.graph.painter.context.fillText = text => labels.push(text);
        viewer.graph.paint();
        return labels""")
    [label] = [label for label in labels if "Default" in label]
    assert label.startswith("Default") and label.endswith("…reserveStock")


def test_a_narrow_toolbar_has_tidy_rows_that_a_search_does_not_move(show, driver, tmp_path):
    def rows():
        """The top of the search field, and those of the controls."""
        first, *others = page.run("""return [...document.querySelectorAll("input, .controls > *")]
            .map(element => element.getBoundingClientRect().top)""")
        return first, set(others)

    work = "main;shop.Cart.add_[j];write;schedule_[k]"
    wait = "java.util.concurrent.ThreadPoolExecutor.getTask_[j]"
    path = synthetic.write_recording(tmp_path / "in.pb.gz", [
        sample(event, stack, 1, MS, thread=f"http-nio-8080-exec-{number}", **labels)
        for number, stack in enumerate([work, wait])
        for event, labels in [("cpu", {}), ("offcpu", {"state": ["interruptible", "stopped"][number]})]])
    driver.set_viewport(900, 800)
    page = show("a.html", "report", path)
    search, controls = rows()
    assert controls == {search}
    for event in ("cpu", "offcpu"):
        page.click(event)
        before = rows()
        assert len(before[1]) == 1
        page.click_frame("write")
        page.press("/", "write", Keys.ENTER)
        assert page.text(".matched") == "100.00% matched in the zoom" and rows() == before
        page.press(Keys.ESCAPE, Keys.ESCAPE)


@pytest.mark.parametrize("name, label", [
    (LONG, "DefaultTra…reserveStock"),
    ("org.example.Cart.add(String, long, boolean)", "Cart.add(String, long,…"),
    ("std::vector<shop::Order>::push_back", "std::vector<s…push_back"),
    ("net/http.(*connReader).backgroundRead", "net/http…backgroundRead"),
    ("a.B.aMethodWhoseNameAloneIsTooLong", "aMethodWhoseNameAloneI…"),
    ("a_function_of_the_compiler.isra.0", "a_function_of_th…isra.0")])
def test_an_svg_and_its_script_cut_a_name_alike(show, tmp_path, name, label):
    (tmp_path / "in").write_text(f"{name} 1\n")
    page = show("a.svg", "report", tmp_path / "in", "--width", "180")
    assert page.texts("#frames text") == ["all", label]
    box = page.find("#frames g + g rect").rect
    for action in ("mousePressed", "mouseReleased"):
        page.mouse(action, box["x"] + 20, box["y"] + 5)
    assert page.address() == {"zoom": "1-0"} and page.texts("#frames text") == ["all", label]


@pytest.mark.parametrize("is_dark", [False, True])
def test_the_cursor_stands_out_from_the_frame_and_the_ground(show, server, is_dark):
    def contrast(*colors):
        darker, lighter = sorted(
            sum(weight * (part / 255) ** 2.2 for weight, part in zip((0.2126, 0.7152, 0.0722), color))
            for color in colors)
        return (lighter + 0.05) / (darker + 0.05)

    page = show("a.html", "report", server)
    page.driver.set_dark(is_dark)
    page.hover(LONG)
    rings, [ground] = page.run("""
        return [getComputedStyle(document.querySelector(".outline")).boxShadow,
                getComputedStyle(document.body).backgroundColor]
            .map(text => text.match(/rgb\\(.*?\\)/g).map(color => color.match(/\\d+/g).map(Number)))""")
    for behind in (page.color(LONG), ground):
        assert max(contrast(ring, behind) for ring in rings) > 4.5


@pytest.mark.parametrize("options", [[], ["--inverted"]])
def test_a_deep_svg_opens_at_its_root_with_search_in_sight(show, driver, server, options):
    def sees(frame):
        """Whether the heading and the footing are in the window, and this frame between them."""
        return page.run(IS_WHOLE, "#title, #search, #matched, #legend") == [True] * 4 and page.run("""
            const frame = [...document.querySelectorAll("#frames g")]
                .find(group => group.textContent.startsWith(arguments[0] + " ("));
            const {x, y, width, height} = frame.children[1].getBoundingClientRect();
            return frame.contains(document.elementFromPoint(x + width / 2, y + height / 2))""", frame)

    driver.set_viewport(900, 760)
    page = show("a.svg", "report", server, *options, fragment="search=reserveStock")
    wait_until(lambda: sees("all"), "the root to be in sight")
    assert not sees("deep89") and page.text("#matched") == "Matched: 60.00%"
    page.run("scrollTo(0, arguments[0])", 10_000 if options else 0)
    wait_until(lambda: sees("deep89"), "the heading and the footing to follow")
    assert not sees("all")
