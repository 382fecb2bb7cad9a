"""How whole and how well named Java stacks are on real programs, with default flags, and what they cost."""

import os
import pathlib
import signal
import tempfile

from harness import ROOT, Recorder, Recording, Tomcat, bench, java, jdks, record

FREQUENCY_HZ = 997


def show(title, stacks):
    quality = java.quality(stacks.without("[lost]"))
    print(f"  {title:<26} {quality.samples:>7,} samples  {quality.whole:8.2%} whole  "
          f"{quality.unnamed:7.3%} of Java frames unnamed  {stacks.under('[lost]').total()} lost", flush=True)


def javac(jdk):
    with tempfile.TemporaryDirectory() as classes:
        sources = sorted((ROOT / "tests/workloads/java").glob("*.java"))
        recording = record("-F", FREQUENCY_HZ, "--", jdk.tool("javac"), "-d", classes, *sources)
    show(f"javac, JDK {jdk.version}", recording.stacks())


def tomcat_starting():
    with Tomcat(start=False) as server, Recording("-F", FREQUENCY_HZ, "--", *server.command) as recording:
        server.process = recording
        server.wait_until_serving()
        children = pathlib.Path(f"/proc/{recording.pid}/task/{recording.pid}/children")
        os.kill(int(children.read_text()), signal.SIGKILL)
        recording.wait()
    show("Tomcat starting", recording.stacks())


def tomcat_under_load():
    with Tomcat() as server, bench.bpf_statistics():
        server.load(8)
        with Recorder("-F", FREQUENCY_HZ, "-p", server.pid) as recording:
            before_s = bench.cpu_seconds(recording.pid)
            server.load(8)
            user_s, bpf_s = bench.cpu_seconds(recording.pid) - before_s, bench.bpf_seconds(recording.pid)
    stacks = recording.stacks()
    show("Tomcat under load", stacks)
    print(f"  each of those samples cost {bpf_s / stacks.total() * 1e6:.0f} us in BPF "
          f"and {user_s / stacks.total() * 1e6:.0f} us in hearth")


if __name__ == "__main__":
    print("\nJava stacks  (goal: 99.5% whole, under 0.5% unnamed)")
    for each in jdks.available():
        javac(each)
    tomcat_starting()
    tomcat_under_load()
