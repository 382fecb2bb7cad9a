"""Writes small JFR chunks with known contents, for what no JVM at hand writes: async-profiler's events, and
format 0.9. tests/fuzz/seeds/jfr holds a chunk of each."""

import struct

START_UNIX_S = 1_800_000_000
TICKS_PER_S = 1_000_000


def number(value):
    value, out = value % 2**64, b""
    while value >= 0x80 and len(out) < 8:
        value, out = value >> 7, out + bytes([value & 0x7f | 0x80])
    return out + bytes([value])


def encode(value):
    """An int, a string, a tuple of fields, or a list for an array."""
    if isinstance(value, int):
        return number(value)
    if isinstance(value, str):
        return b"\3" + number(len(value.encode())) + value.encode()
    return (number(len(value)) if isinstance(value, list) else b"") + b"".join(map(encode, value))


def event(*fields):
    body = encode(fields)
    size = len(body) + 4
    return bytes([size & 0x7f | 0x80, size >> 7 & 0x7f | 0x80, size >> 14 & 0x7f | 0x80, size >> 21]) + body


# A field is NAME:TYPE, with * for a constant and [] for an array.
TYPES = {
    "long": "", "int": "", "boolean": "", "java.lang.String": "",
    "Symbol": "string:java.lang.String",
    "Class": "name:*Symbol",
    "Method": "type:*Class name:*Symbol descriptor:*Symbol",
    "FrameType": "description:java.lang.String",
    "State": "name:java.lang.String",
    "Frame": "method:*Method lineNumber:int type:*FrameType",
    "Trace": "truncated:boolean frames:[]Frame",
    "Thread": "osName:java.lang.String osThreadId:long javaName:java.lang.String",
    "jdk.ActiveSetting": "name:java.lang.String value:java.lang.String",
    "jdk.ExecutionSample": "startTime:long sampledThread:*Thread stackTrace:*Trace state:*State",
    "profiler.WallClockSample": "startTime:long sampledThread:*Thread stackTrace:*Trace samples:int",
    "jdk.ObjectAllocationInNewTLAB": "stackTrace:*Trace objectClass:*Class allocationSize:long tlabSize:long",
    "jdk.JavaMonitorEnter": "duration:long stackTrace:*Trace monitorClass:*Class",
    "jdk.ObjectAllocationSample": "startTime:long eventThread:*Thread stackTrace:*Trace weight:long",
    "jdk.ThreadStart": "eventThread:*Thread",
    "jdk.ThreadSleep": "duration:long stackTrace:*Trace",
    "profiler.WallClockSleeping": "duration:long samplesCount:int stackTrace:*Trace",
    "datadog.ExecutionSample": "eventThread:*Thread stackTrace:*Trace state:*State weight:long",
    "datadog.MethodSample": "eventThread:*Thread stackTrace:*Trace state:*State weight:long",
    "acme.Tick": "duration:long stackTrace:*Trace",
}
WIDE = 2**64 - 5
JAVA, NATIVE, TRUNCATED = 1, WIDE, 3
RUNNING, SLEEPING = 1, 2
POOLS = {
    "Symbol": dict(enumerate(["shop/Cart", "total", "(I[J)V", "libc.so.6", "read", "()L;", "vfs_read", "[[B",
                              "kernel", "(Lk;)L;"], 1)),
    "Class": {1: 1, 2: 4, 3: 8, 4: 9},
    "Method": {1: (1, 2, 3), 2: (2, 5, 6), 3: (4, 7, 10)},
    "FrameType": {0: "Interpreted", 1: "Inlined", 2: "Native", 3: "Kernel"},
    "State": {RUNNING: "STATE_RUNNABLE", SLEEPING: "STATE_SLEEPING"},
    "Thread": {1: ("order-worker-nu", 4117, "order-worker-number-1")},
    "Trace": {JAVA: (0, [(1, 31, 1), (1, 30, 0)]), NATIVE: (0, [(3, 0, 3), (2, 0, 2), (1, 30, 0)]),
              TRUNCATED: (1, [(1, 30, 0)])},
    "java.lang.String": {},
}


