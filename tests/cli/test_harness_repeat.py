"""Which failures the harness repeats: each case is a pytest run of its own, with a made-up steal clock."""

import contextlib
import os
import signal
import sys
import textwrap
import time

import pytest

from harness import ROOT, run, wait_until
from harness.pauses import Pauses

CONFTEST = """
import itertools
from harness.repeat import RepeatWhenStolen

def pytest_configure(config):
    config.pluginmanager.register(RepeatWhenStolen(itertools.count(step={stolen_s}).__next__, {emulated}))
"""

TESTS = """
import pytest
from harness import assert_near, run

@pytest.fixture(scope="module")
def attempt():
    with open("attempts", "a") as attempts:
        attempts.write(".")
        return attempts.tell()

@pytest.fixture
def bad_ending():
    yield
    raise OSError("cannot end")

def test_it(attempt, request):
{body}

def test_that_keeps_the_module_alive():
    pass
"""

MISS_ONCE = "assert_near(177 if attempt == 1 else 101, 100, rel=0.02)"


def attempts(folder, body, status, stolen_s=100, emulated=False):
    (folder / "conftest.py").write_text(CONFTEST.format(stolen_s=stolen_s, emulated=emulated))
    (folder / "test_inner.py").write_text(TESTS.format(body=textwrap.indent(body, "    ")))
    path = f"PYTHONPATH={os.pathsep.join([str(ROOT / 'tests'), *sys.path])}"
    output = run("env", path, sys.executable, "-m", "pytest", "-q", cwd=folder, status=status).stdout
    return len((folder / "attempts").read_text()), output


@pytest.mark.parametrize("machine", [{"stolen_s": 100}, {"stolen_s": 0, "emulated": True}])
def test_a_missed_tolerance_is_repeated_with_new_fixtures_and_printed(tmp_path, machine):
    count, output = attempts(tmp_path, MISS_ONCE, status=0, **machine)
    assert count == 2
    assert "repeated because" in output and "177 is not 100" in output


def test_a_miss_on_an_undisturbed_machine_is_final(tmp_path):
    assert attempts(tmp_path, MISS_ONCE, status=1, stolen_s=0)[0] == 1


def test_the_third_miss_is_final_and_all_are_printed(tmp_path):
    count, output = attempts(tmp_path, "assert_near({'a': 110 + attempt}, {'a': 100}, rel=0.02)", status=1)
    assert count == 3
    assert all(f"{{'a': {figure}}} is not" in output for figure in (111, 112, 113))


@pytest.mark.parametrize("body", [
    "assert attempt > 1",
    "assert_near(100, 100, rel=0.02); run('sh', '-c', 'kill -SEGV $$')",
    "assert_near(0, 100, rel=0.02)",
    "assert_near({'a': 100, 'stranger': 5}, {'a': 100}, rel=0.02)",
    "request.getfixturevalue('bad_ending'); " + MISS_ONCE,
])
def test_any_other_failure_is_final(tmp_path, body):
    assert attempts(tmp_path, body, status=1, emulated=True)[0] == 1


def test_a_pause_is_measured():
    if run("sh", "-c", "chrt --fifo 1 true 2>&1 || true").stdout:
        pytest.skip("real-time threads are not allowed here")
    with contextlib.closing(Pauses()) as pauses:
        def stop_for_a_while():
            pauses.watcher.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            pauses.watcher.send_signal(signal.SIGCONT)
            time.sleep(0.1)
            return pauses.seconds() >= 0.1
        wait_until(stop_for_a_while, "the pause")
