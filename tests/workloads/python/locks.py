"""locks.py HOLD_S: sets up a deadlock and says "ready". After a line of input, an auditor holds each kind of
lock in turn while posters wait for it, beside threads that wait for other things. Then it prints, for each
auditor, the least and the most microseconds that its posters can have waited while it held the lock."""

import concurrent.futures
import ctypes
import json
import os
import queue
import sys
import threading
import time

POSTERS, ROUNDS = 4, 3
HOLD_S = float(sys.argv[1])
PR_SET_NAME = 15
# Calls through the first keep the GIL.
LIBC_WITH_GIL, LIBC = ctypes.PyDLL(None), ctypes.CDLL(None)


def start(name, work, *arguments):
    def run():
        LIBC.prctl(PR_SET_NAME, name.encode())
        work(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def post(lock):
    with lock:
        pass


def audit(lock, name):
    began = time.monotonic()
    with lock:
        posters = [start(f"{name}-poster", post, lock) for _ in range(POSTERS)]
        wait_until_still(posters)
        queued = time.monotonic()
        time.sleep(HOLD_S)
        least = time.monotonic() - queued
    return posters, least, time.monotonic() - began


def wait_until_still(threads):
    """A thread that waits for the GIL wakes every 5 ms."""
    def switches():
        paths = (f"/proc/self/task/{thread.native_id}/status" for thread in threads)
        return [line for path in paths for line in open(path) if line.startswith(("State", "voluntary"))]

    before = None
    while before != (before := switches()) or any("running" in line for line in before):
        time.sleep(0.01)


def audit_with_gil(_, name):
    """The posters come back from a read that the auditor ends without letting go of the GIL."""
    source, sink = os.pipe()
    posters = [start(f"{name}-poster", os.read, source, 1) for _ in range(POSTERS)]
    wait_until_still(posters)
    return (posters, *hog(sink))


def hog(sink):
    write, sleep = LIBC_WITH_GIL.write, LIBC_WITH_GIL.usleep
    began = time.monotonic()
    write(sink, bytes(POSTERS), POSTERS)
    sleep(int(HOLD_S * 1e6))
    # A poster has asked for the GIL long ago, so it is dropped at the next chance.
    return HOLD_S, time.monotonic() - began


def scene(name, hold, lock, truth):
    least = most = 0
    for _ in range(ROUNDS):
        posters, shortest, longest = hold(lock, name)
        least, most = least + shortest, most + longest
        for poster in posters:
            poster.join()
    truth[name] = [POSTERS * least * 1e6, POSTERS * most * 1e6]


def repeat(wait, *arguments):
    while True:
        wait(*arguments)


def start_idlers():
    pool = concurrent.futures.ThreadPoolExecutor(1, initializer=LIBC.prctl, initargs=(PR_SET_NAME, b"idler"))
    waits = [(threading.Event().wait,), (threading.Event().wait, 0.05), (queue.Queue().get,),
             (queue.SimpleQueue().get,), (threading.Semaphore(0).acquire, True, 0.05),
             (threading.main_thread().join,), (lambda: pool.submit(time.sleep, 0.05).result(),)]
    for wait in waits:
        start("idler", repeat, *wait)


def transfer(first, second, both_have):
    with first:
        both_have.wait()
        post(second)


def main():
    one, other, both_have = threading.RLock(), threading.RLock(), threading.Barrier(2)
    wait_until_still([start("has-one", transfer, one, other, both_have),
                      start("has-other", transfer, other, one, both_have)])
    start_idlers()
    print("ready", flush=True)
    sys.stdin.readline()
    start_idlers()
    truth = {}
    scenes = [("lock", audit, threading.Lock()), ("rlock", audit, threading.RLock())]
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        scenes.append(("gil", audit_with_gil, None))
    for name, hold, lock in scenes:
        start(f"{name}-auditor", scene, name, hold, lock, truth).join()
    print(json.dumps(truth), flush=True)
    threading.Event().wait()


main()
