"""A stripped program that is named afterwards has the very stacks that it has when recorded unstripped."""

import re
import urllib.request

import pytest

from harness import HEARTH, clickhouse, go, hearth, parse_folded, record, run, wait_until
from harness.agents import Agent
from harness.native import build_native, user_calls
from harness.symbols import build_id, keep_debug, strip

VIEW = ["-e", "faults", "--format", "folded", "--lines", "--annotate", "--signatures",
        "--include", "^touch_hidden|^touch_inner"]
LLD, FIXED = "-fuse-ld=lld", ("-no-pie", "-fno-pie")


def touches(*flags, **options):
    return build_native("touches.c", "-Wl,-z,now", *flags, **options)


def touched(*command, **options):
    """The distinct stacks of the workload's own faults."""
    return set(parse_folded(hearth(*command, *VIEW, **options).stdout).whole())


def recorded(program, **options):
    return record("-e", "faults", "--", program, **options)


def truth_of(program, **options):
    recording = recorded(program, **options)
    stacks = touched("report", recording.path)
    assert len(stacks) == 5 and sum("touch_by_call:" in ";".join(stack) for stack in stacks) == 3
    return stacks


@pytest.fixture(scope="module")
def truth():
    return truth_of(touches(LLD))


@pytest.mark.parametrize("how, flags", [
    ("--strip-all", []), ("--strip-all", [LLD]), ("--strip-all", FIXED), ("--strip-debug", [LLD]),
], ids=["pie", "lld", "fixed", "with symbols"])
def test_a_program(how, flags, truth, tmp_path):
    program = strip(touches(*flags), tmp_path / "touches", how)
    if flags == FIXED:
        run("patchelf", "--set-rpath", "/moves/the/code" * 10, program)
    recording = recorded(program)
    program.unlink()
    assert touched("report", recording.path) != truth
    keep_debug(touches(*flags), tmp_path / "symbols/debug")
    assert touched("report", recording.path, "--symbols", tmp_path / "symbols") == truth


def test_a_library_with_exported_and_hidden_functions(tmp_path):
    library = touches(LLD, "-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libtouches.so", name="libtouches.so")
    program = touches("-DCALLER", library)
    truth = truth_of(program, env={"LD_LIBRARY_PATH": library.parent})
    strip(library, tmp_path / "libtouches.so")
    recording = recorded(program, env={"LD_LIBRARY_PATH": tmp_path})
    assert {"touch_exported", "[libtouches.so]"} <= recording.stacks("-e", "faults").frames()
    assert touched("report", recording.path, "--symbols", keep_debug(library, tmp_path / "debug")) == truth


def test_the_c_in_a_stripped_go_program(tmp_path):
    whole = go.build("native/crossings.go")
    recording = record("-F", 499, "--", strip(whole, tmp_path / "crossings"), "call", 300)
    before = user_calls(recording)
    after = user_calls(recording, "--symbols", keep_debug(whole, tmp_path / "debug"))
    assert "c_leaf" not in before.frames() and "[crossings]" not in after.frames()
    assert after.under("main.cross", "runtime.cgocall", "c_leaf").total() > 0
    assert after.under("main.cross").total() == before.under("main.cross").total()


def test_a_store_a_fleet_a_bundle_and_the_page(truth, spawn, cleanup, tmp_path):
    program = strip(touches(LLD, "-rdynamic"), tmp_path / "touches")
    symbols = ["--symbols", keep_debug(touches(LLD, "-rdynamic"), tmp_path / "symbols/debug").parent]
    [server] = cleanup.enter_context(clickhouse.cluster(1))
    worker = spawn(program, "repeat")
    store, fleet = ["--store", tmp_path / "store"], ["--clickhouse", server.url]
    with Agent(store[1], "-p", worker.pid, "-e", "faults", "--push", f"clickhouse={server.url}") as agent:
        wait_until(lambda: touched("query", *fleet, *symbols, status=None) >= truth, "every stack", 60)
        agent.finish()
    worker.kill()
    hearth("bundle", "-e", "faults", "-o", tmp_path / "case.tar.gz", "--", program)
    program.unlink()

    for source in store, fleet:
        assert not touched("query", *source)
        assert touched("query", *source, *symbols) == truth
    assert touched("report", tmp_path / "case.tar.gz", *symbols) == truth

    def page_of(*arguments):
        serving = spawn(HEARTH, "serve", *arguments, "--listen", "127.0.0.1:0").wait_for("listening on")
        url = re.search(r"listening on (\S+)/", serving.stderr)[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return lambda: opener.open(f"{url}/folded?event=faults&from=-1h", timeout=120)

    plain = {tuple(re.sub(r"(:\d+)?(_\[i\])?$", "", frame) for frame in stack) for stack in truth}
    for source in store, fleet:
        served = parse_folded(page_of(*source, *symbols)().read().decode()).whole()
        assert set(served.under(re.compile("^touch_(hidden|inner)"))) == plain
    (tmp_path / "empty").mkdir()
    ask = page_of(*store, "--symbols", tmp_path / "empty")
    for _ in range(2):
        assert f"build ID {build_id(touches(LLD, '-rdynamic'))} is missing" in ask().headers["Hearth-Notices"]
