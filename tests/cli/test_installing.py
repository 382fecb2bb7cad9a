"""`make install`, the man page and the completions, against the program's own help."""

import re
import shutil

import pytest
from harness import ROOT, hearth, run


def commands():
    return re.findall(r"^  ([a-z]+)  ", hearth("--help").stdout, re.MULTILINE)


def options_of(command):
    return {"--help", *re.findall(r"^  (?:-\w, )?(--[\w-]+)", hearth(command, "--help").stdout, re.MULTILINE)}


def make(target, root, *settings):
    """It installs the program under test as it is, without building."""
    places = f"DESTDIR={root}", f"SHARE={root}.share"
    run("make", "-s", "-C", ROOT, "-o", "build/hearth", target, *places, *settings)


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("install") / "root"
    make("install", root, "PREFIX=/opt/hearth")
    return root / "opt/hearth"


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def test_the_version_and_an_example_for_every_command():
    assert re.fullmatch(r"hearth \d+\.\d+\.\d+\n", hearth("--version").stdout)
    assert {"report", "time", "bundle", "doctor"} <= set(commands())
    for command in commands():
        assert re.search(rf"^Examples?:\n.*hearth {command}\b", hearth(command, "--help").stdout, re.M | re.S)


def test_help_on_a_command_begins_with_its_own_options():
    text = hearth("help", "record").stdout
    assert text == hearth("record", "--help").stdout
    assert text.index("--pid") < text.index("\nOptions:\n  -e, --event") < text.index("--output")


@pytest.mark.parametrize("line, advice", [
    ("recrod", "the commands are record, report"),
    ("record ls -l", "unknown option -l; put -- before a command"),
    ("record -d 1s --duratoin 1s", "unknown option --duratoin; see 'hearth record --help'"),
    ("doctor 1234", "see 'hearth doctor --help'"),
])
def test_a_wrong_call_names_its_mend(line, advice):
    assert advice in hearth(*line.split(), status=2).stderr


def test_all_goes_under_the_prefix_and_the_unit_follows_it(prefix):
    assert all(name.startswith("opt/hearth/") for name in files_under(prefix.parents[1]))
    assert run(prefix / "bin/hearth", "--version").stdout == hearth("--version").stdout
    unit = (prefix / "lib/systemd/system/hearth-agent.service").read_text()
    assert "ExecStart=/opt/hearth/bin/hearth agent --config /opt/hearth/etc/hearth/agent.conf" in unit
    assert (prefix / "etc/hearth/agent.conf").exists()
    assert "Redistributions in binary form" in (prefix / "share/doc/hearth/NOTICE").read_text()


def test_the_installed_readme_has_all_that_it_links_to(prefix):
    manual = prefix / "share/doc/hearth"
    links = re.findall(r"\]\(([^)#]+)", (manual / "README.md").read_text())
    assert links and [link for link in links if not (manual / link).is_file()] == []


def test_an_edited_config_survives_installing_again_and_uninstalling(tmp_path):
    root = tmp_path / "root"
    config = root / "etc/hearth/agent.conf"
    config.parent.mkdir(parents=True)
    config.write_text("frequency = 7\n")
    make("install", root)
    assert (root / "usr/local/bin/hearth").exists()
    make("uninstall", root)
    assert files_under(root) == {"etc/hearth/agent.conf"} and config.read_text() == "frequency = 7\n"


def test_the_man_page_has_every_command_and_option(prefix):
    source = prefix / "share/man/man1/hearth.1"
    page = run(need("man"), "--warnings", "-l", source, env={"MANWIDTH": 200, "LC_ALL": "C"})
    assert page.stderr == ""
    sections = dict(re.findall(r"^   hearth (\w+) (.*?)(?=^ {0,3}\S)", page.stdout, re.M | re.S))
    assert list(sections) == commands()
    for command, text in sections.items():
        assert set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", text, re.M)) == options_of(command) - {"--help"}
    assert "sudo hearth doctor -p 1234" in sections["doctor"]


def complete_in_bash(prefix, line):
    script = ('source "$1"; read -ra COMP_WORDS <<<"$2"; [[ $2 == *" " ]] && COMP_WORDS+=(""); '
              'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _hearth; printf "%s\\n" "${COMPREPLY[@]}"')
    file = prefix / "share/bash-completion/completions/hearth"
    return run("bash", "-c", script, "-", file, line).stdout.split()


def complete_in_fish(prefix, line):
    script = "source $argv[1]; complete -C $argv[2]"
    file = prefix / "share/fish/vendor_completions.d/hearth.fish"
    home = {"HOME": prefix.parents[2]}
    output = run(need("fish"), "--no-config", "-c", script, file, line, env=home).stdout
    return [row.split("\t")[0].rstrip("=") for row in output.splitlines()]


def complete_in_zsh(prefix, line):
    """Types the line and a tab into a real shell, whose compadd tells what matches."""
    setup = (f"fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit; compinit -uD; "
             'compadd() { (( ${@[(I)-[OAD]]} )) && { builtin compadd "$@"; return }; local -a found; '
             'builtin compadd -O found "$@"; print -l -- "" MATCH:$^found; builtin compadd "$@" }; '
             'finish() { zle complete-word; print DO"NE" }; zle -N finish; bindkey "^I" finish; '
             'print REA"DY"')
    script = ('zmodload zsh/zpty; zpty shell zsh -fi; zpty -w shell $1; zpty -r shell text "*READY*"; '
              'zpty -wn shell "$2"$\'\\t\'; zpty -r shell text "*DONE*"; print -r -- $text; zpty -d shell')
    return re.findall(r"MATCH:([\w-]+)", run(need("zsh"), "-fc", script, "-", setup, line).stdout)


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completion(prefix, complete):
    assert set(complete(prefix, "hearth ")) >= set(commands())
    for command in commands():
        assert set(complete(prefix, f"hearth {command} --")) == options_of(command)
    assert set(complete(prefix, "hearth report --format f")) == {"folded"}
    assert set(complete(prefix, "hearth report --measure ")) == {"count", "time", "bytes"}
    assert set(complete(prefix, "hearth bundle -e off")) == {"offcpu"}
