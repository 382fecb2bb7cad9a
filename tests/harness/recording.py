"""Running hearth, and reading back what it recorded."""

import gzip
import json
import pathlib
import signal
import tempfile

from .environment import HEARTH
from .folded import parse_folded
from .processes import Process, run

LENGTH_DELIMITED = 2
PPROF_DURATION_NANOS = 10


def hearth(*arguments, **options):
    """run() for hearth."""
    return run(HEARTH, *arguments, **options)


def _top_level_numbers(message):
    """Maps the field numbers of a protobuf message's own integers to their values."""
    position, numbers = 0, {}

    def varint():
        nonlocal position
        value = shift = 0
        while True:
            byte = message[position]
            position, value, shift = position + 1, value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    while position < len(message):
        tag, value = varint(), varint()
        if tag & 7 == LENGTH_DELIMITED:
            position += value
        else:
            numbers[tag >> 3] = value
    return numbers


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
    def duration_us(self):
        return _top_level_numbers(gzip.decompress(self.path.read_bytes()))[PPROF_DURATION_NANOS] / 1000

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
