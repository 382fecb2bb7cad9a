"""Running agents that push: the receivers end up with what the stores have, whatever goes wrong."""

import gzip
import re

import pytest
import yaml

from harness import ROOT, Cgroup, Stacks, clickhouse, hearth, kubernetes, parse_folded, protoc, wait_until
from harness.agents import Agent, Worker, query
from harness.receivers import STALL, Answer, Otlp, Pyroscope, Receiver, Relay

EXAMPLES = ROOT / "packaging/examples"
EVENTS = ["-e", "cpu,offcpu,faults", "-F", 199]
# Few enough that each is counted: a storm of faults is sampled.
FAULTS = 5
VIEWS = [["-e", "cpu"], ["-e", "offcpu", "--measure", "count"], ["-e", "faults", "--threads", "--pids"]]


def figure(agent, name):
    family = f"hearth_push_{name}{{"
    return sum(value for series, value in agent.metrics().items() if series.startswith(family))


def end(agent, worker):
    """With the workload gone, later windows are empty, so the last ones need not be in time."""
    worker.wait()
    agent.catch_up()
    agent.finish()


@pytest.fixture
def new_worker(cleanup):
    """new_worker(name) is a Worker whose `target` is a cgroup of its own, so that its agent outlives it."""
    def start(name="orders"):
        group = cleanup.enter_context(Cgroup())
        worker = cleanup.enter_context(Worker(name, cgroup=group))
        worker.target = ["--cgroup", group.path]
        return worker

    return start


def touched(stacks):
    return stacks.under("touch_pages").total()


def test_two_agents_and_two_shards_through_an_outage_and_a_kill(cleanup, new_worker, tmp_path):
    servers = cleanup.enter_context(clickhouse.cluster(2))
    hearth("clickhouse", "create", "--cluster", clickhouse.CLUSTER, *(server.url for server in servers))
    relay = cleanup.enter_context(Relay(servers[0].http_port))
    workers = [new_worker(name) for name in ("left", "right")]
    hosts = servers[0].sql("SELECT min(host) FROM (SELECT toString(number) AS host FROM numbers(20)) "
                           "GROUP BY cityHash64(host) % 2").split()

    def start(number):
        return cleanup.enter_context(Agent(
            tmp_path / f"store{number}", *workers[number].target, *EVENTS, "--label", f"zone=z{number}",
            "--label", f"host={hosts[number]}",
            "--push", f"clickhouse={(relay.url, servers[1].url)[number]}",
            env={"HEARTH_PUSH_TIMEOUT": "60s"}))

    def work():
        for worker in workers:
            worker.do("touch", FAULTS)
            worker.do("spin", 100)

    agents = [start(0), start(1)]
    work()
    for agent in agents:
        agent.catch_up()
    assert all(server.number("SELECT count() FROM hearth.windows_local") for server in servers)

    # The server has taken a window, and the agent dies before it hears so.
    relay.swallow = ".windows%20%28"
    work()
    wait_until(lambda: relay.swallowed, "a push")
    agents[0].settle()
    unanswered = relay.requests[-1]
    agents[0].kill()
    agents[0] = start(0)
    agents[0].catch_up()
    assert [request.body for request in relay.requests].count(unanswered.body) == 2

    relay.outage = Answer(502)
    # The relay would take a push that its server dies under for a violation, and refuse it for good.
    passed_on = len(relay.requests)
    wait_until(lambda: len(relay.requests) > passed_on, "a push that meets the outage")
    for server in servers:
        server.kill()
    work()
    for agent in agents:
        agent.settle()
        wait_until(lambda: figure(agent, "failures_total") and figure(agent, "unsent_windows"), "a backlog")
    for server in servers:
        server.start()
    relay.outage = None
    for agent, worker in zip(agents, workers):
        end(agent, worker)

    def fleet(*view):
        return parse_folded(hearth("query", "--clickhouse", servers[1].url, *view).stdout)

    for view in VIEWS:
        local = [query(agent.store, *view) for agent in agents]
        assert all(local) and fleet(*view) == local[0] + local[1]
        assert fleet(*view, "--where", "zone=z1") == local[1]
    assert touched(fleet("-e", "faults")) == pytest.approx(6 * FAULTS, abs=FAULTS - 1)
    assert "has resumed" in agents[1].stderr


def by_frames(stacks):
    return {frames[1:]: value for frames, value in stacks.items()}


def test_every_destination_gets_what_the_store_has(new_worker, tmp_path):
    worker = new_worker()
    exports = tmp_path / "exports"
    with Pyroscope([Answer(503)]) as pyroscope, Otlp([Answer(429)]) as otlp, Agent(
            tmp_path / "store", *worker.target, *EVENTS, "--label", "zone=a", "--export-dir", exports,
            "--push", f"pyroscope={pyroscope.url}", "--push", f"otlp={otlp.url}") as agent:
        worker.do("touch", 2000)
        worker.do("spin", 400)
        end(agent, worker)
    for event, pyroscope_type, otlp_type in [
            ("cpu", "process_cpu:samples:count:cpu:nanoseconds", "samples:count:cpu:nanoseconds"),
            ("faults", "faults:faults:count::", "faults:count:faults:count")]:
        stored = agent.query("-e", event)
        assert stored and pyroscope.stacks(pyroscope_type) == otlp.stacks(otlp_type) == by_frames(stored)
        assert sum((parse_folded(path.read_text()) for path in exports.glob(f"*.{event}.folded")),
                   Stacks()) == stored
    assert {series.labels["zone"] for series in pyroscope.series + otlp.series} == {"a"}
    assert all(path.suffix == (".folded" if path.stat().st_size else ".sampled")
               for path in exports.iterdir())


