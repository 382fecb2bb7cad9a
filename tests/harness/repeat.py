"""A pytest plug-in that repeats a test which missed a timing tolerance while the CPUs were being taken away.

A hypervisor's stolen time is in a timer's samples but not in a thread's CPU clock, and a pause of the machine
is in the clock but not in the samples. So the truth that such a test compares with does not hold. An emulator
steals all the time and tells its guest nothing. Any other failure is final, as is any failure on an
undisturbed machine. Each repeated failure is printed in full.
"""

import os
import pathlib
import time

import pytest
from _pytest.runner import runtestprotocol

from .environment import GUEST
from .near import MissedTolerance
from .pauses import Pauses

DISTURBING_SHARE = 0.02
MOST_ATTEMPTS = 3


def admitted_seconds():
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def stolen_time_clock(config):
    """A function that gives the seconds that were taken from the CPUs so far."""
    if GUEST:
        return admitted_seconds
    pauses = Pauses()
    config.add_cleanup(pauses.close)
    return lambda: admitted_seconds() + pauses.seconds()


class RepeatWhenStolen:
    def __init__(self, read_stolen_seconds, emulated):
        self.read_stolen_seconds = read_stolen_seconds
        self.emulated = emulated
        # By file, since a module's fixtures may have recorded during any of its earlier tests.
        self.stolen_share = {}
        self.repeated_failures = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call):
        report = (yield).get_result()
        report.missed_tolerance = bool(call.excinfo) and call.excinfo.errisinstance(MissedTolerance)

    def attempt(self, item, nextitem):
        stolen_s, start = self.read_stolen_seconds(), time.monotonic()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        share = (self.read_stolen_seconds() - stolen_s) / max(time.monotonic() - start, 0.5)
        self.stolen_share[item.path] = max(share, self.stolen_share.get(item.path, 0))
        return reports

    def take_disturbance(self, item):
        share = self.stolen_share.pop(item.path)
        if share >= DISTURBING_SHARE:
            return f"{share:.0%} of a CPU was stolen"
        return "its clock is emulated" if self.emulated else None

    def pytest_runtest_protocol(self, item, nextitem):
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = self.attempt(item, nextitem)
        for _ in range(MOST_ATTEMPTS - 1):
            failures = [report for report in reports if report.failed]
            if not failures or not all(report.missed_tolerance for report in failures):
                break
            cause = self.take_disturbance(item)
            if not cause:
                break
            self.repeated_failures += [(cause, report) for report in failures]
            item.session._setupstate.teardown_exact(None)
            reports = self.attempt(item, nextitem)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_terminal_summary(self, terminalreporter):
        for cause, report in self.repeated_failures:
            terminalreporter.write_sep("_", f"repeated because {cause}: {report.nodeid}")
            terminalreporter.write_line(report.longreprtext)
