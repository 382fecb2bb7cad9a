"""Recordings with known contents, encoded from docs/format.md alone and not by hearth's own writer."""

import collections
import gzip
import random

MEASURES = ("count", "time", "bytes")
UNITS = ("count", "nanoseconds", "bytes")
START_NS = 1_700_000_000 * 10**9
MS = 10**6
CPU_PERIOD_NS = 10 * MS
# A name's suffix gives its kind and flags.
KINDS = {"_[c]": (1, 0), "_[k]": (2, 0), "_[j]": (3, 0), "_[i]": (3, 1), "_[0]": (4, 0), "_[u]": (0, 2)}
MARKER = (6, 0)

Event = collections.namedtuple("Event", "measures default unit period lost", defaults=("samples", 0, 0))
EVENTS = {
    "cpu": Event(("count", "time"), "count", period=CPU_PERIOD_NS),
    "offcpu": Event(("count", "time"), "time", "waits"),
    "runq": Event(("count", "time"), "time", "waits"),
    "wakeup": Event(("count", "time"), "time", "wake-ups"),
    "lock": Event(("count", "time"), "time", "waits"),
    "longest-waits": Event(("count", "time"), "time", "waits"),
    "calls": Event(("count", "time"), "time", "calls"),
    "call-figures": Event(("count", "time"), "time", "calls"),
    "disk": Event(("count", "time", "bytes"), "count"),
    "alloc": Event(("count", "bytes"), "bytes", "allocations"),
    "malloc": Event(("count", "bytes"), "bytes", "allocations"),
    "inuse": Event(("count", "bytes"), "bytes", "objects"),
    "pause": Event(("count", "time"), "time", "pauses"),
    "faults": Event(("count", "bytes"), "count", "faults"),
    "tcp-accept": Event(("count",), "count", "connections"),
    "tcp-send": Event(("count", "bytes"), "count", "calls", lost=3),
    "cycles": Event(("count",), "count", "cycles", period=1000),
    "instructions": Event(("count",), "count", "instructions", period=1000),
}
Sample = collections.namedtuple("Sample", "event frames values window labels")
Frame = collections.namedtuple("Frame", "name kind flags line file signature module build_id address runtime",
                               defaults=(0, 0, 0, "", "", "", "", 0, 0))
SLICE_STATES = ("lost", "merged", "running", "runnable", "throttled", "interruptible", "uninterruptible",
                "idle", "stopped", "pause")
# `waker` is a lane's thread or "interrupt". `merged` is a count, and ms running, runnable and blocked.
Slice = collections.namedtuple("Slice", "state ms stack waker waker_stack gap_ms merged",
                               defaults=("", None, "", 0, ()))
# Each tick is an offset in milliseconds, and a stack.
Lane = collections.namedtuple("Lane", "labels slices ticks", defaults=((),))
# What a thread of the JVM begins with.
START_UP = ("clone3;start_thread;thread_native_entry;Thread::call_run;JavaThread::thread_main_inner;"
            "thread_entry;JavaCalls::call_virtual;JavaCalls::call_helper;call_stub;java.lang.Thread.run_[0]")
HOSTILE_NAMES = [
    "</script><script>window.injected=1</script>", "<img src=x onerror=window.injected=1>", "]]><!--&amp;\"'",
    "esc\x1b[31m\x9b\x07", "line\nbreak", "semi;colon (1)", "é日本😀\uffff", "__proto__",
]
HOSTILE_NAMES_SHOWN = [
    name.replace("\x1b", "\\x1b").replace("\x9b", "\\u009b").replace("\x07", "\\x07").replace("\n", "\\x0a")
    for name in HOSTILE_NAMES
]


def _frame_named(name):
    is_marker = name == "--" or name.startswith("[")
    kind, flags = KINDS.get(name[-4:], MARKER if is_marker else (0, 0))
    plain = name[:-4] if name[-4:] in KINDS else name
    return Frame(plain, kind, flags, line=len(name), signature="(int)" if kind == 3 else "")


def _frames_of(stack):
    names = stack.split(";") if isinstance(stack, str) else stack
    return [_frame_named(each) if isinstance(each, str) else each for each in names]


def sample(event, stack, *values, window=0, **labels):
    """`stack` is folded text, or a list of names or Frames. Each measure of the event has a value.

    Of a frame that is only named, the line is the length of that name, and a Java method takes an int.
    """
    return Sample(event, _frames_of(stack), values, window, labels)


