"""Every output format and view option of `hearth report`. The figures are those of synthetic.write_shop."""

import gzip
import json
import os
import pty
import re
import xml.etree.ElementTree as ElementTree

import pytest

from harness import HEARTH, ROOT, hearth, parse_folded, run, synthetic

SVG = "{http://www.w3.org/2000/svg}"
HANDLE = "java;start_thread;shop.Server.handle"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return synthetic.write_shop(tmp_path_factory.mktemp("shop") / "shop.pb.gz")


def stacks(*arguments):
    return parse_folded(hearth("report", *arguments).stdout)


def svg_frames(*arguments):
    """The picture's root element, and each frame's rectangle by its tooltip."""
    root = ElementTree.fromstring(hearth(*arguments, "--format", "svg").stdout.encode())
    return root, {group[0].text: group[1].attrib for group in root.find(f"{SVG}g[@id='frames']")}


def on_terminal(*arguments, status=0):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        hearth(*arguments, stdout=terminal, status=status)
        os.write(theirs, b"\0")
        text = b""
        while not text.endswith(b"\0"):
            text += screen.read(65536)
    return text[:-1].decode()


def test_a_pipe_gets_folded_cpu_and_a_notice_of_the_rest(shop):
    result = hearth("report", shop)
    assert result.stdout.splitlines() == [
        "cron;[incomplete];[libz.so] 10",
        "java;start_thread;shop.Main.load 20",
        f"{HANDLE} 5",
        f"{HANDLE};shop.Cache.fill;shop.Json.parse 10",
        f"{HANDLE};shop.Json.parse 40",
        f"{HANDLE};write;vfs_write 15",
    ]
    assert "offcpu, runq" in result.stderr and "longest-waits" not in result.stderr
    assert hearth("report", shop, "-e", "cpu").stderr == ""


def test_a_terminal_gets_a_table_and_never_a_recording(shop):
    first_row = on_terminal("report", shop).splitlines()[2]
    assert first_row.split() == ["50.0%", "50", "50.0%", "50", "shop.Json.parse"]
    assert on_terminal("report", shop, "--format", "pprof", status=2) == ""


@pytest.mark.parametrize("options, line", [
    ("--threads --pids", "java-7;worker-1;start_thread;shop.Server.handle;shop.Json.parse 30"),
    ("--annotate", f"{HANDLE}_[j];shop.Json.parse_[i] 40"),
    ("--annotate", f"{HANDLE}_[j];write;vfs_write_[k] 15"),
    ("--lines --signatures", "java;start_thread:12;shop.Server.handle(int):22 5"),
    ("--reverse", "shop.Main.load;start_thread;java 20"),
    ("--measure time", f"{HANDLE} 50000"),
    ("-e wall", f"{HANDLE} 150000"),
    ("-e tcp", "java;start_thread;accept;[accept] 2"),
    ("-e tcp --measure bytes", f"{HANDLE};write;[send] 4096"),
    ("-e cpi", "java;start_thread;chase 48000"),
])
def test_naming_measures_and_composite_events(shop, options, line):
    assert line in hearth("report", shop, *options.split()).stdout.splitlines()


@pytest.mark.parametrize("options, total", [
    ("--include Json", 50),
    ("--include Json --include ^write$ --exclude Cache", 55),
    ("--include ^cron$", 10),
    ("--include handle;shop.Json", 40),
    ("--threads --exclude worker-", 30),
    ("--where thread=worker-2", 20),
    ("--where thread=main --where thread=cron", 30),
    ("--where thread=main --where process=cron", 0),
    ("--to 1s", 20),
    ("--from 1 --to 3s", 50),
    ("--from 2900ms", 30),
    ("-e wall", 5_000_000),
    ("-e wall --hide-idle", 2_000_000),
    ("-e offcpu --hide-idle", 900_000),
])
def test_filters_hold_in_text_and_in_recordings(shop, tmp_path, options, total):
    assert stacks(shop, *options.split()).total() == total
    hearth("report", shop, *options.split(), "-o", tmp_path / "cut.pb.gz")
    assert stacks(tmp_path / "cut.pb.gz", *options.split()[:2] * options.startswith("-e")).total() == total


def test_the_table_counts_recursion_once(tmp_path):
    (tmp_path / "in").write_text("main;f;f;g 6\nmain;f 3\nmain 1\n")
    rows = json.loads(hearth("report", tmp_path / "in", "--json", "--reverse").stdout)
    assert [(row["name"], row["self"], row["total"], row["total_percent"]) for row in rows] == [
        ("g", 6, 6, 60), ("f", 3, 9, 90), ("main", 1, 10, 100)]


def test_tables_of_several_events(shop):
    tables = json.loads(hearth("report", shop, "-e", "offcpu,cpi", "--json", "--limit", "3").stdout)
    first = tables["offcpu"][0]
    assert (first["name"], first["self"], first["unit"]) == ("schedule", 3_900_000, "microseconds")
    assert {row["name"]: row.get("cpi") for row in tables["cpi"]} == {
        "compute": 0.25, "chase": 4, "rare": None}


