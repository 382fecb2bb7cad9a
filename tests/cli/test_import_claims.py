"""A reader claims a file only on good evidence, and whatever hearth writes as folded text reads back."""

import random
import struct

import pytest
from harness import hearth, synthetic
from importing import fold, refusal, saved

NO_PROFILES = {
    "callgrind": "events: Ir\n\nfl=cart.c\nfn=total\n7 21\ncfn=add\ncalls=3 19\n8 240\n\nfn=add\n19 240\n",
    "callgrind, compressed": "# callgrind format\nevents: Ir\nfn=(1) total\n+1 4\n* 2\n",
    "cachegrind": "cmd: ./cart\nevents: Ir Dr\nfl=cart.c\nfn=total\n7 21 4\nsummary: 21 4\n",
    "massif": "desc: (none)\ncmd: ./cart\ntime_unit: i\n#-----\nsnapshot=0\n#-----\ntime=0\nmem_heap_B=0\n",
    "gprof": "Flat profile:\n\n %  self  calls  name\n 100.0  0.25  12  total\n",
    "strace -c": "% time  seconds  calls errors syscall\n 60.00  0.03  5  read\n100.00  0.05  7  total\n",
    "perf report": "#\n# captured on : Fri\n# Overhead  Command  Symbol\n  99.0%  cart  [.] total\n   |\n"
                   "   ---main\n      total\n",
    "/proc/vmstat": "nr_free_pages 81234\nnr_mlock 0\nnr_bounce 0\npgfault 99120\n",
    "/proc/stat": "cpu  12 0 7 900 1 0\ncpu0 12 0 7 900 1 0\nctxt 3868\nbtime 17987\nprocesses 330\n",
    "/proc/uptime": "1254.59 1431.99\n",
    "metrics": "# TYPE go_threads gauge\ngo_threads 9\n",
    "labelled metrics": 'requests_total{path="/cart"} 12\n',
    "columns of numbers": "1 1\n2 4\n3 9\n",
    "a table": "name\tcount\napples\t1\npears\t2\n",
    "csv": "name; town; count\nann; york; 1\nbob; bath; 2\n",
    "dated csv": "2026-01-01;sold item 3\n2026-01-02;sold item 4\n",
    "a dated log": "2026-01-01 10:00:00;INFO;retry 3\n2026-01-01 10:00:01;INFO;connected\n",
    "a time series": "2026-01-01T10:00:00Z 3\n2026-01-01T10:00:10Z 4\n",
    "an access log": '::1 - - [01/Jan/2026:10:00:01 +0000] "GET /cart;jsessionid=4 HTTP/1.1" 200 1231\n',
    "a log with ids": 'login of "ann" id=7\n\tat shop.Login.check(Login.java:3)\n',
    "settings": "workers = 4\ntimeout = 30\n",
    "json": '{\n  "workers": 4,\n  "timeout": 30\n}\n',
    "source code": "def price():\n    return 2\n",
    "a manual page": ".TH CART 1\n.SH NAME\ncart\n.RS 4\nadds up\n.RE\n",
    "an image": "P2\n2 2\n255\n1 2\n3 4\n",
    "a png": b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 1, 1) + bytes(30),
    "another protobuf": b"\x0a\x07\x08\x01\x12\x03abc" * 20,
    "utf-16 prose": "2026 was a good year\n".encode("utf-16-le"),
    "a program": b"\x7fELF\2\1\1" + bytes(57),
}


@pytest.mark.parametrize("kind", NO_PROFILES)
def test_what_is_no_profile_is_refused_as_such(kind, tmp_path):
    message = refusal(saved(tmp_path, NO_PROFILES[kind]))
    assert any(words in message for words in ("no stacks", "not a profile")), message


