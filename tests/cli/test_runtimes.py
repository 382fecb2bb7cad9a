"""Whose code a frame is: only a JVM's counts as Java, in every format that says."""

import json
import time

from harness import hearth
from harness.receivers import frame_types
from harness.synthetic import Frame, cpu, write_recording

# What a perf map says, the frame's name, its type in OTLP, and its kind in a table.
LINES = [
    ("py::Cart.add:/srv/cart.py", "py::Cart.add", "cpython", "Python"),
    ("JS:~route /srv/app.js:3:1", "route", "v8js", "JavaScript"),
    ("JS:*render /srv/app.js:9:1", "render", "v8js", "JavaScript"),
    ("Builtin:JSEntry", "Builtin:JSEntry", "v8js", "JIT"),
    ("void [Shop] Shop.Cart::Add(int32)[Tier1]", "Shop.Cart::Add", "dotnet", "JIT"),
    ("void shop.Cart.add(int)", "shop.Cart.add", "jvm", "Java"),
    ("Interpreter", "Interpreter", "jvm", "JIT"),
    ("trace_17", "trace_17", None, "JIT"),
]


def kinds(path):
    rows = json.loads(hearth("report", path, "--format", "top", "--json").stdout)
    return {row["name"]: row["kind"] for row in rows}


def test_frames_of_an_imported_perf_map(tmp_path):
    frames = "".join(f"\t7f10aa001000 {line}+0x4 (/tmp/perf-41.map)\n" for line, *_ in LINES)
    (tmp_path / "perf.txt").write_text(f"app 41/41 [001] 50.100000: 10101010 cpu-clock:pppH:\n{frames}\n")
    hearth("report", tmp_path / "perf.txt", "-o", tmp_path / "saved.pb.gz")
    for path in (tmp_path / "perf.txt", tmp_path / "saved.pb.gz"):
        assert frame_types(path) == {name: type_ for _, name, type_, _ in LINES}
        assert kinds(path) == {name: kind for _, name, _, kind in LINES}
    assert hearth("report", path, "--annotate").stdout == (
        "app;trace_17_[j];Interpreter_[j];shop.Cart.add_[j];Shop.Cart::Add_[j];Builtin:JSEntry_[j];"
        "render_[j];route;py::Cart.add 1\n")


def test_a_recording_that_names_no_runtimes(tmp_path):
    expected = {
        Frame("py::Cart.add", kind=4, file="/srv/cart.py"): "cpython",
        Frame("route", kind=4, file="node:http"): "v8js",
        Frame("render", kind=5, file="/srv/app.js"): "v8js",
        Frame("Shop.Cart::Add", kind=5, signature="(int32)", module="Shop"): "dotnet",
        Frame("shop.Cart.add", kind=4, signature="()", file="Cart.kt"): "jvm",
        Frame("shop.Cart.sum", kind=3): "jvm",
        Frame("main.serve", file="/src/main.go"): "go",
        Frame("JS::Call", kind=1): "native",
        Frame("vfs_read", kind=2): "kernel",
        Frame("[read]", kind=6): None,
    }
    path = write_recording(tmp_path / "old.pb.gz", [cpu(list(expected), 1)], [(time.time() - 20, 10)])
    assert frame_types(path) == {frame.name: type_ for frame, type_ in expected.items()}


def test_tags_in_folded_text_count_for_more_than_its_suffixes(tmp_path):
    (tmp_path / "in.folded").write_text("py::main:/a.py_[j];LazyCompile:*f a.js:1_[j];a/B.run_[j] 1\n")
    assert list(kinds(tmp_path / "in.folded").items()) == [
        ("a/B.run", "Java"), ("LazyCompile:*f a.js:1", "JavaScript"), ("py::main:/a.py", "Python")]
