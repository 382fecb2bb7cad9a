"""HPROF text, -Xtrace method traces and thread dumps."""

import collections
import itertools
import random

import pytest
from harness import hearth
from importing import FIXTURES, fold, methods, refusal, saved

SAMPLES = FIXTURES / "hprof" / "samples.txt"
TRACE = FIXTURES / "xtrace" / "shop.fmt"
DUMP = FIXTURES / "thread_dump" / "hotspot.txt"
DUMP_STACKS = {"java.lang.Thread.run;shop.Worker$$Lambda.run;shop.Cart.total": 1,
               "shop.Main.main;java.io.FileInputStream.readBytes": 1}


def test_hprof_samples_add_up_to_the_stated_total():
    assert fold(SAMPLES, "--threads", "--lines") == {
        "main;shop.Cart.total;shop.Price.add:12": 70, 'pool "a", 1;shop.Cart.<init>': 25, "[unknown]": 2,
        "[lost]": 3}


def test_hprof_sites():
    assert fold(SAMPLES, "-e", "alloc") == {"shop.Cart.<init>;byte[]": 64000,
                                            "shop.Cart.total;shop.Price.add;shop.Price": 2400}
    assert sorted(fold(SAMPLES, "-e", "inuse", "--measure", "count").values()) == [10, 50]


def test_hprof_times_are_shares_of_the_total_and_counts_are_calls():
    path = FIXTURES / "hprof" / "times.txt"
    assert fold(path) == {"shop.Cart.total;shop.Price.add": 1_250_000, "shop.Cart.total": 750_000}
    assert fold(path, "--measure", "count") == {"shop.Cart.total;shop.Price.add": 9000, "shop.Cart.total": 3}
    assert fold(path, "-e", "lock") == {"shop.Cart.total": 40_000}


def test_hprof_dumps_on_request_add_cpu_but_replace_sites(tmp_path):
    text = SAMPLES.read_text()
    path = saved(tmp_path, text + text[text.index("SITES BEGIN"):])
    assert sum(fold(path).values()) == 200
    assert fold(path, "-e", "alloc") == fold(SAMPLES, "-e", "alloc")


@pytest.mark.parametrize("end, cause", [("SITES BEGIN", "no CPU table"), ("   2 25.00%", "cut short")])
def test_hprof_without_its_table_gives_the_likely_causes(end, cause, tmp_path):
    message = refusal(saved(tmp_path, SAMPLES.read_text().partition(end)[0]))
    assert all(words in message for words in (cause, "exits", "writing", "doe=n"))


def test_xtrace_across_midnight_with_exceptions_and_strays():
    rows = methods(TRACE)
    add, cart = rows["shop.Price.add"], rows["shop.Cart.total"]
    assert [add[key] for key in ("count", "total_ms", "max_ms", "mean_ms", "self_ms", "exceptions")] == [
        2, 5750, 5000, 2875, 5750, 1]
    assert (cart["total_ms"], cart["self_ms"]) == (1500, 750)
    # The five seconds that another thread spent in add are no part of its share.
    assert [(callee["name"], callee["percent"]) for callee in cart["callees"]] == [("shop.Price.add", 50)]
    assert (rows["shop.Worker.run"]["count"], rows["shop.Worker.run"]["exits_without_entry"]) == (0, 1)
    assert (rows["shop.Cart.<init>"]["count"], rows["shop.Cart.<init>"]["entries_without_exit"]) == (0, 1)
    result = hearth("report", TRACE, "--format", "methods")
    assert "1 entry with no exit and 1 exit with no entry" in result.stderr
    assert "50.0% in shop.Price.add" in result.stdout


def test_xtrace_draws_by_self_time():
    assert fold(TRACE, "--threads", "--signatures") == {
        "main;shop.Cart.total(int)": 750_000,
        "main;shop.Cart.total(int);shop.Price.add(java.lang.String[], long)": 750_000,
        "order worker 1;shop.Price.add(java.lang.String[], long)": 5_000_000}


