"""Reads a timeline back from `--format trace`, and holds it to what Perfetto's importer needs."""

import bisect
import collections
import json


class Event(collections.namedtuple("Event", "start_ns end_ns kind name args")):
    """A slice or a CPU sample. Its times are Unix nanoseconds."""

    @property
    def duration_ns(self):
        return self.end_ns - self.start_ns

    def frames(self, key="stack"):
        return self.args.get(key, "").split("\n")

    def time_ns(self, kind):
        """Of "running", "runnable" or "blocked"."""
        if self.kind == "merged":
            return round(self.args[f"{kind}_us"] * 1000)
        return self.duration_ns * (self.kind.replace("throttled", "runnable") == kind)


class Lane:
    def __init__(self, pid, tid, name):
        self.pid, self.tid, self.name, self.slices, self.ticks = pid, tid, name, [], []

    def at(self, time_ns):
        """The slice of that moment, or None."""
        index = bisect.bisect_right(self.slices, time_ns, key=lambda each: each.start_ns) - 1
        return self.slices[index] if index >= 0 and time_ns < self.slices[index].end_ns else None

    def time_ns(self, kind):
        return sum(each.time_ns(kind) for each in self.slices)

    def blocked_in(self, frame):
        return [each for each in self.slices if each.kind == "blocked" and frame in each.frames()]

    def has_no_gaps(self):
        return all(first.end_ns == second.start_ns for first, second in zip(self.slices, self.slices[1:]))


Arrow = collections.namedtuple("Arrow", "waker woken time_ns")


class Trace:
    """`lanes` and `processes` are by ID. `arrows` lead from lane to lane."""

    def __init__(self, text):
        whole = json.loads(text)
        self.start_ns = int(whole["otherData"]["start_unix_ns"])
        self.lanes, self.processes, self.arrows, self._begun = {}, {}, [], {}
        for event in whole["traceEvents"]:
            (self._name if event["ph"] == "M" else self._add)(event)
        assert not self._begun, "an arrow has no end"

    def _name(self, event):
        if event["name"] == "process_name":
            self.processes[event["pid"]] = event["args"]["name"]
        else:
            assert event["name"] == "thread_name" and event["tid"] not in self.lanes
            self.lanes[event["tid"]] = Lane(event["pid"], event["tid"], event["args"]["name"])

    def _add(self, event):
        lane, start_ns = self.lanes[event["tid"]], self.start_ns + int(event["ts"] * 1000)
        assert event["ts"] >= 0 and lane.pid == event["pid"] in self.processes
        read = Event(start_ns, start_ns + int(event.get("dur", 0) * 1000), event["cat"], event["name"],
                     event.get("args"))
        if event["ph"] == "X":
            assert read.duration_ns > 0 and (not lane.slices or lane.slices[-1].end_ns <= start_ns)
            lane.slices.append(read)
        elif event["ph"] == "s":
            assert lane.at(start_ns) and event["id"] not in self._begun
            self._begun[event["id"]] = lane, start_ns
        elif event["ph"] == "f":
            waker, woken_ns = self._begun.pop(event["id"])
            assert lane.at(start_ns) and start_ns > woken_ns and event["bp"] == "e"
            self.arrows.append(Arrow(waker, lane, woken_ns))
        elif event["cat"] == "cpu":
            lane.ticks.append(read)

    def lane(self, name):
        (lane,) = (each for each in self.lanes.values() if each.name == name)
        return lane


def trace_of(recording, *arguments):
    return Trace(recording.report("--format", "trace", *arguments))
