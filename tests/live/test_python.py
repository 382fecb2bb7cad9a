"""Python's frames, against programs that measure themselves and print their own backtraces."""

import contextlib
import json
import os
import pathlib
import re
import shutil

import pytest

from harness import (GUEST, Recorder, Stacks, assert_near, bench, hearth, jdks, parse_folded, pythons,
                     record, run, tolerance, wait_until, workloads)
from harness.agents import Agent
from harness.gunicorn import Gunicorn
from harness.java import wait_for_cpu
from harness.latecomers import record_late_start
from harness.native import walked
from harness.truth import RATE_HZ

PYTHON = re.compile(r"^py::")
MISSING = re.compile(r" frames missing\]$")
LOOP = re.compile(r"^_PyEval_EvalFrameDefault")
GIL = "[waiting for the GIL]"
# One of each way of keeping frames; the system's is the third.
FEW = ("3.9", "3.14")
PARTS = ("sixty", "thirty", "ten")
# A turn of `shares` takes about five ticks of the usual rate, and may keep step with them.
SHARES_HZ = RATE_HZ if GUEST else 4999


def only_python(stacks):
    chains = Stacks()
    for stack, value in stacks.items():
        chains[tuple(filter(PYTHON.search, stack))] += value
    return chains


def count_moved_pages():
    counters = dict(map(str.split, pathlib.Path("/proc/vmstat").read_text().splitlines()))
    return sum(int(counters.get(name, 0))
               for name in ("pgmigrate_success", "pgmigrate_fail", "numa_pte_updates", "pswpout"))


def record_scene(python, *scene, options=(), flags=(), prefix=(), rate_hz=RATE_HZ):
    """BPF cannot read a page while the kernel moves it, as compaction does. Nothing else may cost a frame,
    so `readable_share` of the samples must have them all."""
    moved = count_moved_pages()
    recording = record("-F", rate_hz, *options, "--", *prefix, *python.scene(*scene, flags=flags))
    recording.readable_share = 1 if count_moved_pages() == moved else 0.99
    return recording


def readable_spins(recording):
    stacks = recording.stacks().under("py::spin")
    lacking = re.compile(r"^\[(Python frames missing|unknown)\]$")
    readable = stacks if recording.readable_share == 1 else stacks.without(lacking)
    assert stacks.total() > 20 and readable.total() >= recording.readable_share * stacks.total(), stacks
    return readable


def assert_shares(recording, python):
    stacks = recording.stacks()
    chains = {part: ("py::<module>", "py::shares", python.frame(f"Cart.{part}"), "py::spin")
              for part in PARTS}
    spins = readable_spins(recording)
    spinning = only_python(spins)
    assert set(spinning) == set(chains.values()), stacks
    assert_near({part: spinning[chain] / spinning.total() for part, chain in chains.items()}, recording.truth,
                abs=tolerance(0.03))
    assert not stacks.under(LOOP), stacks
    working = stacks.under("py::shares")
    assert working.whole().without(MISSING).total() >= 0.99 * working.total(), stacks
    return stacks, spins


@pytest.mark.guest
@pytest.mark.parametrize("python", pythons.every())
def test_three_methods_get_their_shares_under_their_callers(python, steady_clock):
    recording = record_scene(python, "shares", 1.5, rate_hz=SHARES_HZ)
    stacks, spins = assert_shares(recording, python)
    sixty = spins.under(python.frame("Cart.sixty"))
    assert sixty.calling("py::shares", python.frame("Cart.sixty"), "py::spin") == sixty
    assert stacks.share(MISSING) < 0.005, stacks.under(MISSING)


@pytest.mark.guest
@pytest.mark.parametrize("python", pythons.every())
def test_recursion_500_deep_is_whole(python):
    recording = record_scene(python, "recursion", 500, 0.3)
    stacks = recording.stacks().under("py::spin")
    whole = stacks.whole().without(MISSING).without("[unknown]")
    assert stacks.total() > 20 and whole.total() >= recording.readable_share * stacks.total(), stacks
    assert set(only_python(whole)) == {("py::<module>", "py::recursion", *["py::descend"] * 500, "py::spin")}


