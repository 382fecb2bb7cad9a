"""What holds for every input: encodings, stray text, limits, refusals and merging; and folded text."""

import gzip
import random
import zlib

import pytest
from harness import hearth
from importing import FIXTURES, fold, refusal, saved, total

FOLDED = FIXTURES / "folded" / "shop.folded"
TEXTS = sorted(path for kind in ("folded", "perf_script", "hprof", "xtrace", "thread_dump")
               for path in (FIXTURES / kind).iterdir())
WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "utf16-le-unmarked": lambda text: f"2026-12-25 10:00:00\r\n{text}".encode("utf-16-le"),
    "gzip-in-two-members": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "gzipped-utf16": lambda text: gzip.compress(text.encode("utf-16")),
    "title": lambda text: f"Profile of the shop, 25 December 2026\n\n{text}".encode(),
    "trailing-spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
    "tabs-expanded": lambda text: text.expandtabs().encode(),
    "far-into-a-log": lambda text: ("INFO served the page /cart in time 12\n" * 20000 + text).encode(),
}


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.name)
def test_a_file_gives_the_same_however_it_was_saved(path, tmp_path):
    clean = fold(path, "--threads", "--lines")
    assert clean and "skipped" not in hearth("report", path).stderr
    for way, save in WAYS_TO_SAVE.items():
        if (way, path) != ("far-into-a-log", FOLDED):
            assert fold(saved(tmp_path, save(path.read_text())), "--threads", "--lines") == clean, way


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.name)
def test_other_output_on_any_line_changes_nothing(path, tmp_path):
    lines = path.read_text().splitlines(keepends=True)
    assert fold(saved(tmp_path, "the application says hello\n".join(lines))) == fold(path)


def test_skipped_lines_are_counted_with_the_first_ones_number(tmp_path):
    result = hearth("report", saved(tmp_path, "a;b 1\n\n# note\nnonsense\na;c 2\nTotal samples: 3\n"))
    assert result.stdout == "a;b 1\na;c 2\n"
    assert "skipped 2 lines" in result.stderr and "line 4" in result.stderr


def test_standard_input():
    assert fold("-", input=FOLDED.read_text()) == fold(FOLDED)


def test_folded_text():
    assert fold(FOLDED, "--annotate") == {
        "shop;main;Cart.total_[j];Price.add_[i]": 20, "shop;main;read;vfs_read_[k]": 3.25,
        "shop;main;memcpy@GLIBC_2.2.5": 3, "shop;main;wait;--;wake up": 2, "C2 CompilerThre": 1,
    }


@pytest.mark.parametrize("text, expected", [
    ("a;b 1,5\na;c 1,250\n", {"a;b": 1.5, "a;c": 1.25}),
    ("a;b 1,250\na;c 1,250,000\n", {"a;b": 1250, "a;c": 1250000}),
    ("a;b 1 2\na;c 3 4\n", {"a;b": 2, "a;c": 4}),
    ("a;worker 1 2\na;c 4\n", {"a;worker 1": 2, "a;c": 4}),
    ("a;b\t6.\na;c 0\n", {"a;b": 6}),
    ("a;b 2\na;c 0.001\na;b 0.5\n", {"a;b": 2.5, "a;c": 0.001}),
])
def test_folded_values(text, expected, tmp_path):
    assert fold(saved(tmp_path, text)) == expected


def test_folded_text_comes_back_unchanged(tmp_path):
    chance = random.Random(6)
    names = ["main", "a b", "é漢😀", "f(int, char*)", "[unknown]", "x 12", "#1", "<init>", "v@2.5", "\"q\""]
    stacks = {";".join(["app", *chance.choices(names, k=chance.randint(1, 40))]): chance.randint(1, 10**12)
              for _ in range(3000)}
    text = "".join(f"{stack} {value}\n" for stack, value in stacks.items())
    assert fold(saved(tmp_path, text)) == stacks
    assert fold(saved(tmp_path, text.encode("utf-16"))) == stacks


def test_folded_text_is_the_event_that_was_asked_for(tmp_path):
    recording = tmp_path / "waits.pb.gz"
    hearth("report", saved(tmp_path, "a;b 1500\n"), "-e", "offcpu", "-o", recording)
    assert fold(recording, "-e", "offcpu", "--measure", "time") == {"a;b": 1500}


@pytest.mark.parametrize("content, cause", [
    (b"", "empty"),
    (b"Dear reader,\nthere are no stacks in 2026\n", "no stacks in a format"),
    (b"a;b 0\n", "no samples"),
    (b"a;b 1,250\n", "decimals or thousands"),
    (b"UTTH" + bytes(60), "TraceFormat"),
    ("a;b 1\n".encode("utf-16") + b"\x00\xd8a\x00", "UTF-16 text cannot be read at byte 14"),
    ("a;b 1\n".encode("utf-16") + b"\x00\xdca\x00", "UTF-16 text cannot be read at byte 14"),
    ("a;b 1\n\0".encode("utf-16") + b"\x00\xd8\0\0a\0", "UTF-16 text cannot be read at byte 16"),
    (b"JAVA PROFILE 1.0.2\0\0\0\0\x08", "binary HPROF"),
    (gzip.compress(b"a;b 1\n" * 1000)[:-12], "cut short"),
    (b"a;b 1\n" + b"a;" * 70000 + b"b 1\n", "line 2: a stack is deeper than the limit"),
    (gzip.compress(b"a;b 1\n" + b"x" * 2**25), "line 2 is longer than the limit"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusals_name_the_file_and_the_cause(content, cause, tmp_path):
    message = refusal(saved(tmp_path, content, "bad.txt"))
    assert "bad.txt" in message and cause in message


def test_what_follows_gzip_data_is_not_dropped_in_silence(tmp_path):
    packed = gzip.compress(b"main;a 1\n")
    assert hearth("report", saved(tmp_path, packed + b"main;b 2\n")).stderr.count("is left out") == 1
    assert hearth("report", saved(tmp_path, packed + bytes(512))).stderr == ""


def test_a_gzip_bomb_is_refused(tmp_path):
    member = zlib.compress(b"# " + b"x" * 2**22 + b"\n", 9, wbits=31)
    assert "expands past the limit" in refusal(saved(tmp_path, gzip.compress(b"a;b 1\n") + member * 500))


def test_inputs_of_different_formats_add_up():
    paths = [FOLDED, FIXTURES / "perf_script" / "shop.txt", FIXTURES / "hprof" / "samples.txt"]
    assert total(*paths) == sum(map(total, paths)) == 29.25 + 3 + 100


@pytest.mark.parametrize("other", ["hprof/times.txt", "xtrace/shop.fmt"])
def test_unlike_units_are_refused_with_both_named(other):
    message = refusal(FOLDED, FIXTURES / other)
    assert all(word in message for word in ("shop.folded", other, "samples", "nanoseconds"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize("last, cut_bytes", [("", 1), ("😀", 1), ("😀", 2), ("😀", 3)])
def test_utf16_that_is_cut_within_a_character_is_read_up_to_there(encoding, last, cut_bytes, tmp_path):
    result = hearth("report", saved(tmp_path, f"a;b 1\na;c 2\n{last}".encode(encoding)[:-cut_bytes]))
    assert result.stdout == "a;b 1\na;c 2\n"
    assert result.stderr.count("cut short") == 1
