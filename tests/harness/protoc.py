"""Protobuf through protoc, which shares no code with hearth, and recordings of any content made with it."""

import codecs
import collections
import gzip
import pathlib
import subprocess

PROTOS = pathlib.Path(__file__).parent / "protos"
SECOND = 10**9


class Message(dict):
    """message["name"] lists a field's values, and message.name is its last, or 0. Strings are bytes."""

    def __missing__(self, name):
        return []

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name][-1] if self[name] else 0


def _protoc(action, message_type, data):
    proto = message_type.split(".")[0] + ".proto"
    result = subprocess.run(["protoc", f"-I{PROTOS}", f"--{action}={message_type}", proto],
                            input=data, capture_output=True)
    assert result.returncode == 0 and not result.stderr, f"protoc: {result.stderr.decode()}"
    return result.stdout


def decode(message_type, data):
    """Fails on a string that is not UTF-8. A field that the schema lacks appears under its number."""
    open_messages = [Message()]
    for line in map(str.strip, _protoc("decode", message_type, data).decode("ascii").splitlines()):
        if line == "}":
            open_messages.pop()
        elif line.endswith("{"):
            open_messages[-1].setdefault(line[:-2], []).append(Message())
            open_messages.append(open_messages[-1][line[:-2]][-1])
        else:
            name, text = line.split(": ", 1)
            is_string = text[0] == '"'
            value = codecs.escape_decode(text[1:-1])[0] if is_string else int(text.replace("true", "1"), 0)
            open_messages[-1].setdefault(name, []).append(value)
    return open_messages[0]


def _text_format(fields):
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict):
                yield f"{name} {{ {' '.join(_text_format(value))} }}"
            elif isinstance(value, str):
                yield name + ': "' + "".join(f"\\{byte:03o}" for byte in value.encode()) + '"'
            else:
                yield f"{name}: {value}"


def encode(message_type, **fields):
    return _protoc("encode", message_type, "\n".join(_text_format(fields)).encode())


Frame = collections.namedtuple("Frame", "name kind flags line file signature module build_id address",
                               defaults=(0, 0, 0, "", "", "", "", 0))
# `stack` is of names or Frames, outermost first; `values` has one number for each of the event's measures.
Sample = collections.namedtuple("Sample", "event stack values labels window", defaults=({}, 0))

CPU_PERIOD_NS = 10_000_000
_UNITS = ["count", "nanoseconds", "bytes"]
# The measures, as places in _UNITS, with the default one first. Any other event has a count only.
_MEASURES = {"cpu": [0, 1], "offcpu": [1, 0], "runq": [1, 0], "longest-waits": [1, 0], "faults": [0, 2],
             "disk": [0, 1, 2], "tcp-send": [0, 2]}


def _number(table, key):
    return table.setdefault(key, len(table))


def _frame_tables(frames, texts):
    modules, tables = {("", ""): 0}, collections.defaultdict(list)
    for number, frame in enumerate(frames, 1):
        tables["function"].append({
            "id": number, "name": _number(texts, frame.name), "file": _number(texts, frame.file),
            "kind": frame.kind, "flags": frame.flags, "signature": _number(texts, frame.signature)})
        tables["location"].append({
            "id": number, "mapping": _number(modules, (frame.module, frame.build_id)),
            "address": frame.address, "line": {"function": number, "number": frame.line}})
    tables["mapping"] = [{"id": number, "file": _number(texts, path), "build_id": _number(texts, build_id)}
                         for (path, build_id), number in modules.items() if number]
    return tables


def write_recording(path, samples, windows, facts=None, **event_fields):
    """`windows` is of (start, duration) in Unix seconds. `event_fields` go to every event, as lost=[1, 2]."""
    texts, frames, types, events = {"": 0}, {}, [], {}

    def labels(pairs):
        return [{"key": _number(texts, key), "text": _number(texts, value)} for key, value in pairs.items()]

    for name in dict.fromkeys(sample.event for sample in samples):
        measures = _MEASURES.get(name, [0])
        events[name] = {"name": _number(texts, name), "measures": sum(1 << each for each in measures),
                        "first_column": len(types), "default_measure": measures[0],
                        "count_unit": _number(texts, "samples"), "period": CPU_PERIOD_NS * (name == "cpu"),
                        **event_fields}
        types += [{"name": _number(texts, name), "unit": _number(texts, _UNITS[each])}
                  for each in sorted(measures)]
    rows = [{"location": [_number(frames, Frame(frame) if isinstance(frame, str) else frame) + 1
                          for frame in reversed(sample.stack)],
             "value": ([0] * events[sample.event]["first_column"] + [*sample.values] + [0] * len(types))
             [:len(types)], "label": labels(sample.labels), "window": sample.window} for sample in samples]
    recording = {"version": 1, "event": list(events.values()), "fact": labels(facts or {}),
                 "window": [{"start_ns": round(start * 1000) * 10**6, "duration_ns": round(length * SECOND)}
                            for start, length in windows]}
    tables = _frame_tables(frames, texts)
    path.write_bytes(gzip.compress(
        encode("pprof.Profile", sample_type=types, sample=rows, recording=recording,
               text=list(texts), **tables)))
    return path


def cpu(stack, count, window=0, **labels):
    """A cpu Sample; `stack` may be folded text."""
    frames = stack.split(";") if isinstance(stack, str) else stack
    return Sample("cpu", frames, (count, count * CPU_PERIOD_NS), labels, window)
