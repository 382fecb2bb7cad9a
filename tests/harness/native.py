"""What the tests and the benchmark of native stacks share: programs at work, and their calls."""

import contextlib
import os
import pathlib
import random
import re

from . import workloads
from .environment import GUEST
from .folded import Stacks

ANY = re.compile("")
# glibc's frames between the entry point and main, of which one has a name only with libc6-dbg.
START = ("_start", "__libc_start_main", ANY, "main")
RATE = "199" if GUEST else "1999"
NO_FRAME_POINTERS = ("-fomit-frame-pointer", "-fno-optimize-sibling-calls")

PYTHON = """
import json, re
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
for turn in range(25):
    rows = json.loads(json.dumps([{"id": i, "name": str(i) * 3} for i in range(12000)]))
    sorted(rows, key=lambda row: re.sub("1+", "x", row["name"])), fib(22)
"""

SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 400000)
    select i, i * 7919 % 1000 as k, printf('%x', i * 2654435761) as s from n;
create index by_s on t(s);
select count(*) from (select k, group_concat(s) from t where s like '%a%' group by k order by 2);
"""

CPP = """
#include <map>
#include <string>
int count(const char *text) { std::map<std::string, int> seen; return seen[text]++ + seen.size(); }
"""


def build_native(source, *flags, **options):
    return workloads.build(f"native/{source}", *NO_FRAME_POINTERS, *flags, **options)


def debian_program(name, directory, alarm_s=1):
    """The command with which python3, sqlite3, xz or clang works for about a second, or openssl until its
    alarm, which also runs while it is stopped."""
    if name == "xz":
        numbers = random.Random(1)
        (directory / "text").write_text(" ".join(str(numbers.randrange(50000)) for _ in range(300000)))
    (directory / "unit.cpp").write_text(CPP)
    return {
        "python3": ["/usr/bin/python3", "-c", PYTHON],
        "sqlite3": ["/usr/bin/sqlite3", ":memory:", SQL],
        "openssl": ["/usr/bin/openssl", "speed", "-seconds", alarm_s, "-bytes", 16384,
                    "-evp", "aes-128-gcm"],
        "xz": ["/usr/bin/xz", "-kf", "-T1", directory / "text"],
        "clang": ["/usr/bin/clang", "-O2", "-g", "-c", "-o", directory / "unit.o", directory / "unit.cpp"],
    }[name]


def holds_open(recording, path):
    """Whether hearth has the file open that is now at that path."""
    for descriptor in pathlib.Path(f"/proc/{recording.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if os.readlink(descriptor) == str(path):
                return True
    return False


def walked(recording, *arguments):
    """The recording's stacks. Timer ticks that a busy machine never delivered are counted as lost, but
    were never walked, so they are left out; a loss of any other cause stays in."""
    stacks = recording.stacks(*arguments)
    causes = re.findall(r" lost \((.*?)\)", recording.stderr)
    only_ticks = all(re.fullmatch(r"throttled [\d,]+", cause) for cause in causes)
    return stacks.without("[lost]") if causes and only_ticks else stacks


def user_calls(recording, *arguments):
    """The recording's stacks with only the user functions that were really called: none inlined."""
    stacks = Stacks()
    for stack, value in walked(recording, "--annotate", *arguments).items():
        frames = (frame.removesuffix("_[j]") for frame in stack if not frame.endswith(("_[k]", "_[i]")))
        stacks[tuple(frames)] += value
    return stacks


def starting(stacks, *chain):
    """The stacks whose outermost frames are exactly these."""
    return stacks.where(lambda stack: len(stack) > len(chain) and all(
        frame == wanted or (wanted is ANY and frame != "[incomplete]")
        for frame, wanted in zip(stack[1:], chain)
    ))


def assert_share(part, whole, share=0.99, at_least=30):
    assert whole.total() >= at_least, whole
    assert part.total() >= share * whole.total(), whole - part
