"""Where the names of native code come from, and that they stay right while files change."""

import functools
import http.server
import os
import re
import shutil
import struct
import threading

import pytest

from harness import ROOT, Recorder, record, run
from harness.native import build_native, user_calls, walked

SOURCE = ROOT / "tests/workloads/native/brief.c"


def line_of(comment):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if comment in line)


def record_brief(program, **options):
    return record("-F", "999", "--", program, 200, **options)


def assert_named_with_lines(recording):
    loop = line_of("the busy line") - 1
    inlined = re.compile(rf"^inlined_step:({loop}|{loop + 1})_\[i\]$")
    chain = (f"brief_work:{line_of('the calling line')}", inlined)
    stacks = walked(recording, "--lines", "--annotate")
    assert stacks.calling(*chain).total() > 0.8 * stacks.total(), stacks


def split_debug(directory, *flags):
    """Returns a stripped program and its debug file."""
    program, debug = directory / "stripped", directory / "kept.debug"
    run("objcopy", "--only-keep-debug", build_native("brief.c", *flags), debug)
    run("objcopy", "--strip-all", build_native("brief.c", *flags), program)
    return program, debug


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-gdwarf-4", "-gz=zlib-gnu"]), ("gcc", ["-flto"]), ("clang", []),
    ("gcc", ["-Wl,--compress-debug-sections=zstd"]),
])
def test_inlined_functions_and_lines(compiler, flags):
    assert_named_with_lines(record_brief(build_native("brief.c", *flags, compiler=compiler)))


@pytest.mark.parametrize("build_id_style", ["sha1", "none"])
def test_a_debug_link(build_id_style, tmp_path):
    program, debug = split_debug(tmp_path, f"-Wl,--build-id={build_id_style}")
    run("objcopy", f"--add-gnu-debuglink={debug}", program)
    assert_named_with_lines(record_brief(program))

    run("objcopy", "--only-keep-debug", build_native("brief.c", "-DWORK=other_work"), debug)
    stacks = user_calls(record_brief(program))
    assert "other_work" not in stacks.frames()
    assert stacks.ending("[stripped]").total() > 0.8 * stacks.total()


def test_a_debug_file_by_build_id_inside_a_container(tmp_path):
    program, debug = split_debug(tmp_path)
    folder = tmp_path / "debug/.build-id" / build_id(program)[:2]
    folder.mkdir(parents=True)
    debug.rename(folder / f"{build_id(program)[2:]}.debug")
    script = f"mount --bind {tmp_path}/debug /usr/lib/debug && exec {program} 1500"
    assert_named_with_lines(record("-F", "499", "--", "unshare", "--mount", "sh", "-c", script))


def test_debug_files_that_share_their_dwarf(tmp_path):
    programs = [shutil.copy(build_native("brief.c"), tmp_path / name) for name in ("one", "two")]
    run("dwz", "-m", tmp_path / "shared.debug", *programs)
    assert_named_with_lines(record_brief(programs[0]))


def test_minidebuginfo(tmp_path):
    program, debug = split_debug(tmp_path)
    run("objcopy", "--strip-debug", debug)
    run("xz", debug)
    run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", program)
    assert walked(record_brief(program)).share("main", "brief_work") > 0.8


def test_debuginfod_is_asked_only_when_the_user_names_a_server(tmp_path, cleanup):
    program, debug = split_debug(tmp_path)
    served = tmp_path / "buildid" / build_id(program) / "debuginfo"
    served.parent.mkdir(parents=True)
    debug.rename(served)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)

    env = {"DEBUGINFOD_CACHE_PATH": tmp_path / "cache", "no_proxy": "127.0.0.1", "DEBUGINFOD_URLS": None}
    assert "brief_work" not in record_brief(program, env=env).stacks().frames()
    assert not (tmp_path / "cache").exists()
    env["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{server.server_port}"
    assert_named_with_lines(record_brief(program, env=env))


def test_cpp_names():
    recording = record("-F", "499", "--", build_native("names.cpp"), 300)
    chain = ("main", "shop::Basket<int>::total", "shop::Basket<int>::add")
    assert recording.stacks().calling(*chain).total() > 20
    assert "shop::Basket<int>::total(long, char const*) const" in recording.stacks("--signatures").frames()


def damage_section(program, name):
    offset, size = re.search(rf"{name} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout).groups()
    with open(program, "r+b") as file:
        file.seek(int(offset, 16))
        file.write(b"\xa5" * int(size, 16))


def test_damaged_dwarf_costs_only_lines_and_one_notice(tmp_path):
    program = shutil.copy(build_native("brief.c"), tmp_path / "damaged")
    damage_section(program, ".debug_info")
    recording = record_brief(program)
    assert walked(recording).share("main", "brief_work") > 0.8
    assert recording.stderr.count(f"{program}: its DWARF is damaged") == 1


def test_damaged_section_headers_cost_only_names_and_one_notice(tmp_path):
    program = shutil.copy(build_native("brief.c"), tmp_path / "damaged")
    with open(program, "r+b") as file:
        file.seek(0x28)
        file.write(struct.pack("<Q", 1 << 60))
    recording = record_brief(program)
    stacks = user_calls(recording)
    assert stacks.whole().under("__libc_start_main").ending("[damaged]").total() > 0.8 * stacks.total()
    assert recording.stderr.count(f"{program}: ") == 1


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_binary_that_is_gone_keeps_its_own_names(fate, when, tmp_path, spawn):
    program = shutil.copy(build_native("brief.c"), tmp_path / "program")
    other = build_native("brief.c", "-DWORK=other_work")
    process = spawn(program, 300, "wait").wait_for("ready")

    def remove():
        os.unlink(program)
        if fate == "replaced":
            shutil.copy(other, program)

    if when == "before":
        remove()
    with Recorder("-F", "999", "-p", process.pid) as recording:
        if when == "during":
            remove()
        process.wait(input="\n")
    stacks = walked(recording)
    assert stacks.whole().calling("main", "brief_work").total() > 0.95 * stacks.total(), stacks
    assert "other_work" not in stacks.frames()


def test_two_libraries_in_turn_at_one_address():
    libraries = [
        build_native("plugin.c", "-shared", "-fPIC", f"-DWORK={name}_work", f"-DFRAME_BYTES={size}",
                     name=name)
        for name, size in (("first", 16), ("second", 400))
    ]
    recording = record("-F", "1999", "--", build_native("reload.c"), 50, 5, *libraries)
    assert recording.truth["same_address"] > 90
    stacks = user_calls(recording)
    for name in ("first", "second"):
        work = stacks.under(f"{name}_work")
        assert work.total() > 0.35 * stacks.total(), stacks
        assert work.whole().calling("main", f"run_{name}", "plugin_spin", f"{name}_work") == work
