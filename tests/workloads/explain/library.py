"""library.py SCENE PEER_PORT: a web service with a pool of workers, and the fault that SCENE names.

Prints its port. Each line of input is a number of idle threads to add.
"""

import concurrent.futures
import fcntl
import http.server
import queue
import socket
import sys
import threading
import time


def list_books():
    return sorted(map(str, range(1000)))


def rank_books():
    score = 0
    for book in range(600_000):
        score = (score * 31 + book) % 1009
    return score


def lend_book():
    with open("loans", "a") as loans:
        fcntl.flock(loans, fcntl.LOCK_EX)


def back_up_loans():
    with open("loans", "a") as loans:
        fcntl.flock(loans, fcntl.LOCK_EX)
        time.sleep(0.12)


def fetch_cover():
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as publisher:
        publisher.sendall(b"cover\n")
        return publisher.recv(16)


# What each request does, and a chore beside them.
SCENES = {
    "healthy": (list_books, None),
    "hot": (rank_books, None),
    "sleeping_holder": (lend_book, back_up_loans),
    "slow_peer": (fetch_cover, None),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        SCENES[sys.argv[1]][0]()
        self.send_response_only(200)
        self.end_headers()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64
    pool = concurrent.futures.ThreadPoolExecutor(8)

    def process_request(self, *request):
        self.pool.submit(self.process_request_thread, *request)


def repeat(chore, seconds):
    while True:
        chore()
        time.sleep(seconds)


def send_reminders(reminders):
    while True:
        print(reminders.get())


def start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def main():
    server = Server(("127.0.0.1", 0), Handler)
    start(server.serve_forever)
    start(repeat, list_books, 0.25)
    if chore := SCENES[sys.argv[1]][1]:
        start(repeat, chore, 0.03)
    print(server.server_port, flush=True)

    reminders = queue.Queue()
    for line in sys.stdin:
        for _ in range(int(line)):
            start(send_reminders, reminders)
        print("added", flush=True)


main()