@pytest.mark.parametrize("text, expected", [
    ("main 5\n", {"main": 5}),
    ("Flat profile of the shop, in May\n\nread 5\nC2 CompilerThre 2\n", {"read": 5, "C2 CompilerThre": 2}),
    ("Cart::add(int, char const*) 5\n", {"Cart::add(int, char const*)": 5}),
    ("a_function_with_a_long_name 0 5\nread 2 1\n", {"a_function_with_a_long_name": 5, "read": 1}),
    ("db-2024-01-01;[db-2024-01-01];nanosleep 5\n", {"db-2024-01-01;[db-2024-01-01];nanosleep": 5}),
    ("db-2024-01-01;[still asleep] 5\n", {"db-2024-01-01;[still asleep]": 5}),
    ("db-2024-01-01 5\n", {"db-2024-01-01": 5}),
    ("2024-01-01 10:00:00;main;foo 5\n", {"2024-01-01 10:00:00;main;foo": 5}),
    ("2024-01-01 1\n2024-01-01;main 5\n", {"2024-01-01": 1, "2024-01-01;main": 5}),
    ("backup begun at 10:00:00;shop.Job.run 5\n", {"backup begun at 10:00:00;shop.Job.run": 5}),
    ("1234;main 5\nnoise\n", {"1234;main": 5}),
    ("# x;main 5\n# taken at 99 Hz; run 2\n# the command was sh -c a;b 3\n# run 3\n", {"# x;main": 5}),
    ("UTTH;main 5\nFull thread dump ;main 2\n", {"UTTH;main": 5, "Full thread dump ;main": 2}),
])
def test_folded_text_with_little_to_show(text, expected, tmp_path):
    assert fold(saved(tmp_path, text)) == expected


AWKWARD_NAMES = [
    "main", "# x", "#", "#1", "// x", " x", "x ", " ", "worker 1", "12", "1 2", "1,5", "sshd:", "a=b", '"',
    "\ufeffx", "a name of quite many words", "# a name of quite many words", "2026-12-25", "UTTH", "PERFILE2",
    "BZh91AY", "# HELP x", "Flat profile:", "JAVA PROFILE 1.0.1", "Full thread dump x", "0SECTION",
    "TRACE 1:", '"a" Id=1 RUNNABLE', "a 1 [000] 1.5: cycles:", "é漢😀", "a\\x2db",
]


def read_back(text):
    """What the text says, by the rule that an empty frame counts for nothing."""
    lines = (line.rsplit(" ", 1) for line in text.split("\n")[:-1])
    return {tuple(filter(None, stack.split(";"))): int(value) for stack, value in lines}


def check_round_trip(folder, stacks):
    samples = [synthetic.cpu(list(frames), count, process=process)
               for (process, *frames), count in stacks.items()]
    recording = synthetic.write_recording(folder / "recording", samples)
    written = hearth("report", recording, "--format", "folded").stdout
    assert read_back(written) == stacks
    again = hearth("report", saved(folder, written), "--format", "folded")
    assert (read_back(again.stdout), again.stderr) == (stacks, ""), written
    difference = hearth("diff", recording, recording, "--format", "folded").stdout
    assert read_back(hearth("report", saved(folder, difference), "--format", "folded").stdout) == stacks


def test_each_awkward_name_reads_back_first_and_last(tmp_path):
    for name in AWKWARD_NAMES:
        check_round_trip(tmp_path, {(name, name): 3})


def test_any_mix_of_names_reads_back(tmp_path):
    chance = random.Random(4)
    for size in [1, 2, 3, 300] * 5:
        check_round_trip(tmp_path, {tuple(chance.choices(AWKWARD_NAMES, k=chance.randint(2, 3))):
                                    chance.randint(1, 999) for _ in range(size)})


def test_each_awkward_name_reads_back_as_a_whole_stack(tmp_path):
    for name in AWKWARD_NAMES:
        recording = synthetic.write_recording(tmp_path / "recording", [synthetic.cpu([name], 3)])
        written = hearth("report", recording, "--format", "folded").stdout
        assert read_back(hearth("report", saved(tmp_path, written)).stdout) == {(name,): 3}, written


def test_ordinary_text_gets_no_guards(tmp_path):
    text = "# x;main 5\nC2 CompilerThre 1\nshop;worker 1 2\n"
    assert hearth("report", saved(tmp_path, text)).stdout == text


def test_collapse_keeps_a_command_that_looks_like_a_comment(tmp_path):
    script = saved(tmp_path, "# cmdline : perf record -g\n"
                             "# x 12 [000] 1.500000: 1 cycles:\n\t401000 main (/bin/x)\n\n"
                             "# x 12 [000] 1.600000: 1 cycles:\n\n")
    assert read_back(hearth("report", script).stdout) == {("# x", "main"): 1, ("# x",): 1}
    collapsed = hearth("collapse", script).stdout
    assert read_back(hearth("report", saved(tmp_path, collapsed)).stdout) == {("#_x", "main"): 1, ("#_x",): 1}
