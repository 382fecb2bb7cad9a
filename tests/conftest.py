"""Chooses which tests run here, and holds the fixtures that every folder shares."""

import contextlib
import os
import pathlib
import signal
import tempfile

import pytest

pytest.register_assert_rewrite("harness")

from harness import GUEST, ROOT, Cgroup, Process, Tomcat  # noqa: E402
from harness.repeat import RepeatWhenStolen, stolen_time_clock  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")
    parser.addoption("--browser", action="append", choices=["chromium", "firefox"],
                     help="run the browser tests only in this; the default is Chromium, and with --full both")


def pytest_configure(config):
    config.pluginmanager.register(RepeatWhenStolen(stolen_time_clock(config), emulated=bool(GUEST)))
    # A shell's background job, or nohup, ignores these, and so would every program that a test signals.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def belongs_here(item, full):
    if item.get_closest_marker("full") and not full:
        return False
    guest_only = item.get_closest_marker("guest_only")
    if not GUEST:
        return not guest_only
    marker = guest_only or item.get_closest_marker("guest")
    return bool(marker) and (not marker.args or GUEST in marker.args)


def pytest_collection_modifyitems(config, items):
    full = config.getoption("--full")
    config.hook.pytest_deselected(items=[item for item in items if not belongs_here(item, full)])
    items[:] = [item for item in items if belongs_here(item, full)]
    items.sort(key=lambda item: bool(item.get_closest_marker("last")))
    if os.geteuid() != 0:
        for item in items:
            if ROOT / "tests/live" in item.path.parents:
                item.add_marker(pytest.mark.skip(reason="live tests load BPF programs, which needs root"))


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(cleanup):
    """spawn(*argv, **options) starts a Process that ends with the test."""
    return lambda *argv, **options: cleanup.enter_context(Process(*argv, **options))


@pytest.fixture
def cgroup():
    """A new, empty version 2 cgroup."""
    with Cgroup() as group:
        yield group


@pytest.fixture
def tomcat(cleanup):
    """tomcat(*jvm_flags) starts a private Tomcat that ends with the test."""
    return lambda *jvm_flags, **options: cleanup.enter_context(Tomcat(*jvm_flags, **options))


@pytest.fixture
def public_path():
    """Like tmp_path, but every user may enter and write it."""
    with tempfile.TemporaryDirectory(prefix="hearth-test-") as directory:
        os.chmod(directory, 0o1777)
        yield pathlib.Path(directory)


@pytest.fixture
def disk_path():
    """Like tmp_path, but on a block device even where /tmp is memory."""
    with tempfile.TemporaryDirectory(prefix="hearth-test-", dir="/var/tmp") as directory:
        if os.major(os.stat(directory).st_dev) == 0:
            pytest.skip("/var/tmp is not directly on a block device")
        yield pathlib.Path(directory)


@pytest.fixture(scope="module")
def steady_clock():
    """Keeps a guest's tests on one CPU.

    QEMU runs a guest's CPUs in turn, so while both are busy each loses timer ticks and counter overflows.
    """
    allowed = os.sched_getaffinity(0)
    if GUEST:
        os.sched_setaffinity(0, {0})
    yield
    os.sched_setaffinity(0, allowed)


@pytest.fixture(scope="session")
def corpus():
    """The folder of other tools' real files that HEARTH_CORPUS names."""
    if not os.environ.get("HEARTH_CORPUS"):
        pytest.skip("HEARTH_CORPUS does not name a folder of sample files")
    return pathlib.Path(os.environ["HEARTH_CORPUS"])
