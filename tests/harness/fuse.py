"""A file system that stops answering when it is told to."""

import sys

from . import workloads
from .environment import patience
from .processes import Process


class FuseServer(Process):
    """Serves a folder at `path`. Its end releases all who wait for it, and it ends by itself in time."""

    def __init__(self, folder, path):
        self.path, self._orders = path, 0
        super().__init__(sys.executable, workloads.SOURCES / "native/hanging_fuse.py", folder, path,
                         int(patience(90)))

    def hang(self, requests, names="*"):
        self._orders += 1
        self.send(f"{requests} {names}")
        self.wait_for(f"obeyed {self._orders}\n")

    def answer(self):
        self.hang("none")
