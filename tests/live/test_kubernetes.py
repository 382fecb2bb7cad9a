"""Labels from a real API server, for an agent that has only the rights that the example gives it."""

import datetime
import secrets
import signal

import pytest

from harness import wait_until
from harness.agents import Agent
from harness.kubernetes import FLAGS, MANIFEST, PATIENT, Cluster, Node, pod_path, pod_spec, shipped

pytestmark = pytest.mark.full

NAMES = "namespace", "pod_name", "container_name", "workload", "service"
EVENTS = "-e", "cpu", "-F", 499
ACCOUNT = "system:serviceaccount:default:hearth"
# What the kubelet mounts, where only the agent sees it.
IN_A_POD = """mount -t tmpfs none /run && mkdir -p /run/secrets/kubernetes.io &&
              ln -s "$0" /run/secrets/kubernetes.io/serviceaccount && exec "$@" """


def may_watch(cluster):
    return cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": {
        "user": ACCOUNT, "resourceAttributes": {"verb": "watch", "resource": "pods"}}})["status"]["allowed"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.dry_run = cluster.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", MANIFEST)
        cluster.kubectl("apply", "-f", MANIFEST)
        wait_until(lambda: may_watch(cluster), "the binding to take effect", 120)
        yield cluster


@pytest.fixture
def node(cluster, cgroup, cleanup):
    return Node(cluster, cgroup, cleanup)


@pytest.fixture
def account(cluster, tmp_path):
    (tmp_path / "account").mkdir()
    (tmp_path / "account/ca.crt").symlink_to(cluster.authority)
    (tmp_path / "account/token").write_text(cluster.account_token("hearth"))
    return tmp_path / "account"


@pytest.fixture
def start_agent(node, account, store, cleanup):
    """With the DaemonSet's arguments for Kubernetes, and what a pod of it would find around itself."""
    def start(*arguments, in_a_pod=True):
        given = shipped("DaemonSet")["spec"]["template"]["spec"]["containers"][0]["args"]
        given = [each.replace("$(NODE_NAME)", node.name) for each in given if each.startswith(FLAGS)]
        if in_a_pod:
            env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1",
                   "KUBERNETES_SERVICE_PORT": node.cluster.url.split(":")[2]}
        else:
            env = {"HEARTH_KUBERNETES_TOKEN_FILE": account / "token",
                   "HEARTH_KUBERNETES_CA_FILE": account / "ca.crt", "no_proxy": "*"}
            given += ["--kubernetes-url", node.cluster.url]
        agent = cleanup.enter_context(Agent(
            store, "--cgroup", node.cgroup, *EVENTS, *given, *arguments, env={**env, **PATIENT},
            prefix=["unshare", "--mount", "sh", "-c", IN_A_POD, account] if in_a_pod else []))
        wait_for(agent, "up", 1)
        return agent

    return start


def figure(agent, name):
    return agent.metrics()[f"hearth_kubernetes_{name}"]


def wait_for(agent, name, value):
    wait_until(lambda: figure(agent, name) == value, f"{name} to be {value}", 120)


def catch_up(agent, node):
    """Changes come in order, so the agent has them all when it has one more pod. A list may be behind."""
    wait_for(agent, "pods", len(node.pods()))
    node.add_pod(f"marker-{secrets.token_hex(4)}")
    wait_for(agent, "pods", len(node.pods()))


def names_of(agent, *workers, keys=NAMES):
    """Each worker's labels, which must be the same on all of its samples."""
    for worker in workers:
        worker.do("spin", 60)
    agent.settle()
    sets = [agent.label_sets(worker.pid, *keys) for worker in workers]
    assert all(len(each) == 1 for each in sets), sets
    return [each.pop() for each in sets]


def test_the_example_passes_a_dry_run_and_grants_only_list_and_watch(cluster):
    assert cluster.dry_run.stdout.count("hearth created (server dry run)") == 4 and not cluster.dry_run.stderr
    pod = shipped("DaemonSet")["spec"]["template"]["spec"]
    assert pod["serviceAccountName"] == shipped("ServiceAccount")["metadata"]["name"]
    assert pod["automountServiceAccountToken"]

    def rights(user):
        return {" ".join(line.split()) for line in
                cluster.kubectl("auth", "can-i", "--list", f"--as={user}").stdout.splitlines()}

    assert rights(ACCOUNT) - rights(f"{ACCOUNT}-other") == {"pods [] [] [list watch]"}


