"""A running `hearth agent` or `hearth serve`, and a workload that does known amounts of work on request."""

import collections
import contextlib
import gzip
import os
import re
import select
import signal
import sqlite3
import urllib.error
import urllib.request

from . import protoc, workloads
from .environment import HEARTH, patience
from .folded import parse_folded
from .processes import Process, companions, run, wait_until
from .recording import hearth

Answer = collections.namedtuple("Answer", "status headers body")


def query(store, *arguments):
    """The Stacks that `hearth query` gives."""
    return parse_folded(hearth("query", "--store", store, "--format", "folded", *arguments).stdout)


@contextlib.contextmanager
def disk_filled(store):
    """Leaves no room beside the store. A reader keeps the agent from using its log's room again."""
    filler = store.parent / "filler"
    with contextlib.closing(sqlite3.connect(store / "hearth.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM state").fetchall()
        run("dd", "if=/dev/zero", f"of={filler}", "bs=4k", status=1)
        yield
        filler.unlink()


class _Listener(Process):
    url, headers, tls = None, {}, None

    def _wait_for_start(self, line):
        try:
            self.wait_for(line)
        except BaseException:
            self.kill()
            raise
        if address := re.search(r"listening on (\S+:(\d+))/", self.stderr):
            self.url, self.port = address[1], int(address[2])
        return self

    def get(self, path, headers=None, **options):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                             urllib.request.HTTPSHandler(context=self.tls))
        request = urllib.request.Request(self.url + path, headers={**self.headers, **(headers or {})},
                                         **options)
        try:
            response = opener.open(request, timeout=patience(60))
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Answer(response.status, response.headers, response.read())

    def text(self, path):
        answer = self.get(path)
        assert answer.status == 200, answer
        return answer.body.decode()


class Serve(_Listener):
    """`hearth serve` on loopback, for the length of a `with` block. Under root it has no capabilities."""

    def __init__(self, *arguments, port=0, **options):
        powerless = ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all"] if os.geteuid() == 0 else []
        super().__init__(*powerless, HEARTH, "serve", "--listen", f"127.0.0.1:{port}", *arguments, **options)

    def __enter__(self):
        return self._wait_for_start("/\n")


class Agent(_Listener):
    """Runs for the length of a `with` block, which is entered once it records. It listens on loopback.

    So that a busy machine changes no result, its ceiling is `lifted` unless the arguments set one.
    """

    def __init__(self, store, *arguments, interval="300ms", listen=True, lifted=True, prefix=(),
                 program=HEARTH, **options):
        self.store, self.headers = store, {}
        address = ["--listen", "127.0.0.1:0"] if listen else []
        ceiling = ["--max-cpu", 100] if lifted else []
        super().__init__(*prefix, program, "agent", "--store", store, "--interval", interval, *ceiling,
                         *address, *arguments, **options)

    def __enter__(self):
        return self._wait_for_start("hearth: recording ")

    def metrics(self):
        """Maps each series, spelled as in `hearth_samples_total{event="cpu"}`, to its value."""
        lines = (line.rsplit(" ", 1) for line in self.text("/metrics").splitlines() if line[0] != "#")
        return {name: float(value) for name, value in lines}

    def wait_for_metric(self, name, condition, timeout=60):
        wait_until(lambda: condition(self.metrics()[name]), f"a change of {name}", timeout)

    def settle(self):
        """Waits until all that happened before the call is in the store."""
        windows = self.metrics()["hearth_windows_total"]
        self.wait_for_metric("hearth_store_windows_total", lambda stored: stored >= windows + 2)

    def catch_up(self):
        """Waits until every destination is done with all that happened before the call.

        Not for an empty backlog: on a slow machine, short windows may come as fast as they go.
        """
        self.settle()
        stored = self.metrics()["hearth_store_windows_total"]

        def is_done():
            now = self.metrics()
            unsent = max(value for name, value in now.items() if name.startswith("hearth_push_unsent_"))
            return now["hearth_store_windows_total"] - unsent >= stored

        wait_until(is_done, "the backlog to be sent", 120)

    @contextlib.contextmanager
    def _ending(self):
        """The files of an agent that is killed are open until its companions have ended too."""
        names = ["hearth-closer", "hearth-deputy"] if self.running() else []
        endings = []
        for pid in [pid for name in names for pid in companions(self.pid, name)]:
            with contextlib.suppress(ProcessLookupError):
                endings.append(os.pidfd_open(pid))
        yield
        for ending in endings:
            select.select([ending], [], [], patience(60))
            os.close(ending)

    def stop(self, number=signal.SIGTERM, timeout=60):
        with self._ending() if number == signal.SIGKILL else contextlib.nullcontext():
            return super().stop(number, timeout)

    def kill(self):
        with self._ending():
            super().kill()

    def finish(self):
        self.stop()
        return self.check()

    def query(self, *arguments):
        return query(self.store, *arguments)

    def label_sets(self, pid, *keys):
        """The set of tuples of those labels' values on the stored samples of a process."""
        profile = protoc.decode("pprof.Profile", gzip.decompress(self.get(f"/pprof?where=pid={pid}").body))
        texts = [text.decode() for text in profile["text"]]
        sets = ({texts[label.key]: texts[label.text] for label in sample["label"]}
                for sample in profile["sample"])
        return {tuple(labels.get(key) for key in keys) for labels in sets}


def orders_program(name="orders"):
    return workloads.build("agent/orders.c", "-fno-optimize-sibling-calls", name=name)


class Worker(Process):
    """tests/workloads/agent/orders.c"""

    def __init__(self, name="orders", program=None, **options):
        self._orders = 0
        super().__init__(program or orders_program(name), **options)

    def __enter__(self):
        return self.wait_for("ready")

    def do(self, order, amount):
        """Waits until the order is carried out, and returns what the workload measured."""
        self._orders += 1
        self.send(f"{order} {amount}")
        self.wait_for(f"done {self._orders} ")
        return int(self.stdout.split()[-1])
