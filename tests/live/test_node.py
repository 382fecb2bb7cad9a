"""Node's frames, against programs that measure themselves and print their own backtraces."""

import collections
import gzip
import itertools
import json
import pathlib
import re
import shutil

import pytest

from harness import (Recorder, Stacks, assert_near, bench, hearth, nodes, parse_folded, record, run,
                     tolerance, wait_until)
from harness.agents import Agent
from harness.latecomers import record_late_start
from harness.receivers import frame_types
from harness.truth import RATE_HZ

MISSING = "[JavaScript frames missing]"
MAIN = "<anonymous> scenes.cjs:1"
PARTS = ("sixty", "thirty", "ten")
SOURCE = nodes.SCENES.read_text().splitlines()
# Each is the highest that a function may reach. Of the versions here, only 24 is built with Maglev.
TIERS = {
    "interpreted": ["--no-opt", "--no-sparkplug", "--no-maglev"],
    "baseline": ["--always-sparkplug", "--no-opt", "--no-maglev"],
    "maglev": ["--no-concurrent-recompilation", "--no-concurrent-osr", "--no-opt"],
    "turbofan": ["--no-concurrent-recompilation", "--no-concurrent-osr", "--no-maglev"],
}


def line_of(text):
    number, = (number for number, line in enumerate(SOURCE, 1) if text in line)
    return number


def from_main(stacks):
    """Each stack from the script's own code on, to `spin`."""
    chains = Stacks()
    for stack, value in stacks.under(MAIN, "spin").items():
        chains[stack[stack.index(MAIN) + 1:stack.index("spin") + 1]] += value
    return chains


def record_scene(node, *scene, options=(), flags=(), **more):
    return record("-F", RATE_HZ, *options, "--", *node.scene(*scene, flags=flags), **more)


def known_flags(node, flags):
    known = run(node.path, "--v8-options").stdout
    return [flag for flag in flags if f"  --{flag.removeprefix('--').removeprefix('no-')} " in known]


def assert_sound(stacks, least=0.99):
    """BPF cannot read a page while the kernel moves it, so a rare sample may lack something."""
    sound = stacks.whole().without(MISSING).without("[unknown]")
    assert stacks.total() > 20 and sound.total() >= least * stacks.total(), Stacks(stacks - sound)
    return sound


def assert_shares(recording):
    stacks = recording.stacks()
    assert_sound(stacks.under("shares"))
    spinning = from_main(assert_sound(stacks.under("spin")))
    chains = {part: ("shares", part, "burn", "spin") for part in PARTS}
    assert set(spinning) == set(chains.values()), spinning
    burning = stacks.under("burn")
    assert_near({part: burning.share(part) for part in PARTS}, recording.truth, abs=tolerance(0.03))
    # Emulated, compiling and reading the clock take as long as the work.
    assert spinning.total() > tolerance(0.5, 0.2) * burning.total(), stacks


@pytest.mark.guest
@pytest.mark.parametrize("node", nodes.every())
def test_three_methods_get_their_shares_under_their_callers(node, steady_clock):
    assert_shares(record_scene(node, "shares", 1))


@pytest.mark.parametrize("node", nodes.every((18, 24)))
def test_recursion_500_deep_is_whole(node):
    stacks = assert_sound(record_scene(node, "recursion", 500, 0.3).stacks().under("spin"))
    assert set(from_main(stacks)) == {("recursion", *["descend"] * 500, "burn", "spin")}


@pytest.mark.parametrize("node", nodes.every((18, 24)))
def test_callbacks_lie_under_the_c_functions_and_built_ins_that_made_them(node):
    """Once Maglev had inlined `spin`, its samples would count for its callers."""
    flags = known_flags(node, ["--no-maglev-inlining"])
    recording = record_scene(node, "callbacks", 0.5, flags=flags, env=nodes.addon())
    stacks = assert_sound(recording.stacks().under("spin"))
    compared, weighed = stacks.under("compare"), stacks.under("weigh")
    assert compared.total() > 10 and weighed.total() > 10 and compared + weighed == stacks, stacks
    assert compared.under("callbacks", "sort_in_c", re.compile("qsort"), "compare_in_c", "napi_call_function",
                          "compare", "spin") == compared
    assert weighed.calling("callbacks", "findLast", "isHeavy", "weigh", "spin") == weighed


def script_frames(stack):
    """The names and lines of JavaScript's frames: those with a line, after C++ has first called in."""
    frames = stack[next(at for at, frame in enumerate(stack) if "Execution::Call" in frame):]
    frames = itertools.takewhile(lambda frame: not re.search("Builtin_|v8impl|ApiCall", frame), frames)
    return [(name, int(line)) for name, _, line in (frame.rpartition(":")
                                                    for frame in frames) if line.isdigit()]


