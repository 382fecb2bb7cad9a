"""The page's Timeline tab in Chromium, on a built recording of ten seconds."""

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness import hearth, synthetic, wait_until
from harness.browser import Page
from harness.synthetic import MS, Lane, Slice, sample

CTRL, SHIFT = 2, 8
SCHEDULE = "futex_wait_[k];schedule_[k]"
FOR_WORK = f"java.util.concurrent.ThreadPoolExecutor.getTask_[j];{SCHEDULE}"
POST = f"shop.Server.handle_[j];shop.Ledger.post_[j];enter;park;wait;futex;{SCHEDULE}"
AUDIT = "shop.Auditor.run_[j];shop.Ledger.audit_[j]"
POLL = f"shop.Poller.run_[j];{SCHEDULE}"
PARSE, RENDER = "shop.Server.handle_[j];shop.Json.parse_[j]", "shop.Server.handle_[j];shop.Page.render_[j]"


def lane(thread, tid, *slices, ticks=(), process="java", pid=7):
    return Lane(dict(process=process, pid=pid, thread=thread, tid=tid), slices, ticks)


def blocked(ms, stack, *waker):
    return Slice("interruptible", ms, stack, *waker)


LANES = [
    # From 5 s it waits 80 ms for the auditor, waking on the way as HotSpot's threads do.
    lane("exec-1", 11, blocked(4000, FOR_WORK), Slice("running", 1000),
         blocked(8, POST), Slice("running", 0.1), blocked(64, POST, "interrupt"),
         Slice("running", 0.1), blocked(7.8, POST, "auditor", f"{AUDIT};exit;futex_wake_[k]"),
         Slice("runnable", 0.5, POST), Slice("running", 19.5), blocked(4900, FOR_WORK),
         ticks=[(4100, PARSE), (4300, PARSE), (4500, PARSE), (4700, RENDER)]),
    lane("exec-2", 12, Slice("merged", 2000, merged=(5000, 1000, 500, 500)), Slice("running", 500),
         Slice("runnable", 60, PARSE), Slice("running", 440), blocked(31, f"{PARSE};poll", "interrupt"),
         Slice("running", 969), Slice("lost", 1000), blocked(5000, FOR_WORK), ticks=[(1000, RENDER)]),
    lane("auditor", 13, blocked(4990, FOR_WORK), Slice("running", 1),
         blocked(88, f"{AUDIT};java.lang.Thread.sleep_[j];{SCHEDULE}", "interrupt"), Slice("running", 2),
         blocked(4919, FOR_WORK)),
    lane("poller", 14, *[Slice("running", 1), blocked(49, POLL, "interrupt")] * 200),
    Lane(dict(process="java", pid=7, thread="[pauses]"),
         [Slice("pause", 30, "G1 Young;Evacuation", gap_ms=3000)]),
    lane("cron", 9, Slice("running", 100), blocked(9900, f"main;{SCHEDULE}"), process="cron", pid=9),
    lane("stuck", 15, blocked(10000, f"shop.Bank.transfer_[j];{SCHEDULE}")),
    *(lane(f"spare-{number}", 100 + number, blocked(10000, f"spare;{SCHEDULE}")) for number in range(300)),
]
ACTIVE = ["[pauses]", "exec-1", "exec-2", "poller", "auditor", "stuck", "cron (pid 9)"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    first, stuck = LANES[0].labels, LANES[6].labels
    return synthetic.write_recording(tmp_path_factory.mktemp("timeline") / "shop.pb.gz", [
        synthetic.cpu(PARSE, 100, window=4, **first),
        sample("offcpu", POST, 1, 80 * MS, window=5, state="interruptible", **first),
        sample("offcpu", FOR_WORK, 1, 4900 * MS, window=9, state="idle", **first),
        sample("lock", f"{POST};[monitor of Ledger];--;[auditor];{AUDIT};[holder slept]", 1, 80 * MS,
               window=5, **first),
        sample("lock", "shop.Bank.transfer_[j];[monitor of Bank];--;[holder not known]", 1, MS, **stuck),
    ], lanes=LANES)


class TimelinePage(Page):
    def at(self, thread, ms):
        """The point in the window where a thread's lane has that time; with no thread, where the axis has."""
        return self.run("""
            const [thread, ms] = arguments, [from, to] = viewer.scene.stage.span;
            const names = [...document.querySelectorAll(".names > *")];
            const row = thread ? names.find((name) => name.textContent === thread)
                               : document.querySelector(".axis");
            const {left, width} = document.querySelector(".track").getBoundingClientRect();
            return [left + width * (ms * 1000 - from) / (to - from), row.getBoundingClientRect().top + 10];
            """, thread, ms)

    def click_at(self, thread, ms, **others):
        point = self.at(thread, ms)
        for action in ("mousePressed", "mouseReleased"):
            self.mouse(action, *point, **others)

    def drag(self, start, end, **others):
        for action, point in [("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)]:
            self.mouse(action, *point, **others)

    def stretch(self):
        """Its length in ms, and whose it is. Firefox puts the pointer on a whole pixel."""
        length, lanes = self.text(".stretch h2").split(" ms of ")
        return float(length), lanes

    def shown_ms(self):
        return self.run("return viewer.scene.stage.span.map((us) => us / 1000)")

    def column(self, thread, ms):
        """What the legend calls each pixel of a lane at that time, from the bottom; or None."""
        return self.run("""
            const [x, y] = arguments, canvas = document.querySelector(".track canvas");
            const {left, top} = canvas.getBoundingClientRect();
            const corner = [Math.floor(x - left), Math.round(y - top - 8)];
            const {data} = canvas.getContext("2d").getImageData(...corner, 1, 16);
            const names = Object.fromEntries([...document.querySelectorAll(".legend span")].map(
                (key) => [getComputedStyle(key.firstChild).backgroundColor, key.textContent]));
            return Array.from({length: 16}, (_, row) => data[4 * row + 3] < 255 ? null
                : names[`rgb(${data.slice(4 * row, 4 * row + 3).join(", ")})`] ?? null).reverse();
            """, *self.at(thread, ms))

    def waits(self):
        return self.run("return [...document.querySelectorAll('.longest button')]"
                        ".map((row) => [...row.children].map((cell) => cell.textContent))")


@pytest.fixture
def open_timeline(driver, recording):
    """Opens the tab with more of an address. Any script error is a failure."""
    path = recording.with_name("shop.html")
    if not path.exists():
        hearth("report", recording, "-o", path)
    yield lambda fragment="": TimelinePage(driver, path, f"view=timeline&{fragment}")
    assert driver.get_log("browser") == []


@pytest.fixture
def page(open_timeline):
    return open_timeline()


def test_the_tab_is_there_only_with_a_timeline_and_is_decoded_when_opened(show, recording, shop):
    assert "Timeline" not in show("old.html", "report", shop, fragment="view=timeline").texts("nav button")
    assert "Timeline" not in show("diff.html", "diff", recording, recording).texts("nav button")
    page = show("new.html", "report", recording)
    assert page.run("return viewer.scene.model.decodedTimeline") is None
    page.click("Timeline")
    assert page.texts("nav [aria-selected=true]") == ["Timeline"] and page.text(".total") == "306 threads"
    assert page.address() == {"view": "timeline"}
    page.click("offcpu")
    page.click("Unfold")
    assert page.share("shop.Ledger.post") == approx(80 / 4980) and not page.find(".lanes").is_displayed()
    page.press("l")
    assert page.find(".lanes").is_displayed() and not page.find(".graph").is_displayed()


def test_lanes_are_grouped_by_process_and_idle_ones_are_put_away(page):
    assert page.texts(".names > *") == ["java (pid 7)", *ACTIVE, "300 idle threads"]
    page.click("300 idle threads")
    assert page.texts(".lane") == ACTIVE + [f"spare-{number}" for number in range(300)]
    page.run("document.querySelector('.lanes').scrollTop = 1e6")
    wait_until(lambda: page.column("spare-299", 1000) == ["blocked"] * 16)
    page.click_at("spare-299", 1000)
    assert page.text(".slice .note").startswith("spare-299 (tid 399)")


def test_filters_choose_lanes(open_timeline, show, recording):
    page = open_timeline("where.state=idle")
    assert page.texts(".lane") == ACTIVE
    for thread, lanes in [("exec-*", ["exec-1", "exec-2"]), ("spare-7", ["spare-7"])]:
        Select(page.find("select[aria-label=thread]")).select_by_value(thread)
        assert page.texts(".lane") == ["[pauses]", *lanes]
    Select(page.find("select[aria-label=process]")).select_by_value("cron")
    assert page.find(".chart .empty").is_displayed()
    page = show("a.html", "report", recording, "--where", "process=cron", fragment="view=timeline")
    assert page.texts(".lane") == ["cron (pid 9)"]


def test_each_state_has_its_colour_and_merged_slices_are_hatched(page):
    assert page.texts(".legend span") == ["running", "runnable", "blocked", "pause", "lost", "merged", "idle"]
    places = dict(running=("exec-1", 4500), blocked=("stuck", 9000), runnable=("exec-2", 2530),
                  pause=("[pauses]", 3015), lost=("exec-2", 4800), idle=("exec-1", 2500))
    for kind, place in places.items():
        assert page.column(*place)[:3] == [kind] * 3
    merged = page.column("exec-2", 1500)
    assert (set(merged[:8]), set(merged[8:12])) == ({"running", None}, {"runnable", None})
    page.click_at("exec-2", 1500)
    assert page.text(".slice h2") == "5,000 short slices merged into 2.00 s"
    assert page.text(".slice .note").endswith("50% running · 25% runnable · 25% blocked or idle")


def test_the_longest_waits_leave_out_idle_cut_and_paused_ones_and_count_alike_ones(page):
    assert page.waits() == [
        ["88.0 ms", "Ledger.audit", "auditor", ""], ["80.0 ms", "Ledger.post", "exec-1", ""],
        ["60.0 ms", "Runnable", "exec-2", "×2"], ["49.0 ms", "Poller.run", "poller", "×200"],
        ["30.0 ms", "Evacuation", "[pauses]", ""]]
    page.find("[data-id=wait-2]").click()
    assert (page.text(".slice h2"), page.shown_ms()) == ("Runnable for 60.0 ms", [2440, 2620])
    page.click("Next longest here")
    assert page.text(".slice h2") == "Runnable for 500 us"
    page.click("All")
    page.click_at("exec-2", 3015)
    assert "during a pause: Evacuation" in page.text(".slice .note")


def test_a_stall_far_thinner_than_a_pixel_is_seen_and_can_be_clicked(show, tmp_path):
    busy = [Slice("running", 1_800_000), blocked(80, POST, "interrupt"), Slice("running", 1_800_000)]
    synthetic.write_recording(tmp_path / "hour", [synthetic.cpu("main", 1)], lanes=[lane("exec", 1, *busy)])
    page = TimelinePage(show("a.html", "report", tmp_path / "hour").driver, tmp_path / "a.html",
                        "view=timeline")
    assert page.column("exec", 1_800_040) == ["blocked"] * 16
    page.click_at("exec", 1_803_000)
    assert page.text(".slice h2") == "Blocked for 80.0 ms"


def test_a_slice_shows_its_stack_and_the_arrow_leads_to_its_waker(open_timeline):
    page = open_timeline("shown=4900-5200")
    page.click_at("exec-1", 5040)
    assert page.text(".slice h2") == "Blocked for 80.0 ms"
    assert page.texts(".slice .note")[0] == ("exec-1 (tid 11) · from 5.000 s (22:13:25.000 UTC) · "
                                             "resumed after 2 timeouts")
    assert page.texts(".slice li") == ["schedule", "futex_wait", "futex", "wait", "park", "enter",
                                       "shop.Ledger.post", "shop.Server.handle"]
    assert page.text(".slice .own") == "shop.Ledger.post" and page.text(".waker h2") == "Woken by auditor"
    assert page.text(".meanwhile") == "For 98% of the wait it was blocked in Ledger.audit"
    assert page.texts(".waker li") == ["futex_wake", "exit", "shop.Ledger.audit", "shop.Auditor.run"]
    assert page.column("exec-2", 5080) == [None] * 16

    page.click_at("exec-2", 5080)
    assert page.text(".slice h2") == "Running for 2.00 ms" and page.text(".names .chosen") == "auditor"
    assert page.text(".waker h2") == "Woke exec-1 after 80.0 ms"
    page.click("Go to that wait")
    page.click("blocked in Ledger.audit")
    assert "java.lang.Thread.sleep" in page.texts(".slice li")
    assert page.text(".waker h2") == "Woken by a timer or another interrupt"


def test_a_waker_that_is_filtered_out_still_gets_a_lane(open_timeline):
    page = open_timeline("where.thread=exec-1")
    page.press("n")
    assert page.texts(".names .echo") == ["auditor"]
    page.click("Go to waker")
    assert page.text(".names .chosen") == "auditor" and page.texts(".names .echo") == []


def test_a_lock_wait_links_to_its_holder(page):
    page.press("nn")
    page.click("[monitor of Ledger]")
    assert page.texts("nav [aria-selected=true]") == ["lock"] and page.share("shop.Ledger.audit") == 1
    assert page.box("shop.Bank.transfer") is None


def test_a_running_slice_has_the_stack_of_its_samples(page):
    page.click_at("exec-1", 4600)
    assert page.text(".slice .note").endswith("the stack of 3 of its 4 CPU samples")
    assert page.text(".slice .own") == "shop.Json.parse"


def test_dragging_gives_the_flame_graph_of_that_stretch_and_those_lanes(open_timeline):
    page = open_timeline("shown=4000-6000")
    page.drag(page.at("exec-1", 4400), page.at("exec-1", 5100))
    assert page.stretch() == (approx(700, abs=4), "exec-1") and page.box("shop.Poller.run") is None
    # The running time is shared between the two samples in it.
    shares = [page.share(frame) for frame in ("shop.Ledger.post", "shop.Json.parse", "shop.Page.render")]
    assert shares == approx([80.3 / 700, 309.85 / 700, 309.85 / 700], abs=0.003)
    page.click_frame("shop.Ledger.post")
    assert page.share("[blocked]") == approx(79.8 / 80.3)

    page.drag(page.at("auditor", 5500), page.at("poller", 5000))
    assert page.stretch() == (approx(500, abs=4), "2 threads")
    assert page.share("[idle]") == approx(0.419, abs=0.003)
    page.click("Hide idle")
    assert page.box("[idle]") is None
    page.click("All threads")
    assert page.stretch() == (approx(500, abs=4), "306 threads") and page.box("spare") is None
    page.click("Close")
    assert not page.find(".graph").is_displayed()
    page.drag(page.at(None, 4500), page.at(None, 5000))
    assert page.stretch() == (approx(500, abs=4), "306 threads")


def test_a_stretch_of_a_merged_slice_has_its_share_of_each_state(open_timeline):
    page = open_timeline("stretch=0-500&lanes=1")
    frames = ["[running, not sampled]", "[runnable]", "[merged waits]"]
    assert [page.share(frame) for frame in frames] == approx([0.5, 0.25, 0.25])


def test_the_wheel_zooms_about_the_pointer_and_one_back_undoes_the_gesture(page):
    x, y = page.at("exec-1", 5000)
    x = round(x)
    anchor_ms = 5000 + (x - page.at("exec-1", 5000)[0]) * 10000 / page.find(".track").rect["width"]
    # In one task, since on a busy machine the gesture could end between two commands.
    page.run("""for (let turn = 0; turn < 20; turn++) document.querySelector(".track canvas").dispatchEvent(
        new WheelEvent("wheel", {bubbles: true, ctrlKey: true, deltaY: -120, clientX: arguments[0],
                                 clientY: arguments[1]}))""", x, y)
    start, end = page.shown_ms()
    assert end - start < 1 and (start + end) / 2 == approx(anchor_ms, abs=0.1)
    assert len(set(page.texts(".axis span"))) == len(page.texts(".axis span")) >= 3
    wait_until(lambda: "shown" in page.address())
    page.driver.back()
    wait_until(lambda: page.shown_ms() == [0, 10000])
    page.mouse("mouseWheel", x, y, "none", deltaX=0, deltaY=-120, modifiers=CTRL)
    wait_until(lambda: page.shown_ms()[0] > 1000)


def test_the_pointer_pans_and_a_double_click_zooms(open_timeline):
    page = open_timeline("shown=4000-5000")
    page.drag(page.at("exec-1", 4800), page.at("exec-1", 4300), modifiers=SHIFT)
    assert page.shown_ms() == approx([4500, 5500], abs=2)
    page.click_at("exec-1", 5040)
    page.click_at("exec-1", 5040, clickCount=2)
    assert page.shown_ms() == [4920, 5160]
    bar = page.find(".overview").rect
    page.drag(*((bar["x"] + share * bar["width"], bar["y"] + 5) for share in (0.2, 0.999)))
    assert page.shown_ms() == [9760, 10000]


def test_keyboard(page):
    page.press("+", Keys.ARROW_RIGHT)
    assert page.shown_ms() == [3500, 8500]
    page.press("-", "nn")
    assert (page.text(".slice h2"), page.shown_ms()) == ("Blocked for 80.0 ms", [4920, 5160])
    page.press("]", Keys.ENTER, "+")
    assert (page.text(".slice h2"), page.shown_ms()) == ("Runnable for 500 us", [5079.875, 5080.625])
    page.press("[", "g", "[")
    assert page.text(".slice h2") == "Blocked for 88.0 ms"
    page.press(Keys.ARROW_UP)
    assert page.text(".names .chosen") == "poller"
    page.press("f")
    assert page.text(".stretch h2") == "49.0 ms of poller" and page.share("shop.Poller.run") == 1
    page.press(Keys.ESCAPE, Keys.ESCAPE)
    assert page.address() == {"view": "timeline"}


def test_a_search_pales_the_slices_that_do_not_match(page):
    page.press("/", "render")
    assert page.column("exec-1", 4500)[0] == "running" and page.column("exec-2", 3500)[0] is None
    assert page.text(".matched") == ""


def test_the_address_holds_the_view_and_back_undoes_each_step(page):
    def view():
        return page.shown_ms(), page.texts(".names > *, .timeline > :not([hidden]) :is(h2, li, p)")

    steps = [*(lambda key=key: page.press(key) for key in "nn+gf"), lambda: page.click("300 idle threads")]
    views = [view()]
    for step in steps:
        step()
        page.address()
        views.append(view())
    page.driver.refresh()
    assert view() == views.pop()
    for earlier in reversed(views):
        page.driver.back()
        wait_until(lambda: view() == earlier)


def test_a_nonsense_address_does_no_harm(open_timeline):
    page = open_timeline("shown=9-3&slice=0.999&stretch=1e9-x&lanes=a.b&zoom==x")
    assert page.shown_ms() == [0, 10000] and page.texts(".slice h2") == []


def test_hostile_names_stay_text(show, tmp_path):
    names = synthetic.HOSTILE_NAMES
    lanes = [lane(name, 1 + i, Slice("running", 1), blocked(100 - i, [name], name, [name]),
                  Slice("running", 1), process=name * 2) for i, name in enumerate(names)]
    synthetic.write_recording(tmp_path / "in", [synthetic.cpu("main", 1)], lanes=lanes)
    page = show("a.html", "report", tmp_path / "in", fragment="view=timeline")
    assert page.texts(".lane") == synthetic.HOSTILE_NAMES_SHOWN
    for name in synthetic.HOSTILE_NAMES_SHOWN:
        page.press("n")
        assert page.texts(".slice li, .waker h2, .waker li") == [name, f"Woken by {name}", name]
    assert page.run("return window.injected") is None and len(page.texts("script, img")) == 3
