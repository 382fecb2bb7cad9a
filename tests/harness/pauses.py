"""Measures for how long a virtual machine's CPUs stood still. Its kernel counts only some of that as stolen.

This file is also the program that watches. On each CPU it has a thread that outranks all others, so one that
wakes late had no CPU to wake on. It adds the delay to a file, and ends with its input.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time

TICK_S = 0.025
LEAST_PAUSE_S = 0.015
PRIORITY = 50


class Pauses:
    def __init__(self):
        self.log = tempfile.TemporaryFile()
        command = [sys.executable, "-I", __file__]
        self.watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=self.log)

    def seconds(self):
        fd = self.log.fileno()
        return sum(map(float, os.pread(fd, os.fstat(fd).st_size, 0).split()))

    def close(self):
        self.watcher.communicate()
        self.log.close()


def watch(cpu):
    os.sched_setaffinity(0, {cpu})
    while True:
        due = time.monotonic() + TICK_S
        time.sleep(TICK_S)
        late_s = time.monotonic() - due
        if late_s >= LEAST_PAUSE_S:
            os.write(sys.stdout.fileno(), f"{late_s:f}\n".encode())


def main():
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    except PermissionError:
        return
    for cpu in os.sched_getaffinity(0):
        threading.Thread(target=watch, args=[cpu], daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    main()
