"""CPU samples land where the time went, in the right number, and stacks are kept whole and apart."""

import collections
import itertools
import re

import pytest

from harness import GUEST, assert_near, record, run, tolerance
from harness.truth import ANY_KERNEL_FRAME, RATE_HZ, known

pytestmark = pytest.mark.usefixtures("steady_clock")


@pytest.fixture(scope="module")
def shares():
    return record("-F", RATE_HZ, "-e", "cpu,faults", "--", known("shares"), 2000)


@pytest.mark.guest
def test_shares_are_within_three_points(shares):
    stacks = shares.stacks().of("shares").under("main")
    for function, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert_near(stacks.share("main", function), share, abs=tolerance(0.03, 0.06))


@pytest.mark.guest
def test_samples_are_rate_times_cpu_time(shares):
    cpu_us = shares.truth["cpu_us"]
    # In a guest, taking the samples is itself a good part of the time, and arm64 leaves it out of CPU time.
    within = tolerance(0.05, 0.3)
    assert_near(shares.stacks().under("main").total(), RATE_HZ * cpu_us / 1e6, rel=within)
    assert_near(shares.stacks("--measure", "time").under("main").total(), cpu_us, rel=within)


@pytest.mark.guest
def test_stacks_are_whole_with_kernel_frames_last(shares):
    stacks = shares.stacks("-e", "faults", "--annotate") + shares.stacks("-e", "cpu", "--annotate")
    spinning = stacks.under(re.compile("^(sixty|thirty|ten)$"))
    assert spinning.under("_start", "main") == spinning == spinning.whole()
    for stack in stacks:
        in_kernel = [bool(ANY_KERNEL_FRAME.search(frame)) for frame in stack if frame[0] != "["]
        assert in_kernel == sorted(in_kernel), stack


def test_kernel_frames_have_the_names_that_the_kernel_lists():
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "count=300000"]
    stacks = record("-F", RATE_HZ, "--", *copy).stacks("--annotate")
    listed = set(re.findall(r"^\w+ [tTwW] (\w+)", run("cat", "/proc/kallsyms").stdout, re.MULTILINE))
    assert stacks.under("ksys_read_[k]", "vfs_read_[k]").total() > 0
    names = {frame[:-4] for frame in stacks.frames() if ANY_KERNEL_FRAME.search(frame)}
    # hearth's own programs were unloaded before the list was read.
    assert {name for name in names if not name.startswith("bpf_prog_")} <= listed


def test_a_command_is_recorded_from_its_first_instruction(shares):
    faults = shares.stacks("-e", "faults").without("[lost]")
    assert faults.processes() == {"shares"}
    # The dynamic loader's first instruction is on a page that is not mapped yet.
    assert faults.without("main").without(re.compile("^__libc_start")).total() > 10


def test_go_tool_pprof_shows_the_same_totals(shares, tmp_path):
    raw = run("go", "tool", "pprof", "-raw", "-symbolize=none", shares.path,
              env={"GOCACHE": tmp_path, "HOME": tmp_path}).stdout
    columns = raw.split("Samples:\n")[1].split("\n")[0].replace("[dflt]", "").split()
    totals = collections.Counter()
    for values in re.findall(r"^((?: +-?\d+)+): [\d ]*$", raw.split("\nLocations")[0], re.MULTILINE):
        totals.update(dict(zip(columns, map(int, values.split()))))

    def total(event, unit):
        return [value for column, value in totals.items() if re.fullmatch(f"{event}.*/{unit}", column)]

    assert shares.stacks().total() in total("(cpu|samples)", "(count|samples)")
    assert total("cpu", "nanoseconds") == [pytest.approx(shares.stacks("--measure", "time").total() * 1000,
                                                         rel=1e-3)]
    assert total("faults", "(count|faults)") == [shares.stacks("-e", "faults").total()]


def test_the_summary_gives_each_events_total(shares):
    for event in ("cpu", "faults"):
        total = shares.stacks("-e", event).total()
        assert re.search(rf"^\W*{event}\b.*\b({total}|{total:,})\b", shares.stderr, re.MULTILINE)


def test_the_default_rate_is_99_hz():
    recording = record("--", known("shares"), 1000)
    samples = recording.stacks().under("main").total()
    sampled_us = recording.stacks("--measure", "time").under("main").total()
    assert sampled_us / samples == pytest.approx(1e6 / 99, rel=1e-3)
    # On a shared CPU it is chance whom a tick meets, so 99 samples have a deviation of up to 10.
    assert_near(samples, 99 * recording.truth["cpu_us"] / 1e6, rel=0.45)


@pytest.mark.guest("6.1")
def test_distinct_stacks_are_neither_lost_nor_merged():
    length = 3 if GUEST else 5
    # Faults that the kernel skipped anywhere on the machine have no process; the count below would show ours.
    stacks = record("-e", "faults", "--", known("stacks"), "distinct", length).stacks().of("stacks")
    assert stacks.under("[lost]").total() == 0
    numbers = collections.Counter()
    for stack, count in stacks.under("touch").without("warm_up").items():
        numbers["".join(frame[-1] for frame in stack if frame.startswith("digit_"))] += count
    expected = {"".join(digits) for digits in itertools.product("0123456789", repeat=length)}
    assert len(numbers.keys() ^ expected) == 0
    assert set(numbers.values()) == {1}


@pytest.mark.guest("5.10", "6.1")
def test_deep_stacks_are_whole_or_marked():
    stacks = record("-e", "faults", "--", known("stacks"), "deep", 1000, 9000).stacks()
    deep = stacks.under("descend", "touch")
    assert deep.total() == 2
    [whole] = deep.under("_start", "main")
    assert whole.count("descend") == 1000
    [cut] = deep.without("main")
    assert cut[1] == "[truncated]"
    assert len(cut) >= 2 + 1024
