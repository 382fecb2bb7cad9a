"""JFR: what a JVM records during the test, against the JDK's own reader; and chunks of known contents."""

import collections
import gzip
import json
import re

import pytest
from harness import hearth, jdks, run
from importing import fold, refusal, saved, total
from jfr_writer import JAVA, NATIVE, RUNNING, SLEEPING, TICKS_PER_S, TRUNCATED, chunk, old_chunk

# hearth's event: the JDK's, and the field that holds its bytes.
EVENTS = {
    "cpu": ("ExecutionSample", None), "alloc": ("ObjectAllocationOutsideTLAB", "allocationSize"),
    "lock": ("JavaMonitorEnter", None), "park": ("ThreadPark", None), "wait": ("JavaMonitorWait", None),
    "file-read": ("FileRead", "bytesRead"), "file-write": ("FileWrite", "bytesWritten"),
    "socket-read": ("SocketRead", "bytesRead"), "socket-write": ("SocketWrite", "bytesWritten"),
}
SETTING = ('<event name="jdk.{}"><setting name="enabled">true</setting>'
           '<setting name="stackTrace">true</setting>'
           '<setting name="threshold">0 ms</setting><setting name="period">10 ms</setting></event>')
CPU = [("jdk.ExecutionSample", 0, 1, JAVA, RUNNING)]


def printed_stack(values):
    trace = values["stackTrace"]
    frames = []
    for frame in trace["frames"][::-1] if trace else []:
        owner = re.sub(r"(?<=\$\$Lambda).*|[+/.]0x.*", "", frame["method"]["type"]["name"]).replace("/", ".")
        line = f":{frame['lineNumber']}" if frame["lineNumber"] > 0 else ""
        frames.append(f"{owner}.{frame['method']['name']}{line}")
    thread = (values.get("sampledThread") or values["eventThread"])["javaName"]
    return ";".join([thread, *["[truncated]"] * bool(trace and trace["truncated"]), *(frames or ["[lost]"])])


@pytest.mark.parametrize("jdk", jdks.every(since=11))
def test_a_fresh_recording_agrees_with_jfr_print(jdk, tmp_path):
    names = [name for name, _ in EVENTS.values()]
    settings = saved(tmp_path,
                     f'<configuration version="2.0">{"".join(map(SETTING.format, names))}</configuration>',
                     "settings.jfc")
    path = tmp_path / "fresh.jfr"
    run(jdk.java, "-XX:TieredStopAtLevel=1", f"-XX:StartFlightRecording=filename={path},settings={settings}",
        "-cp",
        jdks.classes("import/Recorded"), "Recorded", tmp_path / "scratch", 400_000, timeout=180)
    printed = json.loads(run(jdk.tool("jfr"), "-J-XX:TieredStopAtLevel=1", "print", "--json", "--stack-depth",
                             2048,
                             path, timeout=180).stdout)["recording"]["events"]
    for event, (name, size) in EVENTS.items():
        records = [record["values"] for record in printed if record["type"] == f"jdk.{name}"]
        stacks = collections.Counter()
        for stack, count in fold(path, "-e", event, "--measure", "count", "--threads", "--lines").items():
            stacks[stack.rpartition(";")[0] if event == "alloc" else stack] += count
        assert records and stacks == collections.Counter(map(printed_stack, records)), event
        if size:
            assert sum(fold(path, "-e", event, "--measure", "bytes").values()) == sum(r[size]
                                                                                      for r in records)
        if event in ("lock", "park"):
            expected_us = sum(float(record["duration"].strip("PTS")) for record in records) * 1e6
            assert sum(fold(path, "-e", event).values()) == pytest.approx(expected_us, abs=len(records) + 1)


