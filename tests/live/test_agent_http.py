"""The agent's routes, read by the tools that they are for, and its guards."""

import base64
import concurrent.futures
import contextlib
import json
import re
import select
import socket
import ssl
import time
import urllib.request
import xml.etree.ElementTree

import pytest

from harness import BUILD, assert_near, free_port, hearth, parse_folded, run, wait_for_port, wait_until
from harness.agents import Agent, Worker
from harness.truth import RATE_HZ


@pytest.fixture(scope="module")
def worker():
    with Worker() as process:
        yield process


@pytest.fixture(scope="module")
def agent(tmp_path_factory, worker):
    """`agent.past` is a query string for a range that is over, in which the worker did both kinds of spin."""
    with Agent(tmp_path_factory.mktemp("store"), "-p", worker.pid, "-F", RATE_HZ) as process:
        worker.do("spin", 200)
        process.settle()
        process.between = time.time()
        process.settle()
        worker.do("whirl", 100)
        process.settle()
        process.end = time.time()
        process.past = f"to={process.end}"
        process.settle()
        yield process
        process.finish()


def test_folded_svg_and_pprof_agree_with_query(agent, tmp_path):
    expected = agent.query("--to", agent.end)
    assert expected.under("spin_first") and expected.under("spin_second")
    assert parse_folded(agent.text(f"/folded?event=&measure=&from=&{agent.past}&where=")) == expected
    graph = agent.get(f"/svg?{agent.past}&title=%3Cb%3E")
    assert graph.headers["Content-Type"].startswith("image/svg+xml")
    assert "sandbox" in graph.headers["Content-Security-Policy"]
    texts = {node.text for node in xml.etree.ElementTree.fromstring(graph.body).iter()}
    assert {"<b>", "spin_first"} <= texts
    (tmp_path / "all.pb.gz").write_bytes(agent.get(f"/pprof?{agent.past}").body)
    for event in ("cpu", "wall"):
        stored = parse_folded(hearth("report", tmp_path / "all.pb.gz", "-e", event).stdout)
        assert stored == agent.query("--to", agent.end, "-e", event)


def test_parameters_choose_event_measure_time_and_labels(agent):
    waits = parse_folded(agent.text(f"/folded?event=offcpu&measure=count&threads&{agent.past}"))
    assert waits == agent.query("-e", "offcpu", "--measure", "count", "--threads", "--to", agent.end) != {}
    later = parse_folded(agent.text(f"/folded?from={agent.between}&{agent.past}&where=service=orders"))
    assert later.under("spin_second") and not later.under("spin_first")
    assert agent.text("/folded?where=service=another") == ""
    assert agent.text("/folded?event=tcp&to=2001-01-01T00:00:00+02:00") == ""


def test_grafana_rows_are_the_call_tree(agent):
    rows = json.loads(agent.text(f"/grafana?{agent.past}"))
    stacks, path = {}, []
    for row in rows[1:]:
        assert 1 <= row["level"] <= len(path) + 1
        path[row["level"] - 1:] = [row["label"]]
        stacks[tuple(path)] = row["self"]
    expected = agent.query("--to", agent.end)
    assert {stack: value for stack, value in stacks.items() if value} == expected
    assert (rows[0]["level"], rows[0]["value"]) == (0, expected.total())
    compared = json.loads(agent.text(f"/grafana?before-to={agent.between}&from={agent.between}&{agent.past}"))
    [second] = (row for row in compared if row["label"] == "spin_second")
    assert (second["value"], second["valueRight"]) == (0, expected.under("spin_second").total())


def test_the_timeline_adds_up_to_the_profile(agent):
    for where in ("", "&where=process=orders"):
        timeline = json.loads(agent.text(f"/timeline?{agent.past}{where}"))
        cpu = timeline["events"][0]
        assert (cpu["name"], len(cpu["values"])) == ("cpu", len(timeline["windows"]))
        assert sum(cpu["values"]) == agent.query("--to", agent.end).total()


