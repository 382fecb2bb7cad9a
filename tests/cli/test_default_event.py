"""Without -e, every view shows an event that has samples."""

import json
import re

import pytest

from harness import hearth, synthetic
from harness.synthetic import cpu, sample

WAIT = sample("offcpu", "main;nap", 1, 5000, zone="b")


@pytest.fixture
def waits_alone(tmp_path):
    return synthetic.write_recording(tmp_path / "waits", [cpu("main", 0), WAIT])


@pytest.fixture
def both(tmp_path):
    return synthetic.write_recording(tmp_path / "both", [cpu("main;spin", 2, zone="a"), WAIT])


@pytest.mark.parametrize("view", ["folded", "svg", "top"])
def test_an_empty_cpu_is_not_the_default(waits_alone, view):
    assert "nap" in hearth("report", waits_alone, "--format", view).stdout


def test_nor_is_it_the_first_tab(waits_alone):
    page = hearth("report", waits_alone, "--format", "html").stdout
    assert json.loads(re.search(r'"defaults":(\{.*?\})', page)[1])["event"] == "offcpu"


def test_a_difference_is_of_an_event_with_samples_in_both(waits_alone, both):
    for inputs in ((waits_alone, both), (both, waits_alone)):
        assert hearth("diff", *inputs, "--format", "folded").stdout == "main;nap 5 5\n"


def test_a_filter_does_not_change_the_event(both):
    assert hearth("report", both, "--where", "zone=b", "--format", "folded").stdout == ""
    assert hearth("diff", both, both, "--include", "nap", "--format", "folded").stdout == ""