@pytest.mark.parametrize("jdk", jdks.every(since=11))
def test_old_objects_are_in_use_and_a_pause_counts_once(jdk, tmp_path):
    path = tmp_path / "leak.jfr"
    run(*jdk.command("Heap", "-Xmx128m", "-XX:+UseG1GC", "-XX:TLABSize=64k", "-XX:-ResizeTLAB",
                     "-XX:FlightRecorderOptions=old-object-queue-size=4000",
                     f"-XX:StartFlightRecording=filename={path},settings=profile"),
        input="leak 20\ngc 2\ndump 3\n", timeout=180)
    text = run(jdk.tool("jfr"), "-J-XX:TieredStopAtLevel=1", "print", "--json", "--events",
               "OldObjectSample,ExecuteVMOperation", path, timeout=180).stdout
    printed = json.loads(text)["recording"]["events"]
    objects = [each["values"] for each in printed if each["type"] == "jdk.OldObjectSample"]
    stops = [each["values"] for each in printed if each["values"].get("safepoint")]

    in_use = fold(path, "-e", "inuse", "--measure", "count")
    assert sum(in_use.values()) == len(objects) == sum(fold(path, "-e", "jdk.OldObjectSample").values())
    leak = "Heap.main;Heap.obey;Heap.leak"
    assert in_use[f"{leak};int[]"] > in_use.get(f"{leak};byte[]", 0)
    if "objectSize" in objects[0]:
        assert sum(fold(path, "-e", "inuse").values()) == sum(each["objectSize"] for each in objects)

    counts, times = fold(path, "-e", "pause", "--measure", "count"), fold(path, "-e", "pause")
    assert (counts["GC Pause;System.gc()"], counts["ThreadDump"], sum(counts.values())) == (2, 3, len(stops))
    stopped_us = sum(value for stack, value in times.items() if not stack.endswith("[time to safepoint]"))
    assert stopped_us == pytest.approx(sum(float(each["duration"].strip("PTS")) for each in stops) * 1e6,
                                       abs=len(stops))
    assert any(stack.endswith(";[time to safepoint]") for stack in times)


def test_frames_of_every_kind(tmp_path):
    path = saved(tmp_path, chunk([("jdk.ExecutionSample", 0, 1, trace, RUNNING)
                                  for trace in (JAVA, NATIVE, NATIVE, TRUNCATED, 99)]))
    method = "shop.Cart.total(int, long[])"
    assert fold(path, "--lines", "--signatures", "--where", "tid=4117") == {
        f"{method}:30;{method}:31": 1, f"{method}:30;read;vfs_read": 2, f"[truncated];{method}:30": 1,
        "[lost]": 1}
    annotated = hearth("report", path, "--annotate", "--threads").stdout
    assert "total_[i] 1" in annotated and "vfs_read_[k] 2" in annotated
    assert "order-worker-number-1;" in annotated


def test_chunks_with_their_own_type_ids_gzipped(tmp_path):
    path = saved(tmp_path,
                 gzip.compress(chunk(CPU) + chunk(CPU * 2, first_id=11) + chunk(CPU, first_id=5000)))
    assert fold(path) == {"shop.Cart.total;shop.Cart.total": 4}


@pytest.mark.parametrize("tail", [chunk(CPU)[:30], chunk(CPU)[:-1], chunk(CPU)[:8] + bytes(99)],
                         ids=["header", "body", "unset"])
def test_the_finished_chunks_of_a_file_being_written(tail, tmp_path):
    result = hearth("report", saved(tmp_path, chunk(CPU) * 2 + tail))
    assert result.stdout.endswith(" 2\n") and "still being written" in result.stderr
    assert "no finished chunk" in refusal(saved(tmp_path, tail))


def test_a_wall_clock_sample_stands_for_several(tmp_path):
    samples = [("profiler.WallClockSample", 0, 1, TRUNCATED, 7)]
    settings = [("jdk.ActiveSetting", "event", "wall"), ("jdk.ActiveSetting", "interval", "20000000")]
    assert list(fold(saved(tmp_path, chunk(samples + settings))).values()) == [7 * 20_000]
    assert list(fold(saved(tmp_path, chunk(samples))).values()) == [7]


def test_sleeping_threads_are_not_cpu(tmp_path):
    events = [("jdk.ActiveSetting", "event", "wall"), *CPU, ("jdk.ExecutionSample", 0, 1, NATIVE, SLEEPING)]
    path = saved(tmp_path, chunk(events))
    assert (sum(fold(path, "-e", "cpu").values()), sum(fold(path, "-e", "wall").values())) == (1, 2)