def test_timed_calls_survive_a_recording_and_a_merge(tmp_path):
    recording = tmp_path / "calls.pb.gz"
    hearth("report", TRACE, "-o", recording)
    assert methods(recording) == methods(TRACE)
    for twice in (methods(recording, recording), methods(TRACE, TRACE)):
        assert [twice["shop.Price.add"][key] for key in ("count", "total_ms", "max_ms")] == [4, 11500, 5000]


Call = collections.namedtuple("Call", "name start end callees")
LAYOUTS = ["{time}*{thread:#x}   mt.{point}      {arrow} p/C.{name}()V bytecode method\n",
           "{time}000000   *{thread:#x}   mt.{point}   Entry   {arrow}p/C.{name}()V bytecode method\n",
           "{time}000000 *{thread:#018x} mt.{point}   Exit   {arrow}p/C.{name}()V compiled method\n"]


def random_call(chance, clock, depth=0):
    start = next(clock)
    callees = [random_call(chance, clock, depth + 1) for _ in range(chance.randint(0, 3) if depth < 5 else 0)]
    return Call(chance.choice("abcd"), start, next(clock), callees)


def walk(calls, callers=()):
    for call in calls:
        yield call, callers
        yield from walk(call.callees, (*callers, call))


def covered_ms(calls):
    return len({instant for call in calls for instant in range(call.start, call.end)})


def time_of_day(ms):
    return f"{ms // 3600000 % 24:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"


def trace_lines(calls, layout):
    points = sorted(point for call, _ in walk(calls)
                    for point in ((call.start, 0, ">", call.name), (call.end, 7, "<", call.name)))
    return [layout.format(time=time_of_day(ms),
                          thread=0x1a00, point=point, arrow=arrow, name=name)
            for ms, point, arrow, name in points]