@pytest.mark.guest
@pytest.mark.parametrize("python", pythons.every())
def test_callbacks_lie_under_the_c_functions_that_made_them(python):
    everything = record_scene(python, "callbacks", 1).stacks()
    # For a few instructions of its entry, the loop of Debian's 3.11 leads to none of its callers.
    assert everything.share(MISSING) <= tolerance(0.01, 0.1), everything.under(MISSING)
    assert not everything.under("[truncated]"), everything
    stacks = everything.without(MISSING)
    qsort, ffi = re.compile("qsort"), re.compile("ffi")
    compared = stacks.under("py::compare")
    assert compared.total() > 3, stacks
    assert compared.under("py::callbacks", "py::sort_in_c", ffi, qsort, ffi, "py::compare") == compared
    # Whatever the loop was doing at the sample, its callers stay on their own side of the C.
    sorting = stacks.under(ffi, qsort)
    assert sorting.under("py::<module>", "py::callbacks", "py::sort_in_c", qsort) == sorting, sorting
    weighed = stacks.under("py::weigh")
    assert weighed.under("py::sort_items", "py::weigh") == weighed
    assert not weighed.calling("py::sort_items", "py::weigh"), weighed


@pytest.mark.parametrize("python", pythons.every(("3.9", "3.10"), system=False))
def test_no_c_frame_changes_sides_in_a_truncated_stack(python):
    """These versions' frames are matched to loops by counting, and `weigh` is often just being entered."""
    stacks = record_scene(python, "abyss", 0.6).stacks().under("[truncated]", "py::sort_items")
    sorting = re.compile("^(builtin_sorted|list_sort)")
    assert stacks.under("py::weigh").total() > 10, stacks
    assert not stacks.under(sorting, "py::sort_items"), stacks
    assert stacks.under("py::weigh") == stacks.under("[native frames missing]", "py::weigh")


@pytest.mark.parametrize("python", pythons.every(("3.8", "3.9", "3.10", "3.14")))
def test_a_generator_that_is_thrown_into_has_its_callers_or_says_not(python):
    recording = record_scene(python, "throws", 0.3)
    stacks, least_share = recording.stacks().under("py::spin"), recording.readable_share
    assert stacks.total() > 50 and stacks.share("py::catcher", "py::contend") >= least_share, stacks
    if python.minor in (9, 10):
        assert stacks.share("[Python frames missing]", "py::delegator") >= least_share, stacks
    else:
        assert stacks.share("py::<module>", "py::throws", "py::catcher") > 0.99, stacks


@pytest.mark.parametrize("python", pythons.every(("3.9", "3.12", "3.14")))
def test_a_subinterpreters_frames_are_those_of_the_thread_that_runs_it(python):
    stacks = walked(record_scene(python, "subinterpreter", 0.4))
    maker, runner = stacks.under("Py_BytesMain"), stacks.without("Py_BytesMain")
    assert maker.total() > 50 and runner.total() > 50 and not maker.under("py::inside"), stacks
    if python.minor < 11:
        assert runner.share(MISSING) > 0.9, runner
    else:
        assert maker.share("py::subinterpreter") > 0.6 and maker.share(MISSING) < 0.05, maker
        assert runner.share("py::Thread.run", "py::<module>", "py::inside") > 0.9, runner


@pytest.mark.parametrize("python", pythons.every(("3.9",)))
def test_a_callback_from_a_subinterpreter_into_the_main_one_is_not_put_out_of_order(python):
    stacks = record_scene(python, "crossing", 0.3).stacks().under("PyRun_StringFlags", re.compile("ffi"))
    assert stacks.total() > 50 and stacks.share(MISSING) > 0.9, stacks
    assert not stacks.under("py::inside", "py::<module>"), stacks