def cpu(stack, count, window=0, **labels):
    return sample("cpu", stack, count, count * CPU_PERIOD_NS, window=window, **labels)


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _message(*fields):
    """Each field is a number and a value: an integer, bytes, or a list of integers to pack."""
    encoded = []
    for number, value in fields:
        if isinstance(value, int):
            encoded += [_varint(number << 3), _varint(value)]
        else:
            body = value if isinstance(value, bytes) else b"".join(map(_varint, value))
            encoded += [_varint(number << 3 | 2), _varint(len(body)), body]
    return b"".join(encoded)


def _frame_tables(frames, string):
    """The fields of the locations, functions and mappings."""
    modules = {("", ""): 0}
    for frame, number in frames.items():
        mapping = modules.setdefault((frame.module, frame.build_id), len(modules))
        line = _message((1, number), (2, frame.line))
        yield 4, _message((1, number), (2, mapping), (3, frame.address), (4, line))
        yield 5, _message((1, number), (2, string(frame.name)), (4, string(frame.file)), (1000, frame.kind),
                          (1001, frame.flags), (1002, string(frame.signature)),
                          *[(1003, frame.runtime)] * bool(frame.runtime))
    for (module, build_id), number in modules.items():
        if number:
            yield 3, _message((1, number), (5, string(module)), (6, string(build_id)))


def _timeline(lanes, locations, pairs):
    """`locations` numbers frames, and `pairs` encodes labels. Every lane begins at START_NS."""
    stacks, encoded = {}, []
    wakers = {None: 0, "interrupt": 1} | {lane.labels["thread"]: 2 + i for i, lane in enumerate(lanes)}

    def number(stack):
        return stacks.setdefault(tuple(locations(_frames_of(stack))), len(stacks) + 1) if stack else 0

    def gaps(milliseconds):
        return [round(ms * MS) + START_NS * (i == 0) for i, ms in enumerate(milliseconds)]

    for labels, slices, ticks in lanes:
        times = [0, *(ms for ms, _ in ticks)]
        encoded.append((2, _message(
            *pairs(1, labels), (2, [SLICE_STATES.index(each.state) for each in slices]),
            (3, gaps(each.gap_ms for each in slices)), (4, [round(each.ms * MS) for each in slices]),
            (5, [number(each.stack) for each in slices]), (6, [wakers[each.waker] for each in slices]),
            (7, [number(each.waker_stack) for each in slices]),
            (8, [value * MS if i else value for each in slices for i, value in enumerate(each.merged)]),
            (9, gaps(b - a for a, b in zip(times, times[1:]))), (10, [number(stack) for _, stack in ticks]),
            (11, [1] * len(ticks)))))
    return _message(*((1, stack) for stack in stacks), *encoded)


