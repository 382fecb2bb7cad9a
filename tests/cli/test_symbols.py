"""--symbols and debuginfod on invented recordings of real programs: every address, against LLVM's answer."""

import functools
import http.server
import json
import os
import pathlib
import re
import shutil
import socket
import tarfile
import threading
import time

import pytest

from harness import hearth, parse_folded, run, workloads
from harness.receivers import Otlp
from harness.symbols import (build_id, client_of, debuginfod, file_offset, functions, keep_debug, llvm_places,
                             strip)
from harness.synthetic import Frame, Lane, Slice, cpu, sample, write_recording

UNNAMED, LINKED = 2, 8
LLD, FIXED = ["-fuse-ld=lld"], ["-no-pie", "-fno-pie"]
LINKS = {
    "pie": [], "fixed": FIXED, "lld": LLD, "lld fixed": LLD + FIXED, "gold": ["-fuse-ld=gold"],
    "one segment": ["-Wl,-z,noseparate-code"], "huge pages": ["-Wl,-z,max-page-size=0x200000"],
    "library": [*LLD, "-DLIBRARY", "-shared", "-fPIC"],
}


def touches(*flags):
    return workloads.build("native/touches.c", "-fno-optimize-sibling-calls", *flags)


class Case:
    """A recording with one sample at every byte of some functions, and what it should become."""

    def __init__(self, directory, program, pattern="^touch_|^main$", as_offsets=False, step=1):
        self.program, self.build_id = program, build_id(program)
        self.addresses = [each for code in functions(program, pattern).values() for each in code[::step]]
        assert len(self.addresses) > 10
        self._kept = file_offset(program) if as_offsets else int
        self._flags = UNNAMED if as_offsets else UNNAMED | LINKED
        self.path = write_recording(directory / f"{self.build_id}.pb.gz",
                                    [cpu([self.frame(each)], 1, process=each) for each in self.addresses])

    def frame(self, address):
        return Frame("[app]", flags=self._flags, module="/srv/app", build_id=self.build_id,
                     address=self._kept(address))

    def report(self, *folders, **options):
        """Maps each address to its (function, line) pairs. `notices` is set too."""
        result = hearth("report", self.path, "--lines", *(f"--symbols={each}" for each in folders), **options)
        self.notices = result.stderr
        pairs = (lambda frames: [re.fullmatch(r"(.*?)(?::(\d+))?", frame).groups(0) for frame in frames])
        return {int(stack[0]): [(name, int(line)) for name, line in pairs(stack[1:])]
                for stack in parse_folded(result.stdout)}

    @functools.cached_property
    def truth(self):
        return llvm_places(self.program, self.addresses)

    def assert_named(self, *folders, **options):
        assert self.report(*folders, **options) == self.truth
        assert max(map(len, self.truth.values())) >= 3 and not self.notices

    def assert_unnamed(self, *folders, **options):
        assert self.report(*folders, **options) == {each: [("[app]", 0)] for each in self.addresses}
        assert f"build ID {self.build_id} is missing, so /srv/app lacks names" in self.notices


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path, touches(*LLD))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "symbols").mkdir()
    return tmp_path / "symbols"


def twin(path):
    """The debug file of a build that has the same code at the same addresses, and another ID."""
    return keep_debug(touches(*LLD, "-Wl,--build-id=0x0123456789abcdef"), path)


@pytest.mark.parametrize("as_offsets", [False, True], ids=["addresses", "offsets"])
@pytest.mark.parametrize("link", LINKS)
def test_each_layout_from_the_program_and_from_its_debug_file(link, as_offsets, tmp_path):
    case = Case(tmp_path, touches(*LINKS[link]), as_offsets=as_offsets)
    case.assert_named(case.program.parent)
    case.assert_named(keep_debug(case.program, tmp_path / "gnu/a").parent)
    run("eu-strip", "-o", tmp_path / "stripped", "-f", tmp_path / "by-elfutils", case.program)
    case.assert_named(tmp_path / "by-elfutils")


