"""`hearth report` of bundles and of classic perf archives, and the refusals that need no root."""

import gzip
import io
import random
import tarfile

import pytest
from harness import ROOT, hearth

FIXTURES = ROOT / "tests/fixtures/bundle"
SCRIPT = """\
java 4100/4107 [001] 100.010000:   10101010 cpu-clock:
\t    7f8d2d1a4c70 [unknown] (/tmp/perf-4100.map)
\t    7f8d2d1a5010 [unknown] (/tmp/perf-4100.map)
\t    7f8d40001000 start_thread+0x10 (/usr/lib/libc.so.6)

java 4100/4107 [001] 100.020000:   10101010 cpu-clock:
\t    7f8d2d1a9999 [unknown] (/tmp/perf-4100.map)
\t    7f8d40001000 start_thread+0x10 (/usr/lib/libc.so.6)

java 4200/4208 [000] 100.030000:   10101010 cpu-clock:
\t    7f8d2d1a4c70 [unknown] (/tmp/perf-4200.map)

"""
MAP = """\
7F8D2D1A4C60 2E0 com/example/Old.evicted()V_cold
7F8D2D1A5000 100 com/example/Servlet.service(I)V_hot
7F8D2D1A4C60 2E0 java/util/HashMap.get(Ljava/lang/Object;)Ljava/lang/Object;_warm
"""
JAVACORE = """\
0SECTION       THREADS subcomponent dump routine
3XMTHREADINFO      "Default Executor-thread-77" J9VMThread:0x00B8700, omrthread_t:0x7F3A5C, state:R, prio=5
3XMTHREADINFO1            (native thread ID:0x100B, native priority:0x5, native policy:UNKNOWN)
3XMTHREADINFO3           Java callstack:
4XESTACKTRACE                at com/example/Servlet.service(Servlet.java:10)
"""
CLASSIC = {
    "perf.data": b"PERFILE2" + bytes(200),
    "diag_perfscript_host_20250101_120000.txt": SCRIPT,
    "diag_starttimes_host.txt": "2025-01-01 12:00:00.000000000 UTC\n1234.56 2345.67\n",
    "proc/kallsyms": "ffffffff81000000 T _stext\n",
    "tmp/perf-4100.map": MAP,
    "opt/app/javacore.20250101.120001.4100.0001.txt": JAVACORE,
}


def archive(path, members, format=tarfile.GNU_FORMAT):
    with tarfile.open(path, "w:gz", format=format) as tar:
        for name, content in dict(members).items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return path


def report(path, *arguments, **options):
    return hearth("report", path, "--format", "folded", "--measure", "count", *arguments, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_classic_archive_in_any_order(tmp_path, seed):
    members = random.Random(seed).sample(list(CLASSIC.items()), len(CLASSIC))
    dialect = [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT][seed % 2]
    path = archive(tmp_path / "diag_perf_host.tar.gz", members, dialect)
    result = report(path, "--threads")
    assert sorted(result.stdout.splitlines()) == [
        "java;Default Executor-thread-77;start_thread;[perf-4100.map] 1",
        "java;Default Executor-thread-77;start_thread;com.example.Servlet.service;java.util.HashMap.get 1",
        "java;java;[perf-4200.map] 1",
    ]
    assert result.stderr == ""


def test_perfs_other_output_does_not_spoil_a_classic_archive(tmp_path):
    header = "# ========\n# captured on    : Wed Jan  1 12:00:00 2025\n# perf version : 6.1\n# ========\n"
    others = {"header.txt": header, "report.txt": header + "    50.00%  java  libc.so.6  [.] start_thread\n"}
    result = report(archive(tmp_path / "more.tar.gz", {**others, **CLASSIC}))
    assert result.stdout == report(archive(tmp_path / "plain.tar.gz", CLASSIC)).stdout
    assert "report.txt is perf's, but holds no samples" in result.stderr
    assert "with samples" in report(archive(tmp_path / "none.tar.gz", others), status=1).stderr


def test_nothing_is_unpacked_even_from_a_pipe(tmp_path):
    path = archive(tmp_path / "a.tar.gz", {**CLASSIC, "../escape.txt": "x", str(tmp_path / "absolute"): "x"})
    (work := tmp_path / "work").mkdir()
    assert "HashMap.get" in report("-", input=path.read_bytes(), cwd=work, env={"TMPDIR": work}).stdout
    assert sorted(tmp_path.rglob("*")) == [path, work]


def test_a_bundle_of_version_1_still_opens():
    assert report(FIXTURES / "version-1.tar.gz").stdout == (FIXTURES / "version-1.folded").read_text()


@pytest.mark.parametrize("members, complaint", [
    ({"x/hearth-bundle-version": "2\n"}, "format 2, and needs a newer hearth"),
    ({"x/hearth-bundle-version": "1\n", "x/recording.pb.gz": "junk"}, "recording.pb.gz is damaged"),
    ({"perf.data": CLASSIC["perf.data"]}, "run 'perf script"),
    ({"notes.txt": "hello\n"}, "neither a hearth recording nor perf script text"),
], ids=["newer", "damaged", "no text", "other"])
def test_an_archive_that_cannot_be_used_says_why(tmp_path, members, complaint):
    assert complaint in report(archive(tmp_path / "a.tar.gz", members), status=1).stderr


@pytest.mark.parametrize("kept_bytes", [700, 1700, 3700])
def test_an_archive_that_is_cut_short_is_an_error(tmp_path, kept_bytes):
    path = archive(tmp_path / "a.tar.gz", CLASSIC)
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:kept_bytes]))
    assert "cut short" in report(path, status=1).stderr


@pytest.mark.parametrize("arguments, status, complaint", [
    (["time", "--", "true"], 2, "name a function or a method with -m"),
    (["time", "-m", "f"], 2, "give a target"),
    (["time", "-m", "a\nb", "--", "true"], 2, "is not the name of a function"),
    (["time", "-m", "f", "-o", "/nonexistent/t.svg", "--", "true"], 1, "/nonexistent"),
    (["bundle"], 2, "give a target"),
    (["bundle", "-o", "/nonexistent/b.tar.gz", "--", "true"], 1, "/nonexistent"),
    (["doctor", "-p", "x"], 2, "'x' is not a PID"),
])
def test_wrong_calls(arguments, status, complaint):
    assert complaint in hearth(*arguments, status=status).stderr


def test_the_help_says_that_time_loads_code_into_a_jvm():
    assert "the one command that loads code into a JVM" in hearth("time", "--help").stdout