def test_a_file_of_sleeping_threads_shows_wall(tmp_path):
    events = [("jdk.ActiveSetting", "event", "wall"), ("jdk.ExecutionSample", 0, 1, NATIVE, SLEEPING),
              ("jdk.ObjectAllocationInNewTLAB", JAVA, 3, 24, 4096),
              ("profiler.WallClockSleeping", 0, 8, NATIVE)]
    assert fold(saved(tmp_path, chunk(events))) == {"shop.Cart.total;read;vfs_read": 9}


def test_datadogs_samples_are_cpu_and_wall_but_not_added_to_the_jdks(tmp_path):
    events = [("datadog.ExecutionSample", 1, TRUNCATED, RUNNING, 2),
              ("datadog.MethodSample", 1, NATIVE, SLEEPING, 3)]
    path = saved(tmp_path, chunk(events))
    assert fold(path, "-e", "cpu") == {"[truncated];shop.Cart.total": 2}
    assert fold(path, "-e", "wall", "--where", "state=SLEEPING") == {"shop.Cart.total;read;vfs_read": 3}
    path = saved(tmp_path, chunk(events + CPU))
    assert (total(path, "-e", "cpu"), total(path, "-e", "datadog.ExecutionSample")) == (1, 2)


def test_an_unknown_event_with_a_stack_is_read_under_its_own_name(tmp_path):
    ticks = [("acme.Tick", TICKS_PER_S, NATIVE)] * 2 + [("acme.Tick", 5, 0)]
    assert fold(saved(tmp_path, chunk(ticks))) == {"shop.Cart.total;read;vfs_read": 2}
    path = saved(tmp_path, chunk([*ticks, *CPU, ("jdk.ThreadSleep", 7, JAVA)]))
    assert hearth("report", path).stderr.endswith("other events: acme.Tick\n")
    assert total(path, "-e", "acme.Tick", "--measure", "time") == 2_000_000
    assert total(path, "-e", "jdk.ThreadSleep", "--measure", "time") == 7
    assert "1 events of types" in hearth("report", saved(tmp_path, chunk([*CPU, ("acme.Tick", 5)]))).stderr


def test_allocations_and_locks(tmp_path):
    path = saved(tmp_path, chunk([("jdk.ObjectAllocationInNewTLAB", JAVA, 3, 24, 4096),
                                  ("jdk.JavaMonitorEnter", TICKS_PER_S // 4, JAVA, 1)]))
    assert fold(path, "-e", "alloc") == {"shop.Cart.total;shop.Cart.total;byte[][]": 4096}
    assert list(fold(path, "-e", "lock", "--where", "class=shop.Cart").values()) == [250_000]


def test_a_threads_first_allocation_sample_does_not_weigh_its_whole_life(tmp_path):
    def allocations(*samples):
        return [("jdk.ObjectAllocationSample", time, thread, JAVA, size) for time, thread, size in samples]

    old = allocations((20, 1, 300), (10, 1, 2**34), (30, 1, 200), (40, 2, 50))
    path = saved(tmp_path, chunk(old) + chunk(allocations((5, 1, 7000))))
    assert sum(fold(path, "-e", "alloc").values()) == 300 + 300 + 200 + 50 + 7000
    assert "leaves out 16.0 GiB" in hearth("report", path).stderr
    path = saved(tmp_path, chunk([*old, ("jdk.ThreadStart", 1)]))
    assert sum(fold(path, "-e", "alloc").values()) == 2**34 + 300 + 200 + 50
    assert hearth("report", path).stderr == ""


def test_a_range_of_time(tmp_path):
    path = saved(tmp_path, chunk([("jdk.ExecutionSample", second * TICKS_PER_S, 1, JAVA, RUNNING)
                                  for second in range(2, 10)]))
    assert list(fold(path, "--from", "1s", "--to", "5s").values()) == [3]


def test_format_0_9(tmp_path):
    path = saved(tmp_path, old_chunk(3) + old_chunk(2))
    assert fold(path, "--threads", "--lines", "--signatures", "--where", "tid=4101") == {
        "main;shop.Cart.total(int):30": 5}


def test_refusals(tmp_path):
    assert "settings=profile" in refusal(saved(tmp_path, chunk([])))
    whole = chunk(CPU)
    assert "chunk 2" in refusal(saved(tmp_path, whole + whole[:68] + b"\xff" * 8 + whole[76:]))
    assert "newer" in refusal(saved(tmp_path, whole[:5] + b"\x09" + whole[6:]))
