"""Whole stacks in code with no frame pointers, checked against call chains that are known."""

import os
import re
import shutil

import pytest

from harness import GUEST, ROOT, assert_near, record, tolerance, workloads
from harness.native import (ANY, RATE, START, assert_share, build_native, debian_program, starting,
                            user_calls, walked)
from harness.receivers import frame_types


def record_chains(mode, *arguments, flags=(), compiler=None):
    program = build_native("chains.c", *flags, compiler=compiler)
    return user_calls(record("-F", RATE, "--", program, mode, 500, *arguments))


def after_linking(stacks):
    """The dynamic linker's time is no fixed share: it depends on the page cache, and on the neighbours."""
    return stacks.without(re.compile(r"^\[ld-linux"))


def assert_chain(stacks, *chain):
    """Every sample in the busy functions has this chain, and they have nearly all the samples."""
    busy = stacks.under(re.compile("^(burn|leaf)$"))
    assert_share(starting(stacks, *chain, "burn"), busy)
    assert_share(busy.calling("burn", "leaf"), busy.under("leaf"), share=1)
    assert_near(busy.total(), stacks.total(), stacks - busy, rel=tolerance(0.1, in_guest=0.6))
    return busy


@pytest.mark.guest
def test_a_callback_from_qsort():
    busy = record_chains("qsort").under("leaf")
    right = starting(busy, *START, "run_qsort").calling("compare", "burn", "leaf")
    assert_share(right.calling("run_qsort", re.compile("^qsort")), busy)


@pytest.mark.guest
def test_a_signal_handler():
    assert_chain(record_chains("signal"), *START, "run_signal", "interrupted", ANY, "handler")


def test_a_signal_handler_on_its_own_stack():
    assert_chain(record_chains("altstack"), *START, "run_altstack", "interrupted", ANY, "handler")


def test_recursion_900_deep():
    assert_chain(record_chains("deep"), *START, "run_deep", *["recurse"] * 900)


def test_a_library_opened_late():
    stacks = record_chains("late", build_native("plugin.c", "-shared", "-fPIC", name="late.so"))
    assert_chain(stacks, *START, "run_late", "plugin_call")


def test_a_thread_ends_at_clone():
    assert_chain(record_chains("thread"), ANY, ANY, "thread_main")


def test_large_realigned_and_variable_frames():
    chain = ("run_frames", "large_frame", "realigned_frame", "variable_frame")
    assert_chain(record_chains("frames"), *START, *chain)


@pytest.mark.parametrize("compiler, flags", [
    ("clang", []),
    ("gcc", ["-static"]),
    ("gcc", ["-no-pie"]),
    ("gcc", ["-fno-asynchronous-unwind-tables"]),
    ("gcc", ["-fno-asynchronous-unwind-tables", "-g0", "-O0", "-fno-omit-frame-pointer"]),
], ids=["clang", "static", "fixed address", "debug_frame only", "frame pointers only"])
def test_other_ways_to_build(compiler, flags):
    stacks = record_chains("frames", flags=flags, compiler=compiler)
    assert_chain(stacks, *START, "run_frames", "large_frame", "realigned_frame", "variable_frame")


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["shared", "static"])
@pytest.mark.parametrize("mode, chain", [
    ("qsort", ["main", "run_qsort", "qsort_r", "compare"]),
    ("signal", ["main", "run_signal", "interrupted", "handler"]),
    ("thread", ["thread_main"]),
])
def test_musl_which_has_no_tables(mode, chain, flags):
    busy = record_chains(mode, flags=flags, compiler="musl-gcc").under("burn")
    assert_share(busy.whole().under(*chain, "burn"), busy)


def record_assembly(mode):
    return user_calls(record("-F", RATE, "--", build_native("assembly.c"), mode, 500 if GUEST else 200))


@pytest.mark.guest
@pytest.mark.parametrize("mode, chain", [
    ("preserved", ["in_preserved_register", "overwriting", "leaf"]),
    ("undescribed", ["in_preserved_register", "through_undescribed", "with_no_description", "leaf"]),
    ("scratch", ["in_scratch_register", "careful_helper"]),
])
def test_assembly_that_keeps_its_frame_in_another_register(mode, chain):
    busy = record_assembly(mode).ending(chain[-1])
    assert_share(starting(busy, *START, *chain), busy)


@pytest.mark.guest("arm64")
def test_a_register_that_the_callee_borrows_is_not_believed():
    busy = record_assembly("overwritten").ending("borrowing_helper")
    assert_share(busy.calling("[incomplete]", "borrowed_from", "borrowing_helper"), busy, share=1)


@pytest.mark.parametrize("algorithm", [["-evp", "aes-128-gcm"], ["dsa2048"]], ids=["aes-gcm", "dsa"])
def test_openssl(algorithm):
    speed = ["openssl", "speed", "-elapsed", "-seconds", 1, "-bytes", 16384, *algorithm]
    stacks = user_calls(record("-F", RATE, "--", *speed))
    assert_share(stacks.whole(), stacks, at_least=100)
    assert_share(stacks.under("__libc_start_main"), after_linking(stacks), share=0.9)


