"""Scrapers get a target for each service, and each sample once.

Discovery is Prometheus's own, which Parca and Alloy embed. The scrapes follow their source.
"""

import collections
import concurrent.futures
import contextlib
import gzip
import http.client
import json
import re
import socket
import urllib.error
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import ROOT, Cgroup, Stacks, free_port, hearth, parse_folded, protoc, wait_for_port, wait_until
from harness.agents import Agent, Worker, orders_program
from harness.receivers import MIB

EXAMPLES = ROOT / "packaging/examples"
TOKEN = {"Authorization": "Bearer sesame"}
# More than the agent allows of live profiles, or of connections from one address.
SERVICES = ["a&b=c #%2F+", '"\\*?', "é日本", "[x]", *(f"service{number}" for number in range(16))]


class Scraper:
    """Keeps every answer, by service."""

    def __init__(self, agent, user_agent, seconds, query=""):
        self.agent, self.headers, self.seconds, self.query = agent, {"User-Agent": user_agent}, seconds, query
        self.answers = collections.defaultdict(list)

    def discover(self):
        groups = json.loads(self.agent.text(f"/targets{self.query}"))
        return {group["labels"]["service_name"]: self.path(group["labels"]) for group in groups}

    def path(self, labels):
        parameters = {key.removeprefix("__param_"): value for key, value in labels.items()
                      if key.startswith("__param_")}
        return "/debug/pprof/profile?" + urllib.parse.urlencode({**parameters, "seconds": self.seconds})

    def scrape(self, service, path):
        answer = self.agent.get(path, self.headers)
        assert (answer.status, answer.headers["Content-Type"]) == (200, "application/octet-stream")
        self.answers[service].append(answer.body)

    def scrape_all(self):
        targets = self.discover()
        with concurrent.futures.ThreadPoolExecutor(12) as pool:
            list(pool.map(self.scrape, targets, targets.values()))

    def stacks(self, service, directory):
        paths = [directory / f"{number}.pb.gz" for number in range(len(self.answers[service]))]
        for path, body in zip(paths, self.answers[service]):
            path.write_bytes(body)
        return parse_folded(hearth("report", *paths, "--measure", "count").stdout)

    def decoded(self, service):
        return [protoc.decode("pprof.Profile", gzip.decompress(body)) for body in self.answers[service]]


@pytest.fixture
def start(cleanup, tmp_path):
    """start() gives an agent over an empty cgroup, where agent.serve(name) starts a Worker of that name."""
    group = cleanup.enter_context(Cgroup())

    def start_agent(*arguments, **options):
        (tmp_path / "token").write_text("sesame\n")
        labels = [f"--label={each}" for each in ("host=web-1", "cloud.zone=eu-1", "__address__=elsewhere")]
        agent = cleanup.enter_context(Agent(
            tmp_path / "store", "--cgroup", group.path, "-e", "cpu", "-F", 499,
            "--token-file", tmp_path / "token", *labels, *arguments, **options))
        agent.headers = TOKEN

        def serve(name):
            folder = tmp_path / f"program{len(list(tmp_path.glob('program*')))}"
            folder.mkdir()
            (folder / name).symlink_to(orders_program())
            return cleanup.enter_context(Worker(program=folder / name, cgroup=group))

        agent.serve = serve
        return agent

    return start_agent


def test_two_scrapers_and_split_exports_each_get_what_the_store_has(start, tmp_path):
    agent = start("--export-dir", tmp_path / "exports", "--export-split", "service", "--export-lead", "host")
    parca, alloy = Scraper(agent, "Parca", 10), Scraper(agent, "Alloy", 14, "?scraper=alloy")
    # Of one that has a name, a discovery is enough.
    parca.scrape_all()
    assert list(alloy.discover()) == ["[other]"]
    workers = [agent.serve(name) for name in SERVICES]
    for turn, order in enumerate(["spin", "whirl", "spin"]):
        for number, worker in enumerate(workers):
            worker.do(order, 15)
            if number % 10 == 9:
                parca.scrape_all()
        if turn == 0:
            agent.settle()
        # Another member of its cluster takes over.
        alloy.headers = {"User-Agent": f"Alloy/{turn}"}
        alloy.scrape_all()
    for worker in workers:
        worker.wait()
    agent.settle()
    everything = agent.query()
    for scraper in (parca, alloy):
        scraper.scrape_all()
        got = {service: scraper.stacks(service, tmp_path) for service in scraper.answers}
        assert sum(got.values(), Stacks()) == everything
        for service in SERVICES:
            assert got[service] == everything.of(service) and got[service].total() > 0, service
        profiles = [profile for profile in scraper.decoded(SERVICES[0]) if profile.duration_ns]
        assert len(profiles) >= 2
        for earlier, later in zip(profiles, profiles[1:]):
            assert earlier.time_ns + earlier.duration_ns == later.time_ns
        for profile in profiles:
            check_for_back_ends(profile)
    metrics = agent.metrics()
    assert (metrics["hearth_scrapers"], metrics["hearth_scrape_dropped_samples_total"]) == (2, 0)
    agent.catch_up()
    for service in SERVICES:
        paths = tmp_path.glob(f"exports/*.cpu.service={urllib.parse.quote(service)}.folded")
        exported = sum((parse_folded(path.read_text()) for path in paths), Stacks())
        assert exported == {("web-1", *stack): count for stack, count in everything.of(service).items()}