def test_the_controllers_pods_have_their_workloads_names(cluster, node, start_agent, cleanup):
    agent = start_agent()

    def template(name, **fields):
        return {"metadata": {"labels": {"app": name}},
                "spec": pod_spec("app", nodeName=node.name, tolerations=[{"operator": "Exists"}], **fields)}

    cleanup.enter_context(cluster.controllers())
    kinds = {"deployments": "shop-web", "statefulsets": "orders-db-2", "daemonsets": "log-shipper",
             "replicasets": "bare-5d8f7c6b9"}
    for kind, name in kinds.items():
        node.create("apis/apps/v1", kind, name, {"selector": {"matchLabels": {"app": name}},
                                                 "template": template(name)})
    node.create("apis/batch/v1", "jobs", "migrate-20260131",
                {"template": template("migrate-20260131", restartPolicy="Never")})
    # It has missed a run, so it makes up for that at once.
    node.create("apis/batch/v1", "cronjobs", "nightly-report", {
        "schedule": "* * * * *", "suspend": True, "concurrencyPolicy": "Forbid",
        "jobTemplate": {"spec": {"template": template("nightly-report", restartPolicy="Never")}}})
    cron = f"/apis/batch/v1/namespaces/{node.name}/cronjobs/nightly-report"
    earlier = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=3)
    cluster.call("PATCH", f"{cron}/status", {"status": {"lastScheduleTime": f"{earlier:%FT%TZ}"}})
    cluster.call("PATCH", cron, {"spec": {"suspend": False}})

    def made():
        everywhere = cluster.call("GET", f"/api/v1/namespaces/{node.name}/pods")["items"]
        return len({pod["metadata"]["labels"]["app"] for pod in everywhere}) == 6 and everywhere

    pods = wait_until(made, "the controllers' pods", 120)
    for pod in pods:
        if "nodeName" not in pod["spec"]:
            cluster.call("POST", f"{pod_path(pod)}/binding",
                         {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node.name}})
    catch_up(agent, node)
    workers = [node.run(pod) for pod in pods]
    assert names_of(agent, *workers) == [
        (node.name, pod["metadata"]["name"], "app", *[pod["metadata"]["labels"]["app"]] * 2) for pod in pods]
    assert figure(agent, "failures_total") == figure(agent, "dropped_pods_total") == 0


def test_every_kind_of_container_and_a_static_pod(cluster, node, start_agent):
    helpers = [{"name": "setup", "image": "none"},
               {"name": "proxy", "image": "none", "restartPolicy": "Always"}]
    shop = node.add_pod("shop", pod_spec("app", initContainers=helpers), annotations={"large": "x" * 250_000},
                        labels={"app.kubernetes.io/version": "1.4.2", "team": "sales", "unasked": "for"})
    cluster.call("PATCH", f"{pod_path(shop)}/ephemeralcontainers",
                 {"spec": {"ephemeralContainers": [{"name": "debugger", "image": "none"}]}})
    static = node.add_pod(
        f"kube-apiserver-{node.name}", annotations={"kubernetes.io/config.mirror": secrets.token_hex(16)},
        ownerReferences=[{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid,
                          "controller": True}])
    elsewhere = node.add_pod("elsewhere", pod_spec("app", nodeName="another-node"))
    containers = ["setup", "proxy", "app", "debugger"]
    workers = [node.run(shop, name) for name in containers]
    others = [node.run(static, driver="cgroupfs"), node.run(shop, env={"OTEL_SERVICE_NAME": "checkout"}),
              node.run(elsewhere)]
    agent = start_agent("--pod-label", "team")
    catch_up(agent, node)
    assert names_of(agent, *workers, *others) == [
        *[(node.name, "shop", name, "shop", "shop") for name in containers],
        (node.name, f"kube-apiserver-{node.name}", "app", "kube-apiserver", "kube-apiserver"),
        (node.name, "shop", "app", "shop", "checkout"),
        (None, None, None, None, "orders")]
    keys = "pod_label_app_kubernetes_io_version", "pod_label_team", "pod_label_unasked", "pod", "container"
    assert names_of(agent, workers[0], keys=keys) == [
        ("1.4.2", "sales", None, shop["metadata"]["uid"], workers[0].identity)]
    assert figure(agent, "misses_total") > 0
    assert agent.query("--where=container_name=proxy", f"--where=namespace={node.name}").under("spin_first")


def test_labels_follow_restarts_and_outlast_the_pod(cluster, node, start_agent):
    agent = start_agent(in_a_pod=False)
    pod = node.add_pod("shop")
    catch_up(agent, node)
    runs = [node.run(pod) for _ in range(3)]
    cluster.call("DELETE", f"{pod_path(pod)}?gracePeriodSeconds=0")
    successor = node.add_pod("shop", pod_spec("web"))
    node.add_pod("second")
    catch_up(agent, node)
    runs.append(node.run(successor, "web"))
    assert names_of(agent, *runs) == [(node.name, "shop", name, "shop", "shop")
                                      for name in [*["app"] * 3, "web"]]


def test_labels_survive_an_outage_and_a_new_token(cluster, node, account, start_agent):
    old, doomed = node.add_pod("old"), node.add_pod("doomed")
    worker = node.run(old)
    agent = start_agent()
    catch_up(agent, node)

    def named(name):
        return [(node.name, name, "app", name, name)]

    cluster.kill_server()
    wait_until(lambda: figure(agent, "failures_total"), "the outage to be noticed", 120)
    assert names_of(agent, worker) == named("old") and agent.get("/healthz").status == 200
    assert figure(agent, "up") == 0 and f"cannot watch the pods of {node.name}" in agent.stderr

    # The agent is held, so that these changes are made behind its back. A new account voids the old token.
    agent.signal(signal.SIGSTOP)
    cluster.start_server()
    cluster.call("DELETE", f"{pod_path(doomed)}?gracePeriodSeconds=0")
    newcomers = [node.add_pod(name) for name in ("new", "newer")]
    cluster.call("DELETE", "/api/v1/namespaces/default/serviceaccounts/hearth")
    cluster.call("POST", "/api/v1/namespaces/default/serviceaccounts", shipped("ServiceAccount"))
    (account / "token").write_text(cluster.account_token("hearth"))
    agent.signal(signal.SIGCONT)
    wait_for(agent, "up", 1)
    catch_up(agent, node)
    assert "are being watched again" in agent.stderr
    assert names_of(agent, worker, node.run(newcomers[0])) == named("old") + named("new")
    agent.finish()