def test_a_stalled_receiver_costs_no_samples_and_holds_up_no_other(new_worker, tmp_path):
    worker = new_worker()
    with Otlp() as stalled, Otlp() as other:
        stalled.outage = STALL
        arguments = [tmp_path / "store", *worker.target, "-e", "faults", "--push", f"otlp={stalled.url}",
                     "--push", f"otlp={other.url}"]
        with Agent(*arguments, interval="100ms", env={"HEARTH_PUSH_TIMEOUT": "10m"}) as agent:
            for _ in range(8):
                worker.do("touch", FAULTS)
                agent.settle()
            assert figure(agent, "unsent_windows") >= 8 and len(stalled.requests) == 1
            stored = by_frames(agent.query("-e", "faults"))
            wait_until(lambda: other.stacks("faults:count:faults:count") == stored, "the other receiver")
            assert "windows wait in the store" in agent.finish().stderr
        stalled.outage = None
        with Agent(*arguments) as agent:
            end(agent, worker)
    stored = agent.query("-e", "faults")
    assert touched(stored) == pytest.approx(8 * FAULTS, abs=FAULTS - 1)
    assert stalled.stacks("faults:count:faults:count") == by_frames(stored)


def test_a_refused_window_is_skipped_and_a_wrong_token_loses_none(new_worker, tmp_path):
    worker = new_worker()
    token = tmp_path / "token"
    token.write_text("first-secret\n")
    with Receiver([Answer(400, b"too old")]) as receiver, Agent(
            tmp_path / "store", *worker.target, "-e", "faults", "--push", f"pyroscope={receiver.url}",
            env={"HEARTH_PYROSCOPE_TOKEN_FILE": token}) as agent:
        worker.do("touch", 100)
        agent.catch_up()
        assert figure(agent, "refused_windows_total") == 1 and "too old" in agent.stderr

        receiver.outage = Answer(401, b"who is first-secret?")
        worker.do("touch", 100)
        wait_until(lambda: figure(agent, "failures_total"), "a failure")
        held = receiver.requests[-1]
        (tmp_path / "next").write_text("second-secret\n")
        (tmp_path / "next").rename(token)
        wait_until(lambda: "second" in receiver.requests[-1].headers["Authorization"], "the new token")
        receiver.outage = None
        agent.catch_up()
        assert figure(agent, "refused_windows_total") == 1 and figure(agent, "sent_windows_total") >= 1
        assert [request.body for request in receiver.requests].count(held.body) >= 2
        assert "secret" not in agent.text("/metrics") + agent.finish().stderr
    assert not any(b"secret" in path.read_bytes() for path in agent.store.iterdir())


@pytest.fixture
def daemon(cleanup, new_worker, tmp_path):
    """The DaemonSet's agent, on loopback, with no cluster, its mounts under tmp_path and one cgroup."""
    (server,) = cleanup.enter_context(clickhouse.cluster(1))
    container = kubernetes.shipped("DaemonSet")["spec"]["template"]["spec"]["containers"][0]
    arguments = [each for each in container["args"][1:] if not each.startswith(kubernetes.FLAGS)]
    for name, secret in {"token": "sesame", "clickhouse-password": clickhouse.PASSWORD}.items():
        (tmp_path / name).write_text(secret)

    def adapt(text):
        text = re.sub(r"https?://.*", server.url, text).replace("$(NODE_NAME)", "node-1")
        text = re.sub(r"--listen=.*", "--listen=127.0.0.1:0", text).replace("=60s", "=300ms")
        return text.replace("/etc/hearth", str(tmp_path)).replace("/var/lib/hearth", str(tmp_path / "store"))

    env = {each["name"]: adapt(each["value"]) for each in container["env"] if "value" in each}
    worker = new_worker()
    agent = Agent(tmp_path / "store", *map(adapt, arguments), *worker.target,
                  listen=False, env={**env, "HEARTH_CLICKHOUSE_USER": clickhouse.USER})
    cleanup.enter_context(agent)
    assert agent.get(container["livenessProbe"]["httpGet"]["path"]).status == 200
    agent.headers = {"Authorization": "Bearer sesame"}
    return agent, worker, server


def test_the_examples_fit_a_running_agent(daemon):
    agent, worker, server = daemon
    worker.do("touch", FAULTS)
    agent.catch_up()
    pushed = hearth("query", "--clickhouse", server.url, "-e", "faults", "--where", "host=node-1").stdout
    assert touched(parse_folded(pushed)) == touched(agent.query("-e", "faults")) > 0

    metrics = {series.split("{")[0] for series in agent.metrics()}
    charted = set(re.findall(r"hearth_\w+", (EXAMPLES / "grafana-dashboard.json").read_text()))
    assert charted and charted <= metrics

    (job,) = yaml.safe_load((EXAMPLES / "parca.yaml").read_text())["scrape_configs"]
    (path,) = {each["path"] for each in job["profiling_config"]["pprof_config"].values() if each["enabled"]}
    assert re.findall(r'enabled = true\s+path += "(.*)"', (EXAMPLES / "config.alloy").read_text()) == [path]
    worker.send("spin 600000")

    # At 19 Hz, a process that gets a small share of a busy machine is often not seen for a whole second.
    def live_samples():
        answer = agent.get(f"{path}?seconds=0.3")
        return protoc.decode("pprof.Profile", gzip.decompress(answer.body))["sample"]

    wait_until(live_samples, "a sample", 120)
