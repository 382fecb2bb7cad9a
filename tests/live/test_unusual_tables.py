"""Unwind tables, and Go's table of functions, that are not where a file usually has them."""

import os
import pathlib
import re
import shutil

import pytest

from harness import CACHE, GUEST, record, run, workloads
from harness.native import build_native, user_calls, walked

BOLT = pathlib.Path("/usr/lib/llvm-16/bin/llvm-bolt")
GO_CHAIN = ("runtime.goexit", "runtime.main", "main.main", "main.outer", "main.middle", "main.inlined")
LLD_PIE = ("-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld")


def without_section_headers(program, directory):
    """A copy as sstrip leaves it."""
    data = bytearray(program.read_bytes())
    data[0x28:0x30], data[0x3c:0x40] = bytes(8), bytes(4)
    copy = directory / program.name
    copy.write_bytes(data)
    copy.chmod(0o755)
    return copy


def assert_nearly_all(part, whole):
    assert whole.total() >= 100, whole
    assert part.total() >= 0.99 * whole.total(), whole - part


def assert_chain_of_frames(program):
    recording = record("-F", 1999, "--", program, "frames", 300)
    stacks = user_calls(recording)
    chain = ("main", "run_frames", "large_frame", "realigned_frame", "variable_frame", "burn")
    assert_nearly_all(stacks.whole().calling(*chain), stacks.under("burn"))
    assert_nearly_all(stacks.whole(), stacks)
    assert "damaged" not in recording.stderr


def assert_go_chain(program):
    leaf = walked(record("-F", 1999, "--", program, 500)).under("main.leaf")
    assert_nearly_all(leaf.whole().calling(*GO_CHAIN, "main.leaf"), leaf)


@pytest.mark.full
@pytest.mark.parametrize("has_section_headers", [True, False])
def test_a_program_of_which_bolt_moved_some_functions(has_section_headers, tmp_path):
    if not BOLT.exists():
        pytest.skip("BOLT is not installed")
    before, after = build_native("chains.c", "-no-pie", "-Wl,-q"), tmp_path / "bolted"
    run(BOLT, before, "-o", after, "-funcs=main,large_frame")
    if has_section_headers:
        assert_chain_of_frames(after)
    else:
        stacks = user_calls(record("-F", 1999, "--", without_section_headers(after, tmp_path), "frames", 300))
        assert_nearly_all(stacks.whole(), stacks)


def test_unwind_entries_in_a_section_of_another_name(tmp_path):
    program = tmp_path / "renamed"
    program.write_bytes(build_native("chains.c").read_bytes().replace(b"\0.eh_frame\0", b"\0.anywhere\0"))
    program.chmod(0o755)
    assert_chain_of_frames(program)


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_a_program_without_section_headers(layout, tmp_path):
    program = without_section_headers(build_native("chains.c", f"-Wl,-z,{layout}"), tmp_path)
    recording = record("-F", 1999, "--", program, "frames", 300)
    stacks = user_calls(recording)
    assert_nearly_all(stacks.whole(), stacks)
    # The exec and the dynamic linker alone take nearly 1% of the time.
    started = stacks.under("__libc_start_main")
    assert_nearly_all(started.calling("__libc_start_main", *[re.compile("")] * 7), started)
    assert started.total() > 0.8 * stacks.total(), stacks
    assert "damaged" not in recording.stderr


@pytest.mark.parametrize("count, kibibytes", [(1, 4000),
                                              pytest.param(3, 400, marks=pytest.mark.guest("5.10", "6.1"))])
@pytest.mark.usefixtures("steady_clock")
def test_huge_frames_before_their_table_is_loaded(count, kibibytes, tmp_path):
    """Each program's first samples are walked from a copy of its stack."""
    for number in range(10):
        shutil.copy(build_native("huge_frames.c"), tmp_path / f"huge{number}")
    milliseconds = 200 if GUEST else 60
    script = f'for program in {tmp_path}/huge*; do "$program" {count} {kibibytes} {milliseconds}; done'
    stacks = user_calls(record("-F", 99 if GUEST else 149, "--", "sh", "-c", script)).under("burn")
    right = stacks.whole().calling("main", *["huge_frame"] * count, "burn")
    assert right.total() == stacks.total() >= 40, stacks


def test_a_go_program_without_section_headers(tmp_path):
    assert_go_chain(without_section_headers(workloads.build("native/chain.go", "-ldflags=-s -w"), tmp_path))


@pytest.mark.full
@pytest.mark.parametrize("version", ["system", "newest"])
def test_a_go_program_that_lld_linked(version, tmp_path):
    go = shutil.which("go" if version == "system" else CACHE / "go-1.26/bin/go")
    if not go or not shutil.which("ld.lld"):
        pytest.skip("that Go, or lld, is not installed")
    program = tmp_path / "chain"
    run(go, "build", "-o", program, *LLD_PIE, workloads.SOURCES / "native/chain.go", timeout=600,
        env={"CC": "gcc", "CGO_ENABLED": "1", "GOCACHE": os.fspath(workloads.BUILD / "go")})
    assert_go_chain(program)
    assert_go_chain(without_section_headers(program, tmp_path))