def write_recording(path, samples, windows=None, lost=None, lanes=(), sampled=(), **facts):
    """`windows` is of (start, duration) in Unix seconds; without it they last a second each, from START_NS.

    `lost` replaces every event's count of lost samples. `lanes` make a timeline. `sampled` names events.
    """
    strings, frames, columns, header, body = {"": 0}, {}, [], [(1, 1)], []

    def string(text):
        return strings.setdefault(str(text), len(strings))

    def pairs(number, mapping):
        return [(number, _message((1, string(key)), (2, string(value)))) for key, value in mapping.items()]

    def locations(stack):
        return [frames.setdefault(frame, len(frames) + 1) for frame in reversed(stack)]

    for name in dict.fromkeys(each.event for each in samples):
        event = EVENTS.get(name, Event(("count",), "count"))
        header.append((2, _message(
            (1, string(name)), (2, sum(1 << MEASURES.index(measure) for measure in event.measures)),
            (3, len(columns)), (4, MEASURES.index(event.default)), (5, string(event.unit)), (7, event.period),
            *[(8, 1)] * (name in sampled), (9, [event.lost if lost is None else lost]))))
        columns += [(name, measure) for measure in event.measures]
    last_window = max(each.window for each in samples)
    for start, duration in windows or [(START_NS // 10**9 + number, 1) for number in range(last_window + 1)]:
        header.append((3, _message((1, round(start * 1000) * MS), (2, round(duration * 1000) * MS))))
    body += [(1, _message((1, string(f"{name}_{measure}")), (2, string(UNITS[MEASURES.index(measure)]))))
             for name, measure in columns]
    for each in samples:
        values = iter(each.values)
        body.append((2, _message(
            (1, locations(each.frames)),
            (2, [next(values) if name == each.event else 0 for name, _ in columns]),
            *pairs(3, each.labels), (1000, each.window))))
    if lanes:
        header.append((5, _timeline(lanes, locations, pairs)))
    body += _frame_tables(frames, string)
    body.append((1000, _message(*header, *pairs(4, facts))))
    path.write_bytes(gzip.compress(_message(*body, *((6, text.encode()) for text in strings))))
    return path


def write_shop(path):
    """A server and a job over four seconds, with round figures: 100 CPU samples, 20 of them at start-up.

    tests/cli/data/recording-v1.pb.gz holds the same as release 0.1 wrote it, so the contents must stay.
    """
    main = dict(process="java", pid=7, thread="main", tid=7)
    job = dict(process="cron", pid=9, thread="cron", tid=9)
    first, second = (dict(main, thread=f"worker-{number}", tid=10 + number) for number in (1, 2))
    pool = "start_thread;java.util.concurrent.ThreadPoolExecutor"
    handle = "start_thread;shop.Server.handle_[j]"
    park = "java.util.concurrent.locks.LockSupport.park_[j];Parker::park_[c];schedule_[k]"

    return write_recording(path, [
        cpu("start_thread;shop.Main.load_[0]", 20, 0, **main),
        cpu(f"{handle};shop.Json.parse_[i]", 30, 1, **first),
        cpu(f"{handle};shop.Json.parse_[i]", 10, 2, **second),
        cpu(f"{handle};shop.Cache.fill_[j];shop.Json.parse_[j]", 10, 2, **second),
        cpu(f"{handle};write;vfs_write_[k]", 15, 3, **first),
        cpu(handle, 5, 3, **first),
        cpu("[incomplete];[libz.so]_[u]", 10, 3, **job),
        sample("offcpu", f"{pool}.getTask_[j];{park}", 2, 3000 * MS, window=1, **first),
        sample("offcpu", f"{handle};shop.Cache.lock_[j];{park}", 6, 900 * MS, window=2, **second),
        sample("runq", handle, 4, 100 * MS, window=2, **second),
        sample("longest-waits", f"{handle};shop.Cache.lock_[j];--;shop.Cache.unlock_[j];java", 1, 700 * MS,
               window=2, wait_start=START_NS + 2100 * MS, **second),
        sample("longest-waits", f"{pool}.getTask_[j];{park}", 1, 2500 * MS, wait_start=START_NS, **first),
        sample("tcp-accept", "start_thread;accept", 2, **main),
        sample("tcp-send", f"{handle};write", 8, 4096, window=3, **first),
        *(sample(event, f"start_thread;{name}", count * 1000, **main)
          for name, counts in dict(compute=(50, 200), chase=(48, 12), rare=(2, 1)).items()
          for event, count in zip(("cycles", "instructions"), counts)),
    ], command="java -jar shop.jar", host="shop-1")


def write_hostile(path):
    """Each of HOSTILE_NAMES as a frame, a process, a thread and a waker; the first also as a fact."""
    return write_recording(path, [
        sample(event, ["root", name, *rest], 1, MS, process=name, thread=name)
        for name in HOSTILE_NAMES for event, rest in [("cpu", []), ("longest-waits", ["--", name])]
    ] + [sample(HOSTILE_NAMES[0], "root", 1)], command=HOSTILE_NAMES[0], host=HOSTILE_NAMES[3])


def write_large_folded(path, stacks, seed=1):
    """Distinct Java-like stacks of about 950 bytes: a trunk that forks again and again, as in a server."""
    generator = random.Random(seed)
    names = [f"org.example.m{number % 40}.Type{number // 7}.call{number}" for number in range(20_000)]
    seen = set()
    with open(path, "w") as out:
        while len(seen) < stacks:
            at, frames = 0, []
            for level in range(generator.randint(16, 39)):
                at = (at * 31 + level + 1 + int(generator.expovariate(4 if level < 12 else 1.2))) % len(names)
                frames.append(names[at])
            line = ";".join(frames)
            if hash(line) not in seen:
                seen.add(hash(line))
                out.write(f"java;{line} {generator.randint(1, 20)}\n")
    return path
