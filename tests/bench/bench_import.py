"""Collapsing perf script beside md5sum, and JFR beside `jfr print --json`; also at ten times the size."""

import pathlib
import random
import shutil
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


def compare(title, commands, peer, goal, rounds):
    results = bench.alternate({name: lambda argv=argv: bench.measure(*argv)
                               for name, argv in commands.items()}, rounds)
    bench.show(f"{title}: time", results, "s", "wall_s", peer, goal)
    bench.show(f"{title}: CPU", results, "s", "cpu_s", peer)
    bench.show(f"{title}: memory", results, "MB", "peak_mb")


def perf_script(directory):
    path = directory / "perf.txt"
    for scale, rounds in ((1, 5), (10, 1)):
        write_perf_script(path, 200 * MB * scale, scale)
        commands = {"hearth collapse": [HEARTH, "collapse", path], "hearth report": [HEARTH, "report", path],
                    "md5sum": ["md5sum", path]}
        compare(f"{200 * scale} MB of perf script", commands, "md5sum", "collapse at most 1 x md5sum", rounds)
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
    part, path = record_jfr(directory, 500_000), directory / "long.jfr"
    for size, goal, rounds in ((60 * MB, "2 s and 200 MB", 3), (600 * MB, "ten times as long", 1)):
        with path.open("ab") as out:
            while out.tell() < size:
                with part.open("rb") as chunks:
                    shutil.copyfileobj(chunks, out)
        compare(f"{path.stat().st_size / MB:.0f} MB of JFR", {"hearth report": to_folded(path)}, None, goal,
                rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="hearth-bench-") as scratch:
        perf_script(pathlib.Path(scratch))
        jfr(pathlib.Path(scratch))
