"""What the other tests take on trust from each browser's driver."""

import pytest

from harness import wait_until
from harness.browser import Page


@pytest.fixture
def visit(driver, tmp_path):
    def write_and_open(name, html, fragment=""):
        (tmp_path / name).write_text(f"<!doctype html><meta charset=utf-8>{html}")
        return Page(driver, tmp_path / name, fragment)

    return write_and_open


@pytest.mark.parametrize("script", ["throw new Error('planted')", "Promise.reject(new Error('planted'))"])
def test_a_script_error_is_reported(visit, script):
    page = visit("a.html", f"<script>{script}</script>")
    wait_until(lambda: any("planted" in error for error in page.errors()), "the error")


def test_a_page_is_loaded_afresh_whatever_its_address_shares_with_the_last(visit):
    for number, (name, fragment) in enumerate([("a.html", "x"), ("b.html", "x"), ("b.html", "y")]):
        assert visit(name, f"<p>{number}</p>", fragment).text("p") == str(number)


def test_the_pointer_is_heard_where_it_already_was(visit):
    for name in ("a.html", "b.html"):
        page = visit(name, "<script>moves = 0; onmousemove = () => moves++;"
                           "clicks = []; onclick = (event) => clicks.push(event.detail)</script>")
        page.mouse("mouseMoved", 50, 50, button="none")
        assert page.run("return moves") > 0
        for action in ("mousePressed", "mouseReleased") * 2:
            page.mouse(action, 50, 50)
        assert page.run("return clicks") == [1, 1]


def test_a_hidden_or_covered_button_cannot_be_clicked(visit):
    page = visit("a.html", "<button hidden>A</button><button>B</button><p style='position: fixed; inset: 0; "
                           "margin: 0'>")
    for text in ("A", "B"):
        with pytest.raises(AssertionError, match="can be reached"):
            page.click(text)