@pytest.mark.parametrize("compression", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_files(compression, case, folder):
    keep_debug(case.program, folder / "a", f"--compress-debug-sections={compression}")
    case.assert_named(folder)


@pytest.mark.parametrize("place", ["a/deep/.tree/libc.so.6", ".build-id/{0:.2}/{1}.debug", "{0}/debuginfo"])
def test_any_name_and_place_among_other_things(place, case, folder, tmp_path):
    link = folder / place.format(case.build_id, case.build_id[2:])
    link.parent.mkdir(parents=True)
    link.symlink_to(keep_debug(case.program, tmp_path / "elsewhere/kept"))
    strip(case.program, folder / "0-stripped")
    strip(case.program, folder / "0-symbols", "--strip-debug")
    (folder / "0-cut-short").write_bytes(case.program.read_bytes()[:5000])
    (folder / "empty").touch()
    (folder / "circle").symlink_to(folder)
    (folder / "knot").symlink_to(folder / "knot")
    (folder / "dangling").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    (folder / "link to a pipe").symlink_to("pipe")
    case.assert_named(twin(tmp_path / "first/app").parent, folder)


def test_another_build_is_never_used(case, folder):
    for place in ["app", "app.debug", "srv/app", f".build-id/{case.build_id[:2]}/{case.build_id[2:]}.debug",
                  f"{case.build_id}/debuginfo"]:
        twin(folder / place)
    keep_debug(touches(*LLD, f"-Wl,--build-id=0x{case.build_id}00"), folder / "longer")
    keep_debug(touches(*LLD, "-Wl,--build-id=none"), folder / "none")
    case.assert_unnamed(folder)
    strip(case.program, folder / "stripped")
    case.assert_unnamed(folder)


def test_damaged_dwarf_gives_way_to_a_whole_copy(case, folder):
    run("objcopy", f"--update-section=.debug_info={__file__}", case.program, folder / "a")
    named = case.report(folder)
    assert named == {address: [(places[0][0], 0)] for address, places in case.truth.items()}
    assert "its DWARF is damaged" in case.notices and "/srv/app lacks lines" in case.notices
    keep_debug(case.program, folder / "b")
    assert case.report(folder) == case.truth


def test_names_from_symbols_gain_their_lines_later(case, folder, tmp_path):
    strip(case.program, folder / "app", "--strip-debug")
    case.report(folder)
    assert f"build ID {case.build_id} is missing, so /srv/app lacks lines" in case.notices
    hearth("report", case.path, "--symbols", folder, "-o", tmp_path / "half.pb.gz")
    case.path = tmp_path / "half.pb.gz"
    case.assert_named(case.program)
    hearth("report", case.path, "--symbols", case.program, "-o", tmp_path / "whole.pb.gz")
    case.path = tmp_path / "whole.pb.gz"
    case.assert_named(twin(tmp_path / "other/debug"))


def test_a_recorded_name_stays_and_one_without_an_address_gains_nothing(case, tmp_path):
    address = max(case.addresses, key=lambda each: len(case.truth[each]))
    alias = case.frame(address)._replace(name="alias", flags=LINKED)
    older = alias._replace(name="older", flags=0, address=0)
    case.path = write_recording(tmp_path / "named.pb.gz",
                                [cpu([alias], 1, process=1), cpu([older], 1, process=2)])
    (_, line), *inlined = case.truth[address]
    assert case.report(case.program) == {1: [("alias", line), *inlined], 2: [("older", 0)]}


def test_a_call_in_the_second_of_two_blocks_that_overlap(tmp_path):
    library = workloads.build("native/overlapping_blocks.S", "-g0", "-shared", "-nostdlib")
    case = Case(tmp_path, library, "^outer$")
    assert case.report(library) == {each: [("outer", 7), ("inner", 99)] for each in case.addresses}


def share_by_dwz(case, folder):
    first, second = keep_debug(case.program, folder / "first"), keep_debug(touches(), folder / "second")
    run("dwz", "-m", folder / "shared", "-M", "/usr/lib/debug/.dwz/none/shared.debug", first, second)
    return folder / "shared"


def test_dwz(case, folder, tmp_path):
    shared = share_by_dwz(case, folder)
    case.assert_named(folder)
    shared_id = build_id(shared)
    shared.write_bytes(shared.read_bytes().replace(bytes.fromhex(shared_id), bytes(20)))
    assert case.report(folder) == {address: places[:1] for address, places in case.truth.items()}
    assert f"build ID {shared_id}, a file that dwz made, is missing" in case.notices


def test_offsets_are_not_guessed_across_a_hole(folder, tmp_path):
    case = Case(tmp_path, touches(*FIXED, "-Wl,--section-start=.text=0x800000"))
    keep_debug(case.program, folder / "debug")
    case.assert_named(folder)
    text = re.search(r"\.text +PROGBITS +(\w+) (\w+)", run("readelf", "-SW", case.program).stdout)
    frames = {each: case.frame(each - int(text[1], 16) + int(text[2], 16))._replace(flags=UNNAMED)
              for each in case.addresses}
    write_recording(case.path, [cpu([frame], 1, process=each) for each, frame in frames.items()])
    case.assert_unnamed(folder)
    assert "the very program that ran" in case.notices
    strip(case.program, folder / "stripped")
    case.assert_named(folder)


def test_offsets_in_a_program_that_patchelf_has_moved_are_not_taken_for_others(folder, tmp_path):
    program = touches(*FIXED, "-falign-functions=4096")
    moved = strip(program, tmp_path / "moved")
    run("patchelf", "--set-rpath", "/opt/" + "long" * 30, moved)
    case = Case(tmp_path, program, "^touch_|^_start$", as_offsets=True)
    assert file_offset(moved)(case.addresses[0]) != file_offset(program)(case.addresses[0])
    offset = file_offset(moved)
    write_recording(case.path, [cpu([case.frame(each)._replace(address=offset(each))], 1, process=each)
                                for each in case.addresses])
    case.assert_unnamed(keep_debug(program, folder / "debug"))
    case.assert_unnamed(program)
    unmoved = Case(tmp_path, program, "^touch_|^_start$", as_offsets=True)
    assert unmoved.report(folder) == {each: [(name or "_start", line) for name, line in places]
                                      for each, places in unmoved.truth.items()}


def short(places):
    """Without the namespaces, types and template arguments, which LLVM's short names have only in part."""
    def last_name(name):
        while name != (name := re.sub(r"<[^<>]*>", "", name)):
            pass
        return name.split("::")[-1]

    return {address: [(last_name(name), line) for name, line in pairs] for address, pairs in places.items()}


def test_cpp(folder, tmp_path):
    case = Case(tmp_path, workloads.build("native/names.cpp"), "shop")
    named = case.report(keep_debug(case.program, folder / "a"))
    assert short(named) == short(case.truth)
    assert ("shop::Basket<int>::total", "shop::Basket<int>::add") in {
        tuple(name for name, _ in places) for places in named.values()}


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_rust(folder, tmp_path):
    run("rustc", "-O", "-g", "-o", tmp_path / "names", workloads.SOURCES / "native/names.rs", timeout=300)
    case = Case(tmp_path, tmp_path / "names", "Basket.*total")
    named = case.report(keep_debug(case.program, folder / "a"))
    assert {each: [line for _, line in places] for each, places in named.items()} == {
        each: [line for _, line in places] for each, places in case.truth.items()}
    assert any(re.fullmatch(r"<?names::shop::Basket<\w+>>?::price", name)
               for places in named.values() for name, _ in places)


def test_debians_c_library(tmp_path):
    library = pathlib.Path(re.search(r"/\S+/libc\.so\.6", pathlib.Path("/proc/self/maps").read_text())[0])
    name = build_id(library)
    debug = pathlib.Path(f"/usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug")
    if not debug.exists():
        pytest.skip("libc6-dbg is not installed")
    case = Case(tmp_path, debug, "^_int_(malloc|free|realloc)$", step=7)
    case.assert_named(debug.parent)


def test_names_come_before_filters_in_every_command(case, tmp_path):
    leaf = next(each for each, places in case.truth.items() if places[-1][0] == "touch_inner")
    main = functions(case.program, "^main$")["main"][0]
    busy, idle = [case.frame(main), case.frame(leaf)], [case.frame(main)]
    lanes = [Lane(dict(process="app", pid=1, thread="app", tid=1), [Slice("interruptible", 5, busy)])]
    before = write_recording(tmp_path / "before.pb.gz", [cpu(busy, 10), cpu(idle, 5)])
    after = write_recording(tmp_path / "after.pb.gz",
                            [cpu(busy, 95), cpu(idle, 5), sample("offcpu", busy, 1, 5)], lanes=lanes)
    with tarfile.open(tmp_path / "bundle.tar.gz", "w:gz") as bundle:
        bundle.add(after, "case/recording.pb.gz")
    symbols, stack = ["--symbols", case.program], ";".join(["main", *(name for name, _ in case.truth[leaf])])

    for source in after, tmp_path / "bundle.tar.gz":
        assert hearth("report", source, *symbols, "--include", "touch_inner").stdout == f"{stack} 95\n"
    assert hearth("report", after, *symbols, "--exclude", "touch_inner").stdout == "main 5\n"
    assert "touch_inner" in hearth("report", after, *symbols, "--format", "trace").stdout
    difference = hearth("diff", before, after, *symbols, "--include", "touch_inner", "--format", "folded")
    assert difference.stdout == f"{stack} 10 95\n"
    finding = json.loads(hearth("explain", after, *symbols, "--json").stdout)[0]
    assert "touch_" in finding["text"] and f"--symbols {case.program}" in finding["command"]


def test_all_that_is_missing_is_told_once_and_the_worst_first(folder, tmp_path):
    def frame(name, flags=UNNAMED | LINKED):
        return Frame(name, flags=flags, module=f"/lib/{name}", build_id=name, address=4096)

    path = write_recording(tmp_path / "a.pb.gz", [
        cpu([frame("aa11")], 1), cpu([frame("bb22")], 5), cpu([frame("cc33", LINKED)], 9),
        cpu([frame("plain")._replace(build_id="", flags=UNNAMED)], 1),
    ])
    assert not hearth("report", path).stderr
    assert hearth("diff", path, path, "--symbols", folder).stderr.splitlines() == [
        "hearth: build ID bb22 is missing, so /lib/bb22 lacks names",
        "hearth: build ID aa11 is missing, so /lib/aa11 lacks names",
        "hearth: build ID cc33 is missing, so /lib/cc33 lacks lines",
        "hearth: /lib/plain was recorded without a build ID, so no file can name it",
    ]


@pytest.mark.parametrize("command", [["report", "a"], ["diff", "a", "b"], ["query"], ["explain", "a"]])
def test_a_folder_that_is_not_there_is_an_error(command, tmp_path):
    result = hearth(*command, "--symbols", tmp_path / "typo", status=1)
    assert f"cannot read the symbols in {tmp_path}/typo: No such file" in result.stderr


def test_go_tool_pprof_finds_the_same_functions(tmp_path):
    for flags in LLD, FIXED:
        case = Case(tmp_path, touches(*flags), "^touch_hidden$")
        hearth("report", case.path, "-o", tmp_path / "own.pb.gz")
        top = run("go", "tool", "pprof", "-symbolize=local:force", "-top", "-sample_index=samples",
                  case.program, tmp_path / "own.pb.gz", timeout=300).stdout
        assert re.search(rf" {len(case.addresses)} +100% +touch_hidden$", top, re.M), top


def test_a_receiver_gets_no_addresses_of_named_frames(tmp_path):
    frames = [Frame("read", flags=LINKED, module="/lib/libc.so", build_id="ab12", address=n) for n in (1, 2)]
    path = write_recording(tmp_path / "a.pb.gz", [cpu([frame], 1) for frame in frames], [(time.time(), 1)])
    with Otlp() as receiver:
        hearth("report", path, "--push", f"otlp={receiver.url}")
    assert [location["address"] for location in receiver.locations[1:]] == [0]


def test_the_real_debuginfod(case, folder, tmp_path):
    share_by_dwz(case, folder)
    plain = Case(tmp_path, touches(*FIXED))
    strip(plain.program, folder / "symbols only", "--strip-debug")
    unknown = Case(tmp_path, touches(*LINKS["gold"]))
    with debuginfod(folder) as url:
        env = client_of(url, tmp_path / "cache")
        case.assert_named(env=env)
        assert plain.report(env=env) == {each: [(places[0][0], 0)] for each, places in plain.truth.items()}
        unknown.assert_unnamed(env=env)
    case.assert_named(tmp_path / "cache")


@pytest.fixture
def liar(cleanup, tmp_path):
    """A server that gives one file, whatever it is asked for."""
    content = twin(tmp_path / "twin/debug").read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    server.asked, server.env = [], client_of(f"http://127.0.0.1:{server.server_port}", tmp_path / "cache")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    cleanup.callback(server.shutdown)
    return server


def test_what_a_server_sends_is_checked(case, liar):
    case.assert_named(case.program, env=liar.env)
    assert not liar.asked
    case.assert_unnamed(env=liar.env)
    assert f"what debuginfod sent for {case.build_id} does not have that build ID" in case.notices


def test_a_server_is_asked_only_for_build_ids(liar, tmp_path):
    path = write_recording(tmp_path / "a.pb.gz", [
        cpu([Frame("[a]", flags=UNNAMED, build_id=text, address=1)], 1)
        for text in ["../../x", "ab/../cd", "abcd?x=", "a" * 5000, "ABCD"]])
    result = hearth("report", path, env=liar.env)
    assert result.stdout == "[a] 5\n" and "no symbols came" not in result.stderr
    assert liar.asked == ["/buildid/abcd/debuginfo", "/buildid/abcd/executable"]


def test_a_server_that_is_down_costs_only_its_names(case, tmp_path):
    # Bound, so that nobody else can listen there.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        case.assert_unnamed(env=client_of(f"http://{address}", tmp_path / "cache"))
    assert f"from debuginfod at {address} (DEBUGINFOD_URLS): Connection refused" in case.notices


def behind_two_others(case, path):
    """A recording in which two builds weigh more than the case's, and are sought before it."""
    others = [Frame("[other]", flags=UNNAMED, build_id=name, address=1) for name in ("aa11", "bb22")]
    main = case.frame(functions(case.program, "^main$")["main"][0])
    return write_recording(path, [*(cpu([each], 9) for each in others), cpu([main], 1)])


# With https, the silence falls in the handshake, for which the client has no limit of its own.
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_silent_server_is_given_up_once_and_the_cache_still_serves(scheme, case, tmp_path):
    cache = tmp_path / "cache"
    keep_debug(case.program, cache / case.build_id / "debuginfo")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        env = {**client_of(f"{scheme}://me:secret@{address}/secret", cache), "DEBUGINFOD_TIMEOUT": 1}
        result = hearth("report", behind_two_others(case, tmp_path / "a.pb.gz"), env=env)
    assert sorted(result.stdout.splitlines()) == ["[other] 18", "main 1"]
    assert result.stderr.count("no symbols came") == 1 and "secret" not in result.stderr
    assert f"debuginfod at {address} (DEBUGINFOD_URLS): it was silent for 1 s" in result.stderr
    # A file there would say that no server has the build.
    assert not [*cache.glob("aa11/*"), *cache.glob("bb22/*")]


def test_a_file_that_is_too_large_keeps_no_other_from_being_asked_for(case, liar, tmp_path):
    result = hearth("report", behind_two_others(case, tmp_path / "a.pb.gz"),
                    env={**liar.env, "DEBUGINFOD_MAXSIZE": 100})
    assert "file for build ID aa11 is larger than DEBUGINFOD_MAXSIZE" in result.stderr
    assert f"/buildid/{case.build_id}/debuginfo" in liar.asked