@pytest.mark.guest("arm64")
def test_the_vdso():
    stacks = record_chains("vdso").under(re.compile(r"clock_gettime|^\[vdso\]$"))
    assert_share(starting(stacks, *START, "run_vdso"), stacks)
    inside = stacks.ending(re.compile(r"^(__vdso_|__kernel_)?clock_gettime$"))
    assert_share(inside.calling("read_clock", "clock_gettime", ANY), stacks, share=0.3)


@pytest.mark.guest("arm64")
def test_a_stripped_go_program():
    program = workloads.build("native/chain.go", "-ldflags=-s -w")
    recording = record("-F", RATE, "--", program, 3000 if GUEST else 1000)
    assert GUEST or frame_types(recording.path)["main.leaf"] == "go"
    stacks = walked(recording).of("chain")
    chain = ("runtime.goexit", "runtime.main", "main.main", "main.outer", "main.middle", "main.inlined")
    leaf = stacks.under("main.leaf")
    assert_share(starting(leaf, *chain, "main.leaf"), leaf)
    collecting = stacks.under("runtime.gcBgMarkWorker.func2")
    assert_share(collecting.calling("runtime.gcBgMarkWorker", "runtime.systemstack"), collecting, 0.9, 1)
    assert_share(stacks.whole(), stacks, share=1 - tolerance(0.01, in_guest=0.1))


@pytest.mark.parametrize("name, chain", [
    ("python3", ["Py_BytesMain"]), ("sqlite3", []), ("xz", []), ("clang", ["main"]),
])
def test_debians_own_programs(name, chain, tmp_path):
    stacks = user_calls(record("-F", RATE, "--", *debian_program(name, tmp_path)))
    assert_share(stacks.whole(), stacks, at_least=300)
    assert_share(stacks.under("__libc_start_main", *chain), after_linking(stacks), share=0.8)


def test_a_thread_inside_glibc_shows_its_direct_caller(disk_path):
    count, path = 25, disk_path / "blocks"
    with open(path, "wb") as file:
        file.write(b"x" * 4096 * count)
        os.fsync(file.fileno())
    program = build_native("callers.c")
    recording = record("-e", "offcpu,disk,tcp-connect", "--exact", "--", program, count, path)

    def calls(event, caller):
        stacks = user_calls(recording, "-e", event, "--measure", "count").of("callers")
        assert stacks.whole() == stacks
        return starting(stacks, *START, caller)

    assert calls("offcpu", "call_nanosleep").calling("call_nanosleep", "nanosleep").total() == count
    assert calls("disk", "call_pwrite").calling("call_pwrite", "pwrite", "[write]").total() == count
    assert calls("disk", "call_pread").calling("call_pread", "pread", "[read]").total() == count
    assert calls("tcp-connect", "call_connect").calling("call_connect", "connect").total() == count
    assert calls("offcpu", "call_spawn").calling("call_spawn", "posix_spawnp").total() >= 1


def test_the_end_of_an_exec_has_no_user_frames():
    """By then the kernel has mapped the new program, and has yet to replace the registers."""
    script = "for i in $(seq 300); do /bin/true; done"
    stacks = walked(record("-F", 9999, "--", "sh", "-c", script)).under("load_elf_binary")
    assert_share(stacks.without("[unknown]"), stacks, share=1)


def test_every_page_fault_of_a_new_process_has_its_whole_stack():
    """These fall in the dynamic linker, PLTs, _init and constructors, which lack call frame information."""
    stacks = user_calls(record("-e", "faults", "--", build_native("names.cpp"), 1))
    assert_share(stacks.whole(), stacks, share=1)


def test_200_processes_of_20_ms(tmp_path):
    """Each runs a file of its own, so each starts with no table."""
    for number in range(200):
        shutil.copy(build_native("brief.c"), tmp_path / f"brief{number}")
    script = f'for program in {tmp_path}/brief*; do "$program" 20; done'
    stacks = user_calls(record("-F", "499", "--", "sh", "-c", script)).of(re.compile("^brief"))
    assert len(stacks.processes()) == 200
    assert_share(stacks.whole().without(re.compile(r"^\[(unknown|brief\d+)\]$")), stacks, share=0.95)
    assert_share(starting(stacks, *START, "brief_work"), stacks.under("brief_work"))


@pytest.mark.full
def test_a_build_of_hearth(tmp_path):
    targets = [tmp_path / "release" / source.relative_to(ROOT).with_suffix(".o")
               for source in sorted(ROOT.glob("user/base/*.c"))]
    recording = record("-F", "499", "--", "make", "-s", "-j2", "-C", ROOT, f"BUILD={tmp_path}", *targets,
                       env={"PATH": "/usr/sbin:/usr/bin", "MAKEFLAGS": None}, timeout=600)
    stacks = user_calls(recording)
    assert {"make", "cc1", "as"} <= stacks.processes()
    assert_share(stacks.whole().without("[unknown]"), stacks, share=0.95, at_least=500)
