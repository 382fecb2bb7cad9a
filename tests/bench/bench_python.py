"""What a Python sample costs beside py-spy's, and how whole and how well named a real server's stacks are."""

import pathlib
import re
import sys
import tempfile

from bench_capture import cost_of_recording
from harness import CACHE, Process, Recorder, bench, parse_folded, pythons, workloads
from harness.gunicorn import Gunicorn

# py-spy stops the process for each native sample, and does not keep up with much more.
RATE_HZ = 100
SECONDS = 20


def cost(scratch):
    """Counts hearth's time in BPF, and py-spy's in the kernel."""
    folded = scratch / "python.folded"
    busy = [pythons.SYSTEM.path, workloads.SOURCES / "capture/busy.py", SECONDS]

    def per_sample_us(cpu_s):
        return cpu_s * 1e6 / parse_folded(folded.read_text()).total()

    def with_hearth():
        with Process(*busy) as workload:
            spent = cost_of_recording(workload.wait_for("ready"), "-F", RATE_HZ, "-o", folded)
        return per_sample_us(spent.cpu_s)

    def with_py_spy():
        with Process(*busy) as workload:
            workload.wait_for("ready").send()
            spent = bench.measure(CACHE / "py-spy/bin/py-spy", "record", "--native", "--rate", RATE_HZ,
                                  "--duration", SECONDS - 1, "--format", "raw", "--output", folded,
                                  "--pid", workload.pid)
        return per_sample_us(spent.cpu_s)

    bench.show(f"All CPU for one sample of Python at {RATE_HZ} Hz, from start-up to folded text",
               bench.alternate({"py-spy --native": with_py_spy, "hearth": with_hearth}, rounds=3), "us",
               peer="py-spy --native", goal="0.5 of py-spy's")


def django(_):
    with Gunicorn() as server, Recorder("-F", 997, "--children", "-p", server.pid) as recording:
        server.load(SECONDS)
    stacks = recording.stacks().without("[lost]")
    whole = stacks.whole().without(re.compile(r" frames missing\]$")).total() / stacks.total()
    named = sum(value * sum(frame.startswith("py::") for frame in stack) for stack, value in stacks.items())
    unnamed = sum(value * stack.count("[unknown]") for stack, value in stacks.items())
    print(f"Django under gunicorn: {stacks.total():,} samples, {whole:.2%} whole, "
          f"{named / (named + unnamed):.3%} of {named + unnamed:,} Python frames named")


ROWS = {row.__name__: row for row in (cost, django)}

if __name__ == "__main__":
    for row_name in sys.argv[1:] or ROWS:
        with tempfile.TemporaryDirectory(prefix="hearth-bench-") as directory:
            ROWS[row_name](pathlib.Path(directory))
