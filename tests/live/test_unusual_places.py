"""Code that is not where its file would put it: moved to other memory, or mapped from inside another file."""

import pathlib
import platform
import re
import shutil
import subprocess
import zipfile

import pytest

from harness import GUEST, Recorder, record
from harness.agents import Agent
from harness.native import build_native, user_calls

PAGE = 4096
RATE, MILLISECONDS = (199, 700) if GUEST else (1999, 150)
LIBRARY = ("-shared", "-fPIC")
CHAIN = ("main", "work", "plugin_call", "burn")
WAYS = [("mremap", "segment"), ("overwrite", "segment"), ("overwrite", "page"), ("mremap", "image"),
        ("memfd", "segment"), ("memfd", "image"), ("shared", "segment")]


def moved(how, extent, *steps, milliseconds=MILLISECONDS, flags=()):
    return [build_native("moved.c", *flags), build_native("mover.c", *LIBRARY, name="mover.so"),
            build_native("plugin.c", *LIBRARY, *flags, name="plugin.so"), how, extent, milliseconds, *steps]


def assert_all_at_work(stacks, *chains):
    """Whatever is not start-up has one of the chains, from the thread's first frame."""
    right = [stacks.whole().calling("__libc_start_main", re.compile(""), *chain) for chain in chains]
    assert all(part.total() >= 30 for part in right), stacks
    assert sum(part.total() for part in right) == stacks.under("burn").total(), stacks
    assert stacks.whole().without("[unknown]").total() >= (0.9 if GUEST else 0.98) * stacks.total(), stacks


def attached(spawn, command):
    target = spawn(*command).wait_for("ready")
    with Recorder("-F", RATE, "-p", target.pid) as recording:
        target.send("")
        target.wait(60)
    return recording


@pytest.mark.parametrize("how, extent", WAYS)
def test_code_that_a_launched_program_moves(how, extent):
    recording = record("-F", RATE, "--", *moved(how, extent, "move", "work", "fork"))
    assert_all_at_work(user_calls(recording), CHAIN)


@pytest.mark.parametrize("how, extent", [pytest.param(*WAYS[0], marks=pytest.mark.guest), *WAYS[1:]])
def test_code_that_was_moved_before_the_recording(how, extent, spawn):
    assert_all_at_work(user_calls(attached(spawn, moved(how, extent, "move", "wait", "work"))), CHAIN)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_moved_code_with_gaps_between_the_segments(linker, spawn):
    if not shutil.which(f"ld.{linker}"):
        pytest.skip(f"{linker} is not installed")
    flags = (f"-fuse-ld={linker}", "-Wl,-z,max-page-size=0x10000")
    command = moved("mremap", "segment", "move", "wait", "work", flags=flags)
    assert_all_at_work(user_calls(attached(spawn, command)), CHAIN)


@pytest.mark.parametrize("how", ["mremap", "overwrite"])
def test_code_that_is_moved_while_it_runs(how, spawn):
    command = moved(how, "segment", "wait", "work", "move", "work", "move", "work")
    assert_all_at_work(user_calls(attached(spawn, command)), CHAIN)


def test_a_sleeper_in_moved_code(spawn):
    target = spawn(*moved("overwrite", "segment", "move", "sleep", "wait")).wait_for("ready")
    stacks = user_calls(record("-e", "offcpu", "-p", target.pid, "-d", "200ms"))
    assert stacks.whole() == stacks
    assert stacks.calling("sleeper", "plugin_call", "doze", "pause").total() > 0, stacks


def test_brief_processes_that_move_their_code():
    """Each may be gone before its memory can be read."""
    command = " ".join(map(str, moved("overwrite", "segment", "move", "work", milliseconds=10)))
    recording = record("-F", RATE, "--", "sh", "-c", f"for i in $(seq 20); do {command}; done")
    assert_all_at_work(user_calls(recording).of("moved"), CHAIN)


def unobserved(command):
    """hearth is stopped from before the command starts until it has ended.

    The start of a page fault is the first to meet code in a file, and cannot read its bytes yet.
    """
    events = "cpu,tracepoint:exceptions:page_fault_user" if platform.machine() == "x86_64" else "cpu"
    script = 'kill -STOP $PPID; "$@"; kill -CONT $PPID'
    return record("-e", events, "-F", RATE, "--", "sh", "-c", script, "sh", *command)


@pytest.mark.parametrize("how, extent", WAYS)
def test_moved_code_of_a_process_that_has_ended_before_hearth_can_look(how, extent):
    recording = unobserved(moved(how, extent, "move", "work"))
    assert_all_at_work(user_calls(recording, "-e", "cpu").of("moved"), CHAIN)


