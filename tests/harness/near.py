"""Comparing a time or a sampled share with the truth: the one kind of failure that a test is repeated for."""

import pytest


class MissedTolerance(AssertionError):
    """Something was measured, but not closely enough."""


def assert_near(measured, truth, context="", **limit):
    """Takes numbers, or dictionaries of them, and a limit (`rel`, `abs`) as for pytest.approx.

    A late clock bends a figure. It cannot remove one or add one, so that is an ordinary failure.
    """
    __tracebackhide__ = True
    wanted = pytest.approx(truth, **limit)
    if measured == wanted:
        return
    if isinstance(truth, dict):
        all_measured = measured.keys() == truth.keys() and all(measured.values())
    else:
        all_measured = measured != 0
    raise (MissedTolerance if all_measured else AssertionError)(f"{measured} is not {wanted}\n{context}")