def assert_backtrace(stack, wait, told):
    """Node's backtraces have no name where V8 has only inferred one, and no line for a built-in."""
    assert MISSING not in stack and "[incomplete]" not in stack, stack
    ours, theirs = script_frames(stack), [frame for frame in told if frame[1]]
    assert [line for _, line in ours] == [line for _, line in theirs], (wait, told, stack)
    for (our_name, _), (name, _) in zip(ours, theirs):
        assert not name or our_name.endswith(name) or our_name.startswith("<anonymous>"), (told, stack)
    assert ours[-1] == (told[-1][0], line_of(f'("{wait}"))'))


def assert_backtraces(stacks, process):
    for wait, told in (item for line in process.stdout.splitlines() if line.startswith("{")
                       for item in json.loads(line).items()):
        # The collector, too, may wait under these functions, and V8 may run it in the midst of a sleep.
        blocked = stacks.under(re.compile(f"^{told[-1][0]}:"), re.compile("Emulation::Wait|receive_in_c"),
                               re.compile("futex_wait|recv"))
        assert blocked, (wait, stacks)
        for stack in blocked:
            assert_backtrace(stack, wait, told)


def release(process):
    process.send()
    process.wait_for('"sleep"').wait_for('"read"')

    def has_blocked():
        states = [path.read_text().rpartition(") ")[2][0] for pid in run("pgrep", "-s",
                                                                         process.pid).stdout.split()
                  for path in pathlib.Path(f"/proc/{pid}/task").glob("*/stat")]
        return set(states) == {"S"}

    wait_until(has_blocked, "all threads to sleep")


@pytest.mark.parametrize("node, tier", [
    pytest.param(*node.values, tier, marks=[*node.marks, *[pytest.mark.full] * (tier != "turbofan")],
                 id=f"{node.id}-{tier}")
    for node in nodes.every() for tier in TIERS if tier != "maglev" or node.id == "24"
])
def test_a_blocked_thread_has_nodes_own_backtrace(node, tier, spawn):
    """The first recording takes the stacks as the threads block, and the second finds them asleep."""
    scene = node.scene("waits", flags=known_flags(node, TIERS[tier]))
    process = spawn(*scene, env=nodes.addon()).wait_for("started")
    with Recorder("-e", "offcpu", "--exact", "-p", process.pid) as as_they_block:
        release(process)
    assert_backtraces(as_they_block.stacks("--lines"), process)
    mark = {"interpreted": "", "baseline": "_[j]"}.get(tier, "_[i]")
    assert as_they_block.stacks("--annotate").under(f"nap{mark}"), as_they_block.stacks("--annotate")
    if tier == "turbofan":
        asleep = record("-e", "offcpu", "-d", "0.1s", "-p", process.pid)
        assert_backtraces(asleep.stacks("--lines"), process)
        assert asleep.stacks().under("forEach", "visit", "receive", "receive_in_c", re.compile("recv"))


@pytest.mark.parametrize("node", nodes.every())
def test_code_that_is_deoptimized_during_a_call_keeps_its_inlined_functions(node):
    recording = record_scene(node, "deoptimized", flags=["--allow-natives-syntax"])
    stacks = recording.stacks("--lines", "--annotate").under(re.compile("^first:"), re.compile("^burn:"))
    assert stacks.calling("both:3_[j]", "early:1_[i]", "first:7").total() > 0.9 * stacks.total() > 10, stacks


@pytest.mark.full
def test_code_at_a_reused_address_has_the_name_and_line_that_it_had_at_the_sample():
    recording = record_scene(nodes.SYSTEM, "churn", 30, flags=["--expose-gc", "--no-compilation-cache"])
    stacks = recording.stacks("--lines").under(re.compile("^made"), re.compile("^burn"))
    # One that took an earlier one's name or line would be missing.
    seen = {frame for frame in stacks.frames() if re.fullmatch(r"made\d+:\d+", frame)}
    assert seen == {f"{name}:{int(name[4:]) + 1}" for name in recording.truth}, stacks


@pytest.mark.full
@pytest.mark.parametrize("node", nodes.every((18, 24)))
def test_frames_keep_their_names_while_the_collector_moves_them(node):
    recording = record_scene(node, "garbage", 0.7, flags=["--stress-compaction", "--single-threaded-gc"])
    stacks = recording.stacks().under("node::Start", re.compile("Heap::CollectGarbage$"))
    assert_sound(stacks)
    assert stacks.calling(MAIN, "garbage").under("from").total() > 50, stacks


@pytest.mark.parametrize("node", nodes.every((24,)))
def test_worker_threads_and_cluster_workers_have_their_frames(node):
    stacks = assert_sound(record_scene(node, "workers", 0.2).stacks().under("spin"))
    assert set(from_main(stacks)) == {("workers", name, "burn", "spin") for name in ("inThread", "inProcess")}
    assert stacks.under("inThread") == stacks.under("node::worker::Worker::Run", "inThread")


