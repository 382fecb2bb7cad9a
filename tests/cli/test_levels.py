"""A level, such as inuse, is what its last window has, and never the sum of all."""

import gzip

from harness import hearth, parse_folded, protoc
from harness.receivers import Pyroscope
from harness.synthetic import sample, write_recording


def growing(path, start):
    samples = [sample("inuse", "main;leak", 1, 100 * (window + 1), window=window) for window in range(3)]
    return write_recording(path, [*samples, sample("inuse", "main;freed", 1, 50, window=1)],
                           [(start + second, 1) for second in range(3)])


def levels(*arguments):
    return {stack[-1]: value for stack, value in parse_folded(hearth("report", *arguments).stdout).items()}


def test_a_range_gives_the_level_at_its_end(tmp_path):
    path = growing(tmp_path / "a.pb.gz", 1000)
    assert levels(path) == {"leak": 300}
    assert levels(path, "--to", "2s") == {"leak": 200, "freed": 50}
    assert levels(path, "--include", "freed") == {}


def test_recordings_side_by_side_add_up_and_a_later_one_takes_over(tmp_path):
    first, beside, later = (growing(tmp_path / f"{start}.pb.gz", start) for start in (1000, 1000.5, 2000))
    assert levels(first, beside) == {"leak": 600}
    assert levels(first, later) == {"leak": 300}


def test_a_recording_that_is_pushed_as_one_window_has_its_last_level(tmp_path):
    with Pyroscope() as receiver:
        pushed = hearth("report", growing(tmp_path / "a.pb.gz", 1000), "--push", f"pyroscope={receiver.url}")
    assert "dated now" in pushed.stderr
    assert receiver.stacks("memory:inuse_space:bytes:space:bytes") == {("main", "leak"): 300}


def test_other_tools_see_only_the_last_window_of_a_recording(tmp_path):
    copy = tmp_path / "copy.pb.gz"
    hearth("report", growing(tmp_path / "a.pb.gz", 1000), "-o", copy)
    assert levels(copy, "--to", "2s") == {"leak": 200, "freed": 50}
    plain = protoc.decode("pprof.Profile", gzip.decompress(copy.read_bytes()))
    assert sum(each["value"][1] for each in plain["sample"]) == 300
