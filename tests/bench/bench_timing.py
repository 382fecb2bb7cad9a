"""What `hearth time` adds to each call, and how far its totals are from the workload's own."""

import os

from harness import HEARTH, bench, run, workloads
from harness.timing import time_command, truth_of

NATIVE_CALLS = 200_000
JAVA_CALLS = 2_000_000


def nanoseconds(*argv):
    return float(run(*argv, timeout=300).stdout.split()[0])


def timed(name, *argv):
    return nanoseconds(HEARTH, "time", "-m", name, "-o", os.devnull, "--", *argv)


def added(bare, contenders):
    """Each contender's time for a call, less that of a bare call just before."""
    differences = {name: lambda each=each: each() - bare() for name, each in contenders.items()}
    return bench.alternate(differences, rounds=3)


def main():
    native = [workloads.build("timing/calls.c"), "cost", NATIVE_CALLS]
    contenders = {
        "hearth time": lambda: timed("empty", *native),
        "hearth record -e uprobe": lambda: nanoseconds(
            HEARTH, "record", "-e", f"uprobe:{native[0]}:empty", "-o", os.devnull, "--", *native),
    }
    bench.show("time added to a native call", added(lambda: nanoseconds(*native), contenders), "ns")

    java = [*workloads.java("timing/Calls.java"), "cost", JAVA_CALLS]
    contenders = {"hearth time": lambda: timed("Calls.empty", *java)}
    bench.show("time added to a Java call", added(lambda: nanoseconds(*java), contenders), "ns")

    def error_percent(name, *argv):
        timing = time_command([name], *argv)
        return 100 * (timing.table()[name]["total_ms"] * 1e6 / truth_of(timing)["inner"][0] - 1)

    errors = bench.alternate({
        "native": lambda: error_percent("inner", native[0]),
        "Java": lambda: error_percent("Calls.inner", *java[:-2]),
    })
    bench.show("total of 2 ms calls, above what they measured themselves", errors, "%", goal="within 2%")


if __name__ == "__main__":
    main()
