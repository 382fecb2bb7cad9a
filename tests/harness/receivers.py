"""Stand-ins for the servers that hearth pushes to, on loopback.

Pyroscope and Otlp decode with protoc, refuse what the real receivers' default limits and schemas refuse, and
keep the rest. They also refuse what the real ones would cut or misfile in silence.
"""

import collections
import contextlib
import gzip
import http.client
import http.server
import re
import threading
import time

from . import protoc
from .recording import hearth

MIB = 2**20
Request = collections.namedtuple("Request", "path headers body time")
Answer = collections.namedtuple("Answer", "status body headers", defaults=(b"", {}))
STALL = Answer(None)
# `stacks` maps (frames outermost first, sorted sample labels) to a value.
Series = collections.namedtuple("Series", "type labels time_ns stacks")


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.receiver.receive(Request(self.path, self.headers, body, time.monotonic()))
        if answer is STALL:
            self.close_connection = True
            self.rfile.read(1)
            return
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer.body)

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Receiver:
    """Gives the Answers in `script` first, then `outage` for as long as it is set, and else calls accept().

    None in the script stands for accept(). STALL holds the connection until the client gives up.
    """

    def __init__(self, script=(), tls=None):
        self.script, self.outage = collections.deque(script), None
        self.requests, self.violations, self.series = [], [], []
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations

    def receive(self, request):
        self.requests.append(request)
        if answer := self.script.popleft() if self.script else self.outage:
            return answer
        try:
            return self.accept(request) or Answer(200)
        except Exception as error:
            self.violations.append(error)
            return Answer(400, repr(error).encode())

    def accept(self, request):
        pass

    def stacks(self, profile_type):
        """The sum of all series of a type, by frames alone."""
        total = collections.Counter()
        for series in self.series:
            for (frames, _), value in series.stacks.items() if series.type == profile_type else ():
                total[frames] += value
        return total


class Relay(Receiver):
    """Passes requests on to a port. The next request with `swallow` in its path is passed on unanswered."""

    def __init__(self, port):
        super().__init__()
        self.port, self.swallow, self.swallowed = port, None, 0
        self.answers = []

    def accept(self, request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as upstream:
            upstream.request("POST", request.path, request.body, {**request.headers, "Accept-Encoding": ""})
            response = upstream.getresponse()
            answer = Answer(response.status, response.read())
        if self.swallow and self.swallow in request.path and answer.status == 200:
            self.swallow, self.swallowed = None, self.swallowed + 1
            return STALL
        self.answers.append(answer)
        return answer


def _check_series_labels(labels):
    assert labels["__name__"] and labels["service_name"]
    assert len(labels) <= 30, f"{len(labels)} labels"
    for name, value in labels.items():
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,1023}", name), name
        assert len(value.encode()) <= 2048