def check_for_back_ends(profile):
    texts = [text.decode() for text in profile["text"]]
    types = [(texts[each.name], texts[each.unit]) for each in [*profile["sample_type"], profile.period_type]]
    assert types == [("samples", "count"), ("cpu", "nanoseconds"), ("cpu", "nanoseconds")] and profile.period
    # Parca refuses other numbering, and Pyroscope makes a series of each set of labels.
    for table in ("mapping", "location", "function"):
        assert [row.id for row in profile[table]] == list(range(1, len(profile[table]) + 1))
    keys = {texts[label.key] for sample in profile["sample"] for label in sample["label"]}
    assert not keys & {"pid", "tid", "thread"}


def test_prometheus_discovers_the_services_as_the_examples_ask(start, spawn, tmp_path):
    agent = start()
    for name in SERVICES[:3]:
        agent.serve(name).do("spin", 50)
    agent.settle()
    text = (EXAMPLES / "parca.yaml").read_text().replace("/etc/parca/hearth-token", str(tmp_path / "token"))
    (parca,) = yaml.safe_load(text.replace("http://127.0.0.1:7070", agent.url))["scrape_configs"]
    (url,) = re.findall(r'url += "http://127.0.0.1:7070(.*)"', (EXAMPLES / "config.alloy").read_text())
    (discovery,) = parca["http_sd_configs"]
    # It is not to scrape: it could not read the answers.
    job = {"scrape_interval": "1y",
           "metrics_path": parca["profiling_config"]["pprof_config"]["process_cpu"]["path"]}
    (tmp_path / "config.yml").write_text(yaml.safe_dump({"scrape_configs": [
        {**job, "job_name": "parca", "http_sd_configs": [discovery]},
        {**job, "job_name": "alloy", "http_sd_configs": [{**discovery, "url": agent.url + url}]}]}))
    port = free_port()
    wait_for_port(port, spawn("prometheus", "--config.file=config.yml", "--storage.tsdb.path=data",
                              f"--web.listen-address=127.0.0.1:{port}", cwd=tmp_path))

    def discovered():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{port}/api/v1/targets") as answer:
                found = json.load(answer)["data"]["activeTargets"]
        except urllib.error.HTTPError:
            return None
        return {target["labels"]["job"] for target in found} == {"parca", "alloy"} and found

    targets = {(each["labels"]["job"], each["labels"]["service_name"]): each
               for each in wait_until(discovered, "Prometheus to discover the targets", 120)}
    scrapers = {job: Scraper(agent, job, 10) for job in ("parca", "alloy")}
    scrapers["parca"].scrape("[other]", targets["parca", "[other]"]["scrapeUrl"].removeprefix(agent.url))
    for name in SERVICES[:3]:
        agent.serve(name).do("whirl", 50)
    agent.settle()
    for job, scraper in scrapers.items():
        for name in SERVICES[:3]:
            assert targets[job, name]["labels"] == {
                "job": job, "instance": agent.url.removeprefix("http://"), "service_name": name,
                "host": "web-1", "cloud_zone": "eu-1", "x__address__": "elsewhere"}
            scraper.scrape(name, targets[job, name]["scrapeUrl"].removeprefix(agent.url))
            got = scraper.stacks(name, tmp_path).under("spin_second")
            assert got == agent.query().of(name).under("spin_second") and got.total() > 0


