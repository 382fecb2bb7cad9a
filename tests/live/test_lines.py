"""Time by line, against programs whose hot line is marked in their source."""

import json
import re
import sys

import pytest

from harness import assert_near, record, wait_until, workloads
from harness.agents import Agent, Worker
from harness.truth import RATE_HZ

FOLDER = workloads.SOURCES / "lines"
CPU_MS = 600


def java(*flags):
    return [*workloads.java("lines/Ledger.java", *flags)[:-1], "shop.Ledger"]


PROGRAMS = {
    "C": (lambda: [workloads.build("lines/ledger.c")], "ledger.c", "main"),
    "Java": (lambda: java("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"), "Ledger.java",
             "shop.Ledger.main"),
    "interpreted Java": (lambda: java("-Xint"), "Ledger.java", "shop.Ledger.main"),
    "Python": (lambda: [sys.executable, FOLDER / "ledger.py"], "ledger.py", "py::main"),
}


@pytest.mark.parametrize("language", PROGRAMS)
def test_the_marked_lines_have_the_time(language):
    command, file, main = PROGRAMS[language]
    recording = record("-F", RATE_HZ, "-e", "cpu,offcpu", "--", *command(), CPU_MS)
    source = (FOLDER / file).read_text().splitlines()

    def marked(*options):
        rows = json.loads(recording.report("--format", "source", "--json", "--source", FOLDER, *options))
        rows = [row for row in rows if "text" in row]
        assert all(row["found"] == file and row["text"] == source[row["line"] - 1] for row in rows)
        return {mark[1]: row for row in rows if (mark := re.search(r" (HOT|WARM|ASLEEP)\b", row["text"]))}

    cpu = marked("--include", "settle")
    hot, warm = cpu["HOT"], cpu["WARM"]
    assert list(cpu)[0] == "HOT" and hot["name"].endswith("settle")
    # About 600 samples, which scatter as a binomial does: the limit is eight standard deviations.
    assert_near(hot["total"] / (hot["total"] + warm["total"]), 0.9, abs=0.1)
    assert marked("-e", "offcpu", "--function", main)["ASLEEP"]["total"] >= 25_000


def test_the_agent_gives_its_page_the_text_of_its_own_folder(store, tmp_path):
    with (Worker() as worker,
          Agent(store, "-p", worker.pid, "-F", RATE_HZ, "--source", workloads.SOURCES / "agent") as agent):
        def files_with_text():
            worker.do("spin", 20)
            agent.settle()
            files = json.loads(agent.text("/graph"))["selection"]["files"]
            return [file for file in files if "text" in file and file["found"].endswith(".c")]

        [file] = wait_until(files_with_text, "a sample in the worker's own file")
        source = (workloads.SOURCES / "agent" / file["found"]).read_text().splitlines()
        assert file["text"] and all(text == source[int(line) - 1] for line, text in file["text"].items())
        assert agent.get(f"/graph?source={tmp_path}").status == 400
