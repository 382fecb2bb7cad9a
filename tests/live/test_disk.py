"""Block I/O is counted once, as submitted, under whoever submitted it."""

import os
import pathlib
import re
import time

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


@pytest.fixture
def upper_device(cleanup):
    run("dmsetup", "create", "upper", "--noudevsync", "--table", "0 65536 linear /dev/vdb 0")
    cleanup.callback(run, "dmsetup", "remove", "--noudevsync", "--retry", "upper")
    return "/dev/dm-0"


@pytest.mark.guest_only("5.10", "6.1", "6.12")
@pytest.mark.parametrize("count, completes", [(20_000, True), (10, False)], ids=["many", "unfinished"])
def test_ios_that_a_stalled_device_holds_keep_their_time(upper_device, spawn, cleanup, count, completes):
    reader = spawn(known("queued_reads"), upper_device, count).wait_for("ready")
    run("dmsetup", "suspend", "--noudevsync", "--nolockfs", "upper")
    cleanup.callback(run, "dmsetup", "resume", "--noudevsync", "upper")
    with Recorder("-e", "disk", "-p", f"{reader.pid},{spawn('cat').pid}") as recording:
        started = time.monotonic()
        reader.send("go")
        reader.wait_for("queued")
        queued = time.monotonic()
        time.sleep(max(3 * (queued - started), 0.5))
        held_us = (time.monotonic() - queued) * 1e6
        if completes:
            run("dmsetup", "resume", "--noudevsync", "upper")
            reader.wait()
    assert recording.stacks().under("submit_reads").total() == count and "; 0 lost" in recording.stderr
    assert recording.stacks("--measure", "time").under("submit_reads").total() >= count * held_us


@pytest.mark.guest_only("5.10", "6.1", "6.12")
def test_a_stack_of_devices_counts_once_at_the_top(upper_device):
    recording = record("-e", "disk", "--", known("disk"), upper_device, WRITES, READS)
    check_direct_io(recording, "dm-0")
    stacks = recording.stacks()
    assert stacks.under("write_direct").total() == WRITES
    assert stacks.under("flush_device").ending("[flush]").total() == 1


@pytest.mark.guest_only("5.10", "6.1", "6.12")
def test_write_back_belongs_to_the_flusher(disk_path):
    with Recorder("-a", "-e", "disk") as recording:
        run(known("disk"), disk_path / "file", 1, 1)
        run("sync", "-f", disk_path)
    written = recording.stacks("--measure", "bytes").ending("[write]")
    assert written.of("disk").under("write_direct").total() == PAGE
    assert written.under("write_buffered") == {}
    # ext4 is a module in these kernels, so this also shows that modules' frames are named.
    assert written.of(re.compile("^kworker")).under("wb_workfn", "ext4_writepages").total() >= 64 * PAGE
