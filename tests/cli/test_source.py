"""--format source: its figures, and which text --source lets it show."""

import collections
import json
import os
import re

import pytest

from harness import hearth, run, stores, symbols, workloads
from harness.agents import Serve
from harness.lines import COMPILED, write_lines, write_tree
from harness.synthetic import Frame, cpu, write_recording

UNNAMED_AND_LINKED = 2 | 8
SECRET = "mix the secret"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("lines") / "lines.pb.gz")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("tree"))


@pytest.fixture
def folder(tmp_path):
    """An empty folder for --source. The file mix.c beside it must never be shown."""
    (tmp_path / "mix.c").write_text(f"{SECRET}\n" * 3)
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


def rows(*arguments, command="report"):
    return json.loads(hearth(command, *arguments, "--format", "source", "--json").stdout)


def figures(*arguments):
    return [(row["name"], row["line"], row["self"], row["total"]) for row in rows(*arguments)]


def look_up(folder, *frames, folders=(), options=()):
    """The text of each frame's line, or None, and the notices. A frame may be only its file."""
    frames = [each if isinstance(each, Frame) else Frame("mix", file=str(each), line=2) for each in frames]
    path = write_recording(folder.with_name("one.pb.gz"),
                           [cpu([frame], len(frames) - i) for i, frame in enumerate(frames)])
    arguments = ["report", path, "--source", folder, *folders]
    assert SECRET not in hearth(*arguments, "--format", "html").stdout
    table = hearth(*arguments, *options, "--format", "source", "--json")
    return [row.get("text") for row in json.loads(table.stdout)], table.stderr


def put(folder, name, text="hot"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"mix\n{text}\n")
    os.utime(folder / name, (0, 0))


def test_self_adds_up_to_the_whole_and_a_line_counts_once_in_a_stack(recording):
    assert figures(recording) == [
        ("mix", 6, 50, 50), ("shop.Cart$Line.add", 12, 25, 25), ("py::index", 3, 15, 15),
        ("copy", None, 8, 8), ("mix", None, 2, 2), ("main", 31, 0, 60), ("mix", 20, 0, 10), ("mix", 7, 0, 8)]


def test_filters_and_measures_apply_and_a_wait_is_the_sleepers(recording):
    assert figures(recording, "--where", "thread=b", "--measure", "time", "--reverse", "--lines",
                   "--limit", 1) == [("mix", 6, 100_000, 100_000)]
    assert figures(recording, "-e", "wakeup")[0] == ("py::index", 3, 5, 5)


def test_the_table_names_the_folders_files(recording, tree):
    table = hearth("report", recording, "--format", "source", "--source", tree, "--limit", 4).stdout
    assert [re.split(r"  +", line.strip())[3:] for line in table.splitlines()[1:-1]] == [
        ["TOTAL", "LINE", "FUNCTION", "TEXT"], ["50", "native/mix.c:6", "mix", "x *= x;"],
        ["25", "src/main/java/shop/Cart.java:12", "shop.Cart$Line.add",
         'total += price; // </script><img src=x onerror="window.injected=1">'],
        ["15", "app/views.py:3", "py::index", "return render()"], ["8", "[no line]", "copy"]]
    assert table.startswith("cpu: 100 samples; the top 4 of 8 lines\n")


def test_a_function_is_listed_in_the_order_of_its_file(recording, tree):
    listing = hearth("report", recording, "--format", "source", "--source", tree, "--function", "mix").stdout
    assert listing.splitlines()[2] == "mix in native/mix.c"
    assert [" ".join(line.split()) for line in listing.splitlines()[4:-1]] == [
        "2.0% 2 2.0% 2 ?", "3 // 3", "4 // 4", "5 int mix(int x) {", "50.0% 50 50.0% 50 6 x *= x;",
        "0.0% 0 8.0% 8 7 copy(&x);", "8 // 8", "9 // 9", "10 // 10", "...", "17 // 17", "18 // 18",
        "19 // 19", "0.0% 0 10.0% 10 20 return mix(x - 1);", "21 // 21", "22 // 22", "23 // 23"]
    assert [row["name"] for row in rows(recording, "--function", "Line.a")] == ["shop.Cart$Line.add"]
    assert "no function of cpu has 'mux'" in hearth(
        "report", recording, "--format", "source", "--function", "mux").stderr
    assert "--function is for" in hearth("report", recording, "--function", "mix", status=2).stderr


