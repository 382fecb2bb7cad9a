"""Seeded random steps on the page. After each, it must show what the command line writes for its address, and
a reload and Back must show the same."""

import random
import re

import figures
import pytest
from figures import FIGURE
from selenium.webdriver.common.keys import Keys

from harness import hearth, synthetic
from harness.folded import parse_folded
from harness.synthetic import MS, START_UP, sample

# A walk takes them all, in an order of its own. What is no word is a key.
STEPS = [*"1234mrhkvwuutt", Keys.ESCAPE, *["zoom"] * 5, *["choose", "search", "click"] * 3, *["drag"] * 2]
WINDOWS = 6
CALLS = ["shop.Cart.add_[j]", "shop.Json.parse_[j]", "Shop$Ledger.post_[j]", "処理A", "計算A", "write"]
SEARCHES = ["json", "Shop$Ledger", "write", "call_stub", "getTask", "nowhere"]
FLAGS = {"threads": "--threads", "reverse": "--reverse", "noidle": "--hide-idle", "normalize": "--normalize",
         "nokernel": "--hide-kernel", "nonative": "--hide-native"}
SHOWN = """
    const texts = selector => [...document.querySelectorAll(selector)].map(element => element.textContent);
    const { scene, graph } = viewer;
    return {
        total: texts(".total")[0], matched: texts(".matched")[0], coverage: texts(".coverage")[0],
        pressed: texts("[aria-pressed=true], [aria-selected=true], .caption strong"),
        fields: [...document.querySelectorAll("input, select")].map(field => field.value),
        zoom: scene.zoom.path().slice(1).map(node => scene.tree.text(node)),
        frames: %s,
        rows: %s,
    }""" % (figures.FRAMES, figures.ROWS)


def write_random(path, generator):
    """Times are multiples of 125 ms, so that many figures end in a half."""
    samples = []
    for number in range(90):
        event = ("cpu", "offcpu", "runq")[number % 3]
        calls = generator.choices(CALLS, k=generator.randint(1, 3))
        if event == "offcpu" and generator.random() < 0.4:
            calls = ["java.util.concurrent.ThreadPoolExecutor.getTask_[j]"]
        stack = [generator.choice([START_UP, "main"]), *calls, *["schedule_[k]"] * generator.randint(0, 1)]
        labels = {"process": "java", "thread": generator.choice(["main", "exec-1", "exec-2"])}
        if event == "offcpu":
            labels["state"] = generator.choice(["interruptible", "uninterruptible"])
        count = generator.randint(1, 4)
        samples.append(sample(event, ";".join(stack), count, count * 125 * MS, window=number // 3 % WINDOWS,
                              **labels))
    return synthetic.write_recording(path, samples)


def options_of(address):
    options = ["-e", address.get("event", "cpu"), *(flag for key, flag in FLAGS.items() if key in address)]
    for key, value in address.items():
        if key.startswith("where."):
            options += ["--where", f"{key.removeprefix('where.')}={value}"]
        elif key in ("from", "to", "measure"):
            options += [f"--{key}", value if key == "measure" else f"{value}s"]
    return options


def check_table(shown, address, table):
    summary = table.splitlines()[0]
    assert re.findall(FIGURE, re.sub(r"\(scaled from .*?\)", "", shown["total"])) == [
        figure.rstrip(",") for figure in re.findall(FIGURE, summary.replace(", ", " "))]
    if address.get("view") != "table" or ("within" in address and shown["zoom"]):
        return
    is_difference = "→" in shown["total"]
    assert figures.listed(shown["rows"], is_difference) == {
        name: values for name, values in figures.in_table(table, is_difference).items()
        if address.get("search", "").lower() in name.lower()}


def check_graph(shown, address, svg):
    figures.check_folded(shown["frames"], shown["coverage"], svg)
    if "unfold" in address and shown["frames"] and not shown["zoom"]:
        assert figures.drawn(shown["frames"]) == figures.in_svg(svg)


def check_search(shown, address, folded):
    """The zoom's path must be whole for this, and so unfolded."""
    zoom = shown["zoom"] if address.get("view") != "table" or "within" in address else []
    if "search" not in address or "→" in shown["total"] or (zoom and "unfold" not in address):
        return
    stacks = {stack: value for stack, value in folded.items() if list(stack[:len(zoom)]) == zoom}
    search = address["search"].lower()
    matched = sum(value for stack, value in stacks.items() if search in ";".join(stack).lower())
    verdict = f"{100 * matched / sum(stacks.values()):.2f}% matched" if matched else "No match"
    assert shown["matched"] == verdict + " in the zoom" * bool(zoom)


def take_step(page, generator, step, shown):
    def choose():
        menus = page.run("return [...document.querySelectorAll('select')].map(menu => [...menu.options])")
        generator.choice(generator.choice(menus)).click()

    def drag():
        if not page.texts(".plot"):
            return
        strip = page.find(".plot canvas").rect
        for action in ("mousePressed", "mouseReleased"):
            x = strip["x"] + strip["width"] * (generator.randrange(WINDOWS) + 0.5) / WINDOWS
            page.mouse(action, x, strip["y"] + 10)

    def zoom():
        if names := figures.narrower(shown["frames"]):
            page.click_frame(generator.choice(names))
        else:
            page.press(Keys.ESCAPE if shown["frames"] else "t")

    def click():
        if offered := sorted({"Normalize", "Only the zoom", "Whole time"} & set(page.texts("button"))):
            page.click(generator.choice(offered))

    def search():
        others = [text for text in SEARCHES if text not in shown["fields"]]
        page.press("/", generator.choice(others), Keys.ENTER)

    acts = {act.__name__: act for act in (choose, drag, zoom, click, search)}
    acts.get(step, lambda: page.press(step))()
    page.run("document.activeElement.blur()")


@pytest.mark.parametrize("command, input_count, seed", [("report", 1, 1), ("diff", 2, 2)])
def test_a_random_walk(show, tmp_path, command, input_count, seed):
    generator = random.Random(seed)
    inputs = [write_random(tmp_path / f"{number}.pb.gz", generator) for number in range(input_count)]
    page = show("walk.html", command, *inputs, fragment="unfold=1")
    visited = [(page.address(), page.run(SHOWN))]
    for step in generator.sample(STEPS, len(STEPS)):
        take_step(page, generator, step, visited[-1][1])
        address, shown = page.address(), page.run(SHOWN)
        if address == visited[-1][0]:
            assert shown == visited[-1][1]
            continue
        visited.append((address, shown))
        assert ("zoom" in address) == bool(shown["zoom"])

        def written(*options, address=address):
            return hearth(command, *inputs, *options_of(address), "--format", *options).stdout

        check_table(shown, address, written("top"))
        check_graph(shown, address, written("svg"))
        if command == "report":
            check_search(shown, address, parse_folded(written("folded")))
        if generator.random() < 0.25:
            page.reload()
            assert (page.address(), page.run(SHOWN)) == visited[-1]
    assert len(visited) > len(STEPS) / 2
    for earlier in reversed(visited[:-1]):
        page.back()
        assert (page.address(), page.run(SHOWN)) == earlier