def test_moved_code_in_the_agent(spawn, tmp_path):
    steps = ("move", "wait", "work", "move", "fork", "wait")
    target = spawn(*moved("mremap", "segment", *steps, milliseconds=500)).wait_for("ready")
    with Agent(tmp_path, "-p", target.pid, "-F", 499) as agent:
        target.send("")
        target.wait_for("ready\nready")
        agent.settle()
        assert_all_at_work(agent.query("-e", "cpu").without("[lost]"), CHAIN)


@pytest.mark.guest_only("6.1")
@pytest.mark.parametrize("is_observed", [True, False], ids=["running", "ended"])
def test_code_on_hugetlbfs(is_observed):
    pathlib.Path("/proc/sys/vm/nr_hugepages").write_text("8")
    aligned = ("-Wl,-z,max-page-size=0x200000", "-Wl,-z,separate-code")
    command = moved("hugetlbfs", "segment", "move", "work", flags=aligned)
    try:
        recording = record("-F", RATE, "--", *command) if is_observed else unobserved(command)
    finally:
        pathlib.Path("/proc/sys/vm/nr_hugepages").write_text("0")
    assert_all_at_work(user_calls(recording, "-e", "cpu").of("moved"), CHAIN)


@pytest.mark.parametrize("how", ["mremap", "overwrite"])
@pytest.mark.parametrize("before", [[], ["move", "work"]], ids=["over the file", "over its copy"])
def test_generated_code_in_a_files_place_is_not_that_files(how, before):
    stacks = user_calls(record("-F", RATE, "--", *moved(how, "page", *before, "jit")))
    assert stacks.ending("[unknown]").total() >= 0.8 * RATE * MILLISECONDS / 1000, stacks
    assert stacks.ending(re.compile(r"plugin")).total() <= 2, stacks


def test_memory_from_dev_zero_is_no_file():
    recording = record("-F", RATE, "--", build_native("zeroed.c"), MILLISECONDS)
    stacks = user_calls(recording)
    assert stacks.whole().calling("main", "[unknown]").total() >= 0.8 * stacks.total() > 0, stacks
    assert "/dev/zero" not in recording.stderr


def test_node_with_large_pages():
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    script = """
        const fs = require("fs"), text = JSON.stringify(Array.from({length: 50000}, (_, i) => ({i})));
        const lines = fs.readFileSync("/proc/self/maps", "utf8").split("\\n");
        console.log(lines.slice(0, 6).some(line => / r-xp 00000000 00:00 0 *$/.test(line)));
        for (let turn = 0; turn < 60; turn++) JSON.parse(text);
    """
    recording = record("-F", 999, "--", "node", "--use-largepages=on", "-e", script)
    if recording.stdout.strip() != "true":
        pytest.skip("this node, or this kernel, does not move code to large pages")
    stacks = user_calls(recording)
    parsing = stacks.under(re.compile("JsonParse"))
    assert parsing.total() >= 0.3 * stacks.total(), stacks
    assert parsing.whole().under("node::Start").total() >= 0.99 * parsing.total(), parsing


def entered_library(name):
    return build_native("plugin.c", *LIBRARY, f"-Dplugin_call={name}", f"-Wl,-e,{name}", name=f"{name}.so")


def write_archive(path, libraries):
    """A zip file whose members are stored and aligned, as in an APK. Returns their offsets."""
    offsets = []
    with zipfile.ZipFile(path, "w") as archive:
        for library in libraries:
            member, header_end = zipfile.ZipInfo(library.name), archive.fp.tell() + 30 + len(library.name)
            member.extra = bytes(-header_end % PAGE)
            offsets.append(header_end + len(member.extra))
            archive.writestr(member, library.read_bytes())
    return offsets


def append_to(path, libraries, first_offset=0):
    offsets = []
    with open(path, "r+b") as file:
        for library in libraries:
            offsets.append(file.seek(max(first_offset, -(-file.seek(0, 2) // PAGE) * PAGE)))
            file.write(library.read_bytes())
    return offsets


@pytest.mark.parametrize("container", [pytest.param("archive", marks=pytest.mark.guest),
                                       "launcher", "beyond 4 GiB"])
def test_libraries_inside_another_file(container, spawn, tmp_path):
    libraries = [entered_library("first_entry"), entered_library("second_entry")]
    program, path = build_native("unpacked.c"), tmp_path / "container"
    if container == "archive":
        offsets = write_archive(path, libraries)
    else:
        program = shutil.copy(program, path)
        offsets = append_to(path, libraries, 0 if container == "launcher" else 5 << 30)
    command = [program, path, MILLISECONDS, *offsets]
    for recording in record("-F", RATE, "--", *command, stdin=subprocess.DEVNULL), attached(spawn, command):
        assert_all_at_work(user_calls(recording), ("main", "first_entry", "burn"),
                           ("main", "second_entry", "burn"))
