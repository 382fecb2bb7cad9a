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


def listed(rows, is_difference):
    """Maps each name in ROWS to its self and total value; in a difference, to its change and both sides."""
    return {row[-1]: [re.sub(r" \S+%", "", cell) for cell in row[:3 if is_difference else 2]] for row in rows}


def in_table(table, is_difference):
    """Like listed(), for `--format top`."""
    lines = (TABLE_LINE.fullmatch(line).groups() for line in table.splitlines()[2:])
    return {line[-1]: [line[i] for i in ((2, 3, 1) if is_difference else (1, 3))] for line in lines}
