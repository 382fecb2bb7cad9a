"""Stand-ins for the servers that hearth pushes to, on loopback.

Pyroscope and Otlp decode with protoc, by the published schemas of pprof and OTLP, and treat what they get as
Pyroscope does with its default limits. What it would cut, drop or misfile in silence is a violation.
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
OTLP_SERVICE = "opentelemetry.proto.collector.profiles.v1development.ExportProfilesService"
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


class _Limited(Receiver):
    """Pyroscope's distributor and storage. Each profile of a request is accepted or limited by itself.

    `stored` maps each series, as its type and all its labels, to its stacks by time. `limited` holds the
    reasons for a 429, `copies` counts what came twice, and `counted` has each request's bytes.
    """

    def __init__(self, *arguments, rate=4 * MIB, burst=2 * MIB, max_series=5000, **options):
        super().__init__(*arguments, **options)
        self.rate, self.burst, self.max_series = rate, burst, max_series
        self.stored, self.limited, self.counted, self.copies = {}, [], [], 0
        self._tokens, self._idle_since = burst, time.monotonic()

    def accept(self, request):
        # The time that decoding takes here earns nothing, since the real server is much quicker.
        self._tokens = min(self.burst, self._tokens + self.rate * max(0, request.time - self._idle_since))
        self.counted.append(0)
        limited = len(self.limited)
        self.ingest(request)
        self._idle_since = time.monotonic()
        return Answer(429, self.limited[limited].encode()) if self.limited[limited:] else None

    def admit(self, labels, pprof_bytes):
        size = pprof_bytes + sum(len(f"{name}{value}".encode()) for name, value in labels.items())
        self.counted[-1] += size
        if size > self._tokens:
            self.limited.append(f"push rate limit ({self.rate} B) exceeded while adding {size} B")
            return False
        self._tokens -= size
        return True

    def store(self, series, stored_type, stored_labels):
        """Adds to `self.series` what compaction would leave of it."""
        assert not re.search("-", stored_type) and stored_type.count(":") == 4, stored_type
        by_labels, kept = collections.defaultdict(dict), collections.Counter()
        for (frames, own), value in series.stacks.items():
            assert len(frames) <= 1000, "the innermost frames would be cut"
            by_labels[own][frames, own] = value
        for own, stacks in by_labels.items():
            labels = {name: str(value) for name, value in {**dict(own), **stored_labels}.items()}
            assert labels["service_name"] and len(labels) <= 30, f"{len(labels)} labels"
            assert all(len(name.encode()) <= 1024 and len(value.encode()) <= 2048
                       for name, value in labels.items())
            identity = stored_type, tuple(sorted(labels.items()))
            if identity not in self.stored and len(self.stored) >= self.max_series:
                self.limited.append(f"Maximum active series limit exceeded ({self.max_series})")
                continue
            first = self.stored.setdefault(identity, {}).setdefault(series.time_ns // 10**6, stacks)
            assert first == stacks, f"other samples for the same series and time would be dropped: {identity}"
            self.copies += first is not stacks
            kept.update(stacks if first is stacks else {})
        if kept:
            self.series.append(series._replace(stacks=kept))


class Pyroscope(_Limited):
    """`uploads` holds the pprof files that it accepted, as they came, by the name of their series."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.uploads = collections.defaultdict(list)

    def ingest(self, request):
        assert request.path == "/push.v1.PusherService/Push"
        assert request.headers["Content-Type"] == "application/proto"
        for series in protoc.decode("pyroscope.Request", request.body)["series"]:
            labels = {pair.name.decode(): pair.value.decode() for pair in series["label"]}
            assert len(labels) == len(series["label"]), "a label is repeated"
            for upload in series["upload"]:
                assert re.fullmatch(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", upload.id)
                plain = gzip.decompress(upload.pprof)
                if self.admit(labels, len(plain)):
                    self._ingest_profile(labels, protoc.decode("perftools.profiles.Profile", plain))
                    self.uploads[labels["__name__"]].append(upload.pprof)

    def _ingest_profile(self, labels, profile):
        texts = [text.decode() for text in profile["string_table"]]
        assert texts[0] == "" and 0 < len(profile["sample"]) <= 16000
        assert -600 < time.time() - profile.time_nanos / 1e9 < 3600, "outside the ingestion window"
        names = {function.id: texts[function.name] for function in profile["function"]}
        lines = {each.id: [names[line.function_id] for line in each["line"]] for each in profile["location"]}
        columns = [collections.Counter() for _ in profile["sample_type"]]
        for sample in profile["sample"]:
            assert len(sample["value"]) == len(columns)
            own = {texts[label.key]: texts[label.str] for label in sample["label"]}
            assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in {**own, **labels})
            frames = tuple(name for location in sample["location_id"] for name in lines[location])[::-1]
            for column, value in zip(columns, sample["value"]):
                column[frames, tuple(sorted(own.items()))] += value
        period = profile.period_type or protoc.Message()
        for kind, column in zip(profile["sample_type"], columns):
            indices = kind.type, kind.unit, period.type, period.unit
            name = ":".join([labels["__name__"], *(texts[index] for index in indices)])
            self.store(Series(name, labels, profile.time_nanos, column), name, labels)