def test_a_difference_leads_with_the_line_that_changed(recording, tmp_path):
    first = rows(recording, write_lines(tmp_path / "after.pb.gz", hot=4), command="diff")[0]
    assert (first["line"], first["self_before"], first["self"]) == (6, 50, 14)


def test_a_profile_without_lines_says_how_to_get_them(tmp_path):
    (tmp_path / "a.folded").write_text("main;mix 3\n")
    result = hearth("report", tmp_path / "a.folded", "--format", "source")
    assert "[no line]  mix" in result.stdout and "compile with -g" in result.stderr


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O3 -gdwarf-4"])
def test_every_instruction_goes_to_the_line_that_addr2line_names(tmp_path, flags):
    program = workloads.build("lines/ledger.c", *flags.split())
    code = run("objdump", "-d", program).stdout
    addresses = [address for span in symbols.functions(program, "^(settle|main)").values()
                 for address in span if re.search(rf"^ +{address:x}:\t.*\t", code, re.MULTILINE)]
    places = run("addr2line", "-e", program, *map(hex, addresses)).stdout.splitlines()
    expected = collections.Counter(place.split(" (")[0] for place in places)
    frame = Frame("[ledger]", flags=UNNAMED_AND_LINKED, module="/ledger", build_id=symbols.build_id(program))
    path = write_recording(tmp_path / "a.pb.gz", [cpu([frame._replace(address=at)], 1) for at in addresses])
    found = collections.Counter()
    for row in rows(path, "--symbols", program.parent):
        found[f"{row['file']}:{row['line']}"] += row["self"]
    assert len(expected) >= 6 and +found == expected


def test_no_text_is_read_without_a_folder(tmp_path, folder):
    frame = Frame("mix", file=str(tmp_path / "mix.c"), line=2)
    path = write_recording(tmp_path / "a.pb.gz", [cpu([frame], 1)])
    for form in ("source", "html", "data"):
        assert SECRET not in hearth("report", path, "--format", form, cwd=tmp_path).stdout
    for wrong in (tmp_path / "absent", tmp_path / "mix.c", ""):
        assert "cannot read the source folder" in hearth("report", path, "--source", wrong, status=2).stderr


def test_no_path_leads_out_of_the_folder(folder):
    outside = folder.with_name("mix.c")
    (folder / "sub").mkdir()
    paths = [outside, "../mix.c", "sub/../../mix.c", f"{folder}/../mix.c", f"file://{outside}",
             "file:///%2e%2e/mix.c", f"/proc/self/root{outside}", "..", "/", "c:\\..\\mix.c"]
    texts, notices = look_up(folder, *paths)
    assert texts == [None] * len(paths) and "no folder of --source has any" in notices


def test_no_route_leads_out_of_the_folder(folder, tmp_path):
    outside = folder.with_name("mix.c")
    (folder / "link.c").symlink_to(outside)
    (folder / "up").symlink_to("..")
    put(folder, "plain.c", "what is inside")
    files = [outside, "../mix.c", folder / "link.c", folder / "up/mix.c", folder / "plain.c"]
    samples = [cpu([Frame("mix", file=str(file), line=2)], 1) for file in files]
    store = stores.write_from(tmp_path / "store", write_recording(tmp_path / "a.pb.gz", samples))
    with Serve("--store", store, "--source", folder) as serve:
        for route in ("/graph", "/data", "/html"):
            answer = serve.text(f"{route}?from=0")
            assert "what is inside" in answer and SECRET not in answer
            assert serve.get(f"{route}?from=0&source={tmp_path}").status == 400
        # Each request lists the folder anew.
        (folder / "plain.c").unlink()
        (folder / "plain.c").symlink_to(outside)
        assert all("text" not in file for file in json.loads(serve.text("/data?from=0"))["files"])


