"""The Rubies that tests can run: Debian's, and those from scripts/setup.d/runtimes; and a server."""

import dataclasses
import pathlib
import platform
import re

import pytest

from . import workloads
from .environment import CACHE, GUEST
from .processes import Process, free_port, run, wait_for_port, wait_until

VERSIONS = ("3.1", "3.2", "3.3", "3.4", "4.0")
SCENES = workloads.SOURCES / "ruby/scenes.rb"
# Folded text does not say whose a frame is. The last two are methods of the scenes that have no class.
RUBY = re.compile(r"\w#\D|^<(main|top |class:|module:|internal:)|^(block|rescue) |^[A-Z][\w:]*\.\w|"
                  r"^(nameless|own)$")
MISSING = re.compile(r" frames missing\]$")


@dataclasses.dataclass(frozen=True)
class Ruby:
    path: pathlib.Path
    flags: tuple = ()

    def scene(self, name, *arguments):
        return [self.path, "--disable-gems", *self.flags, SCENES, name, *arguments]

    def library(self):
        return pathlib.Path(run(self.path, "--disable-gems", "-e",
                                "print File.read('/proc/self/maps')[%r{/\\S*/libruby\\S*}]").stdout)


SYSTEM = Ruby(pathlib.Path("/usr/bin/ruby"))
# 3.1 fills all of that memory at the start.
SYSTEM_YJIT = ("--yjit", "--yjit-exec-mem-size=16")


def installed(folder, *flags):
    """One that scripts/setup.d/runtimes installs. Without it, the test is skipped."""
    path = CACHE / folder / "bin/ruby"
    if not path.exists():
        pytest.skip(f"{folder} is not installed: run scripts/setup --full")
    return Ruby(path, flags)


def every(versions=VERSIONS, jitted=(), system=True):
    """pytest parameters: the system's Ruby, the others in the full tier, and a skip for a missing one.

    The versions in `jitted` run with YJIT, and then so does the system's."""
    parameters = [pytest.param(SYSTEM, id="system")] if system else []
    if system and jitted:
        mark = pytest.mark.skipif(platform.machine() != "x86_64", reason="Ruby 3.1 has YJIT only on x86-64")
        parameters.append(pytest.param(Ruby(SYSTEM.path, SYSTEM_YJIT), marks=mark, id="system-yjit"))
    for version, flags in [*((each, ()) for each in versions), *((each, ("--yjit",)) for each in jitted)]:
        path, marks = CACHE / f"ruby-{version}/bin/ruby", [pytest.mark.full]
        if not path.exists():
            reason = f"Ruby {version} is not installed: run scripts/setup --full"
            marks.append(pytest.mark.skip(reason=reason))
        if not GUEST:
            parameters.append(pytest.param(Ruby(path, flags), marks=marks, id=version + "-yjit" * len(flags)))
    return parameters


def judge(stacks):
    """The share of the stacks that were taken that is whole, and the share of Ruby's frames that is named."""
    stacks = stacks.without("[lost]")
    named, unnamed = (sum(value * sum(map(bool, map(test, stack))) for stack, value in stacks.items())
                      for test in (RUBY.search, "[unknown]".__eq__))
    return stacks.whole().without(MISSING).total() / stacks.total(), named / (named + unnamed)


class Puma(Process):
    """A small Sinatra site under Debian's Puma, with two workers, on loopback."""

    def __init__(self, *flags):
        self.port = free_port()
        super().__init__(SYSTEM.path, *flags, "/usr/bin/puma", "--bind", f"tcp://127.0.0.1:{self.port}",
                         "--workers", 2, "--threads", "3:3", "--environment", "production",
                         workloads.SOURCES / "ruby/shop.ru")

    def __enter__(self):
        try:
            wait_for_port(self.port, self)
            wait_until(lambda: self.stdout.count("booted in") == 2, "both workers")
        except BaseException:
            self.kill()
            raise
        return self

    def workers(self):
        return [int(pid) for pid in re.findall(r"\(PID: (\d+)\) booted", self.stdout)]

    def load(self, seconds):
        report = run("wrk", "-t1", "-c4", f"-d{seconds}s", f"http://127.0.0.1:{self.port}/orders/7").stdout
        assert "Requests/sec" in report and "Non-2xx" not in report, report