def test_the_findings_are_those_of_the_command(agent):
    served = json.loads(agent.text(f"/explain?to={agent.between}&where=process=orders"))
    printed = hearth("explain", "--store", agent.store, "--to", agent.between, "--where", "process=orders",
                     "--json")
    assert served["findings"] == json.loads(printed.stdout) and "inuse" in served["lacking"]
    assert bool(served["findings"]) != bool(served["all_clear"])


@pytest.mark.parametrize("path, status, cause", [
    ("/explain?include=x", 400, "only for 'hearth query'"),
    ("/folded?from=yesterday", 400, "not a time"),
    ("/folded?from=2&to=1", 400, "ends before"),
    ("/folded?event=nothing", 400, "no event 'nothing'"),
    ("/pprof?event=nothing", 400, "no event 'nothing'"),
    ("/svg?measure=bytes", 400, "no measure"),
    ("/folded?where=x", 400, "not a condition"),
    ("/folded?%1b%0a=1", 400, r"\x1b"),
    ("/debug/pprof/profile?seconds=301", 400, "seconds"),
    ("/debug/pprof/heap", 404, "nothing here"),
    ("/assets/../hearth.db", 404, "nothing here"),
])
def test_a_bad_request_is_told_why(agent, path, status, cause):
    answer = agent.get(path)
    assert (answer.status, answer.headers["Content-Type"]) == (status, "text/plain; charset=utf-8")
    assert cause in answer.body.decode()


def test_go_tool_pprof_reads_the_next_seconds(agent, worker, spawn, tmp_path):
    worker.do("spin", 100)
    url = f"{agent.url}/debug/pprof/profile?seconds=2"
    pprof = spawn("go", "tool", "pprof", "-top", "-symbolize=none", url,
                  env={"PPROF_TMPDIR": tmp_path, "GOCACHE": BUILD / "go", "NO_PROXY": "*"})
    wait_until(lambda: worker.do("whirl", 50) and not pprof.running(), "pprof to finish", timeout=120)
    assert "Type: cpu" in pprof.check().stdout
    assert re.search(r"Duration: 2(\.\d+)?s", pprof.stdout)
    assert "spin_second" in pprof.stdout and "spin_first" not in pprof.stdout


def test_live_profiles_take_nothing_from_the_store_or_each_other(agent, worker, tmp_path):
    agent.settle()
    before = agent.query().under("spin_first").total()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answers = [pool.submit(agent.get, "/debug/pprof/profile?seconds=1") for _ in range(2)]
        spun_us = 0
        while not all(answer.done() for answer in answers):
            spun_us += worker.do("spin", 50)
    for answer in answers:
        (tmp_path / "live.pb.gz").write_bytes(answer.result().body)
        assert parse_folded(hearth("report", tmp_path / "live.pb.gz").stdout).share("spin_first") > 0.8
    agent.settle()
    samples = agent.query().under("spin_first").total() - before
    assert_near(samples, spun_us / 1e6 * RATE_HZ, rel=0.15)


def test_metrics_agree_with_the_store(agent):
    agent.settle()
    metrics, cpu = agent.metrics(), agent.query()
    assert metrics['hearth_samples_total{event="cpu"}'] == cpu.total()
    assert metrics['hearth_whole_stack_samples_total{event="cpu"}'] == cpu.whole().total()
    assert metrics['hearth_lost_samples_total{event="cpu",cause="ring_full"}'] == 0
    for name in ("hearth_store_size_bytes", "process_resident_memory_bytes", "hearth_bpf_memory_bytes"):
        assert 1e4 < metrics[name] < 1e9
    run("promtool", "check", "metrics", input=agent.text("/metrics"))


def test_prometheus_scrapes_it(agent, spawn, tmp_path):
    target = {"targets": [f"127.0.0.1:{agent.port}"]}
    scrape = {"job_name": "hearth", "scrape_interval": "2s", "static_configs": [target]}
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    port = free_port()
    wait_for_port(port, spawn("prometheus", "--config.file=config.yml", "--storage.tsdb.path=data",
                              f"--web.listen-address=127.0.0.1:{port}", cwd=tmp_path))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:{port}/api/v1/query?query=hearth_samples_total%7Bevent='cpu'%7D"

    def scraped():
        time.sleep(0.2)
        with contextlib.suppress(OSError), direct.open(url) as got:
            return json.load(got)["data"]["result"]

    [series] = wait_until(scraped, "a scrape", timeout=90)
    assert float(series["value"][1]) == agent.metrics()['hearth_samples_total{event="cpu"}'] > 0


