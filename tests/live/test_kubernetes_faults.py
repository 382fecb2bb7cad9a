"""An API server that is slow, refuses or talks nonsense costs only its labels. This one is a stand-in."""

import contextlib
import http.server
import json
import queue
import threading
import urllib.parse
import uuid

import pytest

from harness import hearth, wait_until
from harness.agents import Agent, Worker
from harness.environment import patience
from harness.kubernetes import PATIENT, container_cgroup

UID, CONTAINER = str(uuid.uuid4()), "c" * 64


def pod(version=1, reported=True):
    statuses = [{"name": "app", "containerID": f"containerd://{CONTAINER}"}] if reported else []
    return {"metadata": {"uid": UID, "namespace": "sales", "name": "shop", "resourceVersion": str(version)},
            "status": {"containerStatuses": statuses}}


def listing(*pods):
    return {"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": pods}


class Request(http.server.BaseHTTPRequestHandler):
    """Waits for the test to answer it."""

    def do_GET(self):
        self.query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        self.ended = threading.Event()
        self.server.everyone.append(self)
        self.server.waiting.put(self)
        self.ended.wait()

    def begin(self, status=200, headers=""):
        return self.say(f"HTTP/1.0 {status} X\r\n{headers}\r\n")

    def say(self, what):
        with contextlib.suppress(ConnectionError):
            self.connection.sendall((what if isinstance(what, str) else json.dumps(what) + "\n").encode())
        return self

    def end(self):
        self.ended.set()


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.waiting, server.everyone = queue.Queue(), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.next = lambda: server.waiting.get(timeout=patience(60))
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()
        for request in server.everyone:
            request.end()


@pytest.fixture
def start_agent(server, cgroup, store, cleanup, tmp_path):
    (tmp_path / "token").write_text("first-secret\n")
    return lambda **env: cleanup.enter_context(Agent(
        store, "--cgroup", cgroup, "-e", "cpu", "-F", 499, "--kubernetes", "node-1",
        "--kubernetes-url", server.url, interval="100ms",
        env={"HEARTH_KUBERNETES_TOKEN_FILE": tmp_path / "token", "no_proxy": "*", **PATIENT, **env}))


@pytest.fixture
def start_worker(cgroup, cleanup):
    return lambda: cleanup.enter_context(Worker(cgroup=container_cgroup(cgroup, UID, CONTAINER)))


def figure(agent, name):
    return agent.metrics()[f"hearth_kubernetes_{name}"]


def names_of(agent, worker):
    worker.do("spin", 60)
    agent.settle()
    return agent.label_sets(worker.pid, "pod", "pod_name", "container_name", "service")


def test_a_silent_server_holds_nothing_up(server, start_agent, start_worker):
    # Before the agent, which could else take a sample of it before its exec, as another service.
    worker = start_worker()
    agent = start_agent()
    server.next()
    assert names_of(agent, worker) == {(UID, None, None, "orders")}
    assert agent.get("/healthz").status == 200 and figure(agent, "up") == 0 < figure(agent, "misses_total")
    assert "cannot watch" not in agent.finish().stderr


def test_a_watch_that_never_ends_is_given_up(server, start_agent):
    agent = start_agent(HEARTH_KUBERNETES_TIMEOUT="250ms")
    while "watch" not in (request := server.next()).query:
        request.begin().say(listing(pod())).end()
    request.begin()
    assert "watch" not in server.next().query and figure(agent, "failures_total") > 0


def test_a_watch_resumes_with_the_present_token_until_it_expires(server, start_agent, start_worker, tmp_path):
    agent = start_agent()
    first = server.next()
    assert first.query["fieldSelector"].startswith("spec.nodeName=node-1,")
    assert first.headers["Authorization"] == "Bearer first-secret"
    first.begin().say(listing(pod())).end()
    watch = server.next()
    assert (watch.query["fieldSelector"], watch.query["resourceVersion"]) == ("spec.nodeName=node-1", "1")
    (tmp_path / "token").write_text("second-secret")
    watch.begin().say({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "8&x"}}}).end()
    watch = server.next()
    assert (watch.query["resourceVersion"], watch.headers["Authorization"]) == ("8&x", "Bearer second-secret")
    watch.begin().say({"type": "ERROR", "object": {"kind": "Status", "code": 410}}).end()

    # The pod has gone meanwhile.
    again = server.next()
    assert "watch" not in again.query
    again.begin().say(listing()).end()
    server.next()
    assert [figure(agent, name) for name in ("expired_watches_total", "failures_total", "pods")] == [1, 0, 0]
    assert names_of(agent, start_worker()) == {(UID, "shop", "app", "shop")}