@pytest.mark.full
@pytest.mark.parametrize("node", nodes.every((18, 24)))
def test_unusual_names_and_ends_of_lines(node):
    recording = record_scene(node, "shapes")
    names = ["größe", "合計𝒳", "shop.cart.add", "<anonymous> shapes.js:4000", "get sum"]
    frames = recording.stacks("--lines").frames()
    assert {f"{name}:{number}000" for number, name in enumerate(names, 1)} <= frames, \
        recording.stacks("--lines")
    assert "/a b/shapes.js".encode() in gzip.decompress(recording.path.read_bytes())


@pytest.mark.full
@pytest.mark.parametrize("node", nodes.every((18, 24)))
def test_a_regular_expression_lies_under_its_caller(node):
    recording = record_scene(node, "patterns", 0.3)
    stacks = assert_sound(recording.stacks().under("RegExp"), least=0.95)
    # Node uses regular expressions itself, as it starts and as it loads its own modules.
    scripts = stacks.under(MAIN).without("compileForInternalLoader")
    assert scripts.total() > 0.95 * stacks.total(), stacks
    assert scripts.under("patterns", "RegExp") == scripts and "perf map" not in recording.stderr


@pytest.mark.parametrize("node", nodes.every((24,)))
def test_the_only_connect_of_a_short_script_has_its_frames(node):
    stacks = record("-e", "tcp-connect", "--", *node.scene("dial")).stacks("--measure", "count")
    assert stacks.total() == 1 and stacks.whole().under("processTicksAndRejections", "internalConnect"), \
        stacks


def test_another_users_node_in_namespaces_of_its_own(spawn, public_path):
    """It runs from a mount that only it has, under a name that says nothing."""
    scenes = shutil.copy(nodes.SCENES, public_path)
    addon = shutil.copy(nodes.addon()["ADDON"], public_path)
    hidden = public_path / "hidden"
    hidden.mkdir()
    script = (f"mount -t tmpfs none {hidden} && cp {nodes.SYSTEM.path} {hidden}/service && "
              f"exec setpriv --reuid 65534 --regid 65534 --clear-groups {hidden}/service {scenes} waits")
    process = spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script,
                    env={"ADDON": addon}).wait_for("started")
    release(process)
    recording = record("-e", "offcpu", "-d", "0.1s", "--children", "-p", process.pid)
    assert_backtraces(recording.stacks("--lines"), process)


@pytest.mark.full
def test_a_stripped_node_that_a_shell_starts_later_is_read(tmp_path):
    run("strip", "-o", tmp_path / "service", nodes.SYSTEM.path)
    script = f'"{tmp_path}/service" "$@" && "{tmp_path}/service" "$@"'
    recording = record("-F", RATE_HZ, "--", "sh", "-c", script, "sh", nodes.SCENES, "shares", 1)
    spinning = from_main(recording.stacks().whole().without(MISSING))
    assert set(spinning) == {("shares", part, "burn", "spin") for part in PARTS}, recording.stacks()
    assert spinning.total() > 0.5 * RATE_HZ, recording.stacks()


@pytest.mark.guest_only("6.1")
def test_a_node_that_starts_later_is_found_on_the_whole_machine():
    stacks = record_late_start(nodes.SYSTEM.scene("shares", 1000), "v8")
    assert stacks.of("node").calling("shares", "sixty", "burn", "spin").total() > 20


def record_with_perf_map(node, folder, cleanup, *scene):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    recording = record_scene(node, *scene, flags=flags, cwd=folder)
    cleanup.callback(run, "rm", f"/tmp/perf-{re.search(r'(?m)^pid ([0-9]+)$', recording.stdout)[1]}.map")
    return recording


@pytest.mark.full
def test_a_perf_map_doubles_no_frame(tmp_path, cleanup):
    recording = record_with_perf_map(nodes.SYSTEM, tmp_path, cleanup, "shares", 1)
    stacks = recording.stacks().under("spin")
    assert set(from_main(stacks.without(MISSING))) == {("shares", part, "burn", "spin") for part in PARTS}, \
        stacks
    assert not stacks.under("spin", "spin"), stacks


@pytest.mark.full
def test_a_perf_map_names_webassembly_under_its_caller(tmp_path, cleanup):
    stacks = record_with_perf_map(nodes.SYSTEM, tmp_path, cleanup, "assembly", 0.4).stacks()
    assert stacks.whole().under(MAIN, "assembly", re.compile("count")).total() > 0.2 * RATE_HZ, stacks


