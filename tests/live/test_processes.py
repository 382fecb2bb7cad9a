"""Which processes are recorded, and that each keeps its own name and code through forks and execs."""

import os
import re
import shutil
import subprocess
import xml.etree.ElementTree

import pytest

from harness import GUEST, Cgroup, Recorder, Recording, assert_near, record, tolerance, wait_until
from harness.native import holds_open, walked
from harness.truth import RATE_HZ, known, spinner

SPIN = re.compile("^spin_")
# Each turn on a shared CPU gains or loses up to a tick, which at 999 Hz is a deviation of 5% in 200 ms.
FINE_HZ = RATE_HZ if GUEST else 4999
pytestmark = pytest.mark.usefixtures("steady_clock")


def spins(recording):
    """Maps each (process, spinning function) to its CPU time in milliseconds."""
    stacks = recording.stacks("--measure", "time").under(SPIN)
    pairs = {(stack[0], frame) for stack in stacks for frame in stack if SPIN.search(frame)}
    return {(process, frame): stacks.of(process).under(frame).total() / 1000 for process, frame in pairs}


def assert_spins(recording, **milliseconds):
    truth = {(name, f"spin_{name}"): value for name, value in milliseconds.items()}
    assert_near(spins(recording), truth, rel=tolerance(0.15, 0.4))


def finish(*processes):
    """One at a time: turns on a shared CPU can fall in step with the timer, and so favour one of them."""
    for process in processes:
        process.send()
        assert process.wait() == 0


def test_short_lived_processes_are_all_named_with_whole_stacks():
    script = "for i in $(seq 50); do for j in 1 2 3 4; do $0 10 & done; wait; done"
    stacks = record("-F", RATE_HZ, "--", "sh", "-c", script, spinner("brief")).stacks("--pids")
    brood = stacks.of(re.compile(r"^brief-\d+$"))
    spinning = brood.under("spin_brief")
    assert len(spinning.processes()) == 200
    assert spinning.total() > 0.85 * 200 * 10 * RATE_HZ / 1000
    assert spinning.under("_start", "main") == spinning == spinning.whole()


@pytest.mark.guest
def test_each_program_of_an_exec_has_its_own_samples_and_names():
    # The arm64 emulator's interrupts favour a workload that takes turns with hearth, so it gets the CPU.
    recording = record("-F", FINE_HZ, "--", "nice", "-n", "-20",
                       spinner("first"), 300, spinner("second"), 500)
    assert_spins(recording, first=300, second=500)


def test_a_reused_pid_takes_no_name_from_the_earlier_process():
    recording = record("-F", FINE_HZ, "--", known("same_pid"), spinner("first"), spinner("second"), 200)
    assert_spins(recording, first=200, second=200)
    pid = recording.truth["reused"]
    assert recording.stacks("--pids").under(SPIN).processes() == {f"first-{pid}", f"second-{pid}"}


def test_a_fork_that_never_execs_is_named_from_its_parents_mappings():
    script = "(i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done); exit 0"
    stacks = walked(record("-F", RATE_HZ, "--", "bash", "-c", script))
    assert stacks.share("main", "execute_command") > 0.8


def test_follow_records_a_server_that_its_start_script_leaves_behind():
    script = "setsid $0 400 & exit 0"
    recording = record("-F", FINE_HZ, "--follow", "--", "sh", "-c", script, spinner("server"))
    assert_spins(recording, server=400)


def test_without_follow_a_notice_says_that_children_live_on():
    assert "--follow" in record("--", "sh", "-c", "sleep 600 & exit 0").stderr
    assert "--follow" not in record("--", "true").stderr


@pytest.mark.guest("6.12")
def test_pids_take_their_later_children_and_nobody_else(spawn):
    one = spawn(spinner("first"), "--wait", 200).wait_for("ready")
    two = spawn("sh", "-c", "echo ready; read line; $0 300; exit 0", spinner("second")).wait_for("ready")
    stranger = spawn(spinner("stranger"), "--wait", 200).wait_for("ready")
    with Recorder("-F", FINE_HZ, "-p", f"{one.pid},{two.pid}") as recording:
        finish(stranger, one, two)
    assert_spins(recording, first=200, second=300)