@pytest.mark.parametrize("python", pythons.every(("3.9",)))
@pytest.mark.parametrize("what", ["name", "lines"])
def test_an_unreadable_name_or_line_table_costs_no_other_frame(python, what):
    stacks = record_scene(python, "unreadable", what, 0.2).stacks("--lines").under(re.compile("^py::spin"))
    victim = re.compile(r"^\[unknown\]" if what == "name" else "victim$")
    assert stacks.total() > 50, stacks
    assert stacks.share(re.compile("^py::unreadable:"), victim, re.compile("^py::contend:")) > 0.99, stacks


@pytest.mark.parametrize("python", pythons.every(("3.12", "3.14")))
def test_unreadable_code_is_not_taken_for_a_loop_that_is_being_entered(python):
    stacks = record_scene(python, "unreadable", "code", 0.5).stacks()
    assert stacks.under("[Python frames missing]", "py::contend", "py::spin").total() > 100, stacks
    assert stacks.ending("py::<module>").total() < 10, stacks


def assert_backtraces(stacks, process):
    found = only_python(stacks)
    for wait, backtrace in json.loads(process.stdout.splitlines()[-1]).items():
        assert tuple(backtrace) in found, f"the {wait} is not at {backtrace}:\n{stacks}"


@pytest.mark.guest
@pytest.mark.parametrize("python", pythons.every())
def test_a_blocked_thread_has_pythons_own_backtrace(python, spawn):
    """The first recording takes the stacks as the threads block, and the second finds them asleep."""
    process = spawn(*python.scene("waits")).wait_for("started")
    with Recorder("-e", "offcpu", "--exact", "-p", process.pid) as as_they_block:
        process.send()
        process.wait_for('"sleep"')
    asleep = record("-e", "offcpu", "-d", "0.2s", "-p", process.pid)
    for recording in (as_they_block, asleep):
        assert_backtraces(recording.stacks("--lines"), process)
    stacks = asleep.stacks()
    assert stacks.under(python.frame("Client.receive"), re.compile("recv")), stacks
    assert not stacks.under(GIL) and not stacks.under(MISSING), stacks


@pytest.mark.parametrize("python", pythons.every(("3.8", "3.12", "3.14", "3.14t")))
def test_a_wait_for_the_gil_says_so(python):
    recording = record_scene(python, "contention", 0.2, options=["-e", "wall"])
    blocked = recording.stacks("-e", "offcpu", "--hide-idle").under("py::contend")
    if python.is_free_threaded:
        assert not blocked.under(GIL), blocked
    else:
        assert blocked.share(GIL) > 0.8 and blocked.under("py::spin", GIL), blocked
    # With no GIL, each thread runs its own copy of the bytecode.
    lines = set(filter(re.compile("py::spin").match, recording.stacks("-e", "cpu", "--lines").frames()))
    assert "py::spin:16" in lines and lines <= {f"py::spin:{line}" for line in range(13, 18)}


@pytest.mark.parametrize("python", pythons.every(FEW))
def test_the_running_task_shows_its_chain_of_coroutines(python):
    stacks = readable_spins(record_scene(python, "coroutines", 0.4))
    chain = [python.frame(f"coroutines.<locals>.{name}") for name in ("serve", "handle", "query")]
    assert stacks.total() > 50
    in_loop = stacks.under(python.frame("BaseEventLoop._run_once"), chain[0])
    assert in_loop.calling(*chain, "py::spin") == stacks


@pytest.mark.parametrize("python", pythons.every(FEW))
def test_code_at_a_reused_address_has_the_name_that_it_had_at_the_sample(python):
    """Each function runs for only some milliseconds."""
    recording = record_scene(python, "churn", 40, rate_hz=9999)
    stacks, spent = recording.stacks(), recording.truth["seconds"]
    assert recording.truth["addresses"] < 20
    total = stacks.under(re.compile("^py::made")).total()
    assert_near({name: stacks.under(name).total() / total for name in spent},
                {name: seconds / sum(spent.values()) for name, seconds in spent.items()}, abs=0.0125)


