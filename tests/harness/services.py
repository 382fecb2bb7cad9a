"""The services of tests/workloads/explain under load, shielded from whatever else the machine runs."""

import contextlib
import os
import pathlib
import signal

from . import workloads
from .cgroups import Cgroup
from .processes import Process, run, wait_until

PYTHON = ("/usr/bin/python3", "-BS")
POSTGRES = pathlib.Path("/usr/lib/postgresql/15/bin")
AS_NOBODY = ("setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups")
# The first compiler is enough, and is done sooner.
JVM_FLAGS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
SMALL_HEAP, AMPLE_HEAP = ("-Xms64m", "-Xmx64m", "-Xmn8m"), ("-Xms1g", "-Xmx1g", "-XX:TLABSize=16k")


def command(language, scene):
    if language == "java":
        return workloads.java("explain/Bank.java", *JVM_FLAGS, *(SMALL_HEAP if scene == "gc" else AMPLE_HEAP))
    if language == "python":
        return [*PYTHON, workloads.SOURCES / "explain/library.py"]
    return [workloads.build({"c": "explain/store.c", "go": "explain/tickets.go"}[language])]


def first_line(process):
    return process.wait_for("\n").stdout.splitlines()[0]


class Site(contextlib.ExitStack):
    """A `cgroup` for a service, and one `outside` it for its clients and hearth.

    The first outweighs the second, and the second all other work.
    """

    def __init__(self, directory):
        super().__init__()
        self.directory = directory

    def __enter__(self):
        self.cgroup, self.outside = (self.enter_context(Cgroup("cpu")) for _ in range(2))
        self.cgroup.set_cpu_weight(10000)
        self.outside.set_cpu_weight(1000)
        return self

    def limit_disk(self, pid, per_second):
        """Allows so many reads, and as many writes, as a cloud's volume does. Any disk is then slow."""
        number = os.stat(self.directory).st_dev
        device = pathlib.Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
        disk = ((device.parent if (device / "partition").exists() else device) / "dev").read_text().strip()
        if (self.cgroup.path / "io.max").exists():
            (self.cgroup.path / "io.max").write_text(f"{disk} riops={per_second} wiops={per_second}")
            return
        group = self.enter_context(Cgroup("blkio", version=1))
        for direction in ("read", "write"):
            (group.path / f"blkio.throttle.{direction}_iops_device").write_text(f"{disk} {per_second}")
        group.add(pid)

    def start(self, *argv, cgroup):
        return self.enter_context(Process(*argv, cgroup=cgroup, cwd=self.directory))


class WebService(Site):
    def serve(self, language, scene, clients, think_ms):
        world = self.start(*PYTHON, workloads.SOURCES / "explain/clients.py", cgroup=self.outside)
        self.process = self.start(*command(language, scene), scene, first_line(world), cgroup=self.cgroup)
        world.send(f"{first_line(self.process)} {clients} {think_ms}")
        world.wait_for("served")

    def add_idle_threads(self, count):
        self.process.send(count)
        self.process.wait_for("added")

    def add_neighbour(self):
        """Confines the service to one CPU, which it shares with a spinner of five times its weight."""
        neighbour = self.enter_context(Cgroup("cpu"))
        neighbour.set_cpu_weight(10000)
        self.cgroup.set_cpu_weight(2000)
        spinner = self.start("sh", "-c", "while :; do :; done", cgroup=neighbour)
        for pid in (self.process.pid, spinner.pid):
            run("taskset", "-apc", max(os.sched_getaffinity(0)), pid)


class Postgres(Site):
    def serve(self):
        run(*AS_NOBODY, POSTGRES / "initdb", "-NU", "shop", "-A", "trust", "--no-locale", "data",
            cwd=self.directory, cgroup=self.outside)
        server = self.start(*AS_NOBODY, POSTGRES / "postgres", "-D", "data", "-k", self.directory,
                            "-h", "", "-F", "-N", 400, cgroup=self.cgroup)
        self.callback(server.stop, signal.SIGQUIT)
        server.wait_for("ready to accept connections")
        self.process = server
        self.address = ("-h", self.directory, "-U", "shop", "postgres")

    def query(self, sql):
        return run(POSTGRES / "psql", "-XAtc", sql, *self.address, cgroup=self.outside).stdout.strip()

    def repeat(self, name, script, clients):
        (self.directory / name).write_text(script)
        self.start(POSTGRES / "pgbench", "-nT", 600, "-c", clients, "-f", name, *self.address,
                   cgroup=self.outside)

    def contend_for_a_row(self):
        self.query("create table stock as select 1 as n")
        update = "update stock set n = n + 1;\n"
        self.repeat("slow.sql", f"begin;\n{update}select pg_sleep(0.2);\ncommit;\n", 1)
        self.repeat("quick.sql", f"{update}\\sleep 20 ms\n", 4)
        wait_until(lambda: self.query("select 1 from pg_locks where not granted"), "a wait for the row")

    def add_idle_threads(self, count):
        self.repeat("idle.sql", "select 'idle';\n\\sleep 600 s\n", count)
        idle = "select count(*) from pg_stat_activity where query = 'select ''idle'';'"
        wait_until(lambda: self.query(idle) == str(count), "the idle sessions")
