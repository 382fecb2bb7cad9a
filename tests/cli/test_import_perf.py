"""perf script text and perf.data, through `hearth report` and `hearth collapse`."""

import collections
import gzip
import os
import random

import pytest
from harness import hearth, run
from importing import FIXTURES, fold, refusal, saved, total

SHOP = FIXTURES / "perf_script" / "shop.txt"
FRAMES = "\t            1200 leaf+0x8 (/bin/app)\n\t            1400 main+0x30 (/bin/app)\n\n"


def test_frames_are_spelled_as_in_a_recording():
    assert fold(SHOP, "--annotate") == {
        "java;[libjvm.so];shop.Cart.total_[j];shop.Price.add_[i];read;vfs_read_[k]": 1,
        "worker 2;main;Store::operator()_[i];(anonymous namespace)::fill": 1,
        "java;shop.Cart.clear_[j]": 1,
    }
    assert total(SHOP, "--measure", "time") == pytest.approx(3 * 10101.01, abs=1)


@pytest.mark.parametrize("name", ["faults", "page-faults"])
def test_each_event_can_be_chosen(name):
    assert fold(SHOP, "-e", name, "--pids") == {"worker 2-4200;[unknown];net/http.(*conn).serve": 7}


def test_events_that_differ_in_a_modifier_stay_apart(tmp_path):
    path = saved(tmp_path, f"a 1 1.000000: 5 cycles:u:\n{FRAMES}a 1 1.000000: 9 cycles:k:\n{FRAMES}")
    assert (total(path, "-e", "cycles:u"), total(path, "-e", "cycles:k")) == (5, 9)


@pytest.mark.parametrize("header, root, value", [
    ("app 12 [003] 10.000001: 250 cycles:", "app-12", 250),
    ("app 12 10.000001: cycles:", "app-12", 1),
    ("app 12/13 cycles:", "app-12", 1),
    ("app    12        250 cycles:", "app-12", 250),
    ("pool 7    12 cycles:", "pool 7-12", 1),
    ("pool 7 12/13 [000] 10,000001: 250 cpu/cycles/P:", "pool 7-12", 250),
    ("a:b 1 c:   12 [000] 10.000001: 250 cycles:", "a:b 1 c:-12", 250),
    ("app 12 [000] U 10.000001: 250 cycles:", "app-12", 250),
    ("app 12 [000] 10.000001: sched:sched_switch: prev_pid=12 ==> next_pid=0", "app-12", 1),
    ("#1 worker 12 [000] 10.000001: cpu-clock:", "#1 worker-12", 1),
    (":-1    -1 [000] 10.000001: cpu-clock:", ":-1--1", 1),
    ("app 12 ", "app-12", 1),
    ("app", "app", 1),
])
def test_header_layouts(header, root, value, tmp_path):
    assert fold(saved(tmp_path, f"{header}\n{FRAMES}" * 2), "--pids") == {f"{root};main;leaf": 2 * value}


@pytest.mark.parametrize("text, stack", [
    ("app 1 1.000000: cycles:\n1200 leaf (/bin/app)\n1400 main (/bin/app)", "app;main;leaf"),
    ("     dd  1 1.000000:   1 cycles:  ffffffff81201000 vfs_read+0x10 ([kernel.kallsyms])\n", "dd;vfs_read"),
    ("app 1 1.000000: cycles:\n\t            1200 leaf\n\t            1400 main\n", "app;main;leaf"),
    ("\t            1200 leaf\n\t            1400 main\n\n", "main;leaf"),
    ("app 1 1.000000: cycles:\n\t            1200 leaf (/bin/app)\n  app.c:7\n", "app;leaf:7"),
    ("app 1 0.500000: PERF_RECORD_COMM exec: app:1/1\napp 1 1.000000: cycles:\n" + FRAMES, "app;main;leaf"),
])
def test_frame_layouts(text, stack, tmp_path):
    assert fold(saved(tmp_path, text), "--lines") == {stack: 1}


def test_without_modules_the_address_tells_the_kernel(tmp_path):
    text = "".join(f"app 1 1.000000: cycles:\n\t{address:16x} memcpy\n\n"
                   for address in (0x1000, 2**64 - 2**31))
    assert fold(saved(tmp_path, text), "--annotate") == {"app;memcpy": 1, "app;memcpy_[k]": 1}


def test_a_range_of_time():
    assert list(fold(SHOP, "--from", "200ms", "--to", "1s")) == [
        "worker 2;main;Store::operator();(anonymous namespace)::fill"]


@pytest.mark.parametrize("dump, roots", [
    ("hotspot.txt",
     {'java;order "rush" worker', "java;G1 Concurrent Refinement Thread#0", "worker 2;worker 2"}),
    ("javacore.txt", {"java;WebContainer : 3", "java;java", "worker 2;worker 2"}),
])
def test_a_thread_dump_names_threads(dump, roots):
    stacks = fold(SHOP, "--threads", "--thread-dump", FIXTURES / "thread_dump" / dump)
    assert {";".join(stack.split(";")[:2]) for stack in stacks} == roots


def test_a_thread_dump_must_be_one():
    assert "no HotSpot thread dump" in refusal(SHOP, "--thread-dump", SHOP)


def test_collapse_keeps_the_first_event_and_the_scripts_spelling():
    result = hearth("collapse", "--all", "--tid", "--addrs", SHOP)
    assert result.stdout == (
        "java-4100/4117;[libjvm.so <8ab000>];shop/Cart:::total_[j];shop/Price:::add_[i];"
        "read;vfs_read_[k] 10101010\n"
        "java-4100/4118;void shop.Cart.clear_[j] 10101010\n"
        "worker-?/2;main;Store::operator 10101010\n")
    assert "page-faults" in result.stderr


