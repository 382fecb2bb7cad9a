"""Control groups of a test's own."""

import contextlib
import os
import pathlib
import signal
import tempfile

import pytest

from .processes import wait_until


def _mounts(kind):
    for line in pathlib.Path("/proc/mounts").read_text().splitlines():
        _, path, filesystem, options, *_ = line.split()
        if filesystem == kind:
            yield pathlib.Path(path), options.split(",")


def _version_1_root(controller):
    return next((path for path, options in _mounts("cgroup") if controller in options), None)


def _version_2_root(controller):
    for path, _ in _mounts("cgroup2"):
        if not controller or controller in (path / "cgroup.subtree_control").read_text().split():
            return path
    return None


class Cgroup:
    """A new cgroup at `path`, emptied and removed when the `with` block ends.

    With no arguments it is in the version 2 hierarchy; with a controller, in whichever hierarchy has that.
    `version` insists on one. The test is skipped if the machine has no such hierarchy.
    """

    def __init__(self, controller=None, version=None, parent=None, name=None):
        if parent:
            root, self.version = parent.path, parent.version
        elif version != 1 and (root := _version_2_root(controller)):
            self.version = 2
        elif version != 2 and (root := _version_1_root(controller)):
            self.version = 1
        else:
            pytest.skip(f"no cgroup hierarchy here has controller={controller} and version={version}")
        self.path = root / name if name else pathlib.Path(tempfile.mkdtemp(prefix="hearth-test-", dir=root))
        self.path.mkdir(exist_ok=True)
        self.path.chmod(0o755)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for directory, _, _ in os.walk(self.path, topdown=False):
            wait_until(lambda: self._remove(pathlib.Path(directory)), f"{directory} to empty")

    def __str__(self):
        return str(self.path)

    @staticmethod
    def _remove(directory):
        for pid in (directory / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        with contextlib.suppress(OSError):
            directory.rmdir()
        return not directory.exists()

    def child(self, name):
        return Cgroup(parent=self, name=name)

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def limit_cpu(self, quota_us, period_us=100_000):
        if self.version == 2:
            (self.path / "cpu.max").write_text(f"{quota_us} {period_us}")
        else:
            (self.path / "cpu.cfs_period_us").write_text(str(period_us))
            (self.path / "cpu.cfs_quota_us").write_text(str(quota_us))

    def set_cpu_weight(self, weight):
        """On version 2's scale: from 1 to 10,000, where 100 is the default."""
        if self.version == 2:
            (self.path / "cpu.weight").write_text(str(weight))
        else:
            (self.path / "cpu.shares").write_text(str(weight * 1024 // 100))
