"""The world around a service: its clients, and a server that it may call.

Prints that server's port. Then reads "PORT CLIENTS THINK_MS", sends requests to that port for ever, and
prints "served" once the service is warm.
"""

import itertools
import socket
import socketserver
import sys
import threading
import time

PEER_DELAY_SECONDS = 0.08
WARM_REQUESTS = 4


class SlowPeer(socketserver.StreamRequestHandler):
    def handle(self):
        for _ in self.rfile:
            time.sleep(PEER_DELAY_SECONDS)
            self.wfile.write(b"42\n")


def send_requests(port, think_seconds, replies):
    while True:
        with socket.create_connection(("127.0.0.1", port)) as service:
            service.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b" 200 " in service.makefile("rb").read()
        if next(replies) == WARM_REQUESTS:
            print("served", flush=True)
        time.sleep(think_seconds)


def main():
    peer = socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowPeer)
    print(peer.server_address[1], flush=True)
    port, clients, think_ms = map(int, sys.stdin.readline().split())
    replies = itertools.count(1)
    for _ in range(clients):
        threading.Thread(target=send_requests, args=(port, think_ms / 1000, replies)).start()
    peer.serve_forever()


main()