def test_only_visible_regular_files_are_read(folder):
    (folder / "absolute.c").symlink_to(folder.with_name("mix.c"))
    (folder / "relative.c").symlink_to("../mix.c")
    (folder / "up").symlink_to("..")
    (folder / "loop").symlink_to(".")
    (folder / "zero.c").symlink_to("/dev/zero")
    (folder / "folder.c").mkdir()
    os.mkfifo(folder / "fifo.c")
    put(folder, ".env", SECRET)
    put(folder, ".git/config", SECRET)
    put(folder, "plain.c")
    names = ["absolute.c", "relative.c", "up/mix.c", "zero.c", "folder.c", "fifo.c", ".env", ".git/config"]
    texts, _ = look_up(folder, *(folder / name for name in names), "loop/plain.c")
    assert texts == [None] * len(names) + ["hot"]
    assert look_up(folder, "zero", "/dev/zero", folders=["--source", "/dev"])[0] == [None, None]


@pytest.mark.parametrize("content, text", [
    (b"mix\r\nhot\r\n", "hot"), (b"mix\rhot\rcold", "hot"), (b"mix\nhot", "hot"), (b"\r\nmix\n\n", "mix"),
    ("\ufeffmix\n熱い\n".encode(), "熱い"), ("\ufeffmix\r\n熱い\r\n".encode("utf-16-le"), "熱い"),
    ("\ufeffmix\n😀\n".encode("utf-16-be"), "😀"), ("mix\ncafé\n".encode("latin-1"), "caf\\xe9"),
    (b"mix\n\ta\tbc\t1\n", "    a   bc  1"), ("mix\n\x1b[2J\u202e\n".encode(), "\\x1b[2J\\u202e"),
    (b"mix\n" + "é".encode() * 10**5, "é" * 240 + "…")], ids=range(11))
def test_text_is_decoded_and_stays_text(folder, content, text):
    (folder / "a.c").write_bytes(content)
    assert look_up(folder, "a.c") == ([text], "")


@pytest.mark.parametrize("content, size, problem", [
    (b"mix\nhot\n\0", 9, "is not text"), (b"mix\nhot\n", 1 << 40, "is larger than 16 MiB"),
    (b"\xff\xfe\x00\xd8a\x00", 6, "is not text"), (b"", 0, "another version"),
    (b"one\ntwo\n", 8, "does not mention")], ids=range(5))
def test_a_file_that_cannot_be_the_source_is_refused_with_the_reason(folder, content, size, problem):
    (folder / "a.c").write_bytes(content)
    os.truncate(folder / "a.c", size)
    texts, notices = look_up(folder, "a.c")
    (folder / "a.c").unlink()
    assert texts == [None] and problem in notices


def test_a_path_finds_its_own_file_and_no_namesake(folder):
    for name in ("util.c", "net/util.c", "disk/util.c", "x/twin.c", "y/twin.c", "z/only.c", "a b.js"):
        put(folder, name, name)
    expected = {
        "/build/net/util.c": "net/util.c", "./disk/../net/./util.c": "net/util.c", "util.c": "util.c",
        "../disk/util.c": "disk/util.c", "C:\\src\\disk\\util.c": "disk/util.c", "only.c": "z/only.c",
        f"{folder}/util.c": "util.c", "/usr/lib/util.c": None, "/usr/lib/only.c": None, "twin.c": None,
        "file:///srv/a%20b.js": "a b.js"}
    texts, notices = look_up(folder, *expected)
    assert dict(zip(expected, texts)) == expected and "twin.c matches several files" in notices


@pytest.mark.parametrize("function, is_shown", [
    ("py::Cart.add", True), ("block (2 levels) in Cart#add", True), ("shop::Cart<int>::add", True),
    ("example.com/shop.(*Cart).add.func1.2", True), ("add.part.0", True), ("main.total", True), ("計算", True),
    ("py::Order.add", False), ("Cart#remove", False), ("py::<module>", False), ("ad", False),
    ("<anonymous> add.js:1", False), ("block in <main>", False), ("cart/add.Remove", False)])
