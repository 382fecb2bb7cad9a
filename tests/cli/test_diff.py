"""`hearth diff`."""

import json
import re

import pytest

from harness import hearth, synthetic
from importing import FIXTURES


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "before").write_text("main;gone 10\nmain;same 20\nmain;grew 20\n")
    (tmp_path / "after").write_text("main;new 20\nmain;same 20\nmain;grew 60\n")
    return tmp_path / "before", tmp_path / "after"


def recorded(path, windows, **rates):
    """`rates` are samples a second. 1,000 bytes are in use all the time."""
    samples = [synthetic.cpu(name, rate * seconds, i) for i, (_, seconds) in enumerate(windows)
               for name, rate in rates.items()]
    held = [synthetic.sample("inuse", "cache", 1, 1000, window=i) for i in range(len(windows))]
    return synthetic.write_recording(path, samples + held, [(1_700_000_000 + at, n) for at, n in windows])


def test_per_second_scales_before_to_the_length_of_after(tmp_path):
    quiet = recorded(tmp_path / "quiet.pb.gz", [(0, 100), (500, 80)], steady=20)
    spike = recorded(tmp_path / "spike.pb.gz", [(900, 17)], steady=20, spike=15)
    scaled = hearth("diff", quiet, spike, "-e", "cpu", "--per-second")
    assert (scaled.stdout, scaled.stderr) == ("spike 0 255\nsteady 340 340\n", "")
    for option in ([], ["--normalize"]):
        assert re.search("lasts 180 s and AFTER 17.0 s.*--per-second",
                         hearth("diff", quiet, spike, *option).stderr)
    assert hearth("diff", quiet, quiet, "-e", "cpu").stderr == ""
    for option in ([], ["--per-second"]):
        level = hearth("diff", quiet, spike, "-e", "inuse", *option)
        assert (level.stdout, level.stderr) == ("cache 1000 1000\n", "")


def test_per_second_needs_lengths(pair):
    assert "does not say for how long" in hearth("diff", *pair, "--per-second", status=1).stderr
    assert "either" in hearth("diff", *pair, "--per-second", "--normalize", status=2).stderr


def test_two_columns(pair):
    assert hearth("diff", *pair).stdout == "main;gone 10 0\nmain;grew 20 60\nmain;new 0 20\nmain;same 20 20\n"
    assert hearth("diff", *pair, "--normalize", "--exclude", "same").stdout.split()[1::3] == ["27", "53", "0"]


def test_the_table_has_the_largest_changes_first(pair):
    rows = json.loads(hearth("diff", *pair, "--json").stdout)
    assert [(row["name"], row["self_before"], row["self"]) for row in rows[:3]] == [
        ("grew", 20, 60), ("new", 0, 20), ("gone", 10, 0)]
    lines = hearth("diff", *pair, "--format", "top").stdout.splitlines()
    assert lines[0] == "cpu: 50 samples before, 100 samples after"
    assert lines[2].split() == ["20", "60", "+40", "+40", "grew"]


def test_the_graph_shows_what_vanished(pair):
    svg = hearth("diff", *pair, "--format", "svg").stdout

    def color(tooltip):
        return bytes.fromhex(re.search(re.escape(tooltip) + '.*?fill="#(.*?)"', svg)[1])

    red, _, blue = color("gone (0 samples, 0.00%; before 10, -10, vanished)")
    assert blue > red + 100
    red, _, blue = color("new (20 samples, 20.00%; before 0, +20, new)")
    assert red > blue + 100


def test_fractions_meet_whole_numbers(pair):
    pair[0].write_text("main;same 0.25\n")
    assert "main;same 0.25 20\n" in hearth("diff", *pair).stdout


def test_the_event_is_one_that_both_have(pair, tmp_path):
    shop = synthetic.write_shop(tmp_path / "shop")
    waits = synthetic.write_recording(tmp_path / "waits", [synthetic.sample("offcpu", "main", 1, 5000)])
    assert "main 5 0\n" in hearth("diff", waits, shop).stdout
    assert "share no event" in hearth("diff", waits, pair[1], status=1).stderr
    complaint = hearth("diff", waits, shop, "-e", "cpu", status=1).stderr
    assert f"{waits}: the profile has no event 'cpu'" in complaint


def test_refusals(pair, tmp_path):
    assert "two files" in hearth("diff", pair[0], status=2).stderr
    assert "cannot show a difference" in hearth("diff", *pair, "-o", tmp_path / "d.pb.gz", status=2).stderr
    assert "is an input" in hearth("diff", *pair, "--format", "folded", "-o", pair[0], status=2).stderr
    assert not (tmp_path / "d.pb.gz").exists()


def test_agrees_with_inferno(corpus):
    before, after, expected = (corpus / f"folded/inferno-diff-folded-{name}.txt"
                               for name in ("before", "after", "results-default"))
    lines = hearth("diff", before, after, "--annotate").stdout.splitlines()
    assert sorted(lines) == sorted(expected.read_text().splitlines())


@pytest.mark.parametrize("order", [1, -1])
def test_calls_are_not_compared_with_samples(order, tmp_path):
    inputs = [FIXTURES / "hprof/samples.txt", FIXTURES / "hprof/times.txt"][::order]
    assert "cannot be compared" in hearth("diff", *inputs, "-o", tmp_path / "d.html", status=1).stderr
