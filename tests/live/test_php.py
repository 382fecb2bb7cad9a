"""PHP's frames, against programs that measure themselves and print their own backtraces."""

import dataclasses
import json
import pathlib
import re
import shutil

import pytest

from harness import (GUEST, Recorder, assert_near, bench, dokuwiki, free_port, hearth, parse_folded, phps,
                     record, roots, tolerance, wait_for_port, wait_until)
from harness.agents import Agent
from harness.latecomers import record_late_start
from harness.truth import RATE_HZ

MAIN = "{main} scenes.php"
MISSING = re.compile(r" frames missing\]$")
LOOP = re.compile(r"^execute_ex")
ACCEPT = re.compile("accept")
FAST_HZ = 5 * RATE_HZ
WAYS = ("sleep", "socket", "closure", "magic", "conversion", "generators", "iterator", "include", "fibers")
TRACING = (None, "tracing")


def record_scene(php, *scene, rate=RATE_HZ, options=(), flags=()):
    return record("-F", rate, *options, "--", *php.scene(*scene, flags=flags))


def sound(stacks):
    return stacks.whole().without(MISSING).without("[unknown]")


def assert_most(part, stacks):
    """A page that the kernel is moving costs a sample its frames."""
    assert stacks.total() > 20 and part.total() >= 0.98 * stacks.total() - 1, stacks


def assert_shares(recording):
    stacks = recording.stacks()
    spinning = sound(stacks.under("spin"))
    parts = {part: spinning.calling(MAIN, "shares", f"Cart::{part}", "spin") for part in recording.truth}
    assert sum(part.total() for part in parts.values()) == spinning.total(), spinning
    assert_near({name: part.total() / spinning.total() for name, part in parts.items()}, recording.truth,
                abs=tolerance(0.03))
    assert not stacks.under(LOOP), stacks
    assert_most(spinning, stacks.under("spin"))


@pytest.mark.guest
@pytest.mark.parametrize("php", phps.every(("8.5",), ("tracing",) if GUEST else TRACING) +
                         phps.every(("8.0",), () if GUEST else ("function",)))
def test_three_methods_get_their_shares_under_their_callers(php, steady_clock):
    recording = record_scene(php, "shares", 0.8, rate=FAST_HZ)
    assert recording.stacks().share(MISSING) < 0.01, recording.stacks().under(MISSING)
    assert_shares(recording)
    lines = recording.stacks("--lines").under("shares:79", "Cart::sixty:47", re.compile("^spin"))
    # Compiled code does not keep track of its line, so that also shows that the JIT has run.
    assert lines.share("spin" if php.jit else re.compile("^spin:[89]$")) > 0.9, lines


@pytest.mark.parametrize("php", phps.every(("8.0", "8.5")))
def test_recursion_500_deep_is_whole(php):
    stacks = record_scene(php, "recursion", 500, 0.3).stacks().under("spin")
    exact = sound(stacks).calling(MAIN, "recursion", *["descend"] * 500, "work", "spin")
    assert_most(exact, stacks)


@pytest.mark.parametrize("php", phps.every(("8.5",)) + phps.every(("8.0", "8.5"), ("tracing",)))
def test_callbacks_lie_under_the_c_functions_that_made_them(php):
    everything = record_scene(php, "callbacks", 0.6, rate=FAST_HZ).stacks()
    assert everything.share(MISSING) < 0.01, everything.under(MISSING)
    stacks, sorting = sound(everything).under("callbacks"), re.compile("^zend_(insert_)?sort")
    compared, resumed, hashed = map(stacks.under, ("compare", "numbers", "PHP_MD5Update"))
    assert compared and compared.under("callbacks", "usort", sorting, "compare") == compared, compared
    assert resumed and resumed.calling("zend_generator_resume", "relay", "numbers") == resumed, resumed
    assert hashed and hashed.under("callbacks", "array_map", "zend_call_function", "md5") == hashed, hashed
    # Whatever the loop was doing at the sample, its callers stay on their own side of the C.
    sorts = stacks.under(sorting)
    assert_most(sorts.calling(MAIN, "callbacks", "usort").under("usort", sorting), sorts)
    assert not sorts.under(sorting, "usort"), sorts
    assert not stacks.under("zend_generator_resume", "callbacks"), stacks


