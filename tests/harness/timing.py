"""Running `hearth time`, and judging its table."""

import json
import pathlib
import signal
import tempfile

from .environment import HEARTH
from .processes import Process
from .recording import hearth


class Timing(Process):
    """One `hearth time` of `names`, written to the recording `path`."""

    def __init__(self, names, *arguments, **options):
        self._directory = tempfile.TemporaryDirectory(prefix="hearth-timing-")
        self.path = pathlib.Path(self._directory.name) / "calls.pb.gz"
        methods = [word for name in names for word in ("-m", name)]
        super().__init__(HEARTH, "time", "-o", self.path, *methods, *arguments, **options)

    def ready(self):
        return self.wait_for("hearth: timing ")

    def finish(self):
        self.stop(signal.SIGINT)
        return self.check().table()

    def table(self):
        """The rows by name, and by name with signature."""
        rows = json.loads(hearth("report", self.path, "--format", "methods", "--json").stdout)
        return {row["name"] + suffix: row for row in rows for suffix in ("", row["signature"])}


def time_command(names, *argv, options=(), status=0, **process_options):
    """Times a command from its start to its end."""
    with Timing(names, *options, "--", *argv, **process_options) as timing:
        timing.wait()
    return timing.check(status)


def truth_of(process):
    """What the workload's last round measured of itself."""
    process.wait_for("}\n")
    return json.loads([line for line in process.stdout.splitlines() if line.startswith("{")][-1])


def counts(table, *names):
    return [table[name]["count"] for name in names]


def callees(row):
    return {callee["name"]: callee for callee in row["callees"]}


def is_between(milliseconds, bounds_ns):
    """Whether it is within 2% of the workload's own times, from inside and from outside of the calls."""
    return 0.98 * bounds_ns[0] <= milliseconds * 1e6 <= 1.02 * bounds_ns[1]


def check_round(table, truth, prefix=""):
    """What one round of calls.c or Calls.java must give for inner, outer, fibonacci, ping and pong."""
    inner, outer, fibonacci, ping, pong = (
        table[prefix + name] for name in ("inner", "outer", "fibonacci", "ping", "pong"))
    assert [row["count"] for row in (inner, outer, fibonacci, ping, pong)] == [61, 20, 465, 201, 200]
    assert is_between(inner["total_ms"], truth["inner"]) and is_between(outer["total_ms"], truth["outer"])
    assert 30 <= inner["max_ms"] <= inner["total_ms"] - 60 * 2
    assert 2 * 0.98 <= inner["p50_ms"] <= inner["p90_ms"] <= inner["p99_ms"] == inner["max_ms"]
    for row in (inner, outer, fibonacci, ping, pong):
        assert len(row["slowest"]) == 5 and row["slowest"][0]["duration_ms"] == row["max_ms"]
    # The long call of inner is not made by outer, so it is no part of this share.
    below = callees(outer)[prefix + "inner"]
    assert below["count"] == 60 and 60 * 2 <= below["total_ms"] <= inner["total_ms"] - 30
    assert abs(outer["self_ms"] + below["total_ms"] - outer["total_ms"]) < 1e-3
    # However deep the recursion, each instant counts once.
    assert abs(fibonacci["total_ms"] - fibonacci["max_ms"]) < 1e-3
    assert abs(fibonacci["total_ms"] - fibonacci["self_ms"]) < 1e-3
    assert abs(ping["total_ms"] - ping["max_ms"]) < 1e-3 and abs(pong["total_ms"] - pong["max_ms"]) < 1e-3
    assert abs(ping["self_ms"] + pong["self_ms"] - ping["total_ms"]) < 1e-3
    assert callees(fibonacci)[prefix + "fibonacci"]["count"] == 464
    assert callees(ping)[prefix + "pong"]["count"] == 200
    assert all(callee["percent"] <= 100 for row in table.values() for callee in row["callees"])
