"""A pytest plug-in that repeats a live test which failed while a hypervisor was taking the CPUs away.

Stolen time is in a timer's samples but not in a thread's CPU clock, so the truth that such a test compares
with does not hold. An emulator steals all the time and tells its guest nothing, so there a test of times or
sampled shares is repeated, and a test of exact counts is not. Every repeat is reported, and a failure on an
undisturbed machine is final.
"""

import os
import pathlib
import time

from _pytest.runner import runtestprotocol

from .environment import GUEST, TOLERANT_TESTS

DISTURBING_SHARE = 0.02
MOST_ATTEMPTS = 3


def stolen_seconds():
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


class RepeatWhenStolen:
    def __init__(self):
        # A module's fixtures may have recorded during any of its earlier tests.
        self.stolen_share = {}
        self.repeats = []

    def attempt(self, item, nextitem):
        stolen_s, start = stolen_seconds(), time.monotonic()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        share = (stolen_seconds() - stolen_s) / max(time.monotonic() - start, 0.5)
        self.stolen_share[item.path] = max(share, self.stolen_share.get(item.path, 0))
        return reports

    def disturbance(self, item):
        share = self.stolen_share.pop(item.path)
        if share >= DISTURBING_SHARE:
            return f"{share:.0%} of a CPU was stolen"
        return "its clock is emulated" if GUEST and f"{item.nodeid} (call)" in TOLERANT_TESTS else None

    def pytest_runtest_protocol(self, item, nextitem):
        if item.path.parent.name != "live":
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = self.attempt(item, nextitem)
        for _ in range(MOST_ATTEMPTS - 1):
            cause = any(report.failed for report in reports) and self.disturbance(item)
            if not cause:
                break
            self.repeats.append(f"{item.nodeid}: {cause}")
            item.session._setupstate.teardown_exact(None)
            reports = self.attempt(item, nextitem)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_terminal_summary(self, terminalreporter):
        for repeat in self.repeats:
            terminalreporter.write_line(f"repeated after a failure: {repeat}")