@pytest.mark.parametrize("seed", range(6))
def test_xtrace_figures_of_random_recursive_calls_in_rotated_files(seed, tmp_path):
    chance = random.Random(seed)
    clock = itertools.accumulate(iter(lambda: chance.randint(1, 9), None), initial=24 * 3600000 - 500)
    calls = [random_call(chance, clock) for _ in range(12)]
    lines = trace_lines(calls, LAYOUTS[seed % 3])
    size = len(lines) // 3 + 1
    paths = [saved(tmp_path, "".join(lines[part * size:][:size]), f"trace{part}") for part in range(3)]
    chance.shuffle(paths)
    rows = methods(*paths)
    for name in "abcd":
        own, row = [call for call, _ in walk(calls) if call.name == name], rows[f"p.C.{name}"]
        durations = sorted(call.end - call.start for call in own)
        assert (row["count"], row["total_ms"], row["max_ms"]) == (len(own), covered_ms(own), durations[-1])
        assert row["mean_ms"] == pytest.approx(sum(durations) / len(own))
        assert row["self_ms"] == sum(durations) - sum(covered_ms(call.callees) for call in own)
        assert row["p50_ms"] == pytest.approx(durations[(len(own) - 1) // 2], rel=0.035)
        callees = [callee for call in own for callee in call.callees]
        assert {callee["name"][-1]: callee["total_ms"] for callee in row["callees"]} == {
            other.name: covered_ms([each for each in callees if each.name == other.name])
            for other in callees}


def test_xtrace_guesses_nothing_for_a_call_that_never_ended(tmp_path):
    finished = Call("a", 10, 20, [Call("b", 12, 17, [])])
    lines = trace_lines([Call("a", 0, 999, [finished, Call("b", 30, 130, [])])], LAYOUTS[0])
    row = methods(saved(tmp_path, "".join(lines[:-1])))["p.C.a"]
    assert (row["count"], row["total_ms"], row["entries_without_exit"]) == (1, 10, 1)
    assert [(callee["name"], callee["percent"]) for callee in row["callees"]] == [("p.C.b", 50)]
    assert "no call can be timed" in refusal(saved(tmp_path, lines[0]))


def test_methods_needs_timed_calls():
    assert "hearth time" in hearth("report", SAMPLES, "--format", "methods", status=None).stderr


def test_a_deadlock_report_adds_no_samples():
    assert fold(DUMP) == DUMP_STACKS
    assert list(fold(DUMP, "--where", "state=BLOCKED", "--threads", "--lines")) == [
        'order "rush" worker;java.lang.Thread.run:1583;shop.Worker$$Lambda.run;shop.Cart.total:30']


def test_a_javacores_current_thread_counts_once_in_each(tmp_path):
    path = saved(tmp_path, (FIXTURES / "thread_dump" / "javacore.txt").read_text() * 2)
    assert fold(path, "--lines") == {"shop.Main.main:9": 2, "java.lang.Thread.run:825;shop.Cart.total:30": 2}
    assert list(fold(path, "--where", "state=RUNNABLE")) == ["shop.Main.main"]


@pytest.mark.parametrize("prefix", ["", "INFO   | jvm 1    | 2026/12/25 10:00:00 | "])
def test_dumps_within_a_log_with_exceptions(prefix, tmp_path):
    exception = "java.io.IOException\n\tat shop.Log.write(Log.java:1)\n\tat shop.Main.main(Main.java:2)\n"
    log = (exception + DUMP.read_text()) * 3 + exception
    path = saved(tmp_path, "".join(prefix + line for line in log.splitlines(keepends=True)))
    assert fold(path) == {stack: 3 for stack in DUMP_STACKS}


@pytest.mark.parametrize("text, stack", [
    ('"w" prio=5 Id=9 WAITING on a.Lock@1 owned by "x" Id=1\n'
     '\tat java.base@17/java.lang.Object.wait(Native Method)\n'
     "\tat app//shop.Cart.total(Cart.java:3)\n\t...\n", "[truncated];shop.Cart.total;java.lang.Object.wait"),
    ('#21 "w" virtual\n      java.base/java.lang.Thread.sleep(Thread.java:5)\n'
     '      shop.Main.run(Main.java:3)\n',
     "shop.Main.run;java.lang.Thread.sleep"),
    ('"w" #2 tid=0x1 nid=7\n\tat a.Carrier.run(C.java:1)\n   Mounted virtual thread #21\n'
     '\tat a.B.inner(B.java:1)\n'
     "\tat a.B.outer(B.java:2)\n", "a.Carrier.run;a.B.outer;a.B.inner"),
    ('"w" #2 tid=0x1 nid=7\n\tat a.B.inner(B.java:1)\njava.io.IOException\n\tat a.Log.write(Log.java:1)\n',
     "[incomplete];a.B.inner"),
    ('loading..."w" #2 tid=0x1 nid=7\n\tat a.B.inner(B.java:1)\n', "a.B.inner"),
], ids=["ThreadMXBean", "dump_to_file", "mounted", "interrupted", "after an unfinished line"])
def test_other_forms_of_thread_dump(text, stack, tmp_path):
    assert fold(saved(tmp_path, text), "--threads") == {f"w;{stack}": 1}


def test_a_module_without_a_version_is_no_part_of_a_class(tmp_path):
    frames = ["shop/com.foo.Main.work", "app/shop/com.foo.Main.main", "com/foo/Main$$Lambda.00AB.run"]
    text = '"main" #1 prio=5 os_prio=0 tid=0x1 nid=0x2 runnable\n' + "".join(
        f"\tat {frame}(Main.java:5)\n" for frame in frames)
    [stack] = fold(saved(tmp_path, text))
    assert stack.startswith("com.foo.Main$$Lambda") and stack.endswith(";com.foo.Main.main;com.foo.Main.work")


def test_a_forced_dump(tmp_path):
    text = ("Thread 4117: (state = IN_JAVA)\n - a.B.inner(long) @bci=0 (Compiled frame; may be imprecise)\n"
            " - a.B.outer(java.lang.String[]) @bci=12, line=7 (Interpreted frame)\n")
    assert fold(saved(tmp_path, text), "--lines", "--where", "tid=4117") == {"a.B.outer:7;a.B.inner": 1}