@pytest.mark.guest
def test_a_forked_worker_has_its_frames():
    stacks = readable_spins(record_scene(pythons.SYSTEM, "forks", 0.3))
    assert set(only_python(stacks)) == {
        ("py::<module>", "py::forks", "py::work_in_child", "py::contend", "py::spin")}


def test_one_that_runs_in_a_cgroup_has_its_frames_from_the_first_sample(spawn, cgroup):
    process = spawn(*pythons.SYSTEM.scene("shares", 1000), cgroup=cgroup).wait_for("ready")
    with Recorder("-F", RATE_HZ, "--cgroup", cgroup.path) as recording:
        wait_for_cpu(process.pid, 0.2)
    stacks = recording.stacks()
    assert stacks.under("py::spin").total() > 50 and stacks.under(MISSING).total() < 10, stacks


def shared_python():
    """Debian's stripped libpython, under a program whose name says nothing."""
    path = workloads.build("python/embedder.c", f"-lpython3.{pythons.SYSTEM.minor}")
    return pythons.Python(path, pythons.SYSTEM.minor)


def test_a_shared_library_is_read_too():
    python = shared_python()
    assert_shares(record_scene(python, "shares", 1, rate_hz=SHARES_HZ), python)


def linked_python(*flags):
    """A program with Debian's libpython linked into it."""
    minor = pythons.SYSTEM.minor
    path = workloads.build("python/embedder.c", "-no-pie", f"-l:libpython3.{minor}.a", "-lexpat", "-lz",
                           "-lm", *flags)
    return pythons.Python(path, minor)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_a_program_that_exports_nothing_is_read_by_its_own_symbols(flags):
    stacks = record_scene(linked_python(*flags), "shares", 0.3).stacks()
    assert stacks.whole().share("py::<module>", "py::shares", "py::Cart.sixty", "py::spin") > 0.3, stacks


def test_a_static_program_with_no_symbols_gets_native_frames_and_one_notice():
    recording = record_scene(linked_python("-static", "-s"), "shares", 0.3)
    assert recording.stderr.count("it holds Python, but no symbols for it") == 1, recording.stderr
    stacks = walked(recording)
    assert stacks.whole().total() > 0.95 * stacks.total() > 100, stacks
    assert not stacks.under(PYTHON) and not stacks.under(MISSING), stacks


def test_a_stripped_embedders_own_pool_does_not_wait_for_the_gil():
    recording = record_scene(linked_python("-rdynamic", "-s"), "contention", 0.1, options=["-e", "offcpu"])
    stacks = recording.stacks()
    pool = stacks.under(re.compile("pthread_cond_wait")).without(re.compile("^(py::|_?Py)"))
    assert pool and not pool.under(GIL), stacks
    assert stacks.under("py::contend").share(GIL) > 0.8, stacks


@pytest.mark.parametrize("python", pythons.every(FEW))
def test_the_only_connect_of_a_short_script_has_its_frames(python, tmp_path):
    script = tmp_path / "dial"
    script.write_text(f"#!/usr/bin/env python3\nimport sys\nsys.path.append('{pythons.SCENES.parent}')\n"
                      "import scenes\nscenes.dial()\n")
    script.chmod(0o755)
    recording = record("-e", "tcp-connect", "--", script,
                       env={"PATH": f"{python.path.parent}:/usr/bin", "PYTHONDONTWRITEBYTECODE": 1})
    stacks = recording.stacks("--measure", "count")
    assert only_python(stacks) == {("py::<module>", "py::dial"): 1} and stacks.whole() == stacks, stacks


@pytest.mark.parametrize("python", pythons.every(("3.8", "3.10", "3.13")))
def test_a_stripped_loop_is_known_in_its_cold_part_too(python, tmp_path):
    """Starting up and importing take the paths that the compiler has moved out of the loop."""
    run("strip", "-o", tmp_path / "stripped", python.path)
    recording = record("-e", "faults", "--exact", "--", tmp_path / "stripped", "-c",
                       "import asyncio, decimal", env={"PYTHONHOME": python.path.parents[1]})
    stacks = recording.stacks("--measure", "count")
    assert stacks.under("py::<module>").total() > 500
    assert not stacks.under(MISSING) and not stacks.under("[unknown]"), stacks.under(MISSING)


