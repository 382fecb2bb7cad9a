"""Page faults are counted exactly, and their bytes are the growth of the resident set."""

import pytest

from harness import record
from harness.truth import known

KINDS = ["write_small_pages", "write_huge_pages", "read_zero_pages", "read_cached_file", "read_cold_file"]


@pytest.mark.guest
def test_counts_kinds_and_bytes_equal_the_kernels(disk_path):
    recording = record("-e", "faults", "--", known("faults"), disk_path / "file")
    views = {"minor": ["--where", "fault=minor"], "major": ["--where", "fault=major"],
             "bytes": ["--measure", "bytes"]}
    stacks = {name: recording.stacks(*view) for name, view in views.items()}
    measured = {kind: {name: stacks[name].under("main", kind).total() for name in views} for kind in KINDS}
    assert measured == {kind: recording.truth[kind] for kind in KINDS}
    assert measured["write_small_pages"]["minor"] == 2048
    assert measured["read_cold_file"]["major"] > 0
    assert "; 0 lost" in recording.stderr


@pytest.mark.guest("5.10", "6.1")
def test_pages_that_are_mapped_with_no_fault_are_not_lost_faults():
    recording = record("-e", "faults", "--", known("populate"))
    assert recording.stacks().ending("main").total() == 300
    assert "; 0 lost" in recording.stderr
