"""`hearth report --push` to Pyroscope and OTLP: what arrives, limits, retries, TLS and credentials."""

import base64
import email.utils
import socket
import ssl
import time

import pytest

from harness import hearth, parse_folded, protoc, run
from harness.receivers import MIB, OTLP_SERVICE, STALL, Answer, Otlp, Pyroscope, Receiver
from harness.synthetic import CPU_PERIOD_NS, Frame, cpu, sample, write_recording

RECEIVERS = {"pyroscope": Pyroscope, "otlp": Otlp}
CPU_TYPE = {"pyroscope": "process_cpu:samples:count:cpu:nanoseconds", "otlp": "samples:count:cpu:nanoseconds"}
each_kind = pytest.mark.parametrize("kind", RECEIVERS)


def recent(path, samples, **options):
    return write_recording(path / "in.pb.gz", samples, [(time.time() - 20, 10)], **options)


def push(kind, receiver, path, env=None, **options):
    """A stand-in may be slow to decode, and a request that timed out would come again."""
    return hearth("report", path, "--push", f"{kind}={receiver.url}",
                  env={"HEARTH_PUSH_TIMEOUT": "10m", **(env or {})}, timeout=300, **options)


@pytest.fixture
def small(tmp_path):
    return recent(tmp_path, [cpu("main;work", 7, process="app")])


@pytest.fixture
def every_event(tmp_path):
    web = {"process": "nginx", "service": "web", "pid": "10", "thread": "worker", "tid": "11", "zone": "a"}
    return recent(tmp_path, [
        cpu("main;serve", 5, **web),
        cpu("main;serve", 2, **{**web, "pid": "20", "tid": "21", "zone": "b"}),
        cpu("main;plan", 3, process="postgres", container="c0ffee", pod="1-2-3"),
        sample("offcpu", "main;epoll_wait", 4, 9000, **web, state="S"),
        sample("disk", "main;write;[write]", 2, 300, 8192, **web),
        sample("tcp-send", "main;send", 6, 1500, **web),
        sample("tracepoint:sched:sched_switch", "main;schedule", 8, **web),
        sample("longest-waits", "main;epoll_wait", 1, 5000, **web, wait_start="1"),
    ], host="web-1")


def totals(receiver):
    return {series.type: receiver.stacks(series.type).total() for series in receiver.series}


def test_pyroscope_gets_every_event_under_its_own_type(every_event):
    with Pyroscope() as receiver:
        assert push("pyroscope", receiver, every_event).stdout == ""
    assert totals(receiver) == {
        "process_cpu:samples:count:cpu:nanoseconds": 10,
        "process_cpu:cpu:nanoseconds:cpu:nanoseconds": 10 * CPU_PERIOD_NS,
        "off_cpu:offcpu_count:count::": 4, "off_cpu:offcpu:nanoseconds::": 9000,
        "disk:disk:count::": 2, "disk:disk_time:nanoseconds::": 300, "disk:disk_bytes:bytes::": 8192,
        "tcp_send:tcp_send:count::": 6, "tcp_send:tcp_send_bytes:bytes::": 1500,
        "tracepoint_sched_sched_switch:tracepoint_sched_sched_switch:count::": 8,
    }
    by_service = {each.labels["service_name"]: each for each in receiver.series
                  if each.type == CPU_TYPE["pyroscope"]}
    assert set(by_service) == {"web", "postgres"}
    assert by_service["web"].labels == {"__name__": "process_cpu", "__delta__": "false", "host": "web-1",
                                        "service_name": "web", "service": "web", "process": "nginx",
                                        "hearth_event": "cpu"}
    assert {dict(labels)["zone"]: value for (_, labels), value in by_service["web"].stacks.items()} == {
        "a": 5, "b": 2}


def test_memory_goes_under_the_types_of_a_heap_profile(tmp_path):
    path = recent(tmp_path, [sample("alloc", "main;byte[]", 1, 10), sample("malloc", "main;malloc", 2, 200),
                             sample("inuse", "main;malloc", 4, 4000)])
    with Pyroscope() as pyroscope, Otlp() as otlp:
        push("pyroscope", pyroscope, path)
        push("otlp", otlp, path)
    types = {"alloc_objects:count:space:bytes": 3, "alloc_space:bytes:space:bytes": 210,
             "inuse_objects:count:space:bytes": 4, "inuse_space:bytes:space:bytes": 4000}
    assert totals(otlp) == types
    assert totals(pyroscope) == {f"memory:{name}": total for name, total in types.items()}
    assert {each.labels["hearth_event"] for each in pyroscope.series} == {"alloc", "malloc", "inuse"}