def test_python_in_a_jvm_has_the_frames_of_both():
    home, minor = jdks.system().home, pythons.SYSTEM.minor
    library = workloads.build("python/in_jvm.c", "-shared", "-fPIC", f"-I{home}/include",
                              f"-I{home}/include/linux", f"-lpython3.{minor}")
    code = f"import sys; sys.path.append('{pythons.SCENES.parent}'); import scenes; scenes.contend(1)"
    stacks = record("-F", RATE_HZ, "--", *workloads.java("python/Host.java"), library, code,
                    env={"PYTHONHOME": "/usr", "PYTHONDONTWRITEBYTECODE": 1}).stacks().under("py::spin")
    both = stacks.whole().under("Host.main", "Host.runPython", "Java_Host_runPython", "py::contend")
    assert stacks.total() > 200 and both.total() >= 0.99 * stacks.total(), stacks


def test_another_users_python_in_namespaces_of_its_own(spawn, public_path):
    """It runs from a copy, with a name that says nothing, on a mount that only it has."""
    shutil.copy(pythons.SCENES, public_path)
    hidden = public_path / "hidden"
    hidden.mkdir()
    script = (f"mount -t tmpfs none {hidden} && cp /usr/bin/python3 {hidden}/service && "
              f"exec setpriv --reuid 65534 --regid 65534 --clear-groups {hidden}/service "
              f"{public_path}/scenes.py waits")
    process = spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script,
                    env={"PYTHONHOME": "/usr"}).wait_for("started")
    process.send()
    process.wait_for('"sleep"')
    recording = record("-e", "offcpu", "-d", "0.2s", "--children", "-p", process.pid)
    assert_backtraces(recording.stacks("--lines"), process)


@pytest.mark.guest_only
def test_a_python_that_starts_later_is_found_on_the_whole_machine(tmp_path):
    """A copy, since the tests' own Python runs already."""
    late = shutil.copy("/usr/bin/python3", tmp_path / "late")
    command = [late, pythons.SCENES, "shares", 1000]
    stacks = record_late_start(command, "cpython_heap", env={"PYTHONHOME": "/usr"})
    assert stacks.of("late").calling("py::shares", "py::Cart.sixty", "py::spin").total() > 20


@pytest.mark.parametrize("python", pythons.every(("3.12", "3.13", "3.14"), system=False))
def test_a_perf_map_doubles_no_frame(python):
    recording = record_scene(python, "shares", 1.5, flags=["-X", "perf"], rate_hz=SHARES_HZ,
                             prefix=("sh", "-c", 'echo $$ >&2; exec "$@"', "sh"))
    run("rm", f"/tmp/perf-{re.search(r'(?m)^[0-9]+$', recording.stderr)[0]}.map")
    assert_shares(recording, python)


@pytest.mark.full
def test_an_unknown_version_gets_native_frames_and_one_notice():
    recording = record_scene(pythons.Python(pythons.installed("unknown-python"), 7), "shares", 0.3)
    assert recording.stderr.count("it is Python 3.7,") == 1, recording.stderr
    stacks = recording.stacks()
    assert stacks.share(LOOP) > 0.5 and not stacks.under(PYTHON) and not stacks.under(MISSING), stacks


def test_the_agent_names_python(spawn, tmp_path):
    process = spawn(*pythons.SYSTEM.scene("shares", 1000)).wait_for("ready")
    with Agent(tmp_path / "store", "-F", RATE_HZ, "-p", process.pid, listen=False):
        start = bench.cpu_seconds(process.pid)
        wait_until(lambda: bench.cpu_seconds(process.pid) > start + 0.7, "some work")
    stacks = parse_folded(hearth("query", "--store", tmp_path / "store", "-e", "cpu", "--lines", "--format",
                                 "folded").stdout)
    assert stacks.share("py::Cart.sixty:40", "py::spin:16") > 0.2, stacks


