"""The figures of each frame, as the viewer shows them and as the command line writes them."""

import collections
import html
import re

FIGURE = r"[+-]?[\d,.]+(?: (?:s|ms|us|ns))?"
TABLE_LINE = re.compile(rf" *({FIGURE})%? +({FIGURE}) +({FIGURE})%? +({FIGURE})  (.*)")
# Expressions for the page. Each is empty while the other is shown.
FRAMES = """(globalThis.viewer?.scene.showsGraph ? viewer.graph.levels.flat().map(
    node => [viewer.scene.tree.text(node), ...viewer.scene.describe(node).slice(0, 2)]) : [])"""
ROWS = """[...document.querySelectorAll(".tables:not([hidden]) .frames tbody tr")]
    .map(row => [...row.cells].map(cell => cell.textContent))"""


def drawn(frames):
    """Counts each name, value and share in FRAMES."""
    return collections.Counter((name, value, share.removesuffix(" of all")) for name, value, share in frames)


def in_svg(svg):
    """Like drawn()."""
    return collections.Counter((html.unescape(name), value, share) for name, value, share
                               in re.findall(r"<title>(.*) \((.*?), ([\d.]+%)", svg))


def check_folded(frames, coverage, svg):
    """An SVG is never folded, and a fold of idle threads takes a part of each frame but the root."""
    comparable = frames[:1] if re.match("Folded:.*idle threads", coverage) else frames
    assert not drawn(frame for frame in comparable if not frame[0].startswith("▸")) - in_svg(svg)
    assert any(name.startswith("▸") for name, _, _ in frames) <= coverage.startswith("Folded")


def narrower(frames):
    """The names of the first few that a zoom would widen."""
    wide = {name for name, value, _ in frames if value == frames[0][1]}
    return [name for name, _, _ in frames if name not in wide][:8]


def listed(rows, is_difference):
    """Maps each name in ROWS to its self and total value; in a difference, to its change and both sides."""
    return {row[-1]: [re.sub(r" \S+%", "", cell) for cell in row[:3 if is_difference else 2]] for row in rows}


def in_table(table, is_difference):
    """Like listed(), for `--format top`."""
    lines = (TABLE_LINE.fullmatch(line).groups() for line in table.splitlines()[2:])
    return {line[-1]: [line[i] for i in ((2, 3, 1) if is_difference else (1, 3))] for line in lines}
