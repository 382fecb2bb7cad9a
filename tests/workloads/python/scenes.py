"""Python programs whose true profile is known. `scenes.py NAME ARGUMENT...` runs one, on any Python from 3.7.

Each prints what it has measured of itself as JSON, on its last line.
"""

import json
import os
import sys
import threading
import time


def spin(rounds):
    total = 0
    for number in range(rounds):
        total += number * number
    return total


def until(seconds):
    """Of the thread's own time. A guest's stall passes for that, so no turn counts for over a quarter."""
    left = seconds = float(seconds)
    while left > 0:
        start = time.thread_time()
        yield
        left -= min(time.thread_time() - start, seconds / 4)


def backtrace(frame):
    """Outermost first, as `hearth report --lines` spells it."""
    frames = []
    while frame:
        frames.insert(0, f"py::{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}:{frame.f_lineno}")
        frame = frame.f_back
    return frames


class Cart:
    def sixty(self):
        spin(60000)

    def thirty(self):
        spin(30000)

    def ten(self):
        spin(10000)


def shares(seconds):
    cart, spent = Cart(), {"sixty": 0, "thirty": 0, "ten": 0}
    print("ready", flush=True)
    for _ in until(seconds):
        for part in (cart.sixty, cart.thirty, cart.ten):
            start = time.thread_time()
            part()
            spent[part.__name__] += time.thread_time() - start
    return {name: part / sum(spent.values()) for name, part in spent.items()}


def descend(depth, seconds):
    if depth > 1:
        return descend(depth - 1, seconds)
    for _ in until(seconds):
        spin(100000)


def recursion(depth, seconds):
    descend(int(depth), seconds)


def weigh(item):
    return item


def sort_items(items):
    return sorted(items, key=weigh)


def compare(first, second):
    return first[0] - second[0]


def sort_in_c(libc, numbers, callback):
    libc.qsort(numbers, len(numbers), 4, callback)


def callbacks(seconds):
    """The callbacks are short, so many samples fall where the loop is being entered or left."""
    import ctypes
    pointer = ctypes.POINTER(ctypes.c_int)
    libc, callback = ctypes.CDLL(None), ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(compare)
    numbers, items = (ctypes.c_int * 1000)(), list(range(50000))
    for _ in until(seconds):
        sort_items(items)
        sort_in_c(libc, numbers, callback)


def nap(seconds):
    time.sleep(seconds)


class Client:
    def receive(self, connection):
        with connection:
            return connection.recv(
                1,
            )


def größe_测试(lock):
    for _ in acquire(lock):
        pass


def acquire(lock):
    yield lock.acquire()


def wait_until_others_sleep():
    """One that only waits for the GIL is woken when this thread lets go of that."""
    def statuses():
        found = []
        for thread in sorted(set(os.listdir("/proc/self/task")) - {os.readlink("/proc/self")}):
            with open(f"/proc/self/task/{thread}/status", errors="replace") as status:
                found += [line for line in status if "State:" in line or "ctxt_switches" in line]
        return found

    before = None
    while before != statuses() or any("State:" in line and "sleeping" not in line for line in before):
        before = statuses()
        time.sleep(0.02)


def waits():
    """Three threads block until the input is closed. They begin to after a line of input."""
    import socket
    print("started", flush=True)
    sys.stdin.readline()
    lock, ends = threading.Lock(), socket.socketpair()
    lock.acquire()
    threads = {"sleep": threading.Thread(target=nap, args=(1000,), daemon=True),
               "socket": threading.Thread(target=Client().receive, args=ends[:1], daemon=True),
               "lock": threading.Thread(target=größe_测试, args=(lock,), daemon=True)}
    for thread in threads.values():
        thread.start()
    wait_until_others_sleep()
    frames = sys._current_frames()
    print(json.dumps({name: backtrace(frames[thread.ident]) for name, thread in threads.items()}), flush=True)
    sys.stdin.read()
    os._exit(0)


def contend(seconds):
    for _ in until(seconds):
        spin(100000)