@pytest.mark.parametrize("php", phps.every(("8.0", "8.5")))
def test_a_compiled_regular_expression_has_its_callers(php):
    """8.0 has its own copy of PCRE2."""
    stacks = record_scene(php, "expressions", 0.4).stacks().under("preg_match_all")
    matching = sound(stacks).under(MAIN, "expressions", "preg_match_all", re.compile("pcre2_jit_match"))
    assert stacks.total() > 100 and matching.total() > 0.95 * stacks.total(), stacks


@pytest.mark.full
@pytest.mark.parametrize("php", phps.every(("8.0", "8.5"), ("tracing",)))
def test_the_exit_of_a_trace_has_its_callers(php):
    """With no side traces, each exit goes through the stub that saves the registers."""
    stacks = record_scene(php, "wander", 0.6, rate=FAST_HZ, flags=["-dopcache.jit_hot_side_exit=0"]).stacks()
    exiting = stacks.under(re.compile(r"^(zend_jit_trace_exit|\[opcache.so\])$")).under("wander")
    assert_most(sound(exiting).calling(MAIN, "wander"), exiting)


@pytest.mark.full
@pytest.mark.parametrize("php", phps.every(("8.5",)))
def test_a_switch_of_fibers_puts_no_frames_on_the_wrong_stack(php):
    stacks = sound(record_scene(php, "switches", 0.4, rate=FAST_HZ).stacks())
    inside = stacks.under("rally")
    # A fiber that suspends itself forgets its resumer first.
    resumed = inside.without("Fiber::suspend")
    assert resumed and resumed.under(MAIN, "switches", "Fiber::resume", "serve", "rally") == resumed, inside
    assert not inside.under("_start") and not stacks.under("Fiber::resume", "_start"), stacks


@pytest.mark.full
def test_a_destructor_after_a_callback_keeps_its_callers():
    """The callback's loop has no frames then. That must not pass for the innermost loop's being idle."""
    stacks = record_scene(phps.SYSTEM, "destructors", 0.3, rate=FAST_HZ).stacks().under("spin")
    assert_most(stacks.under(MAIN, "destructors", "array_map", "Guard::__destruct", "spin"), stacks)
    misplaced = sound(stacks).under("Guard::__destruct", "zend_objects_destroy_object")
    assert not misplaced, misplaced


def assert_backtraces(recording, processes):
    found = phps.own_stacks(recording)
    for process in processes:
        backtrace = tuple(json.loads(process.stdout.splitlines()[-1]))
        assert backtrace in found, f"{process.argv[-1]} is not at {backtrace}:\n{found}"


def is_asleep_in_its_wait(process):
    return "]" in process.stdout and "\nState:\tS" in pathlib.Path(f"/proc/{process.pid}/status").read_text()


def check_waits(php, spawn, prefix=(), script=phps.SCENES):
    """The first recording takes the stacks as the processes block, and the second finds them asleep."""
    ways = [way for way in WAYS if php.minor >= 1 or way != "fibers"]
    ways = ["socket", "fibers"] if GUEST else ways
    processes = [spawn(*prefix, *php.scene("waits", way, script=script)) for way in ways]
    pids = ",".join(str(process.wait_for("started").pid) for process in processes)
    with Recorder("-e", "offcpu", "--exact", "-p", pids) as as_they_block:
        for process in processes:
            process.send()
        wait_until(lambda: all(map(is_asleep_in_its_wait, processes)), "the waits")
    asleep = record("-e", "offcpu", "-d", "0.2s", "-p", pids)
    for recording in (as_they_block, asleep):
        assert_backtraces(recording, processes)
    assert asleep.stacks().under("Client::receive", "fread", re.compile("poll"))
    assert asleep.stacks("--hide-idle") == asleep.stacks()