def _metadata(ids):
    words = {}

    def element(tag, attributes, children=()):
        def word(text):
            return words.setdefault(str(text), len(words))
        return word(tag), [(word(key), word(value)) for key, value in attributes.items()], list(children)

    def field(name, kind):
        return element("field", {"name": name, "class": ids[kind.lstrip("*[]")],
                                 "constantPool": str(kind[0] == "*").lower(),
                                 "dimension": int(kind[0] == "[")})

    classes = [element("class", {"name": name, "id": ids[name]},
                       [field(*f.split(":")) for f in fields.split()])
               for name, fields in TYPES.items()]
    root = element("root", {}, [element("metadata", {}, classes)])
    return event(0, 0, 0, 0, list(words), root)


def chunk(events, first_id=10):
    """`events` are tuples of a type's name and its fields. The type IDs count from `first_id`."""
    ids = {name: first_id + place for place, name in enumerate(TYPES)}
    body = b"".join(event(ids[name], *fields) for name, *fields in events)
    pools = event(1, 0, 0, 0, 0, [(ids[name], list(pool.items())) for name, pool in POOLS.items()])
    metadata = _metadata(ids)
    pools_at = 68 + len(body)
    header = struct.pack(">4sHH7qi", b"FLR", 2, 0, pools_at + len(pools) + len(metadata), pools_at,
                         pools_at + len(pools), START_UNIX_S * 10**9, 10 * 10**9, 0, TICKS_PER_S, 1)
    return header + body + pools + metadata


def old_chunk(samples):
    """Format 0.9: that many samples of Cart.total, line 30, in the thread "main" with the ID 4101."""
    def text(value):
        return struct.pack(">H", len(value)) + value.encode()

    def counted(items):
        return struct.pack(">i", len(items)) + b"".join(items)

    def record(kind, body):
        return struct.pack(">ii", len(body) + 8, kind) + body

    def field(name, data_type, pool=0, inner=0):
        return text(name) + text("") * 2 + struct.pack(">bbiii", 0, data_type, pool, inner, 0)

    u4, u8, utf8, struct_array = 6, 8, 11, 15
    structures = [
        [field("name", utf8)], [field("name", u8, 33)],
        [field("class", u8, 10), field("name", u8, 33), field("signature", u8, 33)],
        [field("truncated", 0), field("frames", struct_array, inner=4)],
        [field("method", u8, 32), field("line", 5)],
        [field("sampledThread", u4, 7), field("stackTrace", u8, 9)],
    ]
    symbols = [struct.pack(">q", key) + text(name)
               for key, name in enumerate(["shop/Cart", "total", "(I)V"], 1)]
    pools = {
        7: (u4, 0, [struct.pack(">i", 4101) + text("main")]), 33: (u8, 0, symbols),
        10: (u8, 1, [struct.pack(">qq", 1, 1)]), 32: (u8, 2, [struct.pack(">4q", 1, 1, 2, 3)]),
        9: (u8, 3, [struct.pack(">qbiqi", 1, 0, 1, 1, 30)]),
    }
    body = record(59, struct.pack(">qiq", 5, 4101, 1)) * samples + record(1, bytes(16) + b"".join(
        struct.pack(">i", pool) + counted(entries) for pool, (_, _, entries) in pools.items()))
    path = text("vm/prof/execution_sample")
    event_type = struct.pack(">i", 59) + text("") * 2 + path + struct.pack(">3i", 0, 5, 0)
    pool_types = [struct.pack(">i", pool) + text("") * 2 + struct.pack(">bi", key, structure)
                  for pool, (key, structure, _) in pools.items()]
    producer = (struct.pack(">i", 1) + text("") * 3 + counted([]) + counted(list(map(counted, structures)))
                + counted([event_type]) + counted(pool_types))
    times = struct.pack(">5q", START_UNIX_S * 1000, START_UNIX_S * 1000 + 9000, 0, TICKS_PER_S, 0)
    return struct.pack(">4sHHq", b"FLR", 0, 9, 16 + len(body)) + body + record(0, counted([producer]) + times)