def test_waits(shop):
    longest, second = json.loads(hearth("report", shop, "--format", "waits", "--json").stdout)
    assert (longest["duration_ms"], longest["waker"]) == (2500, [])
    assert second == {
        "duration_ms": 700, "start": "2023-11-14T22:13:22.100Z", "process": "java", "pid": "7", "tid": "12",
        "thread": "worker-2", "stack": ["start_thread", "shop.Server.handle", "shop.Cache.lock"],
        "waker": ["shop.Cache.unlock", "java"]}
    text = hearth("report", shop, "--format", "waits", "--hide-idle", "--whole-stacks").stdout
    assert text.startswith("700 ms") and "getTask" not in text
    assert re.search(r"woken by\s+shop.Cache.unlock", text)


def test_svg_geometry_and_options(shop):
    root, frames = svg_frames("report", shop, "--width", "1020", "--height", "20", "--minwidth", "12%",
                              "--title", "T", "--subtitle", "S", "--countname", "ticks")
    handle, everything = frames["shop.Server.handle (70 ticks, 70.00%)"], frames["all (100 ticks, 100.00%)"]
    assert root.get("width") == "1020"
    assert (handle["x"], handle["width"], handle["height"]) == ("310", "699.5", "19")
    assert float(everything["y"]) - float(handle["y"]) == 60
    assert [text.text for text in root.findall(f"{SVG}g/{SVG}text")[:2]] == ["T", "S"]
    assert not any(title.startswith("cron") for title in frames) and "write (15 ticks, 15.00%)" in frames
    _, icicle = svg_frames("report", shop, "--inverted")
    assert min(icicle, key=lambda title: float(icicle[title]["y"])).startswith("all")


def strongest(rectangle):
    channels = bytes.fromhex(rectangle["fill"][1:])
    return "rgb"[channels.index(max(channels))]


@pytest.mark.parametrize("options, channel", [
    ("", "g"), ("--colors hot", "r"), ("--colors io", "b"), ("--colors mem", "g"), ("-e offcpu", "b")])
def test_palettes(shop, options, channel):
    _, frames = svg_frames("report", shop, *options.split())
    assert [strongest(frames[title]) for title in frames if title.startswith("shop.Server")] == [channel]


def test_cpi_runs_from_red_to_blue(shop):
    _, frames = svg_frames("report", shop, "-e", "cpi")
    assert strongest(frames["compute (50,000 cycles, 50.00%; CPI 0.25)"]) == "r"
    assert strongest(frames["chase (48,000 cycles, 48.00%; CPI 4.00)"]) == "b"
    assert frames["rare (2,000 cycles, 2.00%; too few samples for a CPI)"]["fill"] == "#c4c4c8"


def test_a_file_for_each_event(shop, tmp_path):
    hearth("report", shop, "-e", "cpu,wall", "-o", tmp_path / "a.%e.folded", "-o", tmp_path / "a.html")
    assert sorted(os.listdir(tmp_path)) == ["a.cpu.folded", "a.html", "a.wall.folded"]
    hearth("report", shop, "--measure", "bytes", "-o", tmp_path / "b.%e.svg")
    assert sorted(path.name for path in tmp_path.glob("b.*")) == ["b.tcp-send.svg", "b.tcp.svg"]


@pytest.mark.parametrize("options, status, cause", [
    ("-e cpu,offcpu -o a.svg", 2, "app.%e.svg"),
    ("-o a.png", 2, "does not tell its format"),
    ("-o a.svg -o missing/a.html", 1, "missing/a.html"),
    ("-o a.svg --json", 2, "--json is for tables"),
    ("-o a.svg -e disk", 1, "it has cpu, offcpu"),
    ("-o a.svg --measure bytes", 2, "it has count and time"),
    ("-o a.html -e cpu --measure bytes", 2, "it has count and time"),
    ("--format png", 2, "choose one of folded"),
    ("--include (", 2, "not a regular expression"),
    ("--where thread", 2, "not a condition"),
    ("--colors plaid", 2, "not a palette"),
    ("--width 0", 2, "whole number"),
    ("--minwidth wide", 2, "pixels or a percentage"),
    ("--from 3s --to 1s", 2, "later than"),
    ("--from 1m", 1, "no window"),
])
def test_refusals_leave_no_file(shop, tmp_path, options, status, cause):
    result = hearth("report", shop, *options.split(), status=status, cwd=tmp_path)
    assert cause in result.stderr and result.stdout == "" and os.listdir(tmp_path) == []


def test_an_input_is_not_replaced(tmp_path):
    path = synthetic.write_shop(tmp_path / "shop.pb.gz")
    before = path.read_bytes()
    (tmp_path / "link.pb.gz").symlink_to(path)
    for output in (path, tmp_path / "link.pb.gz"):
        assert "is an input" in hearth("report", path, "--where", "pid=1", "-o", output, status=2).stderr
    assert path.read_bytes() == before


