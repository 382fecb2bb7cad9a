"""What the page says of its inputs: two of them, filtered ones, and other tools' files."""

import pytest
from cli.jfr_writer import JAVA, RUNNING, TICKS_PER_S, chunk

from harness import hearth


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "old.folded").write_text("main;same 33\nmain;gone 34\nmain;less 30\n")
    (tmp_path / "new.folded").write_text("main;same 33\nmain;less 45\nmain;new 22\n")
    return tmp_path / "old.folded", tmp_path / "new.folded"


def test_a_difference_has_a_matched_share_for_each_side(show, inputs):
    for name, text in [("a.html", "0.00% → 22.00% matched"), ("a.svg", "Matched: 0.00% → 22.00%")]:
        assert show(name, "diff", *inputs, fragment="search=new").text(".matched, #matched") == text


def test_normalized_counts_are_the_whole_ones_of_the_command_line(show, inputs):
    page = show("a.html", "diff", *inputs, "--normalize", fragment="view=table")
    assert page.text(".total") == "100 samples (scaled from 97) → 100 samples"
    changes = {row[-1]: row[0] for row in page.rows(".frames")}
    table = hearth("diff", *inputs, "--normalize", "--format", "top").stdout.splitlines()[2:]
    assert changes == {line.split()[-1]: line.split()[2] for line in table}
    assert changes["gone"] == "-35"


def test_reverse_changes_no_normalized_count(show, tmp_path):
    """Three thirds make two, and the one that gets nothing would be another in the reversed order."""
    inputs = tmp_path / "old", tmp_path / "new"
    inputs[0].write_text("a;y 1\nb;x 1\nc;z 1\n")
    inputs[1].write_text("a;y 2\n")
    options = "diff", *inputs, "--normalize", "--reverse"
    page = show("a.html", *options)
    assert "before 1 sample" in page.hover("y") and "before 1 sample" in page.hover("z") and not page.box("x")
    titles = show("a.svg", *options).texts("#frames title")
    assert {title[0] for title in titles[1:] if "before 1," in title} == {*"aycz"}


def test_a_difference_names_its_files(show, inputs, tmp_path):
    assert show("a.html", "diff", *inputs).texts(".title p") == ["Before: old.folded", "After: new.folded"]
    assert show("a.svg", "diff", *inputs).text("#scope") == "Before: old.folded. After: new.folded."
    (tmp_path / "later").mkdir()
    twin = inputs[1].rename(tmp_path / "later/old.folded")
    page = show("a.html", "diff", inputs[0], twin)
    assert page.texts(".title p") == [f"Before: {inputs[0]}", f"After: {twin}"]


def test_a_filtered_page_says_so(show, shop):
    filters = ["--where", "thread=worker-*", "--exclude", "<b>", "--hide-idle", "--from", "1500ms"]
    said = "Filtered by --where 'thread=worker-*' --exclude '<b>' --hide-idle --from 1.5s"
    assert show("a.html", "report", shop, *filters).text(".filtered") == said
    assert show("a.svg", "report", shop, *filters).text("#scope") == said
    assert show("a.html", "report", shop).texts(".filtered") == []


@pytest.mark.parametrize("others", [[], ["a.pb.gz"]])
def test_a_jfr_file_has_a_time_strip(show, tmp_path, others):
    path = tmp_path / "a.jfr"
    path.write_bytes(chunk([("jdk.ExecutionSample", second * TICKS_PER_S, 1, JAVA, RUNNING)
                            for second in range(2, 10)]))
    page = show("a.html", "report", path, *(f"--output={tmp_path / name}" for name in others))
    assert page.text(".total") == "8 samples"
    strip, seconds = page.find(".plot canvas").rect, page.run("return viewer.strip.seconds")
    for action, second in [("mousePressed", 1.05), ("mouseMoved", 4.55), ("mouseReleased", 4.55)]:
        page.mouse(action, strip["x"] + strip["width"] * second / seconds, strip["y"] + 10)
    assert page.address() == {"from": "1", "to": "4.6"} and page.text(".total") == "3 samples"
    assert hearth("report", path, "--from", "1s", "--to", "4600ms").stdout.endswith(" 3\n")
