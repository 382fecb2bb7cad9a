"""Files and memory that do not answer cost their own names, and nothing else."""

import contextlib
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from harness import GUEST, Recorder, Recording, hearth, record, run, stores
from harness.agents import Agent, Serve
from harness.environment import patience
from harness.fuse import FuseServer
from harness.lines import write_lines, write_tree
from harness.native import build_native, user_calls
from harness.processes import companions, wait_until
from harness.synthetic import Frame, cpu, write_recording

RATE, MICROSECONDS = (199, 1_000_000) if GUEST else (999, 150_000)
EVERYTHING = "lookup,getattr,open,read,statfs,flush"
SILENT = "its file system does not answer"

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")


def plugin(name):
    return build_native("plugin.c", "-shared", "-fPIC", f"-DWORK={name}_work")


@pytest.fixture
def served(tmp_path):
    """The folder that the server will serve."""
    folder = tmp_path / "served"
    folder.mkdir()
    shutil.copy(plugin("remote"), folder / "remote.so")
    shutil.copy(plugin("neighbour"), folder / "neighbour.so")
    return folder


@pytest.fixture
def serve(served, tmp_path, cleanup):
    """Asks for `cleanup`, so that the server ends before the processes that may be waiting for it."""
    with contextlib.ExitStack() as stack:
        def serve():
            path = tmp_path / "mount"
            path.mkdir()
            stack.callback(run, "umount", "--lazy", "--no-canonicalize", path)
            return stack.enter_context(FuseServer(served, path)).wait_for("ready")
        yield serve


@pytest.fixture
def user_of(spawn):
    return lambda *libraries: spawn(build_native("plugins.c"), MICROSECONDS, *libraries).wait_for("ready")


def work(*processes):
    for process in processes:
        rounds = process.stdout.count("done")
        process.send()
        process.wait_for(f"done {rounds + 1}\n")


def pids(*processes):
    return ",".join(str(process.pid) for process in processes)


def assert_whole_and_named(stacks, name):
    under = stacks.under(f"{name}_work")
    assert under.total() >= 30, stacks
    assert under.whole().calling("main", "plugin_spin", f"{name}_work").total() == under.total(), stacks


def troubles(process):
    return re.findall(".*(?:cannot|not answer|damaged|incomplete in).*", process.stderr)


@pytest.mark.parametrize("requests", ["getattr", "open", "read", "statfs", "flush",
                                      pytest.param(EVERYTHING, marks=pytest.mark.guest)])
def test_a_recording_ends_and_names_the_rest(requests, serve, user_of):
    server = serve()
    hung, other = user_of(server.path / "remote.so"), user_of(plugin("local"))
    server.hang(requests)
    with Recorder("-F", RATE, "-p", pids(hung, other)) as recording:
        work(hung, other)
    assert "held" in server.stdout
    assert_whole_and_named(user_calls(recording), "local")
    if not user_calls(recording).under("remote_work"):
        assert user_calls(recording).under("[remote.so]").total() >= 30
        assert [SILENT in line and "remote.so" in line for line in troubles(recording)] == [True]


def test_the_other_files_of_its_file_system_keep_their_names(serve, user_of):
    server = serve()
    target = user_of(server.path / "remote.so", server.path / "neighbour.so")
    server.hang(EVERYTHING, "remote.so")
    with Recorder("-F", RATE, "-p", target.pid) as recording:
        work(target)
    assert_whole_and_named(user_calls(recording), "neighbour")
    assert len(troubles(recording)) == 1, recording.stderr


@pytest.mark.parametrize("requests", ["read", pytest.param("far", marks=pytest.mark.guest)])
def test_a_library_with_direct_io_of_which_a_page_is_being_read(requests, serve, served, spawn, user_of):
    """To map such a file privately is to wait for that page."""
    (served / "direct.so").write_bytes(plugin("remote").read_bytes() + bytes(1 << 20))
    server = serve()
    script = f"""if True:
        import mmap, sys
        with open("{server.path}/direct.so", "rb") as file:
            pages = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        print("ready", flush=True)
        sys.stdin.readline()
        pages[-1]
    """
    reader = spawn(sys.executable, "-c", script).wait_for("ready")
    # After the reader's mapping, which drops the file's pages from the cache.
    hung, other = user_of(server.path / "direct.so"), user_of(plugin("local"))
    server.hang(requests)
    reader.send()
    server.wait_for("held")
    with Recorder("-F", RATE, "-p", pids(hung, other)) as recording:
        work(hung, other)
    assert_whole_and_named(user_calls(recording), "local")
    if requests == "far":
        assert_whole_and_named(user_calls(recording), "remote")
    else:
        assert [SILENT in line and "direct.so" in line for line in troubles(recording)] == [True]