@pytest.mark.full
def test_built_ins_that_are_copied_and_not_mapped_cost_no_frame():
    assert_shares(record_scene(nodes.SYSTEM, "shares", 1, flags=["--use-largepages=silent"]))


@pytest.mark.full
def test_an_unknown_version_gets_native_frames_and_one_notice():
    recording = record_scene(nodes.Node(nodes.installed("unknown-node") / "bin/node"), "shares", 0.3)
    assert recording.stderr.count("it is Node 26.") == 1, recording.stderr
    stacks = recording.stacks()
    assert stacks.whole().share("node::Start") > 0.5, stacks
    assert not stacks.under("spin") and not stacks.under(MISSING), stacks


@pytest.mark.full
def test_the_agent_names_node(spawn, tmp_path):
    process = spawn(*nodes.SYSTEM.scene("shares", 1000)).wait_for("ready")
    with Agent(tmp_path / "store", "-F", 99, "-p", process.pid, listen=False):
        start = bench.cpu_seconds(process.pid)
        wait_until(lambda: bench.cpu_seconds(process.pid) > start + 1.5, "some work")
    stacks = parse_folded(hearth("query", "--store", tmp_path / "store", "-e", "cpu", "--lines", "--format",
                                 "folded").stdout)
    assert stacks.under(f"sixty:{line_of('burn(0.6 *')}", f"spin:{line_of('round < rounds')}").total() > 5, \
        stacks
    report = hearth("doctor", "-p", process.pid, status=None).stdout
    assert re.search(r"Node +\d+\.\d+\.\d+ \(V8 [\d.]+\); its functions are read", report), report


def read_cpu_profile(path):
    """The samples under each function's name."""
    profile = json.loads(path.read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in profile["nodes"]}
    parents = {child: node["id"] for node in profile["nodes"] for child in node.get("children", [])}
    under = collections.Counter()
    for node in profile["samples"]:
        while node:
            under[names[node]] += 1
            node = parents.get(node)
    return under


@pytest.mark.full
def test_cpu_shares_agree_with_nodes_own_profiler(tmp_path):
    """That one samples by the wall clock, so the program must not wait for a CPU."""
    # Where the scheduler groups each session's processes, only the group's priority counts against others.
    ahead = ["nice", "-n", -20, "sh", "-c", 'echo -20 >/proc/self/autogroup; exec "$@"', "sh"]
    flags = ["--cpu-prof", "--cpu-prof-interval", 500, "--cpu-prof-dir", tmp_path, "--cpu-prof-name",
             "own.json"]
    stacks = record_scene(nodes.SYSTEM, "shares", 3, flags=flags, prefix=ahead).stacks()
    ours, theirs = stacks.under("burn"), read_cpu_profile(tmp_path / "own.json")
    assert_near({part: ours.share(part) for part in PARTS},
                {part: theirs[part] / sum(theirs[each] for each in PARTS) for part in PARTS}, abs=0.03)


@pytest.mark.full
@pytest.mark.parametrize("node", nodes.every((18, 24)))
def test_express_is_whole_and_named(node):
    with nodes.Express(node) as server:
        wait_until(lambda: server.stdout.count("listening on") == 2, "both workers")
        with Recorder("-F", RATE_HZ, "-e", "wall", "--children", "-p", server.pid) as recording:
            server.load(3)
    # On a busy machine the timer misses ticks, and those were never walked.
    stacks = recording.stacks("-e", "cpu").without("[lost]")
    whole = stacks.whole().without(MISSING).total() / stacks.total()
    named, unnamed = count_script_frames(recording)
    print(f"{stacks.total()} samples, {whole:.2%} whole; {named} JavaScript frames, {unnamed} unnamed")
    assert whole >= 0.99 and named >= 0.995 * (named + unnamed), \
        Stacks(stacks - stacks.whole().without(MISSING).without("[unknown]"))
    assert stacks.share("authenticate", "next", "listOrders") > 0.3, stacks
    assert stacks.under("listOrders", "json", re.compile("Json(Stringif|_)")), stacks
    assert recording.stacks("-e", "offcpu").under("uv__io_poll", re.compile("epoll_p?wait"))
    assert not recording.stacks("-e", "offcpu", "--hide-idle").under("uv__io_poll",
                                                                     re.compile("^epoll_p?wait"))


def count_script_frames(recording):
    """Named and not. An anonymous function has no name without its line."""
    named, unnamed, types = 0, 0, frame_types(recording.path)
    for stack, value in recording.stacks("-e", "cpu").items():
        for frame in stack:
            is_unnamed = frame == "[unknown]" or bool(re.fullmatch("<anonymous> [^:]*", frame))
            unnamed += value * is_unnamed
            named += value * (not is_unnamed and types.get(frame) == "v8js")
    return named, unnamed
