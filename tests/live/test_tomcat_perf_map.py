"""Tomcat under load, named by the perf map that its JVM writes at exit."""

import re

from harness import Recorder


def test_java_jvm_and_kernel_frames_meet_in_one_graph(tomcat):
    server = tomcat("-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                    # A perf map names only compiled methods, so have them compiled early.
                    "-XX:TieredStopAtLevel=1", "-XX:CompileThresholdScaling=0.05")
    server.load(3)
    with Recorder("--java", "perfmap", "-F", 499, "-e", "cpu,offcpu", "-p", server.pid) as recording:
        server.load(3)
        server.process.stop()
        recording.wait()
    java, kernel = re.compile(r"^(org\.apache|java|sun)\..*_\[j\]$"), re.compile(r"_\[k\]$")
    cpu, blocked = (recording.stacks("-e", event, "--annotate") for event in ("cpu", "offcpu"))

    assert cpu.under(re.compile(r"^OrdersServlet\.")).total() > 0
    requests = cpu.under(re.compile(r"^org\.apache\.coyote\."))
    assert requests.share(re.compile("^JavaCalls::call"), java) > 0.9
    assert requests.under(java, re.compile("^tcp_sendmsg")).total() > 0
    assert cpu.share("[unknown]") < 0.02
    assert blocked.under(java, re.compile("^(Unsafe_Park|Parker::park)"), kernel).total() > 0
