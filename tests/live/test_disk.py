"""Block I/O is counted once, as submitted, under whoever submitted it."""

import os
import pathlib
import re

import pytest

from harness import Recorder, record, run
from harness.truth import known

WRITES, READS, PAGE = 150, 70, 4096


def check_direct_io(recording, device):
    counts, sizes = (recording.stacks("--where", f"device={device}", "--measure", measure)
                     for measure in ("count", "bytes"))
    assert counts.under("main", "write_direct").ending("[write]").total() == WRITES
    assert counts.under("main", "read_direct").ending("[read]").total() == READS
    assert sizes.under("write_direct").ending("[write]").total() == WRITES * PAGE
    assert sizes.under("read_direct").ending("[read]").total() == READS * 2 * PAGE
    assert counts.under("write_buffered").ending("[write]") == {}
    times = recording.stacks("--measure", "time")
    assert 0 < times.under("write_direct").total() <= recording.truth["write_us"]
    assert 0 < times.under("read_direct").total() <= recording.truth["read_us"]


def device_of(path):
    number = os.stat(path).st_dev
    return pathlib.Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve().name


@pytest.mark.guest
def test_direct_io_has_exact_counts_bytes_and_device(disk_path):
    recording = record("-e", "disk", "--", known("disk"), disk_path / "file", WRITES, READS)
    check_direct_io(recording, device_of(disk_path))


@pytest.mark.guest_only("6.1", "6.12")
def test_a_stack_of_devices_counts_once_at_the_top(cleanup):
    run("dmsetup", "create", "upper", "--noudevsync", "--table", "0 65536 linear /dev/vdb 0")
    cleanup.callback(run, "dmsetup", "remove", "--noudevsync", "upper")
    recording = record("-e", "disk", "--", known("disk"), "/dev/dm-0", WRITES, READS)
    check_direct_io(recording, "dm-0")
    stacks = recording.stacks()
    assert stacks.under("write_direct").total() == WRITES
    assert stacks.under("flush_device").ending("[flush]").total() == 1


@pytest.mark.guest_only("6.1", "6.12")
def test_write_back_belongs_to_the_flusher(disk_path):
    with Recorder("-a", "-e", "disk") as recording:
        run(known("disk"), disk_path / "file", 1, 1)
        run("sync", "-f", disk_path)
    written = recording.stacks("--measure", "bytes").ending("[write]")
    assert written.of("disk").under("write_direct").total() == PAGE
    assert written.under("write_buffered") == {}
    # ext4 is a module in these kernels, so this also shows that modules' frames are named.
    assert written.of(re.compile("^kworker")).under("wb_workfn", "ext4_writepages").total() >= 64 * PAGE
