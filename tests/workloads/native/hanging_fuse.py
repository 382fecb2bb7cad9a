"""hanging_fuse.py FOLDER MOUNTPOINT SECONDS: serves the folder's files, read-only, for at most that long.

A line of input such as `open,read plugin.so` names the requests that get no answer from then on, and the
files, by a pattern. They are still taken from the kernel, after which not even SIGKILL ends the wait for
them. The line `none *` has them answered. It prints "obeyed N" after the Nth line, and "held" for a request.
With `slow` in place of requests, each is answered after 0.3 s; with `far`, reads past 1 MiB are not.
A file with "direct" in its name is opened for direct I/O.
"""

import ctypes
import errno
import fnmatch
import os
import select
import signal
import stat
import struct
import sys
import time

REQUESTS = {1: "lookup", 3: "getattr", 14: "open", 15: "read", 17: "statfs", 18: "release", 25: "flush",
            26: "init", 27: "opendir", 28: "readdir"}
UNANSWERED = {2, 36, 42}  # forget, interrupt and batch_forget
HEADER = struct.Struct("<IIQQ16x")
DIRECT_IO, KEEP_CACHE = 1, 2


class Server:
    def __init__(self, folder, device):
        self.folder, self.device = folder, device
        self.names = [None, ".", *sorted(os.listdir(folder))]
        self.hung, self.pattern, self.held = [], "*", []

    def attributes(self, node):
        status = os.stat(os.path.join(self.folder, self.names[node]))
        mode = stat.S_IFMT(status.st_mode) | 0o755
        return struct.pack("<6Q12xII12xI4x", node, status.st_size, 0, 1, 1, 1, mode, 1, 4096)

    def entry(self, node):
        """Of the listing. It has no type, which must be asked for."""
        if node == len(self.names):
            return b""
        name = self.names[node].encode()
        return struct.pack("<QQI4x", node, node + 1, len(name)) + name + bytes(-len(name) % 8)

    def reply_to(self, request, node, body):
        """Nothing is cached but the files' contents, and nothing is read ahead."""
        if request == "init":
            return struct.pack("<IIIIHHI40x", 7, 31, 0, 0, 64, 48, 4096)
        if request == "lookup":
            return struct.pack("<Q32x", node) + self.attributes(node) if node else errno.ENOENT
        if request == "getattr":
            return bytes(16) + self.attributes(node)
        if request == "read":
            offset, size = struct.unpack_from("<8xQI", body)
            with open(os.path.join(self.folder, self.names[node]), "rb") as file:
                return os.pread(file.fileno(), size, offset)
        if request == "readdir":
            return self.entry(max(struct.unpack_from("<8xQ", body)[0], 2))
        if request == "open":
            return struct.pack("<8xI4x", KEEP_CACHE | (DIRECT_IO if "direct" in self.names[node] else 0))
        return {"statfs": bytes(80), "opendir": bytes(16), "flush": b"",
                "release": b""}.get(request, errno.ENOSYS)

    def serve(self, message):
        _, code, unique, node = HEADER.unpack_from(message)
        request, body = REQUESTS.get(code), message[HEADER.size:]
        if code in UNANSWERED:
            return
        name = body.rstrip(b"\0").decode() if request == "lookup" else self.names[node]
        is_far = request == "read" and struct.unpack_from("<8xQ", body)[0] >= 1 << 20
        if (request in self.hung or is_far and "far" in self.hung) and fnmatch.fnmatch(name, self.pattern):
            self.held.append(message)
            print("held", flush=True)
            return
        if "slow" in self.hung:
            time.sleep(0.3)
        reply = self.reply_to(request, self.names.index(name) if name in self.names else 0, body)
        error, reply = (reply, b"") if isinstance(reply, int) else (0, reply)
        os.write(self.device, struct.pack("<IiQ", 16 + len(reply), -error, unique) + reply)

    def obey(self, line):
        requests, self.pattern = line.split()
        self.hung = requests.split(",")
        waiting, self.held = self.held, []
        for message in waiting:
            self.serve(message)


def main(folder, mountpoint, seconds):
    signal.alarm(int(seconds))
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"hanging", mountpoint.encode(), b"fuse", 0, options) != 0:
        sys.exit(f"mount: {os.strerror(ctypes.get_errno())}")
    server, lines = Server(folder, device), 0
    print("ready", flush=True)
    while True:
        if device in select.select([device, sys.stdin], [], [])[0]:
            server.serve(os.read(device, 1 << 16))
        else:
            server.obey(sys.stdin.readline())
            lines += 1
            print(f"obeyed {lines}", flush=True)


main(*sys.argv[1:])