def _has_unknown_field(message):
    return any(name.isdigit() or any(isinstance(each, dict) and _has_unknown_field(each) for each in values)
               for name, values in message.items())


def _value(any_value):
    return any_value.string_value.decode() if any_value["string_value"] else any_value.int_value


class _Tables:
    """An OTLP dictionary that notes which of its entries are used."""

    def __init__(self, message):
        self.message, self.used = message, collections.defaultdict(set)
        zeros = {"string": b"", "link": {"trace_id": [bytes(16)], "span_id": [bytes(8)]}}
        for name in "mapping location function link string attribute stack".split():
            entries = message[f"{name}_table"]
            assert entries[0] == zeros.get(name, {}), f"{name} 0 is not the zero value"
            assert len(set(map(repr, entries))) == len(entries), f"a {name} is there twice"

    def get(self, name, index):
        assert index >= 0
        self.used[f"{name}_table"].add(index)
        return self.message[f"{name}_table"][index]

    def text(self, index):
        return self.get("string", index).decode()

    def attributes(self, owner):
        entries = [self.get("attribute", index) for index in owner["attribute_indices"]]
        attributes = {self.text(entry.key_strindex): _value(entry.value) for entry in entries}
        assert len(attributes) == len(entries), "an attribute is repeated"
        return attributes

    def function(self, index):
        function = self.get("function", index)
        indices = function.name_strindex, function.system_name_strindex, function.filename_strindex
        return tuple(map(self.text, indices))

    def location(self, index):
        """Its lines come innermost first, each as (name, system name, file, line)."""
        location = self.get("location", index)
        mapping = self.get("mapping", location.mapping_index)
        assert not location.mapping_index or location.address <= mapping.memory_limit
        return {"module": self.text(mapping.filename_strindex), "address": location.address,
                **self.attributes(mapping), **self.attributes(location),
                "lines": [(*self.function(line.function_index), line.line) for line in location["lines"]]}

    def check_all_used(self):
        for name, entries in self.message.items():
            assert self.used[name] >= set(range(1, len(entries))), f"an entry of {name} is never used"


def _numbers_size(*numbers):
    return sum(1 + len(protoc.varint(number)) for number in numbers if number)


def _field_size(size):
    return 1 + len(protoc.varint(size)) + size


