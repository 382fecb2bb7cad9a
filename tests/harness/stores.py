"""A store with known contents, which no agent had to record."""

import functools
import itertools

from .environment import BUILD, ROOT
from .processes import run
from .synthetic import MS, cpu, sample, write_recording

START = 1_700_000_000 // 3600 * 3600
# In seconds from START.
ROLLED_UP, NO_OFFCPU, QUIET, DOWN, SPIKE, END = (0, 300), (300, 400), (420, 600), (600, 720), (720, 737), 890
# As an agent's, windows end just after a whole second.
LATE = 0.003

HANDLE = "start_thread;shop.Server.handle_[j]"
PARK = "java.util.concurrent.locks.LockSupport.park_[j];Parker::park_[c];schedule_[k]"
MAIN = dict(service="shop", process="java", pid=7, thread="main", tid=7, host="shop-1")
FIRST, SECOND = (dict(MAIN, thread=f"http-exec-{number}", tid=10 + number) for number in (1, 2))
CRON = dict(service="cron", process="cron", pid=9, thread="cron", tid=9, host="shop-1")


@functools.cache
def _filler():
    run("make", "-s", "-C", ROOT, "build/browser/fill_store", timeout=900)
    return BUILD / "browser/fill_store"


def _window(number, start, seconds):
    """Steady work takes 20 samples a second. Every thread has cpu samples in every window."""
    yield cpu(f"{HANDLE};shop.Json.parse_[i]", 9 * seconds, number, **FIRST)
    yield cpu(f"{HANDLE};write;vfs_write_[k];tcp_sendmsg_[k]", 4 * seconds, number, **FIRST)
    yield cpu(f"{HANDLE};shop.Cache.fill_[j]", 4 * seconds, number, **SECOND)
    yield cpu("start_thread;shop.Main.tick_[j]", seconds, number, **MAIN)
    yield cpu("main;compress;deflate", 2 * seconds, number, **CRON)
    # So that no two windows add up to the same.
    yield cpu("main;scan;getdents64_[k]", 1 + start // 10 % 7, number, **CRON)
    if SPIKE[0] <= start < SPIKE[1]:
        yield cpu(f"{HANDLE};shop.Prices.reload_[j]", 15 * seconds, number, **SECOND)
    if not NO_OFFCPU[0] <= start < NO_OFFCPU[1]:
        yield sample("offcpu", f"start_thread;java.util.concurrent.ThreadPoolExecutor.getTask_[j];{PARK}", 2,
                     700 * MS * seconds, window=number, **FIRST)
        yield sample("offcpu", f"{HANDLE};shop.Cache.lock_[j];{PARK}", 6, (100 + start % 70) * MS * seconds,
                     window=number, **SECOND)
    yield sample("runq", HANDLE, 4, (10 + start % 30) * MS * seconds, window=number, **SECOND)
    for event in ("tcp-accept", "tcp-connect", "tcp-receive", "tcp-send"):
        yield sample(event, "start_thread", 0, 0, window=number, **MAIN)


def append(store, edges):
    """Appends a window between each two of the `edges`, which are seconds from START. `runq` is sampled."""
    windows = [(start, end - start) for start, end in itertools.pairwise(edges)]
    samples = [each for number, window in enumerate(windows) for each in _window(number, *window)]
    path = write_recording(store.with_suffix(".pb.gz"), samples, lost=0, sampled=["runq"], host="shop-1",
                           windows=[(START + start + LATE, seconds) for start, seconds in windows])
    return write_from(store, path)


def write_from(store, *recordings, detail="400s"):
    run(_filler(), store, detail, *recordings)
    return store


def write_empty(store):
    return write_from(store)


def write_history(store):
    """A quarter of an hour of a server and a job, in windows of ten seconds but for the spike's."""
    for start, end in (ROLLED_UP, NO_OFFCPU, (NO_OFFCPU[1], DOWN[0])):
        append(store, range(start, end + 1, 10))
    return append(store, [SPIKE[0], 730, SPIKE[1], *range(740, END + 1, 10)])


def unix_ms(*seconds):
    return [round((START + each) * 1000) for each in seconds]


def write_short_windows(store):
    """Ten windows of 300 ms, with 1 to 10 samples."""
    path = write_recording(store.with_suffix(".pb.gz"), [cpu("main", 1 + i, i, **CRON) for i in range(10)],
                           [(START + 0.3 * i, 0.3) for i in range(10)])
    return write_from(store, path)
