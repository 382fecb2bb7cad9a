"""Native stacks: what the largest table costs, and how many stacks are whole, beside perf.

    sudo scripts/bench native[:table,programs,startup]
"""

import glob
import pathlib
import re
import shutil
import sys
import tempfile

from harness import HEARTH, ROOT, bench, hearth, parse_folded, record, run
from harness.native import build_native, debian_program, user_calls

RATE_HZ = 999
PERF_WAYS = ("fp", "dwarf,65528")


def table(_):
    library = pathlib.Path(sorted(glob.glob("/usr/lib/*-linux-gnu/libLLVM*.so*"))[0]).resolve()
    run("make", "-s", "-C", ROOT, "build/bench/native_table", timeout=600)
    program = ROOT / "build/bench/native_table"
    costs = bench.alternate({name: lambda name=name: bench.measure(program, name, library)
                             for name in ("hearth", "libdw")})
    bench.show(f"The unwind table of {library.name}", costs, "s", "wall_s", peer="libdw", goal="under 1 s")
    rows, size = map(int, run(program, "hearth", library).stdout.split())
    print(f"  {rows:,} rows in {size / 1e6:.1f} MB  (goal: under 10 MB)")


def outcome(stacks, path):
    share = stacks.share(re.compile("^(__libc_start_main|_start$|_dl_start)"))
    return f"{share:.1%} reach the program's start, {path.stat().st_size / 1e6:.2f} MB"


def programs(directory):
    recording, data = directory / "hearth.pb.gz", directory / "perf.data"
    tools = {
        "no tool": [],
        "hearth": [HEARTH, "record", "-F", RATE_HZ, "-o", recording, "--"],
        **{f"perf {way}": ["perf", "record", "-qNB", "-m", "8M", "-e", "cpu-clock", "-F", RATE_HZ,
                           "--call-graph", way, "-o", f"{data}.{way}", "--"] for way in PERF_WAYS},
    }
    for name in ("python3", "sqlite3", "xz", "clang"):
        command = debian_program(name, directory)
        costs = bench.alternate({tool: lambda prefix=prefix: bench.measure(*prefix, *command)
                                 for tool, prefix in tools.items()}, rounds=2)
        bench.show(f"{name} and its recorder, at {RATE_HZ} Hz", costs, "CPU s", "cpu_s", peer="no tool")
        stacks = parse_folded(hearth("report", recording).stdout)
        print(f"  hearth: {stacks.whole().total() / stacks.total():.1%} whole, {outcome(stacks, recording)}")
        for way in PERF_WAYS:
            path = pathlib.Path(f"{data}.{way}")
            script = run("perf", "script", "--no-inline", "--max-stack", 1024, "-i", path, timeout=600).stdout
            stacks = parse_folded(hearth("collapse", input=script).stdout)
            print(f"  perf {way}: {outcome(stacks, path)}")


def show_shares(title, stacks):
    whole = stacks.whole()
    known = whole.without("[unknown]")
    innermost = known.where(lambda stack: not stack[-1].startswith("["))
    print(f"\n{title}: {stacks.total()} samples  (goal: 95% whole and named)")
    for name, part in (("whole", whole), ("and every frame in a known file", known),
                       ("and the innermost has a symbol", innermost),
                       ("and every frame has a symbol", known.without(re.compile(r"^\[")))):
        print(f"  {name:<32} {part.total() / stacks.total():>10.1%}")


def startup(directory):
    for number in range(200):
        shutil.copy(build_native("brief.c"), directory / f"brief{number}")
    script = f'for program in {directory}/brief*; do "$program" 20; done'
    show_shares("200 processes of 20 ms", user_calls(record("-F", RATE_HZ, "--", "sh", "-c", script)))
    build = record("--", "make", "-s", "-j2", "-C", ROOT, f"BUILD={directory}/build",
                   env={"PATH": "/usr/sbin:/usr/bin", "MAKEFLAGS": None}, timeout=1800)
    show_shares("make -j2 of hearth", user_calls(build))


if __name__ == "__main__":
    rows = {row.__name__: row for row in (table, programs, startup)}
    for chosen in sys.argv[1:] or rows:
        with tempfile.TemporaryDirectory(prefix="hearth-bench-") as scratch:
            rows[chosen](pathlib.Path(scratch))
