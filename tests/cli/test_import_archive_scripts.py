"""Several perf script texts in one classic archive: each sample counts once."""

import io
import re
import tarfile

import pytest
from harness import hearth


def script(start=100, threads=(11, 12), event="cpu-clock", count=6):
    return "".join(f"app 10/{threads[n % len(threads)]} [000] {start + n}.000123: 1000 {event}:\n"
                   "\t            1000 leaf (/bin/app)\n\t            2000 main (/bin/app)\n\n"
                   for n in range(count))


def report(path, members, *arguments):
    with tarfile.open(path, "w") as tar:
        for name, text in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return hearth("report", path, "--format", "folded", "--pids", *arguments)


REPEATS = {
    "a copy": script(),
    "nanoseconds": script().replace(".000123:", ".000123456:"),
    "no PID": script().replace("10/", ""),
    "no TID": re.sub(r"/1\d", "", script()),
    "no times": re.sub(r" \d+\.000123:", "", script()),
    "no names": script().replace("leaf", "[unknown]"),
    "no callers": re.sub(r"\t.*main.*\n", "", script()),
    "one thread": "".join(re.findall(r"app 10/12 .*?\n\n", script(), re.DOTALL)),
    "a part of the time": script(start=102, count=2),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", REPEATS)
def test_the_fullest_text_of_a_recording_is_read(kind, order, tmp_path):
    name = "same.txt" if kind in ("a copy", "nanoseconds", "no times") else "another.txt"
    result = report(tmp_path / "a.tar", [("full.txt", script()), (name, REPEATS[kind])][::order])
    assert result.stdout == "app-10;main;leaf 6\n"
    assert f"{name} is left out, as it repeats samples of full.txt" in result.stderr


@pytest.mark.parametrize("name", ["sh", "app", "worker"])
def test_a_text_of_one_name_of_a_thread_is_a_repeat(name, tmp_path):
    parts = {each: script(start=100 + 10 * n, threads=(11,)).replace("app 10", f"{each} 10")
             for n, each in enumerate(["sh", "app", "worker"])}
    result = report(tmp_path / "a.tar", [("full.txt", "".join(parts.values())), ("one.txt", parts[name])])
    assert result.stdout == "app-10;main;leaf 6\nsh-10;main;leaf 6\nworker-10;main;leaf 6\n"


@pytest.mark.parametrize("other", [script(start=200), script(threads=(13, 14), count=7)],
                         ids=["later", "other threads"])
def test_different_recordings_add_up(other, tmp_path):
    result = report(tmp_path / "a.tar", [("a.txt", script()), ("b.txt", other)])
    assert (result.stdout, result.stderr) == (f"app-10;main;leaf {6 + other.count('leaf')}\n", "")


def test_another_event_at_the_same_time_is_kept(tmp_path):
    members = [("a.txt", script()), ("b.txt", script(event="page-faults", count=5))]
    assert report(tmp_path / "a.tar", members, "-e", "faults").stdout == "app-10;main;leaf 5000\n"
