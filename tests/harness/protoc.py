"""Protobuf through protoc, which shares no code with hearth."""

import ast
import codecs
import functools
import pathlib
import re
import subprocess
import tempfile

import pytest

from .environment import CACHE

PROTOS = pathlib.Path(__file__).parent / "protos"
PPROF = pathlib.Path("/usr/share/gocode/src/github.com/google/pprof/proto")
OTLP = CACHE / "otlp-schema"


class Message(dict):
    """message["name"] lists a field's values, and message.name is its last, or 0. Strings are bytes."""

    def __missing__(self, name):
        return []

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name][-1] if self[name] else 0


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


@functools.cache
def otlp_descriptors():
    """A FileDescriptorSet of the published schemas, which OpenTelemetry's Python modules hold as literals."""
    if not OTLP.exists():
        pytest.skip("the OTLP schemas are not installed; scripts/setup needs micromamba for them")
    out = tempfile.NamedTemporaryFile(prefix="hearth-otlp-")
    for path in OTLP.rglob("*_pb2.py"):
        descriptor = ast.literal_eval(re.search(r"AddSerializedFile\((b'.*')\)", path.read_text())[1])
        out.write(b"\n" + varint(len(descriptor)) + descriptor)
    out.flush()
    return out


def _schema(message_type):
    package = message_type.split(".")[0]
    if package == "opentelemetry":
        return [f"--descriptor_set_in={otlp_descriptors().name}",
                "opentelemetry/proto/collector/profiles/v1development/profiles_service.proto"]
    return [f"-I{PPROF}", "profile.proto"] if package == "perftools" else [f"-I{PROTOS}", f"{package}.proto"]


def _protoc(action, message_type, data):
    result = subprocess.run(["protoc", f"--{action}={message_type}", *_schema(message_type)],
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