@pytest.mark.guest("5.10", "6.1")
@pytest.mark.parametrize("php", phps.every() + phps.every(("8.5",), () if GUEST else ("function",)))
def test_a_blocked_process_has_phps_own_backtrace(php, spawn):
    check_waits(php, spawn)


@pytest.mark.full
def test_debian_13s_php_in_a_container_as_another_user(spawn, public_path):
    root = roots.make_debian(public_path / "root", "trixie", "php8.4-cli")
    shutil.copytree(phps.SCENES.parent, root / "app")
    php, script = phps.Php(pathlib.Path("/usr/bin/php8.4"), 4), "/app/scenes.php"
    prefix = [*roots.enter(root), "setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups"]
    check_waits(php, spawn, prefix, script)
    traced = dataclasses.replace(php, jit="tracing").scene("shares", 1, script=script)
    assert_shares(record("-F", FAST_HZ, "--", "unshare", "--pid", "--fork", *prefix, *traced))


def test_a_function_at_a_reused_address_has_the_name_that_it_had_at_the_sample(tmp_path):
    recording = record_scene(phps.SYSTEM, "churn", tmp_path, rate=FAST_HZ)
    stacks = recording.stacks().under(re.compile(r"^\{closure\} made"))
    assert_near({name: stacks.share(name) for name in recording.truth}, recording.truth, abs=0.0125)


def test_a_forked_worker_has_its_frames():
    stacks = record_scene(phps.SYSTEM, "forks", 0.3).stacks().under("spin")
    assert_most(sound(stacks).calling(MAIN, "forks", "work", "spin"), stacks)


@pytest.mark.parametrize("php", phps.every(("8.5",)))
def test_the_only_connect_of_a_short_script_has_its_frames(php):
    stacks = record("-e", "tcp-connect", "--", *php.scene("dial")).stacks("--measure", "count")
    assert stacks.total() == 1 and sound(stacks).calling(MAIN, "dial", "stream_socket_client"), stacks


@pytest.mark.full
@pytest.mark.parametrize("php", phps.every((), ("tracing",)))
def test_a_perf_map_doubles_no_frame(php):
    recording = record("-F", FAST_HZ, "--", "sh", "-c", 'echo $$ >&2; exec "$@"', "sh",
                       *php.scene("shares", 1, flags=["-dopcache.jit_debug=16"]))
    perf_map = pathlib.Path(f"/tmp/perf-{re.search(r'(?m)^[0-9]+$', recording.stderr)[0]}.map")
    names = {line.split(" ", 2)[2] for line in perf_map.read_text().splitlines()}
    perf_map.unlink()
    assert_shares(recording)
    assert any("spin" in name for name in names) and not names & recording.stacks().frames()


def assert_refused(php, reason, spawn):
    process = spawn(*php.scene("shares", 100)).wait_for("ready")
    recording = record("-F", RATE_HZ, "-d", "0.3s", "-p", process.pid)
    assert recording.stderr.count(reason) == 1, recording.stderr
    stacks = recording.stacks()
    assert stacks.share(LOOP) > 0.9 and not stacks.under("shares") and not stacks.under(MISSING), stacks
    return process


@pytest.mark.parametrize("php", phps.unknown())
def test_an_old_version_gets_native_frames_and_one_notice(php, spawn):
    process = assert_refused(php, "it is PHP 7.4.", spawn)
    assert "it is PHP 7.4." in hearth("doctor", "-p", process.pid, status=None).stdout


@pytest.mark.parametrize("old, new, reason", [
    (b"X-Powered-By: PHP/8.2.", b"X-Powered-By: PHP/8.9.", "it is PHP 8.9."),
    (b"\0zend_get_gc_buffer_", b"\0executor_globals_id\0", "a thread-safe (ZTS) build"),
], ids=["later", "thread-safe"])
def test_another_version_or_build_is_not_guessed_at(old, new, reason, spawn, tmp_path):
    """A copy of the system's, with another version, or an export that only thread-safe builds have."""
    program = phps.SYSTEM.path.read_bytes()
    start = program.index(old)
    path = tmp_path / "php"
    path.write_bytes(program[:start] + new + program[start + len(new):])
    path.chmod(0o755)
    assert_refused(phps.Php(path, 2), reason, spawn)