def test_children_from_before_the_recording_are_not_targets(spawn):
    parent = spawn("sh", "-c", "$0 600000 & echo ready; read line; exec $1 200", spinner("stranger"),
                   spinner("first")).wait_for("ready")
    with Recorder("-F", FINE_HZ, "-p", parent.pid) as recording:
        finish(parent)
    assert_spins(recording, first=200)


@pytest.mark.parametrize("version", [1, pytest.param(2, marks=pytest.mark.guest("6.1"))])
def test_a_cgroup_takes_those_below_it_and_nobody_else(version, cleanup, spawn):
    top = cleanup.enter_context(Cgroup("cpuacct" if version == 1 else None, version))
    target = top.child("target")
    inside = spawn(spinner("first"), "--wait", 200, cgroup=target).wait_for("ready")
    beside = spawn(spinner("stranger"), "--wait", 200, cgroup=top.child("beside")).wait_for("ready")
    with Recorder("-F", FINE_HZ, "--cgroup", target) as recording:
        below = spawn(spinner("second"), "--wait", 300, cgroup=target.child("later"))
        finish(inside, beside, below)
    assert_spins(recording, first=200, second=300)


def test_a_target_in_other_pid_and_mount_namespaces(tmp_path):
    # The program exists only in the target's own view of the file system.
    script = 'mount -t tmpfs tmpfs "$1" && cp "$0" "$1" && exec "$1/first" --wait 300'
    with Recording("-F", FINE_HZ, "--", "unshare", "--pid", "--fork", "--mount-proc",
                   "sh", "-c", script, spinner("first"), tmp_path) as recording:
        recording.wait_for("ready")
        wait_until(lambda: holds_open(recording, tmp_path / "first"), "hearth to open the program")
        recording.wait(input="\n")
    assert_spins(recording.check(), first=300)


@pytest.mark.guest("5.10", "6.1")
def test_hearth_in_a_pid_namespace_of_its_own():
    recording = record("-F", FINE_HZ, "--", "sh", "-c", "echo $$; $0 300; exec $1 200", spinner("first"),
                       spinner("second"), prefix=["unshare", "--pid", "--fork", "--mount-proc"])
    assert_spins(recording, first=300, second=200)
    assert recording.stacks("--pids").under("spin_second").processes() == {f"second-{int(recording.stdout)}"}


def test_odd_names_stay_text_and_split_nothing(tmp_path):
    placeholder, odd = b"a_placeholder_for_an_odd_function_name", b"f;(<script>&\"\n\r\x1b[31m\xff\xfe end"
    program = tmp_path / os.fsdecode(b"p;\n(<b>\xff")
    shutil.copy(known("odd_names", "-g0"), program)
    program.write_bytes(program.read_bytes().replace(placeholder, odd.ljust(len(placeholder), b"_")))
    recording = record("-F", RATE_HZ, "-o", tmp_path / "odd.svg", "--", program, stdin=subprocess.DEVNULL)

    stacks = walked(recording, "--threads")
    [(process, thread, *frames), *_] = spinning = stacks.under(re.compile(r"^f.*\(<script>&.* end_+$"))
    assert spinning.total() > 0.8 * stacks.total()
    assert re.fullmatch(r"p.+\(<b>.+", process) and re.fullmatch(r"t.+<script>.+", thread)
    assert len({stack[:2] for stack in spinning}) == 1
    for text in (recording.stderr, *(recording.report("--format", name) for name in ("folded", "top"))):
        assert not re.search("[\x1b\r\udc80-\udcff]", text)
    picture = xml.etree.ElementTree.parse(tmp_path / "odd.svg").getroot()
    assert '(<script>&"' in "".join(picture.itertext())


@pytest.mark.guest("5.10", "6.1")
def test_a_name_of_each_length_is_kept_whole_and_has_nothing_of_the_one_before():
    """The programs copy a name as two words, and old kernels do not clear the bytes after its end."""
    names = ["abcdefghijklmno"[:length] for length in range(15, 0, -1)]
    renaming = "import ctypes, sys, time\n" \
               "for name in sys.argv[1:]: ctypes.CDLL(None).prctl(15, name.encode()); time.sleep(0.01)"
    recording = record("-e", "switches", "--", "/usr/bin/python3", "-c", renaming, *names)
    assert recording.stacks().processes() - {"python3"} == set(names)
