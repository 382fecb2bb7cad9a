"""Collapsing perf script beside md5sum, and JFR beside `jfr print --json`; also at ten times the size."""

import math
import os
import pathlib
import random
import tempfile

from harness import HEARTH, bench, jdks, run

MB = 10**6
ALLOCATIONS = ('<configuration version="2.0"><event name="jdk.ObjectAllocationOutsideTLAB">'
               '<setting name="enabled">true</setting><setting name="stackTrace">true</setting></event>'
               '<event name="jdk.ExecutionSample"><setting name="enabled">true</setting>'
               '<setting name="period">10 ms</setting></event></configuration>')


def write_perf_script(path, size, scale):
    """50 programs in 500 processes at their own addresses, with 20,000 distinct stacks; all times `scale`.

    A stack is 8 to 40 frames deep, and its innermost frame has a new offset in every sample.
    """
    chance = random.Random(1)
    kernel = [f"\tffffffff81{chance.getrandbits(24):06x} kernel_function_{n}+{chance.getrandbits(9):#x} "
              "([kernel.kallsyms])\n" for n in range(2000)]
    stacks = []
    for program in range(50 * scale):
        calls = [(chance.getrandbits(24),
                  f" app{program}::Component{n % 40}::method_{n}+{chance.getrandbits(9):#x} "
                  f"(/opt/app{program}/lib/libcomponent{n % 7}.so)\n") for n in range(400)]
        trunks = [chance.choices(calls, k=chance.randint(6, 24)) for _ in range(20)]
        for process in range(10):
            pid, base = 1000 + program * 10 + process, 0x7f0000000000 + (chance.getrandbits(16) << 24)
            for _ in range(40):
                user = chance.choices(calls, k=chance.randint(1, 7)) + chance.choice(trunks)
                frames = chance.choices(kernel, k=chance.choice([0, 0, 8])) + [
                    f"\t{base + address:16x}{text}" for address, text in user]
                stacks.append((f"app{program} {pid}/{pid}", chance.randrange(200), "".join(frames)))
    with path.open("w") as out:
        while out.tell() < size:
            out.write("".join(
                f"{thread} [{n % 64:03}] {chance.random() * 1e5:.6f}:   10101010 cpu-clock:pppH: \n"
                f"\t{0x400000 + n:16x} leaf_{leaf}+{n % 251:#x} (/usr/lib/libc.so.6)\n{frames}\n"
                for n, (thread, leaf, frames) in enumerate(chance.choices(stacks, k=1000))))
        # Or the kernel would be writing it out during the measurements.
        os.fsync(out.fileno())


def compare(title, commands, peer, goal, rounds):
    results = bench.alternate({name: lambda argv=argv: bench.measure(*argv)
                               for name, argv in commands.items()}, rounds)
    bench.show(f"{title}: time", results, "s", "wall_s", peer, goal)
    bench.show(f"{title}: CPU", results, "s", "cpu_s", peer)
    bench.show(f"{title}: memory", results, "MB", "peak_mb")
    return results


def show_growth(title, usual, larger):
    for what, unit, field in (("CPU", "s", "cpu_s"), ("memory", "MB", "peak_mb")):
        bench.show(f"{title} at ten times the size: {what}", {"usual": usual, "ten times": larger}, unit,
                   field, "usual", "10 x")


def perf_script(directory):
    path, sizes = directory / "perf.txt", []
    commands = {"hearth collapse": [HEARTH, "collapse", path], "hearth report": [HEARTH, "report", path],
                "md5sum": ["md5sum", path]}
    for scale, rounds in ((1, 5), (10, 3)):
        write_perf_script(path, 200 * MB * scale, scale)
        title, goal = f"{200 * scale} MB of perf script", "collapse at most 1 x md5sum, aim 0.5 x"
        sizes.append(compare(title, commands, "md5sum", goal, rounds))
        if scale == 1:
            piped = {name: ["sh", "-c", 'cat "$0" | "$@"', path, *commands[name][:-1]]
                     for name in ("hearth collapse", "md5sum")}
            compare(f"{title} through a pipe, cat included", piped, "md5sum", goal, rounds)
    for name in ("hearth collapse", "hearth report"):
        show_growth(f"{name} of perf script", *(results[name] for results in sizes))
    path.unlink()


def record_jfr(directory, rounds):
    """Every array of the workload is an event with a stack, since none fits in so small a TLAB."""
    settings, path = directory / "settings.jfc", directory / f"{rounds}.jfr"
    settings.write_text(ALLOCATIONS)
    run("java", "-XX:+UseG1GC", "-XX:TLABSize=2k", "-XX:-ResizeTLAB",
        f"-XX:StartFlightRecording=filename={path},settings={settings}", "-cp",
        jdks.classes("import/Recorded"),
        "Recorded", directory / "scratch", rounds, timeout=300)
    return path


def jfr(directory):
    def to_folded(path):
        return [HEARTH, "report", "-e", "alloc", path]

    # jfr takes minutes over 60 MB, so the two meet on a small file.
    small = record_jfr(directory, 5000)
    commands = {"hearth report": to_folded(small),
                "jfr print": ["jfr", "print", "--json", "--stack-depth", 64, small]}
    compare(f"{small.stat().st_size / MB:.1f} MB of JFR", commands, "jfr print", "at most 0.05 x jfr print",
            3)
    part, path, sizes = record_jfr(directory, 500_000).read_bytes(), directory / "long.jfr", []
    copies = math.ceil(60 * MB / len(part))
    for scale, goal in ((1, "2 s and 200 MB"), (10, None)):
        with path.open("wb") as out:
            out.writelines([part] * copies * scale)
            os.fsync(out.fileno())
        sizes.append(compare(f"{path.stat().st_size / MB:.0f} MB of JFR", {"hearth report": to_folded(path)},
                             None, goal, 3)["hearth report"])
    show_growth("hearth report of JFR", *sizes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="hearth-bench-") as scratch:
        perf_script(pathlib.Path(scratch))
        jfr(pathlib.Path(scratch))
