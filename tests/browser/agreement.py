"""Holds what the agent's page shows against its downloads and against the command line.

The commands are made of what the page's controls say, and not of its address or its requests.
"""

import collections
import datetime
import json
import re

import figures
import pytest

from harness import hearth

FLAGS = {"Hide idle": "--hide-idle", "Hide kernel": "--hide-kernel", "Hide native": "--hide-native",
         "Threads": "--threads", "Reverse": "--reverse"}
MEASURES = {"count", "time", "bytes"}
Shown = collections.namedtuple(
    "Shown", "times event conditions pressed total names sides message notices frames rows")


def shown(page):
    """`names` are those of the table, if that is what is shown."""
    return Shown(*page.run(f"""
        const texts = selector => [...document.querySelectorAll(selector)]
            .filter(each => each.checkVisibility()).map(each => each.textContent);
        return [
            ["from", "to"].map(id => document.getElementById(`agent-${{id}}`).value),
            texts("#agent-events [aria-pressed=true]")[0],
            texts("#agent-conditions button").map(text => text.slice(0, -2)),
            texts("#agent-viewer .toolbar [aria-pressed=true]"),
            texts(".summary .total")[0] ?? null,
            texts("#agent-viewer .frames td.name"),
            texts("#agent-sides span"),
            texts("#agent-message-text").join(""),
            texts("#agent-notices li"),
            {figures.FRAMES},
            {figures.ROWS},
        ]"""))


def _stacks(folded, columns=1):
    lines = (line.rsplit(" ", columns) for line in folded.splitlines())
    return {stack: [float(value) for value in values] for stack, *values in lines}


def _titles(svg):
    return sorted(re.findall(r"<title>([^<]*%[^<]*)</title>", svg))


def _embedded(html, name):
    """The samples that a page holds, and the view that it opens with."""
    data = json.loads(re.search(f'id="{name}">(.*?)</script>', html, re.S)[1])
    return data["names"], data["sources"], {"measure": data["events"][-1]["measure"], **data["defaults"]}


def _sentence(notice):
    def local(time):
        return str(datetime.datetime.fromisoformat(time[0]).astimezone().replace(tzinfo=None))

    return re.sub(r"^hearth: |\.$", "", re.sub(r"[\d-]{10}T[\d:]{8}Z", local, notice)).lower()


class Agreement:
    def __init__(self, page, served, folder):
        self.page, self.served, self.folder, self.seen = page, served, folder, shown(page)
        self.view = [FLAGS[text] for text in self.seen.pressed if text in FLAGS]
        self.view += [f"--measure={text}" for text in self.seen.pressed if text in MEASURES]
        # The table has no Reverse button, and is the same either way.
        if self.seen.names and page.address().get("view.reverse"):
            self.view.append("--reverse")

    def download(self, route):
        answer = self.served.get(self.page.download_path(route))
        assert answer.status == 200, answer
        return answer.body if route == "pprof" else answer.body.decode()

    def query(self, *arguments, times=None):
        start, end = times or self.seen.times
        return hearth("query", "--store", self.served.store, "--from", start, "--to", end, "-e",
                      self.seen.event, *(f"--where={each}" for each in self.seen.conditions), *arguments)

    def figure(self, folded_value):
        """As the page writes it."""
        # An event whose only measure is time has no buttons for it.
        is_time = "--measure=count" not in self.view
        return self.page.run("return hearth.formatValue(arguments[0], {measure: arguments[1]})",
                             folded_value * (1000 if is_time else 1), "time" if is_time else "count")

    def check_table(self, stacks):
        if self.seen.names:
            # The table leaves out the process and the thread, unless they are all of a stack.
            roots, step = 1 + ("--threads" in self.view), -1 if "--reverse" in self.view else 1
            frames = (stack.split(";")[::step] for stack in stacks)
            assert set(self.seen.names) == {name for names in frames for name in names[roots:] or names[-1:]}

    def check_frames(self, svg):
        assert self.seen.frames or "Graph" not in self.seen.pressed
        figures.check_folded(self.seen.frames, self.page.text(".coverage"), svg)

    def check_selection(self):
        expected = self.query(*self.view, "--format", "folded")
        (self.folder / "download.pb.gz").write_bytes(self.download("pprof"))
        naming = [option for option in self.view if not option.startswith("--hide")]
        assert hearth("report", self.folder / "download.pb.gz", "-e", self.seen.event, *naming, "--format",
                      "folded").stdout == expected.stdout
        return expected

    def check_graph(self):
        expected = self.check_selection()
        stacks = _stacks(expected.stdout)
        assert re.match(rf"{re.escape(self.figure(sum(value for [value] in stacks.values())))}\b",
                        self.seen.total), self.seen.total
        self.check_table(stacks)
        assert list(map(_sentence, self.seen.notices)) == list(map(_sentence, expected.stderr.splitlines()))
        assert self.download("folded") == expected.stdout
        self.query(*self.view, "-o", self.folder / "query.svg", "-o", self.folder / "query.html")
        svg = self.download("svg")
        assert _titles(svg) == _titles((self.folder / "query.svg").read_text())
        self.check_frames(svg)
        if self.seen.rows:
            table = self.query(*self.view, "--format", "top").stdout
            assert figures.listed(self.seen.rows, False) == figures.in_table(table, False)
        assert _embedded(self.download("html"), "profile") == _embedded(
            (self.folder / "query.html").read_text(), "profile")

    def check_comparison(self):
        self.check_selection()
        date = self.seen.times[0][:10]
        files = [self.folder / f"{name}.pb.gz" for name in ("before", "after")]
        for path, times in zip(files, (self.seen.sides[4], self.seen.sides[1])):
            self.query("-o", path, times=[f"{date} {time}" for time in times.split(" to ")])
        scaling = "--normalize" if "Normalize" in self.seen.pressed else "--per-second"
        expected = _stacks(hearth("diff", *files, "-e", self.seen.event, scaling, *self.view).stdout, 2)
        stacks = _stacks(self.download("folded"), 2)
        # What is scaled is rounded, in the order of its samples.
        for stack in {*stacks, *expected}:
            assert stacks.get(stack, [0, 0]) == pytest.approx(expected.get(stack, [0, 0]), abs=4, rel=1e-4)
        before, after = (self.figure(sum(values[side] for values in stacks.values())) for side in (0, 1))
        assert re.match(rf"{re.escape(before)}\b.* → {re.escape(after)}\b", self.seen.total), self.seen.total
        self.check_table(stacks)
        svg = self.download("svg")
        assert any(after in title for title in _titles(svg) if title.startswith("all"))
        self.check_frames(svg)
        assert _embedded(self.download("html"), "before")[1]

    def check_nothing(self):
        assert self.seen.message
        assert self.page.run("return document.querySelectorAll('#agent-downloads a[href]').length") == 0
        if not self.seen.sides and not self.seen.message.startswith("The event"):
            assert self.query("--format", "folded").stdout == ""


def check(page, served, folder):
    """Returns what is shown. A comparison must be of two times, on one day."""
    agreement = Agreement(page, served, folder)
    if agreement.seen.total is None:
        agreement.check_nothing()
    elif agreement.seen.sides:
        agreement.check_comparison()
    else:
        agreement.check_graph()
    return agreement.seen
