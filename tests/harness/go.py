"""The versions of Go that the tests cover, and what a Go program says of its own goroutines."""

import collections
import re

import pytest

from . import workloads
from .environment import CACHE, GUEST
from .processes import free_port, wait_for_port, wait_until

OTHER_VERSIONS = () if GUEST else ("go-1.20", "go-1.22", "go-1.26")
# The system's keeps labels in a map, and the newest in a slice.
NEWEST = "go-1.26"
STRIPPED = "-ldflags=-s -w"

Goroutine = collections.namedtuple("Goroutine", "status frames")


def versions(names=OTHER_VERSIONS):
    """Parameters for `compiler`: the system's Go, and these in the full tier."""
    return [pytest.param(None, id="system"), *(pytest.param(name, marks=pytest.mark.full) for name in names)]


def build(source, compiler=None, *flags):
    if compiler and not GUEST and not (CACHE / compiler).exists():
        pytest.skip(f"{compiler} is not installed; scripts/setup --full does that")
    return workloads.build(source, *flags, compiler=compiler)


def scenes(compiler=None, *flags):
    return build("go/scenes.go", compiler, *(flags or [STRIPPED]))


def start_scene(spawn, program, *scene, prefix=()):
    """With this setting a panic leaves out no frame."""
    return spawn(*prefix, program, *scene, env={"GOTRACEBACK": "system"}).wait_for("ready")


def _own_goroutines(dump):
    """Those that a scene started, with frames as `name:line`, outermost first. The first made the dump."""
    found = []
    for status, body in re.findall(r"^goroutine \d+ .*?\[([^],]*).*\n((?:.+\n)+)", dump, re.M):
        calls = re.findall(r"^(\S+)\(.*\)\n\t\S+:(\d+)", body, re.M)
        frames = [f"{'runtime.gopanic' if name == 'panic' else name}:{line}" for name, line in calls]
        found.append(Goroutine(status, tuple(reversed(frames))))
    return [each for each in found[1:] if any(frame.startswith("main.") for frame in each.frames)]


def wait_until_at_rest(process):
    def is_at_rest():
        before = len(process.stdout)
        process.send()
        wait_until(lambda: process.stdout[before:].endswith("dumped\n"), "the dump")
        return not re.findall(r"^goroutine \d+ \[runn", process.stdout[before:], re.M)[1:]

    wait_until(is_at_rest, "the goroutines to stop")


def end_with_dump(process):
    process.wait(input="panic\n")
    return _own_goroutines(process.stderr)


def start_prometheus(spawn, folder):
    """A real Go server with nothing to scrape, and its port."""
    port = free_port()
    (folder / "config.yml").write_text("")
    server = spawn("prometheus", "--config.file=config.yml", "--storage.tsdb.path=data",
                   f"--web.listen-address=127.0.0.1:{port}", cwd=folder)
    wait_for_port(port, server)
    server.wait_for("Server is ready")
    return server, port