class Pyroscope(Receiver):
    """`uploads` holds the pprof files that it accepted, as they came, by the name of their series."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.uploads, self._seen = collections.defaultdict(list), set()

    def accept(self, request):
        assert request.path == "/push.v1.PusherService/Push"
        assert request.headers["Content-Type"] == "application/proto"
        plain_bytes = 0
        for series in protoc.decode("pyroscope.Request", request.body)["series"]:
            labels = {pair.name.decode(): pair.value.decode() for pair in series["label"]}
            assert len(labels) == len(series["label"]), "a label is repeated"
            _check_series_labels(labels)
            for upload in series["upload"]:
                assert re.fullmatch(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", upload.id)
                plain = gzip.decompress(upload.pprof)
                plain_bytes += len(plain)
                assert plain_bytes <= 2 * MIB, "more than the rate limiter's burst"
                self._accept_profile(labels, protoc.decode("pprof.Profile", plain))
                self.uploads[labels["__name__"]].append(upload.pprof)

    def _accept_profile(self, labels, profile):
        texts = [text.decode() for text in profile["text"]]
        assert texts[0] == "" and 0 < len(profile["sample"]) <= 16000
        assert -600 < time.time() - profile.time_ns / 1e9 < 3600, "outside the ingestion window"
        identity = (tuple(sorted(labels.items())), profile.time_ns // 10**6)
        assert identity not in self._seen, "the same series and time twice"
        self._seen.add(identity)
        names = {function.id: texts[function.name] for function in profile["function"]}
        lines = {each.id: [names[line.function] for line in each["line"]] for each in profile["location"]}
        columns = [collections.Counter() for _ in profile["sample_type"]]
        for sample in profile["sample"]:
            assert len(sample["location"]) <= 1000 and len(sample["value"]) == len(columns)
            own = {texts[label.key]: texts[label.text] for label in sample["label"]}
            _check_series_labels({**own, **labels})
            frames = tuple(name for location in sample["location"] for name in lines[location])[::-1]
            for column, value in zip(columns, sample["value"]):
                column[frames, tuple(sorted(own.items()))] += value
        period = profile.period_type or protoc.Message()
        for kind, column in zip(profile["sample_type"], columns):
            indices = kind.name, kind.unit, period.name, period.unit
            words = [labels["__name__"], *(texts[index] for index in indices)]
            assert not re.search("[-:]", "".join(words)), words
            self.series.append(Series(":".join(words), labels, profile.time_ns, column))


def _has_unknown_field(message):
    return any(name.isdigit() or any(isinstance(each, dict) and _has_unknown_field(each) for each in values)
               for name, values in message.items())


def _value(any_value):
    return any_value.text.decode() if any_value["text"] else any_value.integer


class _Tables:
    """An OTLP dictionary that notes which of its entries are used."""

    def __init__(self, message):
        self.message, self.used = message, collections.defaultdict(set)
        zeros = {"text": b"", "link": {"trace": [bytes(16)], "span": [bytes(8)]}}
        for name in "mapping location function link text attribute stack".split():
            assert message[name][0] == zeros.get(name, {}), f"{name} 0 is not the zero value"
            assert len(set(map(repr, message[name]))) == len(message[name]), f"a {name} is there twice"

    def get(self, name, index):
        assert index >= 0
        self.used[name].add(index)
        return self.message[name][index]

    def text(self, index):
        return self.get("text", index).decode()

    def attributes(self, owner):
        entries = [self.get("attribute", index) for index in owner["attribute"]]
        attributes = {self.text(entry.key): _value(entry.value) for entry in entries}
        assert len(attributes) == len(entries), "an attribute is repeated"
        return attributes

    def location(self, index):
        """Its lines come innermost first, each as (name, system name, file, line)."""
        location = self.get("location", index)
        mapping = self.get("mapping", location.mapping)
        assert not location.mapping or location.address <= mapping.limit
        functions = [(self.get("function", line.function), line.number) for line in location["line"]]
        return {"module": self.text(mapping.file), "address": location.address, **self.attributes(mapping),
                **self.attributes(location),
                "lines": [(*map(self.text, (each.name, each.system_name, each.file)), number)
                          for each, number in functions]}

    def check_all_used(self):
        for name, entries in self.message.items():
            assert self.used[name] >= set(range(1, len(entries))), f"a {name} is never used"


class Otlp(Receiver):
    """`locations` holds those of the latest request. Its limits are Pyroscope's, which are the tightest."""

    def accept(self, request):
        assert request.path == "/v1development/profiles"
        assert request.headers["Content-Type"] == "application/x-protobuf"
        assert request.headers["Content-Encoding"] == "gzip"
        plain = gzip.decompress(request.body)
        assert len(plain) <= 2 * MIB
        message = protoc.decode("otlp.Request", plain)
        assert not _has_unknown_field(message)
        tables = _Tables(message.tables)
        self.locations = [tables.location(index) for index in range(len(message.tables["location"]))]
        tables.used["location"].clear()
        for origin in message["origin"]:
            resource = {pair.key.decode(): _value(pair.value) for pair in origin.resource["attribute"]}
            assert len(resource) == len(origin.resource["attribute"]), "an attribute is repeated"
            assert origin.scoped.scope.name == b"hearth"
            for profile in origin.scoped["profile"]:
                self._accept_profile(tables, resource, profile)
        tables.check_all_used()

    def _accept_profile(self, tables, resource, profile):
        assert len(profile.id) == 16 and any(profile.id) and profile.time_ns
        assert 0 < len(profile["sample"]) <= 16000
        kinds = profile["sample_type"] + profile["period_type"]
        words = [tables.text(index) for kind in kinds for index in (kind.name, kind.unit)]
        assert not re.search("[-:]", "".join(words)), words
        assert profile.period or words == ["off_cpu", "nanoseconds"]
        stacks = collections.Counter()
        for sample in profile["sample"]:
            indices = tables.get("stack", sample.stack)["location"]
            tables.used["location"].update(indices)
            frames = tuple(line[0] for index in indices for line in self.locations[index]["lines"])[::-1]
            (value,) = sample["value"]
            stacks[frames, tuple(sorted(tables.attributes(sample).items()))] += value
        labels = {**resource, **tables.attributes(profile), "period": profile.period}
        self.series.append(Series(":".join(words), labels, profile.time_ns, stacks))


def frame_types(path):
    """Maps the name of each frame of a file to the `profile.frame.type` that it has in OTLP."""
    types = {}

    class Keeping(Otlp):
        def accept(self, request):
            answer = super().accept(request)
            types.update({line[0]: location.get("profile.frame.type")
                          for location in self.locations[1:] for line in location["lines"]})
            return answer

    with Keeping() as receiver:
        hearth("report", path, "--push", f"otlp={receiver.url}")
    return types
