"""Other tools' real files, from the folder that HEARTH_CORPUS names, each against an independent answer."""

import gzip
import json
import re

import pytest
from harness import hearth, run
from importing import fold, methods, refusal, total

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


def files(corpus, pattern):
    found = sorted(path for path in corpus.glob(pattern) if path.is_file() and path.parent.name != "results")
    assert found, f"the corpus has no {pattern}"
    return found


def text_of(path):
    data = path.read_bytes()
    data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n")


def test_folded_totals_are_those_of_flamegraph_pl(corpus):
    for path in files(corpus, "folded/*"):
        # The script would count a comment that ends in a number.
        svg = run("perl", FLAMEGRAPH, input=re.sub(r"(?m)^# .*", "", text_of(path))).stdout
        expected = float(re.search(r"<title>all \(([\d,]+)", svg).group(1).replace(",", ""))
        assert total(path) == pytest.approx(expected, abs=0.5), path


def test_collapse_prints_the_known_bytes(corpus):
    results = sorted(corpus.glob("perf-script/*/results/*-collapsed-*.txt"))
    assert results
    for result in results:
        name, _, flag = result.stem.rpartition("-collapsed-")
        output = hearth("collapse", f"--{flag}", result.parents[1] / f"{name}.txt").stdout
        assert output.encode(errors="surrogateescape") == result.read_bytes(), result


def test_perf_script_gives_every_sample(corpus):
    header = re.compile(r"^[^#\t].*?\d(?::\s+(\d+)|:|)\s+([a-z]\S*):(?: |$)", re.MULTILINE)
    for path in files(corpus, "perf-script/*/*"):
        samples = header.findall(text_of(path))
        assert samples, path
        for event in {event for _, event in samples}:
            weights = [1 if "-clock" in event else int(period or 1)
                       for period, name in samples if name == event]
            assert total(path, "-e", event) == sum(weights), (path, event)


def test_hprof_gives_its_stated_total_and_its_first_row(corpus):
    for path in files(corpus, "hprof/*"):
        table = re.search(r"^CPU (SAMPLES|TIME).* = (\d+)\).*\n.*\n *1 +\S+ +\S+ +(\d+) \d+ (\S+)",
                          text_of(path), re.M)
        assert total(path) == pytest.approx(int(table[2]) * (1000 if table[1] == "TIME" else 1),
                                            rel=0.001), path
        counts = fold(path, "--measure", "count", "--lines", "--threads")
        assert any(table[4] in stack.split(";")[-1] and count >= int(table[3])
                   for stack, count in counts.items())


def test_jfr_gives_the_counts_in_the_readme(corpus):
    notes = dict(re.findall(r"^\| (jfr/\S+) \|.*\| (.*) \|$", (corpus / "README.md").read_text(),
                            re.MULTILINE))
    for path in files(corpus, "jfr/*"):
        note = notes[f"jfr/{path.name}"].replace("no execution", "0 execution")
        count = int("".join(re.search(r"ExecutionSample=(\d+)|(\d+) execution samples", note).groups("")))
        if count:
            assert total(path, "-e", "cpu") == count, path
        else:
            assert re.search("no samples|cpu", hearth("report", path, "-e", "cpu", status=None).stderr), path
            assert not hearth("report", path, "-e", "cpu", status=None).stdout, path
        if native := re.search(r"NativeMethodSample=(\d+)", note):
            assert total(path, "-e", "native") == int(native[1])
        if frame := re.search(r"ending in (\S+) line (\d+)", note):
            assert any(stack.endswith(f"{frame[1]}:{frame[2]}") for stack in fold(path, "--lines"))


def test_batched_wall_samples_are_those_of_jfr_print(corpus, tmp_path):
    path = tmp_path / "wall.jfr"
    path.write_bytes(gzip.decompress((corpus / "jfr" / "asprof-wall-batched.jfr.gz").read_bytes()))
    printed = run("jfr", "print", "--json", "--stack-depth", 1, "--events", "WallClockSample", path).stdout
    expected = sum(event["values"]["samples"] for event in json.loads(printed)["recording"]["events"])
    assert total(path, "-e", "wall", "--measure", "count") == expected


def test_pprof_gives_the_stacks_of_go_tool_pprof(corpus, tmp_path):
    for path in files(corpus, "pprof/*"):
        raw = run("go", "tool", "pprof", "-raw", "-symbolize=none", path, env={"HOME": tmp_path}).stdout
        samples, locations = re.search(r"Samples:\n.*?\n(.*)Locations\n(.*)Mappings", raw, re.DOTALL).groups()
        depths = {entry.split(":")[0].strip(): len(entry.strip().split("\n"))
                  for entry in re.split(r"\n(?= *\d+: 0x)", locations)}
        rows = [(int(values.split()[0]), sum(depths[key] for key in keys.split()))
                for values, keys in re.findall(r"^ +([-\d ]+): ([\d ]*)$", samples, re.MULTILINE)]
        stacks = fold(path, "--measure", "count")
        if not depths.keys() - {""}:
            # pprof drops samples that have no location, as the one in this file has not.
            assert (path.name, stacks) == ("non-packed-repeated.pprof", {"[unknown]": 1})
            continue
        assert sum(stacks.values()) == sum(count for count, _ in rows), path
        assert (sum(count * len(stack.split(";")) for stack, count in stacks.items())
                == sum(count * max(depth, 1) for count, depth in rows)), path


def test_a_thread_dump_gives_one_sample_for_each_thread_with_a_java_stack(corpus):
    for path in files(corpus, "thread-dumps/*"):
        text = text_of(path).partition("Found one Java-level deadlock")[0]
        threads = {part.split("\n")[0]: len(re.findall(r"^(?:4XESTACKTRACE)?\s+at ", part, re.MULTILINE))
                   for part in re.split(r'^(?:3XMTHREADINFO +)?"', text, flags=re.MULTILINE)[1:]}
        depths = [len(stack.split(";")) for stack, count in fold(path).items() for _ in range(int(count))]
        assert sorted(depths) == sorted(filter(None, threads.values())), path


def test_xtrace_of_two_requests(corpus):
    path = corpus / "xtrace" / "two-requests.txt"
    rows = methods(path)
    request = rows["com.ibm.ws.webcontainer.WebContainer.handleRequest"]
    servlet = rows["com.ibm.BaseServlet.service"]
    assert (request["count"], request["total_ms"], request["max_ms"]) == (2, 61049.465, 60007.331)
    assert (servlet["count"], servlet["total_ms"], servlet["max_ms"]) == (2, 61016.383, 60005.429)
    assert "99.9% in com.ibm.BaseServlet.service" in hearth("report", path, "--format", "methods").stdout


def test_xtrace_accounts_for_every_entry(corpus):
    for path in files(corpus, "xtrace/*"):
        entries = len(re.findall(r" mt\.[0-5] ", text_of(path)))
        if entries:
            assert sum(row["count"] + row["entries_without_exit"]
                       for row in methods(path).values()) == entries
        else:
            assert "no method entries" in refusal(path)