@pytest.mark.parametrize("requests", [EVERYTHING, "slow"])
def test_a_duration_holds_with_many_hung_files(requests, serve, served, user_of):
    for number in range(300):
        shutil.copy(plugin("remote"), served / f"{number}.so")
    server = serve()
    target = user_of(*(server.path / f"{number}.so" for number in range(300)))
    server.hang(requests)
    record("-p", target.pid, "-d", "200ms", timeout=60)
    assert requests == "slow" or 1 <= server.stdout.count("held") <= 8


def test_a_debug_file_that_hangs_costs_only_the_names_that_it_has(serve, served, user_of):
    run("objcopy", "--only-keep-debug", "remote.so", "remote.debug", cwd=served)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=remote.debug", "remote.so", cwd=served)
    server = serve()
    target = user_of(server.path / "remote.so")
    server.hang(EVERYTHING, "remote.debug")
    with Recorder("-F", RATE, "-p", target.pid) as recording:
        work(target)
    assert user_calls(recording).whole().calling("main", "plugin_spin", "[remote.so]").total() >= 30
    assert ["debug file" in line and SILENT in line for line in troubles(recording)] == [True]


@pytest.mark.parametrize("when", ["before it is read", "once it is open"])
def test_the_agent_goes_on_and_has_the_names_when_the_file_answers(when, serve, user_of, tmp_path, cleanup):
    server = serve()
    hung, other = user_of(server.path / "remote.so"), user_of(plugin("local"))
    if when == "before it is read":
        server.hang(EVERYTHING)
    agent = cleanup.enter_context(Agent(tmp_path / "store", "-F", RATE, "-e", "cpu", "-p", pids(hung, other)))
    server.hang(EVERYTHING)
    work(hung, other)
    agent.settle()
    assert agent.get("/healthz").status == 200
    assert_whole_and_named(agent.query("-e", "cpu"), "local")
    assert agent.query("-e", "cpu").under("[remote.so]").total() >= 30

    server.answer()
    agent.settle()
    agent.settle()
    unnamed = agent.query("-e", "cpu").under("[remote.so]").total()
    work(hung)
    agent.settle()
    assert_whole_and_named(agent.query("-e", "cpu"), "remote")
    assert agent.query("-e", "cpu").under("[remote.so]").total() == unnamed

    server.hang(EVERYTHING)
    agent.finish()
    assert [SILENT in line for line in troubles(agent)] == [True]


def test_metrics_wait_for_no_file(serve, user_of, tmp_path, cleanup):
    """Only a deputy's sleep uses up hearth's patience, so one that is stopped is waited for without end."""
    server = serve()
    target = user_of(server.path / "remote.so")
    agent = cleanup.enter_context(Agent(tmp_path / "store", "-F", RATE, "-e", "cpu", "-p", target.pid))
    deputies = companions(agent.pid, "hearth-deputy")
    assert deputies
    for pid in deputies:
        os.kill(pid, signal.SIGSTOP)
    work(target)
    assert agent.metrics()["hearth_bpf_memory_bytes"] > 0
    for pid in deputies:
        os.kill(pid, signal.SIGCONT)
    agent.finish()


def test_a_window_has_no_samples_from_while_it_waited_for_a_file(serve, user_of, tmp_path, cleanup):
    server = serve()
    target, other = user_of(server.path / "remote.so"), user_of(plugin("local"))
    agent = cleanup.enter_context(Agent(tmp_path / "store", "-F", RATE, "-e", "cpu",
                                        "-p", pids(target, other), interval="2s"))
    agent.wait_for_metric("hearth_windows_total", bool)
    deputies = companions(agent.pid, "hearth-deputy")
    for pid in deputies:
        os.kill(pid, signal.SIGSTOP)
    work(target)
    time.sleep(2.5)
    second_began = time.time()
    work(other)
    for pid in deputies:
        os.kill(pid, signal.SIGCONT)
    agent.settle()
    windows = json.loads(agent.text("/timeline"))["windows"]
    agent.finish()
    last_before = max(end for _, end in windows if end < second_began * 1000)
    assert not agent.query("-e", "cpu", "--to", last_before / 1000).under("local_work")
    assert agent.query("-e", "cpu").under("local_work")


def test_a_killed_hearth_leaves_nothing_open_but_the_hung_files(serve, user_of, cleanup):
    server = serve()
    target = user_of(server.path / "remote.so", server.path / "neighbour.so")
    recording = cleanup.enter_context(Recording("-F", RATE, "-p", target.pid, stdout=subprocess.PIPE))
    recording.wait_for("Recording ")
    server.hang(EVERYTHING)
    work(target)
    server.wait_for("held")
    recording.popen.kill()
    recording.popen.communicate(timeout=patience(30))
    assert recording.returncode == -9


