"""What `hearth record` advises when a recording or a launch falls short."""

from harness import Cgroup, Process, hearth, record, workloads


def test_a_target_that_used_no_cpu_is_told_of_wall(spawn, tmp_path):
    idle = spawn(workloads.build("timing/calls.c"), "wait").wait_for("ready")
    result = hearth("record", "-p", idle.pid, "-d", "100ms", "-F", 1, "-o", tmp_path / "r.pb.gz")
    assert "cpu: 0 samples" in result.stderr and "-e wall" in result.stderr


def test_advice_for_several_events_is_given_once(tmp_path):
    stripped = workloads.build("timing/calls.c", "-s")
    result = hearth("record", "-e", "cpu,offcpu,faults", "-F", 499, "-o", tmp_path / "r.pb.gz",
                    "--", stripped)
    [advice] = [line for line in result.stderr.splitlines() if "install debug symbols" in line]
    assert advice.count(str(stripped)) == 1


def test_a_script_without_its_interpreter(tmp_path):
    script = tmp_path / "start.sh"
    script.write_text("#!/no/such/shell\n")
    script.chmod(0o755)
    assert "its interpreter" in hearth("record", "--", script, cwd=tmp_path, status=1).stderr


def test_stacks_that_are_too_deep_get_no_advice_on_frame_pointers(tmp_path):
    program = workloads.build("capture/flood.c", "-fno-optimize-sibling-calls", "-DDEPTH=2000", "-DPATHS=50")
    result = hearth("record", "-e", "switches", "-o", tmp_path / "r.pb.gz", "--", program, input="go\n")
    assert "deeper than hearth walks" in result.stderr and "frame pointer" not in result.stderr


def test_a_cpu_limit_leads_the_summary_of_plain_cpu_samples():
    with Cgroup("cpu") as group, Process("sh", "-c", "while :; do :; done", cgroup=group) as spinner:
        group.limit_cpu(2_000)
        recording = record("-p", spinner.pid, "-d", "1s", "-F", 999)
    [first] = (line for line in recording.stderr.splitlines() if line.startswith("1. "))
    assert "throttled by its CPU limit" in first
    assert recording.stderr.index(first) < recording.stderr.index("cpu: ")