def test_other_hosts_sites_methods_and_sizes_are_refused(agent):
    assert agent.get("/folded", {"Host": "other.example"}).status == 403
    assert agent.get("/folded", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}).status == 403
    assert agent.get("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status == 200
    assert agent.get("/healthz", {"Host": f"localhost:{agent.port}"}, method="HEAD").status == 200
    assert agent.get("/folded", method="DELETE").status == 405
    for request, status in [(b"GET / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n", b"413"),
                            (b"GET / HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * 40000, b"431"),
                            (b"GET / HTTP/1.0\r\n\r\n", b"403")]:
        with socket.create_connection(("127.0.0.1", agent.port), timeout=30) as client:
            client.sendall(request)
            assert client.recv(12).endswith(status)


def test_slow_clients_are_bounded_cut_off_and_stall_nothing(agent, cleanup):
    def is_cut_off(client):
        try:
            client.send(b"x")
            return client.recv(1, socket.MSG_DONTWAIT) == b""
        except BlockingIOError:
            return False
        except ConnectionError:
            return True

    def metrics_once_there_is_room():
        with contextlib.suppress(OSError):
            return agent.metrics()

    before = agent.metrics()
    clients = [cleanup.enter_context(socket.create_connection(("127.0.0.1", agent.port))) for _ in range(80)]
    wait_until(lambda: is_cut_off(clients[-1]), "connections past the limit to be closed")
    assert not is_cut_off(clients[0])
    wait_until(lambda: time.sleep(0.2) or all([is_cut_off(client) for client in clients]), "the time-out")
    after = wait_until(metrics_once_there_is_room, "the connections to be given up")
    assert after["hearth_store_windows_total"] >= before["hearth_store_windows_total"] + 5


def test_a_token_and_tls(tmp_path, worker):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=hearth", "-addext", "subjectAltName=IP:127.0.0.1",
        "-keyout", "key", "-out", "cert", cwd=tmp_path)
    (tmp_path / "token").write_text("open-sesame\n")
    common = ["-p", worker.pid, "-e", "cpu", "--token-file", "token", "--tls-cert", "cert"]
    with Agent(tmp_path / "store", *common, "--tls-key", "key", cwd=tmp_path) as agent:
        agent.tls = ssl.create_default_context(cafile=tmp_path / "cert")
        assert agent.url.startswith("https://")
        for path in ("/", "/metrics", "/folded", "/debug/pprof/profile", "/healthz/../folded"):
            assert agent.get(path, {"Authorization": "Bearer open"}).status == agent.get(path).status == 401
        assert agent.get("/healthz").status == 200
        for credentials in ("Bearer open-sesame", "Basic " + base64.b64encode(b"me:open-sesame").decode()):
            assert agent.get("/folded", {"Authorization": credentials}).status == 200
        assert "open-sesame" not in agent.finish().stderr
    refused = hearth("agent", "--store", "store", "--listen", "127.0.0.1:0", *common, "--tls-key", "token",
                     cwd=tmp_path, status=1)
    assert "PEM" in refused.stderr


def test_live_profiles_are_bounded_and_stopping_does_not_wait_for_them(tmp_path, worker, cleanup):
    with Agent(tmp_path, "-p", worker.pid, "-e", "cpu") as agent:
        clients = [cleanup.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
                   for _ in range(9)]
        for client in clients:
            client.sendall(b"GET /debug/pprof/profile?seconds=300 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        [refused], _, _ = select.select(clients, [], [], 60)
        assert refused.recv(12).endswith(b"503")
        agent.settle()
        assert select.select(clients, [], [], 0)[0] == [refused]
        agent.finish()