def contention(seconds):
    threads = [threading.Thread(target=contend, args=(seconds,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def coroutines(seconds):
    import asyncio

    async def query():
        await asyncio.sleep(0)
        spin(50000)

    async def handle():
        await query()

    async def serve():
        for _ in until(seconds):
            await handle()

    asyncio.run(serve())


def churn(count):
    """Each function is freed before the next is made, which is as large and so takes its addresses."""
    addresses, spent = set(), {}
    for number in range(100, 100 + int(count)):
        names = {"spin": spin}
        exec(f"def made{number}():\n    spin(300000)", names)
        function = names.pop(f"made{number}")
        addresses.add(id(function.__code__))
        start = time.thread_time()
        function()
        spent[f"py::made{number}"] = time.thread_time() - start
        del function
    return {"addresses": len(addresses), "seconds": spent}


def work_in_child(seconds):
    contend(seconds)
    os._exit(0)


def forks(seconds):
    if os.fork() == 0:
        work_in_child(seconds)
    os.wait()


def dial():
    """Its one connect is in an extension that was loaded a moment before, where Python is built so."""
    import _socket
    listener, client = _socket.socket(), _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    client.connect(listener.getsockname())
    os._exit(0)


def vandal(seconds):
    """Runs a function whose name and line table claim absurd lengths."""
    import ctypes

    def victim():
        for _ in until(seconds):
            spin(100000)

    length_at = object.__basicsize__
    for piece in (victim.__code__.co_qualname, victim.__code__.co_linetable):
        ctypes.c_long.from_address(id(piece) + length_at).value = -2
    victim()
    os._exit(0)


def unreadable(what, seconds):
    """Works under a function whose name, line table or code lies in a page that cannot be read, as when the
    kernel has swapped it out. That object is made so large that it has the page to itself."""
    import ctypes
    libc, large, mmap_threshold = ctypes.CDLL(None), 4 << 20, -3
    libc.mallopt(mmap_threshold, large // 2)

    def inner():
        hidden = victim.__code__ if what == "code" else getattr(victim.__code__, member)
        page_bytes = os.sysconf("SC_PAGESIZE")
        assert libc.mprotect(ctypes.c_void_p(id(hidden) & -page_bytes), page_bytes, 0) == 0
        contend(seconds)
        os._exit(0)

    def victim():
        inner()

    code = victim.__code__
    choices = {"name": ("co_qualname", "co_name"), "lines": ("co_linetable", "co_lnotab"),
               "code": ("co_code",)}
    member = next(name for name in choices[what] if hasattr(code, name))
    padding = "v" * large if what == "name" else bytes(large)
    victim.__code__ = code.replace(**{member: getattr(code, member) + padding})
    victim()


def catcher(seconds):
    try:
        yield
    except KeyError:
        contend(seconds)
        yield


def delegator(seconds):
    yield from catcher(seconds)


def throws(seconds):
    generator = delegator(seconds)
    next(generator)
    generator.throw(KeyError)


def descend_through_c(depth, seconds):
    if depth:
        return min([depth - 1], key=lambda depth: descend_through_c(depth, seconds))
    deadline, items = time.process_time() + seconds, list(range(50000))
    while time.process_time() < deadline:
        sort_items(items)


def abyss(seconds):
    """Short callbacks, under more frames than a stack holds."""
    sys.setrecursionlimit(10000)
    descend_through_c(500, float(seconds))


def subinterpreter_runner(seconds, call):
    """A function that makes that call in a new interpreter, where `inside` is a function that works."""
    import functools
    try:
        import _interpreters as interpreters
    except ImportError:
        import _xxsubinterpreters as interpreters
    code = (f"import time\ndef inside():\n deadline = time.thread_time() + {seconds}\n"
            f" while time.thread_time() < deadline:\n  for number in range(100000): number * number\n{call}")
    return functools.partial(interpreters.run_string, interpreters.create(), code)


def subinterpreter(seconds):
    """A second thread runs an interpreter that the first has made, while that one is busy too."""
    thread = threading.Thread(target=subinterpreter_runner(seconds, "inside()"))
    thread.start()
    contend(seconds)
    thread.join()
    os._exit(0)


def crossing(seconds):
    """ctypes makes its callbacks with the main interpreter's state."""
    subinterpreter_runner(seconds, "import ctypes; ctypes.CFUNCTYPE(None)(inside)()")()
    os._exit(0)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
