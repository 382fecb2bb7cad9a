"""Running hearth, and reading back what it recorded."""

import json
import pathlib
import signal
import tempfile

from .environment import HEARTH
from .folded import parse_folded
from .processes import Process, run


def hearth(*arguments, **options):
    """run() for hearth."""
    return run(HEARTH, *arguments, **options)


class Recording(Process):
    """One `hearth record ARGUMENTS`, written to `path`. `prefix` is a command to run hearth under."""

    def __init__(self, *arguments, prefix=(), **options):
        self._directory = tempfile.TemporaryDirectory(prefix="hearth-recording-")
        self.path = pathlib.Path(self._directory.name) / "recording.pb.gz"
        super().__init__(*prefix, HEARTH, "record", "-o", self.path, *arguments, **options)

    def report(self, *arguments):
        return hearth("report", self.path, *arguments).stdout

    def stacks(self, *arguments):
        """The Stacks that `hearth report ARGUMENTS` gives, as in stacks("-e", "offcpu", "--threads")."""
        return parse_folded(self.report("--format", "folded", *arguments))

    @property
    def truth(self):
        """What the launched workload measured of itself: the JSON on the last line of its output."""
        return json.loads(self.stdout.splitlines()[-1])


class Recorder(Recording):
    """Records for the length of a `with` block, which is entered once every event is attached."""

    def __enter__(self):
        try:
            return self.wait_for("Recording ")
        except BaseException:
            self.kill()
            raise

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.stop(signal.SIGINT)
                self.check()
        finally:
            self.kill()


def record(*arguments, status=0, timeout=120, **options):
    """Runs `hearth record ARGUMENTS` to its end and returns the Recording."""
    with Recording(*arguments, **options) as recording:
        recording.wait(timeout)
    return recording if status is None else recording.check(status)
