"""Names of generated code from perf maps, and the maps that must not be believed."""

import os
import pathlib
import re

import pytest

from harness import Recorder, assert_near, record
from harness.agents import Agent
from harness.native import build_native, user_calls
from harness.receivers import frame_types

NOBODY = 65534
AS_NOBODY = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"


def map_of(pid):
    return pathlib.Path(f"/tmp/perf-{pid}.map")


@pytest.fixture
def start_jit(spawn, cleanup):
    """Returns the waiting process, the path of its map and the address of its code."""
    def start(when, milliseconds=150):
        process = spawn(build_native("jit.c"), when, milliseconds).wait_for("ready")
        map_of(process.pid).unlink(missing_ok=True)
        cleanup.callback(map_of(process.pid).unlink, missing_ok=True)
        return process, map_of(process.pid), int(process.stdout.split()[0], 16)

    return start


def record_to_exit(process):
    with Recorder("-F", "499", "-p", process.pid) as recording:
        process.wait(input="\n")
    return recording


def assert_three_pieces(stacks):
    for index in range(3):
        right = stacks.whole().calling("main", "run_piece", f"generated_{index}")
        assert right.total() > 0.2 * stacks.total(), stacks


@pytest.mark.parametrize("when", ["growing", pytest.param("exit", marks=pytest.mark.guest("arm64"))])
def test_a_map_that_is_written_while_recording(when, start_jit):
    process, _, _ = start_jit(when, 500)
    assert_three_pieces(user_calls(record_to_exit(process)))


def assert_thirds(stacks):
    names = [f"generated_{index}" for index in range(3)]
    assert_near({name: stacks.share(name) for name in names}, dict.fromkeys(names, 1 / 3), stacks, abs=0.08)


@pytest.mark.parametrize("when", ["reusing", "rewriting"])
def test_code_that_takes_the_address_of_other_code(when, start_jit):
    process, _, _ = start_jit(when, 500)
    assert_thirds(user_calls(record_to_exit(process)))


@pytest.mark.parametrize("interval", ["1m", "2s"])
def test_the_agent_tells_reused_code_apart_within_and_across_windows(interval, start_jit, tmp_path):
    process, _, _ = start_jit("reusing", 1000)
    with Agent(tmp_path / "store", "-e", "cpu", "-F", 199, "-p", process.pid, interval=interval) as agent:
        process.wait(input="\n")
        assert agent.wait() == 0
    assert_thirds(agent.query())


def test_the_agent_keeps_up_with_code_that_is_soon_replaced(start_jit, tmp_path):
    """Looks that are 50 ms apart would find at most half of these 80 pieces."""
    process, _, _ = start_jit("churning", 25)
    with Agent(tmp_path / "store", "-e", "cpu", "-F", 499, "-p", process.pid, interval="1m") as agent:
        process.wait(input="\n")
        assert agent.wait() == 0
    stacks = agent.query()
    assert sum(stacks.share(f"generated_{index}") > 0 for index in range(80)) >= 64, stacks


def test_two_containers_whose_maps_appear_as_they_end():
    """Both are PID 1, not root, and have a /tmp that is gone when they exit."""
    program = build_native("jit.c")
    inside = "mount -t tmpfs none /tmp && cat <&3 >/tmp/$0 && chmod 755 /tmp/$0 && "
    inside += f"exec {AS_NOBODY} /tmp/$0 exit 200"
    script = "".join(f"unshare --pid --fork --mount sh -c '{inside}' {name} 3<{program} & "
                     for name in ("one", "two"))
    stacks = user_calls(record("-F", "499", "--", "sh", "-c", script + "wait"))
    assert_three_pieces(stacks.of("one"))
    assert_three_pieces(stacks.of("two"))


@pytest.mark.parametrize("kind, reason", [
    ("link", "it is a symbolic link"), ("fifo", "it is not a regular file"),
    ("foreign", "it belongs to another user"), ("stale", "it is older than the process"),
])
def test_a_map_that_is_not_the_processs_own(kind, reason, start_jit, tmp_path):
    process, path, address = start_jit("never", 60)
    planted = tmp_path / "planted" if kind == "link" else path
    if kind == "fifo":
        os.mkfifo(path)
    else:
        planted.write_text(f"{address:x} 1000 planted\n")
    if kind == "link":
        path.symlink_to(planted)
    elif kind == "foreign":
        os.chown(path, NOBODY, NOBODY)
    elif kind == "stale":
        os.utime(path, (0, path.stat().st_mtime - 3600))
    recording = record_to_exit(process)
    stacks = user_calls(recording)
    assert "planted" not in stacks.frames()
    assert stacks.calling("run_piece", "[unknown]").total() > 0.8 * stacks.total(), stacks
    assert recording.stderr.count(f"{path} of process {process.pid} is not read, because {reason}") == 1


@pytest.mark.full
def test_a_map_of_500_mb_takes_little_memory(start_jit):
    def peak_kb(megabytes):
        process, path, _ = start_jit("growing")
        block = "".join(f"{0x10000000 + 64 * i:x} 40 JS:*filler_{i} /srv/app.js:1\n" for i in range(25000))
        with open(path, "w") as file:
            while file.tell() < megabytes << 20:
                file.write(block + "12345 torn")
            file.write("\n")
        with Recorder("-F", "499", "-p", process.pid, prefix=["/usr/bin/time", "-f", "peak %M"]) as recording:
            process.wait(input="\n")
            recording.wait()
        assert_three_pieces(user_calls(recording))
        path.unlink()
        return int(re.search(r"peak (\d+)", recording.stderr)[1])

    assert peak_kb(500) < peak_kb(0) + 20000


def test_node(tmp_path, cleanup):
    (tmp_path / "app.js").write_text("""
        function innerLoop(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003; return x; }
        function outerLoop() { while (process.cpuUsage().user < 800000) innerLoop(1e6); }
        outerLoop();
        console.log(JSON.stringify({pid: process.pid}));
    """)
    recording = record("-F", "499", "--", "node", "--perf-basic-prof", "--no-turbo-inlining",
                       "--interpreted-frames-native-stack", "app.js", cwd=tmp_path)
    cleanup.callback(map_of(recording.truth["pid"]).unlink)
    stacks = user_calls(recording)
    inner = stacks.under("innerLoop")
    assert inner.total() > 0.3 * stacks.total(), stacks
    assert inner.whole().under("node::Start").calling("outerLoop", "innerLoop").total() > 0.95 * inner.total()
    types = frame_types(recording.path)
    assert (types["innerLoop"], types["node::Start"]) == ("v8js", "native") and "jvm" not in types.values()