def is_waiting_for_a_lock(process):
    return pathlib.Path(f"/proc/{process.pid}/status").read_text().count("State:\tD")


@pytest.mark.guest
@pytest.mark.parametrize("how", ["stack", "mmap", "exec"])
def test_memory_that_does_not_answer(how, serve, served, spawn, user_of, tmp_path, cleanup):
    name = "direct" if how == "mmap" else "cached"
    (served / name).write_bytes(bytes(1 << 20))
    server = serve()
    stuck = spawn(build_native("stuck_memory.c"), how, server.path / name).wait_for("ready")
    other = user_of(plugin("local"))
    server.hang("read,flush")
    stuck.send()
    if how != "stack":
        server.wait_for("held")
    if how == "mmap":
        wait_until(lambda: is_waiting_for_a_lock(stuck))
    options = "-F", RATE, "-e", "cpu,offcpu", "-p", pids(stuck, other)
    agent = cleanup.enter_context(Agent(tmp_path / "store", *options))

    def has_enough_samples():
        """A guest on a busy machine loses most of its timer's ticks."""
        work(other)
        agent.settle()
        return agent.query("-e", "cpu").under("local_work").total() >= 30

    wait_until(has_enough_samples, "samples of the other process", timeout=60)
    agent.finish()
    assert_whole_and_named(agent.query("-e", "cpu"), "local")
    assert agent.query("-e", "offcpu").whole().under("main").under(re.compile("fgets"))
    said = [f"the memory of process {stuck.pid} does not answer" in line for line in troubles(agent)]
    # Newer kernels close the files of a program without that lock.
    assert said == [True] or (how == "exec" and not said), agent.stderr


def test_a_perf_map_whose_folder_hangs(serve, spawn, user_of):
    server = serve()
    script = f"""exec 3<{build_native('zeroed.c')}
        mount --bind {server.path} /tmp && echo ready && read go
        exec /proc/self/fd/3 {MICROSECONDS // 1000}"""
    target = spawn("unshare", "--mount", "sh", "-c", script).wait_for("ready")
    other = user_of(plugin("local"))
    server.hang(EVERYTHING)
    with Recorder("-F", RATE, "-p", pids(target, other)) as recording:
        target.wait(input="\n")
        work(other)
    assert_whole_and_named(user_calls(recording), "local")
    assert [".map of process" in line and SILENT in line for line in troubles(recording)] == [True]


NO_SOURCE = "has no text, since a folder of --source does not answer"


@pytest.fixture
def source_server(serve, served, tmp_path):
    """Serves the mix.c of harness.lines."""
    shutil.copy(write_tree(tmp_path / "tree") / "native/mix.c", served)
    return serve()


@pytest.mark.parametrize("requests", ["opendir", "readdir", "lookup", "open", "read"])
def test_a_report_ends_without_text_if_a_source_folder_hangs(requests, source_server, tmp_path):
    """The first folder has a namesake, which must not stand in for the better match of the second."""
    source_server.hang(requests)
    shutil.copy(tmp_path / "tree/native/mix.c", tmp_path / "tree/app")
    path = write_recording(tmp_path / "a.pb.gz", [cpu([Frame("mix", file="/srv/mount/mix.c", line=6)], 5)])
    result = hearth("report", path, "--format", "source", "--json", "--source", tmp_path / "tree/app",
                    "--source", source_server.path)
    [row] = json.loads(result.stdout)
    assert row["self"] == 5 and "text" not in row and NO_SOURCE in result.stderr


@pytest.mark.parametrize("command", ["agent", "serve"])
def test_a_page_outlasts_a_hung_source_folder_and_has_text_again(command, source_server, user_of, tmp_path):
    """The folder hangs from the start, and again at the end."""
    store = stores.write_from(tmp_path / "store", write_lines(tmp_path / "lines.pb.gz"))
    source_server.hang("opendir")
    options = "--source", source_server.path
    with (Agent(store, "-p", user_of(plugin("local")).pid, "--retention", 0, *options)
          if command == "agent" else Serve("--store", store, *options)) as listener:
        def mix_file():
            files = json.loads(listener.text("/graph?from=0&where=thread=b"))["selection"]["files"]
            return next(file for file in files if file["path"].endswith("mix.c"))

        assert [mix_file()["problem"] for _ in range(5)] == [NO_SOURCE] * 5
        assert source_server.stdout.count("held") <= 1
        source_server.answer()
        wait_until(lambda: mix_file().get("text", {}).get("6") == "    x *= x;", "the text")
        source_server.hang("read,readdir")
        assert mix_file()["problem"] == NO_SOURCE
        assert listener.stop() == 0