def test_neither_a_name_with_the_event_nor_a_thread_dump_is_written_over(tmp_path):
    folded, dump = tmp_path / "app.cpu.folded", tmp_path / "threads.folded"
    folded.write_text("a;b 1\na;c 2\n")
    dump.write_bytes((ROOT / "tests/fixtures/thread_dump/hotspot.txt").read_bytes())
    before = folded.read_bytes(), dump.read_bytes()
    for arguments in (["report", folded, "--include", "b", "-o", tmp_path / "app.%e.folded"],
                      ["diff", folded, folded, "-o", tmp_path / "app.%e.folded"],
                      ["report", folded, "--thread-dump", dump, "-o", dump]):
        assert "is an input" in hearth(*arguments, status=2).stderr
    assert (folded.read_bytes(), dump.read_bytes()) == before


def test_filters_that_keep_nothing_say_so(shop):
    def notices(*options):
        return hearth("report", shop, "-e", "cpu", *options).stderr

    assert "the values of pid are 7, 9" in notices("--where", "pid=1")
    assert "no sample passes the filters" in notices("--include", "nowhere")
    assert "no sample has the label 'pdi'; the labels are pid, process, thread" in notices("--where", "pdi=7")
    assert notices("--where", "pid=7") == ""


def test_wall_is_refused_without_all_its_parts(tmp_path):
    path = synthetic.write_recording(tmp_path / "r", [synthetic.sample("cpu", "main", 1, 1000)])
    assert "made of cpu, offcpu, runq" in hearth("report", path, "-e", "wall", status=1).stderr


@pytest.mark.parametrize("name", ["a.folded", "a.svg", "a.html", "a.pb.gz"])
def test_the_same_input_gives_the_same_bytes(shop, tmp_path, name):
    hearth("report", shop, "-o", tmp_path / name, "-o", tmp_path / "copy.pb.gz")
    first = (tmp_path / name).read_bytes()
    hearth("report", shop, "-o", tmp_path / name, env={"TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8"})
    assert (tmp_path / name).read_bytes() == first


def test_hostile_names_reach_no_terminal_and_split_no_line(tmp_path):
    path = synthetic.write_hostile(tmp_path / "hostile")
    for options in ["folded --threads", "top", "top --json", "waits", "waits --whole-stacks", "waits --json",
                    "svg", "html"]:
        result = hearth("report", path, "--format", *options.split())
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr)
    names = [name.replace(";", ":") for name in synthetic.HOSTILE_NAMES_SHOWN]
    assert stacks(path, "--threads") == {(name, name, "root", name): 1 for name in names}
    rows = json.loads(hearth("report", path, "--json").stdout)
    assert {row["name"] for row in rows} == {"root", *synthetic.HOSTILE_NAMES_SHOWN}
    (tmp_path / "out").mkdir()
    hearth("report", path, "-o", tmp_path / "out/%e.folded")
    assert sorted(os.listdir(tmp_path / "out")) == [
        "__script__script_window_injected_1__script_.folded", "cpu.folded"]


def test_go_tool_pprof_shows_the_same_totals(shop, tmp_path):
    hearth("report", shop, "-o", tmp_path / "out.pb.gz")
    assert gzip.decompress((tmp_path / "out.pb.gz").read_bytes())

    def pprof(*options):
        result = run("go", "tool", "pprof", "-top", *options, tmp_path / "out.pb.gz", env={"HOME": tmp_path})
        assert result.stderr == ""
        return result.stdout

    default = pprof()
    assert "of 100 total" in default and re.search(r"^ +50 +50.00%.* shop.Json.parse", default, re.MULTILINE)
    assert "of 3900ms total" in pprof("-sample_index=offcpu", "-unit=ms")
    assert "of 4096B total" in pprof("-sample_index=tcp_send_bytes", "-unit=B")
    assert "accounting for 20," in pprof("-tagfocus=thread=worker-2")


def test_a_version_1_recording_still_opens(shop):
    kept = ROOT / "tests/cli/data/recording-v1.pb.gz"
    for options in ["--threads --pids --annotate --lines --signatures", "-e wall --from 2s", "-e tcp",
                    "-e cpi --json", "--format waits"]:
        old, new = (hearth("report", path, *options.split()).stdout for path in (kept, shop))
        assert old == new != ""


def test_a_full_device_is_an_error(shop):
    with open("/dev/full", "wb") as full:
        assert "No space left" in run(HEARTH, "report", shop, stdout=full, status=1).stderr


def test_hidden_frames_leave_their_stacks_and_no_sample_is_lost(tmp_path):
    samples = [synthetic.cpu("main;shop.Io.send_[j];Out::put_[c];write;vfs_write_[k]", 3, process="java"),
               synthetic.cpu("idle_[k]", 2)]
    path = synthetic.write_recording(tmp_path / "in.pb.gz", samples)
    assert hearth("report", path, "--hide-native").stdout == "idle 2\njava;shop.Io.send;vfs_write 3\n"
    hearth("report", path, "--hide-kernel", "--include", "vfs_write|idle", "-o", tmp_path / "out.pb.gz")
    assert hearth("report", tmp_path / "out.pb.gz").stdout == (
        "[hidden] 2\njava;main;shop.Io.send;Out::put;write 3\n")