def test_a_file_at_another_path_must_have_the_profiles_functions(folder, function, is_shown):
    put(folder, "src/lib", "Cart add ·total 計算 main module anonymous block cart")
    texts, notices = look_up(folder, Frame(function, file="/vendor/src/lib", line=2))
    assert (texts != [None], notices == "") == (is_shown, is_shown)


@pytest.mark.parametrize("options, texts", [
    ([], ["index", None, "cart"]), (["--limit", 2], ["index", None]), (["--function", "<ours>"], ["index"])])
def test_a_file_with_no_named_function_goes_with_those_that_were_moved_with_it(folder, options, texts):
    for name in ("index", "cart"):
        put(folder, f"{name}.js", name)
    frames = [Frame("<ours>", file="/app/index.js", line=2),
              Frame("<theirs>", file="/app/node_modules/debug/index.js", line=2),
              Frame("mix", file="/app/cart.js", line=2)]
    assert look_up(folder, *frames, options=options)[0] == texts


def test_a_file_at_the_very_path_may_have_functions_that_macros_made(folder):
    put(folder, "a.cc", "TEST(Cart, Adds) {}")
    frame = Frame("Cart_Adds_Test::TestBody", file=str(folder / "a.cc"), line=2)
    assert look_up(folder, frame) == (["TEST(Cart, Adds) {}"], "")


def test_a_namesake_is_refused_also_when_its_rival_is_not_shown(folder):
    put(folder, "util.c")
    assert look_up(folder, "/usr/lib/util.c", folder / "util.c", options=["--limit", 1])[0] == [None]


def test_a_java_file_is_found_by_its_package_also_where_the_input_names_none(folder):
    put(folder, "java/a/Cart.java", "a")
    put(folder, "java/b/Cart.java", "b")
    put(folder, "kotlin/b/Shop.kt", "kotlin")
    frames = [Frame("a.Cart$1.mix", COMPILED, line=2),
              Frame("b.Helper.mix", COMPILED, line=2, file="Cart.java"),
              Frame("b.ShopKt.mix", COMPILED, line=2, file="Shop.kt"), Frame("c.Cart.mix", COMPILED, line=2),
              Frame("b.ShopKt.mix", COMPILED, line=2**32 - 1, file="Shop.kt")]
    assert look_up(folder, *frames)[0] == ["a", "b", "kotlin", None, None]


def test_a_file_that_was_edited_after_the_recording_is_shown_with_a_warning(folder):
    put(folder, "a.c")
    assert look_up(folder, folder / "a.c") == (["hot"], "")
    os.utime(folder / "a.c", (2 * 10**9, 2 * 10**9))
    texts, notices = look_up(folder, folder / "a.c")
    assert texts == ["hot"] and "has changed since the recording began" in notices
    assert look_up(folder, "/elsewhere/a.c") == (["hot"], "")


@pytest.mark.parametrize("text, warns", [
    ("mix\n\n", True), ("mix\n  // a\n", True), ("mix\n# a\n", True), ("/** mix\n * a\n", True),
    ("x = mix\n  * a;\n", False), ("*mix = 1;\n*a = 2;\n", False), ("mix\n#a = 1;\n", False)])
def test_samples_where_there_is_no_code_show_that_lines_have_moved(folder, text, warns):
    (folder / "a.c").write_text(text)
    texts, notices = look_up(folder, "a.c")
    assert texts == [text.splitlines()[1]] and ("may be of another version" in notices) == warns


def test_a_page_holds_only_the_text_near_its_samples(recording, tree):
    data = json.loads(hearth("report", recording, "--format", "data", "--source", tree, "--where",
                             "thread=b").stdout)
    [file] = data["files"]
    assert list(map(int, file["text"])) == [*range(3, 10), *range(17, 24), *range(28, 35)]