def test_what_pyroscope_gets_opens_again(every_event, tmp_path):
    with Pyroscope() as receiver:
        push("pyroscope", receiver, every_event)
    for name, *view in (["process_cpu", "cpu"], ["process_cpu", "cpu", "--measure", "time"],
                        ["off_cpu", "offcpu"], ["disk", "disk", "--measure", "bytes"],
                        ["tcp_send", "tcp-send"],
                        ["tracepoint_sched_sched_switch", "tracepoint:sched:sched_switch"]):
        parts = [tmp_path / f"{number}.pb.gz" for number in range(len(receiver.uploads[name]))]
        for path, upload in zip(parts, receiver.uploads[name]):
            path.write_bytes(upload)
        expected = hearth("report", every_event, "-e", *view).stdout
        assert expected and hearth("report", *parts, "-e", *view).stdout == expected


def test_otlp_gets_every_event_with_conventional_attributes(every_event):
    with Otlp() as receiver:
        push("otlp", receiver, every_event)
    assert totals(receiver) == {
        "samples:count:cpu:nanoseconds": 10, "cpu:nanoseconds:cpu:nanoseconds": 10 * CPU_PERIOD_NS,
        "offcpu_count:count:offcpu:count": 4, "off_cpu:nanoseconds": 9000,
        "disk:count:disk:count": 2, "disk_time:nanoseconds:disk:count": 300,
        "disk_bytes:bytes:disk:count": 8192,
        "tcp_send:count:tcp_send:count": 6, "tcp_send_bytes:bytes:tcp_send:count": 1500,
        "tracepoint_sched_sched_switch:count:tracepoint_sched_sched_switch:count": 8,
    }
    first, _, database = (each for each in receiver.series if each.type == CPU_TYPE["otlp"])
    assert first.labels == {"host.name": "web-1", "service.name": "web", "process.executable.name": "nginx",
                            "zone": "a", "hearth.event": "cpu", "period": CPU_PERIOD_NS}
    assert first.stacks == {(("main", "serve"), ()): 5}
    assert (database.labels["container.id"], database.labels["k8s.pod.uid"]) == ("c0ffee", "1-2-3")


def test_labels_of_tasks_are_sent_when_asked_for(every_event):
    with Otlp() as otlp, Pyroscope() as pyroscope:
        env = {"HEARTH_OTLP_KEEP_LABELS": "pid,tid, thread", "HEARTH_PYROSCOPE_KEEP_LABELS": "thread"}
        push("otlp", otlp, every_event, env=env)
        push("pyroscope", pyroscope, every_event, env=env)
    first = next(each for each in otlp.series if each.type == CPU_TYPE["otlp"])
    assert first.labels["process.pid"] == 10
    assert first.stacks == {(("main", "serve"), (("thread.id", 11), ("thread.name", "worker"))): 5}
    assert values_of(pyroscope, "thread") == {"worker"} and not values_of(pyroscope, "tid")


def values_of(receiver, name):
    return {dict(labels).get(name) for _, labels in receiver.stored} - {None}


@each_kind
def test_tasks_requests_and_cpus_make_no_series(kind, tmp_path):
    go = [Frame("main.main", runtime=4)]
    samples = [each for n in range(300) for each in (
        cpu("main;serve", 1, process="php-fpm", pid=n, tid=n, thread=f"worker-{n}"),
        cpu("worker_thread_[k]", 1, process=f"kworker/{n}:1", service=f"kworker/{n}:1", pid=1000 + n),
        cpu(go, 1, process="shop", request=n, route=f"/{n % 3}"),
        cpu(go, 1, process="mail", request="only"))]
    with RECEIVERS[kind](max_series=12) as receiver:
        push(kind, receiver, recent(tmp_path, samples))
    assert receiver.stacks(CPU_TYPE[kind]).total() == 1200
    assert values_of(receiver, "request") == {"[other]", "only"}
    assert values_of(receiver, "route") == {"/0", "/1", "/2"}
    assert "kworker" in values_of(receiver, "service_name")