@pytest.mark.full
@pytest.mark.parametrize("php", phps.every((), ("tracing",)))
def test_the_agent_and_the_doctor_know_php(php, spawn, tmp_path):
    process = spawn(*php.scene("shares", 1000)).wait_for("ready")
    with Agent(tmp_path / "store", "-F", 499, "-p", process.pid, listen=False):
        start = bench.cpu_seconds(process.pid)
        wait_until(lambda: bench.cpu_seconds(process.pid) > start + 1, "some work")
    stacks = parse_folded(hearth("query", "--store", tmp_path / "store", "-e", "cpu", "--lines", "--format",
                                 "folded").stdout)
    assert stacks.share("shares:79", "Cart::sixty:47", "spin") > 0.2, stacks
    report = hearth("doctor", "-p", process.pid, status=None).stdout
    assert re.search(r"PHP +8\.2\.\d+; its functions are read", report) and "perf map" not in report, report


@pytest.mark.guest_only("6.1")
def test_a_php_that_starts_later_on_a_profiled_machine():
    stacks = record_late_start(phps.SYSTEM.scene("shares", 1000), "php_heap")
    assert stacks.calling("shares", "Cart::sixty", "spin").total() > 20


@pytest.mark.full
@pytest.mark.parametrize("jit", TRACING)
def test_dokuwiki_under_php_fpm_is_whole_and_named(jit, public_path):
    with dokuwiki.DokuWiki(public_path, jit) as wiki:
        with Recorder("-F", 2 * RATE_HZ, "--children", "-p", wiki.fpm.pid) as recording:
            while wiki.requests < 60:
                wiki.load(1)
        at_rest = record("-e", "offcpu", "-d", "0.2s", "--children", "-p", wiki.fpm.pid)
    samples, whole, frames, named = dokuwiki.judge(recording)
    print(f"{samples} samples, {whole:.2%} whole; {frames} PHP frames, {named:.2%} named")
    stacks = recording.stacks()
    assert whole >= 0.99 and named >= 0.995, stacks.under(MISSING)
    assert stacks.share("{main} doku.php", r"dokuwiki\Parsing\Lexer\Lexer::parse") > 0.05, stacks
    assert at_rest.stacks().under(ACCEPT) and not at_rest.stacks("--hide-idle").under(ACCEPT)


@pytest.mark.full
def test_apaches_module(spawn, public_path):
    port, modules = free_port(), "/usr/lib/apache2/modules"
    shutil.copy(phps.SCENES, public_path)
    (public_path / "index.php").write_text("<?php $argv = ['', 'work', 0.5]; require 'scenes.php';")
    (public_path / "conf").write_text("\n".join([
        f"LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so",
        f"LoadModule authz_core_module {modules}/mod_authz_core.so",
        f"LoadModule php_module {modules}/libphp8.2.so", f"Listen 127.0.0.1:{port}", "ServerName localhost",
        "User nobody", "Group nogroup", "PidFile pid", "ErrorLog log", f"DocumentRoot {public_path}",
        "SetHandler application/x-httpd-php", "StartServers 1", "MinSpareServers 1"]))
    server = spawn("/usr/sbin/apache2", "-DFOREGROUND", "-d", public_path, "-f", "conf")
    wait_for_port(port, server)
    with Recorder("-F", RATE_HZ, "--children", "-p", server.pid) as recording:
        dokuwiki.fetch(f"http://127.0.0.1:{port}/index.php")
    stacks = recording.stacks().under("spin")
    served = sound(stacks).under("ap_run_handler").calling("{main} index.php", MAIN, "work", "spin")
    assert_most(served, stacks)