def test_samples_outlast_a_long_window_a_head_and_a_client_that_gave_up(start, tmp_path):
    agent = start(interval="1h")
    scraper = Scraper(agent, "Alloy", 14, "?scraper=alloy")
    scraper.discover()
    worker = agent.serve("shop")
    worker.do("spin", 100)
    worker.wait()
    path = wait_until(lambda: scraper.discover().get("shop"), "a cut within the window")
    # A live profile cuts too, so after it all of the work waits for the scraper.
    assert agent.get("/debug/pprof/profile?seconds=0.1").status == 200
    assert agent.get(path, method="HEAD").status == 200
    with socket.create_connection(("127.0.0.1", agent.port)) as client:
        # The kernel holds the request back, and sends it with the end of the stream. It waits only 200 ms
        # for that. Then the agent may answer, and the samples must be in this answer and not in the next.
        headers = "Host: localhost\r\nAuthorization: Bearer sesame\r\n"
        client.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode(), socket.MSG_MORE)
        client.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionError), http.client.HTTPResponse(client) as answer:
            answer.begin()
            scraper.answers["shop"] += [answer.read()] if answer.status == 200 else []
    scraper.scrape("shop", path)
    agent.finish()
    assert scraper.stacks("shop", tmp_path) == agent.query().of("shop") != {}


def test_a_scrape_past_pyroscopes_limits_is_shortened_and_counted(start, tmp_path):
    agent = start("-F", 1999)
    alloy, parca = Scraper(agent, "Alloy", 14, "?scraper=alloy"), Scraper(agent, "Parca", 10, "?whole=1")
    for scraper in (alloy, parca):
        scraper.scrape_all()

    def enough_stacks():
        worker = agent.serve("shop")
        worker.do("wander", 1100)
        worker.wait()
        agent.settle()
        stacks = agent.query().of("shop")
        # Each frame takes at least a byte.
        return sum(map(len, stacks)) > 1.55 * MIB and stacks

    stored = wait_until(enough_stacks, "more stacks than a scrape holds", 300)
    for scraper in (alloy, parca):
        scraper.scrape_all()
    shortened = alloy.stacks("shop", tmp_path)
    assert MIB < len(gzip.decompress(*alloy.answers["shop"])) <= 1.5 * MIB
    assert parca.stacks("shop", tmp_path) == stored
    assert shortened.total() == stored.total()
    in_others = sum(count for stack, count in shortened.items() if stack[-1] == "[other]")
    assert agent.metrics()["hearth_scrape_shortened_samples_total"] == in_others > 0


def test_a_restart_loses_no_sample_and_a_crash_is_counted(start, tmp_path):
    agent = start()
    scrapers = [Scraper(agent, "Parca", 10), Scraper(agent, "Alloy", 14, "?scraper=alloy")]

    def work(order):
        worker = agent.serve("shop")
        worker.do(order, 50)
        worker.wait()

    def check_scrapers(interruptions):
        agent.settle()
        for scraper in scrapers:
            scraper.agent = agent
            scraper.scrape_all()
            assert scraper.stacks("shop", tmp_path) == agent.query().of("shop") != {}
        assert agent.metrics()["hearth_scrape_interruptions_total"] == interruptions

    for scraper in scrapers:
        scraper.scrape_all()
    work("spin")
    agent.settle()
    scrapers[0].scrape_all()
    work("whirl")
    agent.finish()
    # Each of the next two also records before any scraper has asked it.
    agent = start()
    work("spin")
    check_scrapers(interruptions=0)
    agent.kill()
    agent = start()
    work("whirl")
    check_scrapers(interruptions=1)
    assert "samples that waited for scrapers are lost" in agent.stderr


def test_the_routes_name_a_mistake_and_filter_the_next_seconds(start, tmp_path):
    agent = start()
    assert agent.get("/targets", {"Authorization": "Bearer wrong"}).status == 401
    for path, cause in [("/targets?scraper=a%20b", "a scraper's name"),
                        ("/targets?scraper=", "a scraper's name"),
                        ("/debug/pprof/profile?where=x", "not a condition"),
                        ("/debug/pprof/profile?target=x&where=a=b", "either target or where")]:
        answer = agent.get(path)
        assert answer.status == 400 and cause in answer.body.decode()
    assert json.loads(agent.get("/targets", {"Host": "localhost:81"}).body)[0]["targets"] == ["localhost:81"]
    scraper = Scraper(agent, "Parca", 10)
    scraper.scrape("gone", "/debug/pprof/profile?target=gone")
    assert not scraper.decoded("gone")[0]["sample"]
    for name in ("shop", "cart"):
        agent.serve(name).send("spin 600000")

    def live():
        scraper.answers.clear()
        scraper.scrape("live", "/debug/pprof/profile?seconds=0.3&where=service!=c*")
        seen = {stack[0] for stack in scraper.stacks("live", tmp_path)}
        assert "cart" not in seen
        return "shop" in seen

    wait_until(live, "a sample", 120)
