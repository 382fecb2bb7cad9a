"""The same two threads, as each tool and each log spells them."""

import pytest
from harness import hearth
from importing import fold, saved

THREADS = [("reader 1", "RUNNABLE", ["java.net.Socket.read(Native Method)", "shop.In.run(In.java:20)"]),
           ("writer", "BLOCKED", ["shop.Ledger.post(Ledger.java:31)", "shop.Out.run(Out.java:12)"])]
STACKS = {"reader 1;shop.In.run;java.net.Socket.read": 1, "writer;shop.Out.run;shop.Ledger.post": 1}
JSTACK = '"{name}" #7 prio=5 tid=0x7f00 nid=0x1a waiting\n   java.lang.Thread.State: {state}'
HEADERS = {
    "ThreadInfo": '"{name}" Id=7 {state} on shop.Ledger@1a owned by "main" Id=1',
    "ThreadInfo since 9": '"{name}" daemon prio=5 Id=7 {state} (in native)',
    "the JDK's demo": '"{name}" Id=7 in {state} on lock=shop.Ledger@1a',
    "lower case": '"{name}" id=7 in {state} (running in native)',
    "Dropwizard": '"{name}" id=7 state={state}',
    "Jenkins": '"{name}" Id=7 Group=main {state}',
    "Arthas": '"{name}" Id=7 cpuUsage=0.0% deltaTime=0ms time=3ms {state}',
    "VisualVM and Spring": '"{name}" - Thread t@7\n   java.lang.Thread.State: {state}',
    "IntelliJ": '"{name}" prio=5 tid=0x1 nid=NA runnable\n  java.lang.Thread.State: {state}',
    "a name alone": '"{name}" \n   java.lang.Thread.State: {state}',
    "WebLogic": '"{name}" waiting for lock shop.Ledger@1a {state}',
}
PREFIXES = {
    "a service wrapper": lambda number, line: f"INFO   | jvm 1    | 2026/12/25 10:00:00 | {line}",
    "docker": lambda number, line: f"2026-12-25T10:00:00.{'123456789'[:9 - number * 5 % 9]}Z {line}",
    "syslog": lambda number, line: "Dec 25 10:00:00 shop java[77]: " + line.replace("\t", "#011"),
    "log4j": lambda number, line: f"{997 + number} [main] INFO  - {line}",
}


def dump(header, frame="\tat {}"):
    return "".join("\n".join([header.format(name=name, state=state), *map(frame.format, frames), "", ""])
                   for name, state, frames in THREADS)


def check(path):
    assert fold(path, "--threads") == STACKS
    assert list(fold(path, "--where", "state=BLOCKED")) == ["shop.Out.run;shop.Ledger.post"]


@pytest.mark.parametrize("tool", HEADERS)
def test_headers(tool, tmp_path):
    path = saved(tmp_path, dump(HEADERS[tool]))
    check(path)
    assert hearth("report", path).stderr == ""


def test_hadoop(tmp_path):
    header = "Thread 7 ({name}):\n  State: {state}\n  Blocked count: 0\n  Waited count: 2\n  Stack:"
    path = saved(tmp_path, "Process Thread Dump: \n" + dump(header, "    {}"))
    check(path)
    assert hearth("report", path).stderr == ""


@pytest.mark.parametrize("log", PREFIXES)
def test_prefixes(log, tmp_path):
    lines = [PREFIXES[log](number, line) for number, line in enumerate(dump(JSTACK).split("\n"))]
    check(saved(tmp_path, "\n".join(lines)))


def test_a_dump_copied_from_a_web_page(tmp_path):
    first, rest = dump(JSTACK, "    at {}").split("\n", 1)
    check(saved(tmp_path, first + "\n" + rest.replace(" ", "\N{NO-BREAK SPACE}")))