@each_kind
def test_a_receiver_that_is_out_of_series_gets_nothing_twice(kind, tmp_path):
    path = recent(tmp_path, [cpu("main", 1, service=name) for name in "abc"])
    with RECEIVERS[kind](max_series=4) as receiver:
        assert "active series limit" in push(kind, receiver, path, status=1).stderr
    assert len(receiver.requests) == 1 and receiver.stacks(CPU_TYPE[kind]).total() == 2


@pytest.mark.parametrize("kind, names", [
    ("pyroscope", "namespace pod container workload pod_uid container_id pod_label_version"),
    ("otlp", "k8s.namespace.name k8s.pod.name k8s.container.name workload k8s.pod.uid container.id "
             "k8s.pod.label.version")])
def test_kubernetes_labels_have_the_usual_names_and_outlast_others(kind, names, tmp_path):
    pod = dict(namespace="prod", pod_name="shop-0", container_name="app", workload="shop", pod="1-2-3",
               container="c0ffee", pod_label_version="v2")
    crowd = {f"a{number}": "x" for number in range(40)}
    with RECEIVERS[kind]() as receiver:
        push(kind, receiver, recent(tmp_path, [cpu("main", 1, service="shop", **pod, **crowd)]))
    assert [receiver.series[0].labels.get(name) for name in names.split()] == list(pod.values())


@each_kind
def test_a_go_programs_labels_stay_on_their_samples_and_displace_no_others(kind, tmp_path):
    own = dict.fromkeys("process service cgroup unit container pod namespace workload".split(), "shop")
    own |= {"pid": "10", "zone.name": "a"}
    crowd = {f"key{number}": "x" for number in range(16)}
    stack = [Frame("main.main", runtime=4)]
    samples = [cpu(stack, 1, **own, route="/pay", zone_name="b"), cpu(stack, 2, **own, **crowd),
               cpu(stack, 4, **own, labels_lost="unread")]
    with RECEIVERS[kind]() as receiver:
        push(kind, receiver, recent(tmp_path, samples))
    (series,) = (each for each in receiver.series if each.type == CPU_TYPE[kind])
    assert series.labels["zone.name" if kind == "otlp" else "zone_name"] == "a"
    labels = {count: dict(pairs) for (_, pairs), count in series.stacks.items()}
    assert (labels[1]["route"], labels[2]["key0"], labels[4]["labels_lost"]) == ("/pay", "x", "unread")