def _converted_size(tables, profile, words):
    """Of the pprof that Pyroscope makes of a profile: tables of its own, and new mappings for each sample."""
    strings, locations, functions, mappings = {"": 0}, {}, {}, 0

    def string(text):
        return strings.setdefault(str(text), len(strings))

    size = _numbers_size(profile.time_unix_nano, profile.duration_nano, profile.period)
    size += _field_size(_numbers_size(*map(string, words)))
    for sample in profile["samples"]:
        indices = tables.get("stack", sample.stack_index)["location_indices"]
        for index in {tables.get("location", index).mapping_index for index in indices}:
            mapping, mappings = tables.get("mapping", index), mappings + 1
            build_id = tables.attributes(mapping).get("process.executable.build_id.gnu", "")
            has_functions = 1
            size += _field_size(_numbers_size(mappings, mapping.memory_limit, has_functions, string(build_id),
                                              string(tables.text(mapping.filename_strindex))))
        for index in dict.fromkeys(index for index in indices if index not in locations):
            location, locations[index] = tables.get("location", index), len(locations) + 1
            lines = [_numbers_size(functions.setdefault(line.function_index, len(functions) + 1), line.line)
                     for line in location["lines"]]
            size += _field_size(_numbers_size(len(locations), mappings, location.address)
                                + sum(map(_field_size, lines)))
        labels = [_numbers_size(*map(string, pair)) for pair in tables.attributes(sample).items()]
        ids = sum(len(protoc.varint(locations[index])) for index in indices)
        value = sample["values"][0] * (profile.period if words[0] == "samples" else 1)
        size += _field_size(sum(map(_field_size, [ids, len(protoc.varint(value)), *labels])))
    size += sum(_field_size(_numbers_size(number, *map(string, tables.function(index))))
                for index, number in functions.items())
    return size + sum(_field_size(len(text.encode())) for text in strings)


def _converted_type(words):
    known = {"samples:count:cpu:nanoseconds": "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
             "off_cpu:nanoseconds": "off_cpu:off_cpu:nanoseconds::"}
    return known.get(":".join(words)) or ":".join([words[2], *words])


class Otlp(_Limited):
    """`locations` holds those of the latest request. It takes profiles of any age, as a Collector does."""

    def __init__(self, *arguments, **options):
        protoc.otlp_descriptors()
        super().__init__(*arguments, **options)

    def ingest(self, request):
        assert request.path == "/v1development/profiles"
        assert request.headers["Content-Type"] == "application/x-protobuf"
        assert request.headers["Content-Encoding"] == "gzip"
        message = protoc.decode(f"{OTLP_SERVICE}Request", gzip.decompress(request.body))
        assert not _has_unknown_field(message)
        tables = _Tables(message.dictionary)
        self.locations = list(map(tables.location, range(len(message.dictionary["location_table"]))))
        tables.used["location_table"].clear()
        for origin in message["resource_profiles"]:
            resource = {pair.key.decode(): _value(pair.value) for pair in origin.resource["attributes"]}
            assert len(resource) == len(origin.resource["attributes"]), "an attribute is repeated"
            assert origin.scope_profiles.scope.name == b"hearth"
            for profile in origin.scope_profiles["profiles"]:
                self._ingest_profile(tables, resource, profile)
        tables.check_all_used()

    def _ingest_profile(self, tables, resource, profile):
        assert len(profile.profile_id) == 16 and any(profile.profile_id) and profile.time_unix_nano
        assert 0 < len(profile["samples"]) <= 16000
        kinds = profile["sample_type"] + profile["period_type"]
        words = [tables.text(index) for kind in kinds for index in (kind.type_strindex, kind.unit_strindex)]
        assert profile.period or words == ["off_cpu", "nanoseconds"]
        stacks = collections.Counter()
        for sample in profile["samples"]:
            indices = tables.get("stack", sample.stack_index)["location_indices"]
            tables.used["location_table"].update(indices)
            frames = tuple(line[0] for index in indices for line in self.locations[index]["lines"])[::-1]
            (value,) = sample["values"]
            stacks[frames, tuple(sorted(tables.attributes(sample).items()))] += value
        labels = {**resource, **tables.attributes(profile), "period": profile.period}
        # Pyroscope makes labels of the resource's attributes, and does not look at the profile's.
        stored_type = _converted_type(words)
        added = {"__name__": stored_type.split(":")[0], "__delta__": "false", "__otel__": "true",
                 "service_name": resource.get("service.name", "unknown_service")}
        assert not added.keys() & resource.keys(), "a label is repeated"
        if self.admit(resource | added, _converted_size(tables, profile, words)):
            series = Series(":".join(words), labels, profile.time_unix_nano, stacks)
            self.store(series, stored_type, resource | added)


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