def test_a_later_version_is_not_guessed_at(tmp_path, spawn):
    process = spawn(*pythons.from_the_future(tmp_path).scene("shares", 100)).wait_for("ready")
    recording = record("-F", RATE_HZ, "-d", "0.5s", "-p", process.pid)
    assert recording.stderr.count("it is Python 3.99.") == 1, recording.stderr
    assert walked(recording).share(LOOP) > 0.9 and not recording.stacks().under(PYTHON)
    assert "it is Python 3.99." in hearth("doctor", "-p", process.pid, status=None).stdout


def test_the_doctor_names_the_version(spawn):
    process = spawn(*pythons.SYSTEM.scene("waits")).wait_for("started")
    report = hearth("doctor", "-p", process.pid, status=None).stdout
    assert re.search(rf"Python +3\.{pythons.SYSTEM.minor}\.\d+; its functions are read", report), report


def test_absurd_lengths_cost_only_that_function_its_name():
    recording = record_scene(pythons.SYSTEM, "vandal", 0.3)
    stacks = recording.stacks().under("py::spin")
    assert stacks.total() > 50, stacks
    assert stacks.share("py::<module>", "py::vandal", "py::spin") >= recording.readable_share, stacks
    assert max(map(len, stacks.frames())) < 64 << 10


def prefer(process):
    """Where the kernel groups processes by session, only the group's niceness counts against others."""
    os.setpriority(os.PRIO_PROCESS, process.pid, -20)
    with contextlib.suppress(FileNotFoundError):
        pathlib.Path(f"/proc/{process.pid}/autogroup").write_text("-20")


@pytest.mark.full
def test_cpu_shares_agree_with_py_spy(spawn, tmp_path):
    """py-spy also samples a thread that waits for a CPU, so a busy machine would add to its error."""
    process = spawn(*pythons.SYSTEM.scene("shares", 1000)).wait_for("ready")
    with Recorder("-F", SHARES_HZ, "-p", process.pid) as recording:
        spy = spawn(pythons.installed("py-spy", "py-spy"), "record", "--nonblocking", "--nolineno",
                    "--format", "raw", "--rate", 999, "--duration", 10, "--output", tmp_path / "spied",
                    "--pid", process.pid)
        prefer(process)
        prefer(spy)
        assert spy.wait() == 0, spy.stderr
    ours, theirs = walked(recording), parse_folded((tmp_path / "spied").read_text())
    assert_near({part: ours.share(f"py::Cart.{part}") for part in PARTS},
                {part: theirs.share(re.compile(f"^{part} ")) for part in PARTS}, abs=0.03)


def test_django_under_gunicorn_is_whole_and_named():
    with Gunicorn() as server:
        wait_until(lambda: (server.stdout + server.stderr).count("shop is loaded") == 2, "both workers")
        with Recorder("-F", RATE_HZ, "-e", "wall", "--children", "-p", server.pid) as recording:
            server.load(4)
    stacks = walked(recording, "-e", "cpu")
    whole = stacks.whole().without(MISSING).total() / stacks.total()
    named, unnamed = (sum(value * sum(map(test, stack)) for stack, value in stacks.items())
                      for test in (lambda frame: frame.startswith("py::"), "[unknown]".__eq__))
    print(f"{stacks.total()} samples, {whole:.2%} whole; {named} Python frames, {unnamed} unnamed")
    assert whole >= 0.99 and named >= 0.995 * (named + unnamed), stacks.under(MISSING)
    assert stacks.share("py::SyncWorker.handle", "py::WSGIHandler.__call__", "py::list_orders") > 0.3, stacks
    assert stacks.under("py::list_orders", "py::SQLiteCursorWrapper.execute", re.compile("^sqlite3_"))
    assert recording.stacks("-e", "offcpu").under("py::Arbiter.sleep")
    assert not recording.stacks("-e", "offcpu", "--hide-idle").under("py::Arbiter.sleep")
