"""`hearth top`, in tmux and in a pipe."""

import json
import re
import shlex

import pytest

from harness import HEARTH, hearth, parse_folded, run, wait_until, workloads

HOSTILE = r"odd\x1b]2;retitled\x07"


@pytest.fixture
def program():
    return workloads.build("views/hot.c", "-O0")


class Terminal:
    """A private tmux server with one shell."""

    def __init__(self, directory):
        self.directory = directory
        self.tmux("new-session", "-d", "-x", 100, "-y", 24, "-c", directory, "env", "PS1=prompt>", "sh")

    def tmux(self, *arguments):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.directory / "tmux", *arguments).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def run(self, command):
        """Typed ahead, a command would be echoed before its prompt, and its output would follow that."""
        self.wait_for(r"^prompt>\s*\Z")
        self.press(command, "Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.screen(), re.MULTILINE), pattern)
        except AssertionError as error:
            raise AssertionError(self.screen()) from error


@pytest.fixture
def terminal(public_path):
    started = Terminal(public_path)
    yield started
    started.tmux("kill-server")


def start_top(terminal, *arguments):
    terminal.run(shlex.join(map(str, [HEARTH, "top", *arguments])) + '; echo "status $?"')


def test_every_key(terminal, spawn, program):
    target = spawn(program)
    start_top(terminal, "-p", target.pid, "-e", "cpu,offcpu", "-F", 499, "-i", "200ms", "--history", "1m")
    terminal.wait_for(r"^cpu: [3-9]\d\d samples|^cpu: \d+,\d+ samples")
    terminal.press("p")
    terminal.wait_for(r"^\[paused\]")
    total = int(terminal.wait_for(r"^cpu: ([\d,]+) samples")[1].replace(",", ""))
    hot = int(terminal.wait_for(r"NAME\n +[\d.]+% +([\d,]+) .* hot$")[1].replace(",", ""))
    terminal.wait_for(re.escape(HOSTILE))
    assert "retitled" not in terminal.tmux("display", "-p", "#{pane_title}")

    terminal.press("Enter")
    terminal.wait_for(r"^Callers of hot\n.*CALLER\n.* outer$")
    terminal.press("Enter")
    terminal.wait_for(r"^Callers of outer\n.*CALLER\n.* main$")
    terminal.press("Left", "Left", "Down", "c")
    terminal.wait_for("^Callers of " + re.escape(HOSTILE))
    terminal.press("Left", "s")
    widest = terminal.wait_for(r"^Frames by total\n.*\n +\d\.\d% +\d+ +[\d.]+% +([\d,]+) ")[1]
    terminal.press("j")
    terminal.wait_for(r"^Java methods and script functions by total\n.*NAME\n\n")
    terminal.press("j", "e")
    terminal.wait_for(r"^offcpu: [\d.]+ m?s(.|\n)*schedule")

    terminal.press("e", "w")
    saved = terminal.directory / terminal.wait_for(r"^Saved (\S+)")[1]
    stacks = parse_folded(hearth("report", saved).stdout)
    assert (stacks.total(), stacks.ending("hot").total()) == (total, hot)
    assert widest == f"{max(stacks.under(frame).total() for frame in stacks.frames()):,}"
    terminal.wait_for(f"^cpu: {total:,} samples")

    terminal.press("p")
    terminal.wait_for(rf"^cpu: (?!{total:,} )")
    terminal.tmux("resize-window", "-x", 60, "-y", 10)
    terminal.wait_for(r"\A(.*\n){9}e event")
    terminal.press("q")
    terminal.wait_for(r"^status 0")


def test_the_terminal_comes_back_when_the_target_exits(terminal, spawn, program):
    target = spawn(program)
    start_top(terminal, "-p", target.pid, "-i", "100ms")
    terminal.wait_for(r" hot$")
    target.kill()
    terminal.wait_for(r"^status 0")
    terminal.run("stty -a | grep -o -- '-\\?icanon'")
    terminal.wait_for(r"^icanon$")


def test_a_pipe_gets_a_table_for_each_interval(program):
    output = hearth("top", "-i", "500ms", "-d", "1.5s", "-F", 499, "--", program).stdout
    assert 2 <= len(re.findall(r"^--- .*\ncpu: [\d,]+ samples.*\n *SELF%", output, re.MULTILINE)) <= 3
    assert " hot\n" in output and HOSTILE in output and "\x1b" not in output


def test_json(spawn, program):
    result = hearth("top", "-p", spawn(program).pid, "-i", "1m", "-d", "2s", "-F", 999, "--json")
    by_name = {row["name"]: row for row in json.loads(result.stdout)}
    assert by_name["outer"]["total"] >= by_name["hot"]["self"] > by_name[HOSTILE]["self"] > 0


def test_a_bad_interval_is_refused(program):
    assert "at least 100ms" in hearth("top", "-i", "1ms", "--", program, status=2).stderr


@pytest.mark.guest_only("6.12")
def test_with_no_target_it_shows_the_machine(spawn, program):
    spawn(program)
    result = hearth("top", "-i", "1m", "-d", "3s", "--json", timeout=300)
    assert {row["name"]: row for row in json.loads(result.stdout)}["hot"]["self"] > 0