def test_a_container_that_is_reported_late_is_named_from_its_first_sample(server, start_agent, start_worker):
    agent = start_agent()
    server.next().begin().say(listing(pod(reported=False))).end()
    watch = server.next().begin()
    wait_until(lambda: figure(agent, "up"))
    worker = start_worker()
    worker.do("spin", 60)
    windows = agent.metrics()["hearth_windows_total"]
    agent.wait_for_metric("hearth_windows_total", lambda count: count >= windows + 2)
    watch.say({"type": "MODIFIED", "object": pod(2)})
    assert names_of(agent, worker) == {(UID, "shop", "app", "shop")}
    agent.finish()
    assert agent.query("--where", "container_name=app") == agent.query()


def test_a_container_that_is_never_reported_keeps_its_pods_names(server, start_agent, start_worker):
    """As a pod's sandbox is not. A stop ends the wait for its name."""
    agent = start_agent()
    server.next().begin().say(listing(pod(reported=False))).end()
    server.next().begin()
    wait_until(lambda: figure(agent, "up"))
    start_worker().do("spin", 60)
    agent.finish()
    assert agent.query("--where=pod_name=shop", "--where=container_name=").under("spin_first")


@pytest.mark.parametrize("status, headers, body, complaint", [
    (403, "", {"message": "first-secret\x1b[2J may not"},
     r"403: ***\x1b[2J may not; hearth needs to list and watch"),
    (302, "Location: /elsewhere\r\n", "x" * 100_000, "answered 302: xxx"),
    (200, "X: y\r\n" * 20_000, "", "its headers are too long"),
    (200, "", "<html>", "it is not JSON"),
    (200, "", {"kind": "Status"}, "it is not a list of pods"),
    (200, "", json.dumps(listing(pod()))[:-2], "it is cut short"),
], ids=["refusal", "redirect", "headers", "html", "other", "cut"])
def test_a_bad_answer_is_named_and_the_next_is_used(server, start_agent, status, headers, body, complaint):
    agent = start_agent()
    server.next().begin(status, headers).say(body).end()
    request = server.next()
    assert complaint in agent.stderr and "first-secret" not in agent.stderr
    assert request.path.startswith("/api/v1/pods?") and figure(agent, "failures_total") == 1
    request.begin().say(listing({"metadata": {"name": "x" * 100_000}}, pod(), {})).end()
    server.next().begin()
    agent.wait_for("being watched again")
    assert (figure(agent, "pods"), figure(agent, "dropped_pods_total")) == (1, 2)


def test_nothing_is_asked_without_the_option(server, cgroup, store):
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": server.server_port}
    connections = []
    server.verify_request = lambda *_: connections.append(1)
    with Agent(store, "--cgroup", cgroup, "-e", "cpu", env=env, interval="100ms") as agent:
        agent.settle()
        assert "kubernetes" not in agent.text("/metrics") and not connections


@pytest.mark.parametrize("arguments, complaint", [
    ("--pod-label app", "need --kubernetes NODE"),
    ("--kubernetes n", "hearth is not in a pod"),
    ("--kubernetes $(NODE_NAME)", "takes this node's name"),
    ("--kubernetes n --kubernetes-url https://me:secret@127.0.0.1:1", "with no user or query"),
    ("--kubernetes n --pod-label app=shop", "is not a label's key"),
    ("--kubernetes n --pod-label a.b --pod-label a/b", "would both be pod_label_a_b"),
])
def test_mistakes_are_refused_at_the_start(cgroup, store, arguments, complaint):
    refusal = hearth("agent", "--cgroup", cgroup, "--store", store, *arguments.split(), status=2).stderr
    assert complaint in refusal and "secret" not in refusal and not store.exists()
