"""`hearth serve` over a small fleet with round figures, and over copies of stores."""

import http.server
import json
import shutil
import socket
import threading
import urllib.parse

import pytest

from harness import ROOT, clickhouse, free_port, hearth, parse_folded
from harness.agents import Serve, query
from harness.synthetic import cpu, sample, write_recording

NOON = 1_700_049_600
MINUTES = 10
RANGE = {"from": NOON, "to": NOON + 60 * MINUTES}
EARLY, LATE = {"before-from": NOON, "before-to": NOON + 120}, {"from": NOON + 480, "to": NOON + 600}
CPU = 10**9
# Samples in a minute, at 100 a second.
ONE_CPU = 6000


def fleet_samples():
    """`shop` takes a CPU on each of six hosts; but web-0 has version 2 for the last two minutes, which takes
    half as much again. web-1's agent is down for three minutes, and web-2 begins half way. `db` takes two
    CPUs on three hosts, and always four on db-3. `cron` has too few samples to tell anything from."""
    for minute in range(MINUTES):
        for number in range(6):
            if (number == 1 and minute in (3, 4, 5)) or (number == 2 and minute < 5):
                continue
            is_new = number == 0 and minute >= 8
            labels = dict(service="shop", process="java", host=f"web-{number}", version=1 + is_new)
            yield cpu("main;serve", ONE_CPU, minute, **labels)
            yield sample("inuse", "main;cache", 1, 1000, window=minute, **labels)
            if is_new:
                yield cpu("main;reload", ONE_CPU // 2, minute, **labels)
        for number in range(4):
            labels = dict(service="db", process="postgres", host=f"db-{number}")
            yield cpu("main;scan", ONE_CPU * (4 if number == 3 else 2), minute, **labels)
            if minute in (0, 9):
                yield cpu("main;tick", 3 if number else 1, minute, **{**labels, "service": "cron"})
    yield cpu("main;tick", 1, 0, service="cron", host="db-4")
    yield cpu("main;tick", 9, 0, service="cron", host="db-1")
    yield sample("faults", "main;grow", 5, 20480, window=2, process="sh", host="db-0")


@pytest.fixture(scope="module", params=clickhouse.ENGINES)
def server(request, tmp_path_factory):
    """One of two shards."""
    path = write_recording(tmp_path_factory.mktemp("fleet") / "fleet.pb.gz", list(fleet_samples()),
                           [(NOON + 60 * minute, 60) for minute in range(MINUTES)])
    with clickhouse.cluster(2, request.param) as servers:
        hearth("clickhouse", "create", "--cluster", clickhouse.CLUSTER, *(each.url for each in servers))
        for each in servers:
            each.sql("SYSTEM STOP MERGES")
        # As after a lost answer: no figure may count the copies.
        for _ in range(2):
            hearth("report", path, "--push", f"clickhouse={servers[0].url}")
        yield servers[0]


@pytest.fixture(scope="module")
def fleet(server):
    with Serve("--clickhouse", server.url) as serve:
        yield serve


def path(route, *parts, **more):
    fields = {name: value for part in (*parts, more) for name, value in part.items()}
    return f"/{route}?{urllib.parse.urlencode(fields, doseq=True)}"


def costs(serve, *parts, **more):
    return {row["value"]: row for row in json.loads(serve.text(path("costs", *parts, **more)))["rows"]}


def difference(serve, *parts, **more):
    """The baseline's and the selection's value of each last frame."""
    lines = (line.rsplit(" ", 2) for line in serve.text(path("folded", *parts, **more)).splitlines())
    return {stack.split(";")[-1]: (int(before), int(after)) for stack, before, after in lines}


def test_profiles_are_those_of_query(server, fleet):
    for where in ([], ["service=shop", "host!=web-1"], ["host=db-*"]):
        printed = hearth("query", "--clickhouse", server.url, "--from", LATE["from"],
                         *(f"--where={each}" for each in where)).stdout
        assert fleet.text(path("folded", {"from": LATE["from"]}, where=where)) == printed != ""
    printed = hearth("explain", "--clickhouse", server.url, "--json").stdout
    assert json.loads(fleet.text("/explain"))["findings"] == json.loads(printed)
    for route, start in (("svg", b"<"), ("html", b"<!"), ("pprof", b"\x1f\x8b"), ("grafana", b'[{"level":0')):
        assert fleet.get(f"/{route}").body.startswith(start)


def test_the_timeline_and_the_labels(fleet):
    assert json.loads(fleet.text("/source"))["latest"] == RANGE["to"] * 1000
    timeline = json.loads(fleet.text(path("timeline", RANGE, where="service=shop")))
    assert timeline["windows"] == [[1000 * at, 1000 * (at + 60)] for at in range(NOON, RANGE["to"], 60)]
    values = {event["name"]: event["values"] for event in timeline["events"]}
    assert values["cpu"] == [ONE_CPU * cpus for cpus in (5, 5, 5, 4, 4, 5, 6, 6, 6.5, 6.5)]
    assert values["inuse"] == [1000 * hosts for hosts in (5, 5, 5, 4, 4, 5, 6, 6, 6, 6)]
    labels = json.loads(fleet.text(path("labels", LATE, where=["service=shop", "version=2"])))
    assert labels == dict(service=["shop"], process=["java"], host=["web-0"], version=["2"])


def test_costs_are_by_the_second_and_by_the_host(fleet):
    services = costs(fleet, RANGE)
    assert list(services) == ["db", "shop", "cron"]
    assert [services["db"][name] for name in ("hosts", "rate", "host_rate")] == [4, 10 * CPU, 2.5 * CPU]
    # 52 minutes of a host, and one more of a CPU for version 2.
    assert services["shop"]["rate"] == pytest.approx(53 / MINUTES * CPU)
    assert services["shop"]["host_rate"] == pytest.approx(53 / 52 * CPU)
    hosts = costs(fleet, RANGE, by="host", where="service=shop")
    assert [(hosts[name]["rate"], hosts[name]["host_rate"]) for name in ("web-1", "web-2")] == [
        (0.7 * CPU, CPU), (0.5 * CPU, CPU)]
    versions = costs(fleet, RANGE, by="version")
    assert (versions["2"]["host_rate"], versions["1"]["host_rate"]) == (1.5 * CPU, CPU) and "" in versions
    assert costs(fleet, RANGE, by="version", where="version=2")["2"] == versions["2"]
    assert costs(fleet, RANGE, event="inuse")["shop"]["host_rate"] == 1000
    # A service that is seldom seen was still there in between.
    assert costs(fleet, RANGE, where=["service=cron", "host=db-0"])["cron"]["host_rate"] == pytest.approx(
        2 / 100 / 600 * CPU)


def test_hosts_that_stand_out(fleet):
    db, shop, _ = costs(fleet, LATE, EARLY).values()
    assert shop["grown"] == shop["dearer"] == dict(count=1, ratio=1.5, hosts=["web-0"])
    assert shop["before_host_rate"] == CPU
    assert (db["dearer"], db["grown"]) == (dict(count=1, ratio=2, hosts=["db-3"]), None)
    assert costs(fleet, {"from": NOON, "to": NOON + 60})["cron"]["dearer"] is None


def test_comparisons_are_fair(fleet):
    minute = ONE_CPU
    expected = {"serve": (2 * minute, 2 * minute), "reload": (0, minute)}
    old_version = {"before-where": "version=1"}
    assert difference(fleet, RANGE, old_version, where=["service=shop", "version=2"]) == expected
    assert difference(fleet, LATE, where=["service=shop", "host=web-0"], rest="host") == expected
    assert difference(fleet, LATE, {"before-from": NOON, "before-to": NOON + 480, "per-second": 1},
                      where="host=web-0") == expected
    assert difference(fleet, RANGE, where=["service=shop", "host=web-1"], rest="host")["serve"] == (
        7 * minute, 7 * minute)
    assert difference(fleet, LATE, where=["service=db", "host!=db-3"], rest="host") == {
        "scan": (24 * minute, 12 * minute)}
    assert difference(fleet, LATE, {"per-second": 0}, where=["service=db", "host=db-3"], rest="host") == {
        "scan": (12 * minute, 8 * minute)}
    assert difference(fleet, RANGE, old_version, where="version=2", event="inuse") == {"cache": (1000, 1000)}


def test_both_sides_show_the_selections_default_event(fleet):
    assert difference(fleet, {"before-where": "process=*", "per-second": 0}, where="process=sh") == {
        "grow": (5, 5)}


def test_sums_that_are_made_in_ranges_of_services_count_each_row_once(server):
    """Each minute, each of 500 hosts has one sample in its service's stack and two in a shared one."""
    url, rows = f"{server.url}/?database=large", 500 * 60
    hearth("clickhouse", "create", url)
    server.sql("INSERT INTO large.frames (id, name) SELECT number, concat('f', toString(number)) "
               "FROM numbers(11)")
    server.sql("INSERT INTO large.stacks (id, frame_ids) SELECT number, [number] FROM numbers(11)")
    server.sql("SYSTEM STOP MERGES large.windows")
    for count in (rows, 1000):
        server.sql("INSERT INTO large.windows (event, time, start_ns, duration_ns, service, host, measures, "
                   "stack_ids, counts, total_count) "
                   f"SELECT 'cpu', toDateTime(({NOON} + 60 * intDiv(number, 500) AS start) + 30), "
                   f"start * {CPU}, {60 * CPU}, toString(number % 10), toString(number % 500), 1, "
                   f"[number % 10, 10], [1, 2], 3 FROM numbers({count})")
    with Serve("--clickhouse", url) as serve:
        assert parse_folded(serve.text("/folded")) == {**{(f"f{n}",): rows // 10 for n in range(10)},
                                                       ("f10",): 2 * rows}
        timeline = json.loads(serve.text("/timeline"))
        assert timeline["windows"] == [[1000 * at, 1000 * (at + 60)] for at in range(NOON, NOON + 3600, 60)]
        assert timeline["events"][0]["values"] == [3 * 500] * 60
        assert {name: (row["hosts"], row["rate"]) for name, row in costs(serve).items()} == {
            str(number): (50, 2.5) for number in range(10)}
        assert costs(serve, by="zone")[""]["rate"] == 25


@pytest.mark.parametrize("asked, cause", [
    ("/folded?rest=host", "needs conditions on it"),
    ("/folded?rest=host&where=host=web-*&where=host!=web-1", "needs conditions on it"),
    ("/folded?before-where=x", "not a condition"),
    ("/graph?where=version=2&before-from=1&before-to=2&per-second", "nothing was recorded for the baseline"),
    ("/costs?measure=bytes", "no measure"),
    ("/costs?by=%ff", "UTF-8"),
])
def test_a_bad_request_is_told_why(fleet, asked, cause):
    answer = fleet.get(asked)
    assert answer.status == 400 and cause in answer.body.decode()


def test_notices_go_to_the_client_and_names_stay_text(fleet):
    answer = fleet.get("/graph?where=service=shop&before-where=version=3")
    [notice] = json.loads(answer.headers["Hearth-Notices"])
    assert notice.startswith("baseline: ") and "1, 2" in notice and "version" not in fleet.stderr
    assert "cron, db, shop" in fleet.get("/costs?where=service=shpo").headers["Hearth-Notices"]
    assert list(costs(fleet, by="x')] FROM é \\")) == [""]


def test_a_profile_that_is_too_large_is_refused():
    with clickhouse.cluster(1) as [own], Serve("--clickhouse", own.url) as serve:
        hearth("clickhouse", "create", own.url)
        own.sql("INSERT INTO hearth.windows (event, time, duration_ns, measures, stack_ids, counts) "
                f"SELECT 'cpu', {NOON}, {CPU}, 1, range(1200000) AS ids, arrayMap(id -> 1, ids)")
        answer = serve.get("/explain")
        assert answer.status == 400 and b"too large" in answer.body


def test_the_guards_are_the_agents(server, tmp_path):
    (tmp_path / "token").write_text("open-sesame\n")
    guards = ["--token-file", tmp_path / "token", "--allow-host", "ours"]
    with Serve("--clickhouse", server.url, *guards) as serve:
        assert [serve.get(route).status for route in ("/", "/costs", "/healthz")] == [401, 401, 200]
        serve.headers = {"Authorization": "Bearer open-sesame"}
        assert [serve.get("/costs", headers).status for headers in (
            {"Host": "ours"}, {"Host": "theirs"}, {"Sec-Fetch-Site": "cross-site"})] == [200, 403, 403]
        assert [serve.get(route).status for route in ("/metrics", "/debug/pprof/profile")] == [404, 404]


class StandIn(http.server.BaseHTTPRequestHandler):
    """Refuses, and quotes the credentials; or answers without end."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.path.startswith("/endless") else 401)
        self.end_headers()
        try:
            self.wfile.write(f"not {self.headers['Authorization']}, which is {clickhouse.PASSWORD}".encode())
            while self.path.startswith("/endless"):
                self.wfile.write(bytes(1 << 20))
        except OSError:
            pass

    def log_message(self, *_):
        pass


def test_a_server_gives_away_no_credential_and_fills_no_memory():
    credentials = dict(HEARTH_CLICKHOUSE_USER=clickhouse.USER, HEARTH_CLICKHOUSE_PASSWORD=clickhouse.PASSWORD)
    with http.server.HTTPServer(("127.0.0.1", 0), StandIn) as stand_in:
        threading.Thread(target=stand_in.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{stand_in.server_port}"
        with Serve("--clickhouse", url, env=credentials) as serve:
            for route in ("/source", "/timeline", "/labels", "/costs", "/graph", "/explain"):
                assert serve.get(route).body.decode() == f"{url} answered 401: not Basic ***, which is ***\n"
        with Serve("--clickhouse", f"{url}/endless") as serve:
            for route in ("/costs", "/source"):
                answer = serve.get(route)
                assert answer.status == 400 and b"larger than 128 MiB" in answer.body
        stand_in.shutdown()


def test_a_hung_server_is_left_when_the_client_leaves_or_hearth_stops():
    def ask(serve, hung):
        client = socket.create_connection(("127.0.0.1", serve.port))
        client.sendall(b"GET /costs HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return client, hung.accept()[0]

    # Each wait is well within the minute after which hearth gives up anyway.
    with socket.create_server(("127.0.0.1", 0)) as hung:
        hung.settimeout(30)
        with Serve("--clickhouse", f"http://127.0.0.1:{hung.getsockname()[1]}") as serve:
            client, asked = ask(serve, hung)
            with asked:
                client.close()
                asked.settimeout(30)
                while asked.recv(4096):
                    pass
            client, asked = ask(serve, hung)
            with client, asked:
                assert serve.get("/healthz").status == 200
                serve.stop(timeout=30)
            assert serve.returncode == 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_read_only_copy_of_a_store(tmp_path, version):
    original = ROOT / f"tests/fixtures/store/version-{version}.db"
    for name in ("ours", "copy"):
        (tmp_path / name).mkdir()
        shutil.copy(original, tmp_path / name / "hearth.db")
    (tmp_path / "copy/hearth.db").chmod(0o400)
    (tmp_path / "copy").chmod(0o500)
    with Serve("--store", tmp_path / "copy") as serve:
        assert parse_folded(serve.text("/folded")) == query(tmp_path / "ours")
        answer = json.loads(serve.text("/costs?by=zone&event=faults"))
        start_ms, end_ms = answer["range"]
        [row] = answer["rows"]
        assert row["value"] == "eu-1" and row["rate"] * (end_ms - start_ms) / 1000 == pytest.approx(
            query(tmp_path / "ours", "-e", "faults").total(), rel=0.01)
        assert json.loads(serve.text("/source"))["latest"] == end_ms
        assert "eu-1" in serve.get("/folded?where=zone=eu-2").headers["Hearth-Notices"]
    (tmp_path / "copy").chmod(0o700)
    assert {file.name: file.read_bytes() for file in (tmp_path / "copy").iterdir()} == {
        "hearth.db": original.read_bytes()}


def test_what_cannot_be_served_is_refused_at_the_start(tmp_path):
    listen, url = ["--listen", "127.0.0.1:0"], f"http://127.0.0.1:{free_port()}"
    for arguments, status, cause in [
        (listen, 2, "either --store or --clickhouse"),
        ([*listen, "--store", tmp_path, "--clickhouse", url], 2, "either --store or --clickhouse"),
        (["--clickhouse", url], 2, "--listen"),
        ([*listen, "--store", tmp_path], 1, "there is no store"),
        ([*listen, "--clickhouse", url.replace("//", "//user:secret@")], 2, "no user or password"),
        (["--listen", "192.0.2.1:0", "--clickhouse", url], 2, "needs --token-file"),
    ]:
        assert cause in hearth("serve", *arguments, status=status).stderr
