"""The Nodes that tests can run: the system's, and those that scripts/setup.d/runtimes installed."""

import dataclasses
import pathlib
import re
import shutil

import pytest

from . import workloads
from .environment import CACHE, GUEST
from .processes import Process, run, wait_until

VERSIONS = (18, 22, 24)
SCENES = workloads.SOURCES / "node/scenes.cjs"


@dataclasses.dataclass(frozen=True)
class Node:
    path: pathlib.Path

    def scene(self, name, *arguments, flags=()):
        return [self.path, *flags, SCENES, name, *arguments]


SYSTEM = Node(pathlib.Path(shutil.which("node") or "/usr/bin/node"))


def addon():
    """The environment that the scenes with C in them need."""
    return {"ADDON": workloads.build("node/addon.c", "-shared", "-fPIC", "-fno-optimize-sibling-calls",
                                     name="addon.node")}


def installed(name):
    """Something that scripts/setup --full installs. Without it, the test is skipped."""
    if not (CACHE / name).exists():
        pytest.skip(f"{name} is not installed: run scripts/setup --full")
    return CACHE / name


def every(versions=VERSIONS, system=True):
    """pytest parameters: the system's Node, the others in the full tier, and a skip for a missing one."""
    parameters = [pytest.param(SYSTEM, id="system")] if system else []
    for version in () if GUEST else versions:
        path, marks = CACHE / f"node-{version}/bin/node", [pytest.mark.full]
        if not path.exists():
            reason = f"Node {version} is not installed: run scripts/setup --full"
            marks.append(pytest.mark.skip(reason=reason))
        parameters.append(pytest.param(Node(path), marks=marks, id=str(version)))
    return parameters


class Express(Process):
    """A small shop with two workers, on loopback."""

    def __init__(self, node):
        super().__init__(node.path, workloads.SOURCES / "node/shop/server.cjs",
                         env={"NODE_PATH": installed("express/node_modules")})

    def load(self, seconds):
        wait_until(lambda: self.stdout.count("listening on") == 2, "both workers")
        url = f"http://127.0.0.1:{re.search(r'[0-9]+', self.stdout)[0]}/shops/7/orders?least=100"
        report = run("wrk", "-t1", "-c4", f"-d{seconds}s", url).stdout
        assert "Requests/sec" in report and "Non-2xx" not in report, report