def test_collapse_of_another_event_from_standard_input():
    result = hearth("collapse", "--event-filter", "page-faults", input=SHOP.read_text())
    assert result.stdout == "worker;[unknown];net/http.(*conn).serve 7\n"


def test_collapse_sorts_by_the_bytes_of_whole_lines(tmp_path):
    stacks = [["a", "z"], ["a.b"], ["a"], ["a<", "b"], ["a", "b"], ["é"], ["a b"]]
    text = "".join("app 1 cycles:\n" + "".join(f"\t1 {name} (/app)\n" for name in stack[::-1]) + "\n"
                   for stack in stacks)
    expected = sorted(";".join(["app", *stack]).encode() for stack in stacks)
    assert hearth("collapse", saved(tmp_path, text)).stdout == "".join(f"{s.decode()} 1\n" for s in expected)


def test_collapse_says_what_it_leaves_out(tmp_path):
    result = hearth("collapse", saved(tmp_path, f"Run 3 of today\n\napp 1 cycles:\n{FRAMES}app 1 cycles:\n"))
    assert result.stdout == "app;main;leaf 1\n"
    assert "last sample" in result.stderr and "skipped 1 line" in result.stderr
    assert "no call graphs" in hearth("collapse", saved(tmp_path, "nothing\n"), status=1).stderr


def test_perf_data_without_perf(tmp_path):
    result = hearth("report", saved(tmp_path, b"PERFILE2" + bytes(96)), env={"PATH": tmp_path}, status=1)
    assert "perf is not installed" in result.stderr and "perf script" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("command", ["report", "collapse"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_root_does_not_run_perf_on_another_users_perf_data(command, pack, tmp_path):
    perf = saved(tmp_path, f'#!/bin/sh\necho "$@" >$0.ran\nprintf "app 1 cycles:\n{FRAMES}"\n', "perf")
    perf.chmod(0o755)
    data, ran = saved(tmp_path, pack(b"PERFILE2" + bytes(96))), tmp_path / "perf.ran"
    os.chown(data, 12345, -1)
    complaint = hearth(command, data, env={"PATH": tmp_path}, status=1).stderr
    assert "belongs to user 12345" in complaint and "without root" in complaint and not ran.exists()
    os.chown(data, 0, -1)
    assert hearth(command, data, env={"PATH": tmp_path}).stdout == "app;main;leaf 1\n"
    assert "--force" not in ran.read_text().split()


def test_perf_data_is_read_through_perf(tmp_path):
    data = tmp_path / "perf.data"
    spin = "import time\nwhile time.process_time() < 0.2: pass"
    recorder = run("perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", "-F", "499", "-g", "-o", data,
                   "--",
                   "/usr/bin/python3", "-c", spin, status=None)
    if not data.exists() or "Captured" not in recorder.stderr:
        pytest.skip(f"perf cannot record here: {recorder.stderr}")
    text = saved(tmp_path, run("perf", "script", "-i", data).stdout)
    samples = len(run("perf", "script", "-i", data, "-F", "period").stdout.split())
    assert fold(data) == fold(text) and total(data) == samples > 0
    run("gzip", "-k", data)
    assert fold(f"{data}.gz") == fold(text)
    assert hearth("collapse", data).stdout == hearth("collapse", text).stdout
    assert "could not read" in refusal(saved(tmp_path, data.read_bytes()[:64]))


def test_recurring_callers_give_what_single_lines_give(tmp_path):
    """Runs of lines that begin with a tab are looked up whole, and others one by one."""
    chance = random.Random(3)
    frames = [f"\t{0x1000 + n:16x} {name} (/bin/app)\n" for n, name in enumerate(
        ["a+0x1", "b->c", "Lp/C;::m", "(skipped)", "[unknown]", "long" * 40])] + ["\tstray\n", "stray\n"]
    runs = ["".join(chance.choices(frames, k=chance.randint(0, 6))) for _ in range(40)]
    text = "".join(f"{chance.choice(['java', 'app'])} 1 1.000000: {chance.choice(['cycles', 'cs'])}:\n"
                   f"{chance.choice(frames)}{chance.choice(runs)}\n" for _ in range(4000))
    for command in ("collapse", "report"):
        fast, slow = (hearth(command, saved(tmp_path, each)) for each in (text, text.replace("\t", " ")))
        assert fast.stdout.count("\n") > 100 and (fast.stdout, fast.stderr) == (slow.stdout, slow.stderr)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_collapse_adds_up_and_sorts_a_long_text_from_files_and_pipes(line_end, tmp_path):
    """Names are the starts of one another, and go on with bytes on either side of ';' and ' '."""
    chance, expected, samples = random.Random(4), collections.Counter(), []
    names = ["f", "f0", "f:", "f<", "f!", "f g", "fa", "g"]
    stacks = [chance.choices(names, k=chance.choice([0, 1, 2, 3, 4, 5, 90])) for _ in range(600)]
    for period, stack in enumerate(chance.choices(stacks, k=4000), 1):
        command = chance.choice(["app", "app2", "java"])
        expected[";".join([command, *stack])] += period
        frames = "".join(f"\t{0x1000:16x} {name} (/bin/app)\n" for name in reversed(stack))
        samples.append(f"{command} 1 1.000000: {period} cycles:\n{frames}\n".replace("\n", line_end))
    folded = "".join(f"{stack} {expected[stack]}\n" for stack in sorted(expected))
    halves = [saved(tmp_path, "".join(samples[half::2]), f"half{half}") for half in (0, 1)]
    assert hearth("collapse", *halves).stdout == folded
    assert hearth("collapse", input="".join(samples).encode()).stdout == folded