def test_otlp_locations_hold_inlining_modules_and_frame_types(tmp_path):
    stack = [Frame("[libc.so.6]", flags=2, module="/lib/libc.so.6", build_id="abc123", address=0x1234),
             Frame("a.B.outer", kind=3, line=12, file="B.java", signature="(int)"),
             Frame("a.B.inner", kind=3, flags=1, line=30), Frame("vfs_read", kind=2)]
    with Otlp() as receiver:
        push("otlp", receiver, recent(tmp_path, [cpu(stack, 1), cpu([], 2)]))
    assert receiver.stacks(CPU_TYPE["otlp"]) == {tuple(frame.name for frame in stack): 1, (): 2}
    assert receiver.locations[1:] == [
        {"module": "", "address": 0, "profile.frame.type": "kernel", "lines": [("vfs_read", "", "", 0)]},
        {"module": "", "address": 0, "profile.frame.type": "jvm",
         "lines": [("a.B.inner", "", "", 30), ("a.B.outer", "a.B.outer(int)", "B.java", 12)]},
        {"module": "/lib/libc.so.6", "address": 0x1234, "process.executable.build_id.gnu": "abc123",
         "profile.frame.type": "native", "lines": [("[libc.so.6]", "", "", 0)]},
    ]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Too many samples for one profile, and then too many bytes."""
    path = tmp_path_factory.mktemp("large") / "large.folded"
    lines = [f"a{number % 130};b{number // 130} {number + 1}" for number in range(16500)]
    lines += [f"main;{number}{'x' * 20000} 1" for number in range(130)]
    path.write_text("\n".join(lines) + "\n")
    return path


@each_kind
def test_a_large_profile_is_split_and_a_retry_repeats_no_part(kind, large):
    with RECEIVERS[kind]([None, Answer(503)]) as receiver:
        push(kind, receiver, large)
    assert len(receiver.requests) > 4
    assert receiver.requests[1].body == receiver.requests[2].body
    assert receiver.stacks(receiver.series[0].type) == parse_folded(large.read_text())
    assert not receiver.limited and not receiver.copies


def test_otlp_stays_within_the_burst_after_conversion(tmp_path):
    """Small as OTLP, but each sample touches 30 files, and has three measures."""
    files = [Frame(f"f{n}", module=f"/lib/{n}.so", build_id=f"{n:040}") for n in range(30)]
    samples = [sample("disk", [*files, f"a{n % 40}", f"b{n // 40}"], 1, 2, 3, service="db")
               for n in range(1300)]
    small = [sample("disk", "main", 1, 2, 3, service=name) for name in ("a", "z")]
    with Otlp() as receiver:
        push("otlp", receiver, recent(tmp_path, small[:1] + samples + small[1:]))
    assert sum(receiver.counted) > 2 * MIB and max(receiver.counted) <= MIB and not receiver.limited
    assert receiver.stacks("disk_bytes:bytes:disk:count").total() == 3 * 1302
    assert {each.labels["service.name"] for each in receiver.series if "hearth.part" in each.labels} == {"db"}


@each_kind
def test_what_a_busy_receiver_took_of_a_request_comes_again_as_a_copy(kind, tmp_path):
    path = recent(tmp_path, [cpu(name * 1000, 1, service=name) for name in "abcd"])

    class Busy(RECEIVERS[kind]):
        def admit(self, labels, size):
            is_crowded_out = len(self.requests) == 1 and labels["service_name"] in "cd"
            return super().admit(labels, size + self.burst * is_crowded_out)

    with Busy() as receiver:
        assert "rate limit" in push(kind, receiver, path).stderr
    assert receiver.copies and receiver.stacks(CPU_TYPE[kind]).total() == 4


@each_kind
def test_a_refused_part_does_not_hold_back_the_others(kind, large):
    with Receiver() as accepting, Receiver([Answer(400, b"bad part")]) as refusing:
        push(kind, accepting, large)
        assert "answered 400: bad part" in push(kind, refusing, large, status=1).stderr
    assert len(refusing.requests) == len(accepting.requests)


@pytest.fixture
def five_windows(tmp_path):
    """Five requests to OTLP, too small to be paced."""
    return write_recording(tmp_path / "five.pb.gz", [cpu("main", 1, window=n) for n in range(5)],
                           [(1_600_000_000 + n, 1) for n in range(5)])


def test_nor_does_one_that_keeps_failing(five_windows):
    with Receiver([None, *[Answer(500)] * 4]) as receiver:
        assert "cannot push all of the profile" in push("otlp", receiver, five_windows, status=1).stderr
    assert len({request.body for request in receiver.requests}) == len(receiver.requests) - 3 == 5


def test_a_new_fault_on_the_last_try_gives_up_no_request(five_windows):
    with Receiver([*[Answer(500)] * 3, Answer(401)]) as receiver:
        assert "answered 401" in push("otlp", receiver, five_windows, status=1).stderr
    assert len(receiver.requests) == 4


@each_kind
def test_labels_and_depth_are_fitted(kind, tmp_path):
    labels = {"process": "app", "__name__": "x", "a.b-c": "é" * 2000, **{f"k{n:02}": "v" for n in range(40)}}
    labels["unit"] = "shop.service"
    deep = [f"f{number}" for number in range(1024)]
    with RECEIVERS[kind]() as receiver:
        push(kind, receiver, recent(tmp_path, [cpu(deep, 3, **labels)]))
    assert receiver.stacks(CPU_TYPE[kind]) == {("[truncated]", *deep[25:]): 3}
    sent = receiver.series[0].labels
    process, odd = ("process", "a_b_c") if kind == "pyroscope" else ("process.executable.name", "a.b-c")
    assert (sent[process], sent["x__name__"], sent[odd]) == ("app", "x", "é" * 1024)
    assert sent["unit"] == "shop.service"


@each_kind
def test_odd_names_are_accepted(kind, tmp_path):
    (tmp_path / "odd.folded").write_bytes(b"bad\xff\xfe;<script>(a, b) 4\n")
    names = ["a;b", "line\nbreak", "'\"\\"]
    with RECEIVERS[kind]() as receiver:
        push(kind, receiver, tmp_path / "odd.folded")
        push(kind, receiver, recent(tmp_path, [cpu(names, 2, process="{a=\"b\"}\n")]))
    assert receiver.stacks(receiver.series[0].type)["bad\\xff\\xfe", "<script>(a, b)"] == 4
    assert receiver.stacks(CPU_TYPE[kind])[tuple(names)] == 2


def test_an_old_recording_keeps_its_time_unless_it_would_be_refused(tmp_path):
    path = write_recording(tmp_path / "old.pb.gz", [cpu("main", 1), cpu("main", 2, window=1)],
                           [(1_600_000_000, 10), (1_600_000_010, 10)])
    with Pyroscope() as pyroscope, Otlp() as otlp:
        assert "dated now" in push("pyroscope", pyroscope, path).stderr
        push("otlp", otlp, path)
    assert pyroscope.stacks(CPU_TYPE["pyroscope"]) == {("main",): 3}
    assert {series.time_ns // 10**9 for series in otlp.series} == {1_600_000_000, 1_600_000_010}


@pytest.mark.parametrize("kind, status, is_retried", [
    ("pyroscope", 408, True), ("pyroscope", 429, True), ("pyroscope", 500, True), ("pyroscope", 400, False),
    ("pyroscope", 401, False), ("otlp", 429, True), ("otlp", 502, True), ("otlp", 503, True),
    ("otlp", 504, True), ("otlp", 500, True), ("otlp", 400, False), ("otlp", 413, False),
])
def test_which_statuses_are_retried(kind, status, is_retried, small):
    with Receiver([Answer(status)]) as receiver:
        assert f"answered {status}" in push(kind, receiver, small, status=0 if is_retried else 1).stderr
    assert len(receiver.requests) == 1 + is_retried


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date, small):
    due = int(time.time()) + 2
    wait = email.utils.formatdate(due, usegmt=True) if as_date else 1
    with Receiver([Answer(429, headers={"Retry-After": wait})]) as receiver:
        push("otlp", receiver, small)
    first, second = receiver.requests
    assert time.time() >= due if as_date else second.time - first.time >= 1


def test_a_stalled_request_times_out_and_is_repeated(small):
    with Receiver([STALL]) as receiver:
        assert "timed out" in push("otlp", receiver, small, env={"HEARTH_PUSH_TIMEOUT": "1s"}).stderr
    assert receiver.requests[0].body == receiver.requests[1].body


def test_a_server_that_stays_down_is_an_error(small):
    # Bound, so that nothing else can listen there.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        notices = hearth("report", small, "--push", f"pyroscope={url}", status=1).stderr.splitlines()
    assert len(notices) == 4 and f"cannot push to pyroscope: no answer from {url}" in notices[-1]


def test_an_otlp_partial_success_is_a_refusal_and_a_warning_is_not(small):
    script = [Answer(200, protoc.encode(f"{OTLP_SERVICE}Response", partial_success={
        "rejected_profiles": count, "error_message": "no\x1broom"})) for count in (2, 0)]
    with Receiver(script) as receiver:
        assert "rejected 2 of the profiles: no room" in push("otlp", receiver, small, status=1).stderr
        push("otlp", receiver, small)
    assert len(receiver.requests) == 2


@each_kind
def test_a_web_page_is_no_success(kind, small):
    with Receiver([Answer(200, b"\n<!DOCTYPE html><title>Sign in</title>")]) as receiver:
        assert "answered with a web page" in push(kind, receiver, small, status=1).stderr


def test_a_redirect_is_not_followed(small):
    with Receiver() as other, Receiver([Answer(307, headers={"Location": other.url})]) as receiver:
        assert "answered 307" in push("otlp", receiver, small, status=1).stderr
    assert not other.requests


def test_credentials_are_sent_and_never_shown(small, tmp_path):
    (tmp_path / "password").write_text("hunter2-secret\n")
    proof = base64.b64encode(b"alice:hunter2-secret").decode()
    env = {"HEARTH_PYROSCOPE_USER": "alice", "HEARTH_PYROSCOPE_PASSWORD_FILE": tmp_path / "password",
           "HEARTH_PYROSCOPE_TENANT": "team-a", "HEARTH_PYROSCOPE_HEADERS": "X-Api-Key: key-secret\n",
           "HEARTH_OTLP_TOKEN": "token-secret"}
    echo = Answer(401, f"Basic {proof} hunter2-secret key-secret".encode())
    with Receiver([echo]) as receiver:
        refused = push("pyroscope", receiver, small, env=env, status=1)
        assert refused.stderr.endswith("401: Basic *** *** ***\n")
        push("otlp", receiver, small, env=env)
    sent = [[request.headers[name] for name in ("Authorization", "X-Scope-OrgID", "X-Api-Key")]
            for request in receiver.requests]
    assert sent == [[f"Basic {proof}", "team-a", "key-secret"], ["Bearer token-secret", None, None]]


@pytest.mark.parametrize("argument, env, message", [
    ("jaeger=http://127.0.0.1:{port}/secret", {}, "is clickhouse=URL"),
    ("otlp=127.0.0.1:{port}", {}, "must look like http://"),
    ("otlp=file:///secret", {}, "must look like http://"),
    ("otlp=", {}, "must look like http://"),
    ("otlp=http://me:secret@127.0.0.1:{port}", {}, "HEARTH_OTLP_PASSWORD_FILE"),
    ("otlp=http://127.0.0.1:{port}/?token=secret", {}, "with no query"),
    ("clickhouse=http://127.0.0.1:{port}/?password=secret", {}, "?database=NAME"),
    ("clickhouse=http://127.0.0.1:{port}/?database=a.b", {}, "a database name"),
    ("otlp=http://127.0.0.1:{port}", {"HEARTH_OTLP_TOKEN": "secret\nX: y"}, "one line"),
    ("otlp=http://127.0.0.1:{port}", {"HEARTH_OTLP_PASSWORD": "secret"}, "needs HEARTH_OTLP_USER"),
    ("otlp=http://127.0.0.1:{port}", {"HEARTH_OTLP_HEADERS": "secret"}, "line 1 of HEARTH_OTLP_HEADERS"),
    ("otlp=http://127.0.0.1:{port}", {"HEARTH_OTLP_TOKEN_FILE": "secret"}, "HEARTH_OTLP_TOKEN_FILE names"),
    ("otlp=http://127.0.0.1:{port}", {"HEARTH_PUSH_TIMEOUT": "soon"}, "must be a duration"),
])
def test_a_bad_setting_is_refused_without_showing_it(argument, env, message, small):
    with Receiver() as receiver:
        result = hearth("report", small, "--push", argument.format(port=receiver.url.rsplit(":", 1)[1]),
                        env=env, status=1 if "HEARTH_OTLP_TOKEN_FILE" in env else 2)
    assert message in result.stderr and "secret" not in result.stderr and not receiver.requests


def certificate(directory, name, address):
    paths = directory / f"{name}.crt", directory / f"{name}.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
        "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}",
        "-out", paths[0], "-keyout", paths[1])
    return paths


def test_ssl_cert_file_names_the_hosts_authorities_and_ca_file_overrides_it(small, tmp_path):
    server, other = (certificate(tmp_path, name, "127.0.0.1") for name in ("server", "other"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*server)
    with Receiver(tls=tls) as receiver:
        push("otlp", receiver, small, env={"SSL_CERT_FILE": other[0]}, status=1)
        push("otlp", receiver, small, env={"SSL_CERT_FILE": server[0], "HEARTH_OTLP_CA_FILE": other[0]},
             status=1)
        assert not receiver.requests
        push("otlp", receiver, small, env={"SSL_CERT_FILE": server[0]})
        assert receiver.requests


def test_a_proxy_with_tls_is_verified_against_the_hosts_authorities(small, tmp_path):
    server, other = (certificate(tmp_path, name, "127.0.0.1") for name in ("server", "other"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*server)
    with Receiver() as receiver, Receiver(tls=tls) as proxy:
        variables = {"http_proxy": proxy.url, "no_proxy": None, "NO_PROXY": None}
        push("otlp", receiver, small, env={**variables, "SSL_CERT_FILE": other[0]}, status=1)
        assert not proxy.requests
        push("otlp", receiver, small, env={**variables, "SSL_CERT_FILE": server[0]})
        assert proxy.requests and not receiver.requests


@pytest.mark.parametrize("address, is_trusted, status", [
    ("127.0.0.1", True, 0), ("127.0.0.1", False, 1), ("127.0.0.2", True, 1)])
def test_tls_is_verified_both_ways(address, is_trusted, status, small, tmp_path):
    server, client = certificate(tmp_path, "server", address), certificate(tmp_path, "client", "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*server)
    tls.load_verify_locations(client[0])
    tls.verify_mode = ssl.CERT_REQUIRED
    env = {"HEARTH_OTLP_CA_FILE": server[0] if is_trusted else None, "HEARTH_OTLP_CERT_FILE": client[0],
           "HEARTH_OTLP_KEY_FILE": client[1]}
    with Receiver(tls=tls) as receiver:
        result = push("otlp", receiver, small, env=env, status=status)
    assert (len(receiver.requests), "cannot trust" in result.stderr) == (1 - status, bool(status))
