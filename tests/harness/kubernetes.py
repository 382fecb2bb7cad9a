"""A real Kubernetes control plane on loopback, and the part of a kubelet that an agent sees.

No kubelet or container runtime runs. Node names cgroups as the kubelet does, and reports their containers.
"""

import contextlib
import json
import secrets
import signal
import ssl
import urllib.error
import urllib.request

import pytest
import yaml

from .agents import Worker
from .environment import CACHE, ROOT
from .processes import Process, free_port, run, wait_until

PROGRAMS = CACHE / "kubernetes/bin"
MANIFEST = ROOT / "packaging/examples/daemonset.yaml"
FLAGS = "--kubernetes", "--pod-label"
# So that a slow machine makes no request time out, and no container's name come too late.
PATIENT = {"HEARTH_KUBERNETES_TIMEOUT": "10m"}
STATUS_LISTS = {"containers": "containerStatuses", "initContainers": "initContainerStatuses",
                "ephemeralContainers": "ephemeralContainerStatuses"}


def shipped(kind):
    """The object of that kind in the example."""
    (found,) = (each for each in yaml.safe_load_all(MANIFEST.read_text()) if each["kind"] == kind)
    return found


class Cluster:
    """etcd, the API server at `url`, and the controllers of workloads, for the length of a `with` block."""

    def __init__(self, directory):
        if not (PROGRAMS / "kube-apiserver").exists():
            pytest.skip("scripts/setup --full has not installed Kubernetes")
        self.directory, self._running = directory, contextlib.ExitStack()
        self._port, self._etcd_url = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url, self._token = f"https://127.0.0.1:{self._port}", secrets.token_hex(16)
        self.authority, self._key = directory / "server.crt", directory / "server.key"
        self._config = directory / "kubeconfig"
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes",
            "-subj", "/CN=cluster", "-addext", "subjectAltName=IP:127.0.0.1", "-days", 2,
            "-keyout", self._key, "-out", self.authority)
        (directory / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        self._config.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test",
                          "cluster": {"server": self.url, "certificate-authority": str(self.authority)}}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
        tls = ssl.create_default_context(cafile=self.authority)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                                   urllib.request.HTTPSHandler(context=tls))

    def _start(self, program, *arguments):
        return self._running.enter_context(Process(PROGRAMS / program, *arguments, env={"no_proxy": "*"}))

    def __enter__(self):
        with self._running:
            peer = f"http://127.0.0.1:{free_port()}"
            self._start("etcd", f"--data-dir={self.directory}/etcd", "--unsafe-no-fsync",
                        f"--listen-client-urls={self._etcd_url}", f"--advertise-client-urls={self._etcd_url}",
                        f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                        f"--initial-cluster=default={peer}")
            self.start_server()
            self._running = self._running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def start_server(self):
        self.server = self._start(
            "kube-apiserver", f"--etcd-servers={self._etcd_url}", f"--secure-port={self._port}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.authority}", f"--tls-private-key-file={self._key}",
            f"--token-auth-file={self.directory}/tokens", "--authorization-mode=RBAC",
            f"--service-account-key-file={self._key}", f"--service-account-signing-key-file={self._key}",
            f"--service-account-issuer={self.url}", "--service-cluster-ip-range=10.0.0.0/24",
            "--allow-privileged=true", "--disable-admission-plugins=ServiceAccount",
            "--permit-address-sharing")

        def is_ready():
            assert self.server.running(), self.server.stderr[-2000:]
            with contextlib.suppress(OSError, AssertionError):
                return self.call("GET", "/readyz") and self.call("GET", "/api/v1/namespaces/default")

        wait_until(is_ready, "the API server", 300)

    def kill_server(self):
        self.server.stop(signal.SIGKILL)

    def controllers(self):
        """A Process that makes the pods of workloads."""
        return Process(PROGRAMS / "kube-controller-manager", f"--kubeconfig={self._config}",
                       "--controllers=deployment,replicaset,statefulset,daemonset,job,cronjob",
                       "--secure-port=0", "--leader-elect=false", env={"no_proxy": "*"})

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers,
                                         method=method)
        try:
            with self._opener.open(request, timeout=120) as answer:
                text = answer.read()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{method} {path}: {refusal.read().decode()}") from None
        return json.loads(text) if text.startswith(b"{") else text

    def kubectl(self, *arguments):
        return run(PROGRAMS / "kubectl", f"--kubeconfig={self._config}",
                   f"--cache-dir={self.directory}/cache", *arguments, env={"no_proxy": "*"}, timeout=120)

    def account_token(self, name):
        return self.call("POST", f"/api/v1/namespaces/default/serviceaccounts/{name}/token",
                         {"spec": {}})["status"]["token"]


def pod_spec(*containers, **fields):
    return {"containers": [{"name": name, "image": "none"} for name in containers], **fields}


def pod_path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def container_cgroup(root, uid, identity, driver="systemd"):
    """Below the Cgroup `root`, as each of the kubelet's cgroup drivers names it."""
    names = ["kubepods", "burstable", f"pod{uid}", identity] if driver == "cgroupfs" else [
        "kubepods.slice", "kubepods-burstable.slice", f"kubepods-burstable-pod{uid.replace('-', '_')}.slice",
        f"cri-containerd-{identity}.scope"]
    for name in names:
        root = root.child(name)
    return root


class Node:
    """A node of the cluster, whose pods are below `cgroup`, and a namespace of the same name."""

    def __init__(self, cluster, cgroup, cleanup):
        self.cluster, self.cgroup, self._cleanup = cluster, cgroup, cleanup
        self.name = f"node-{secrets.token_hex(3)}"
        self.uid = cluster.call("POST", "/api/v1/nodes", {"metadata": {
            "name": self.name, "labels": {"name": self.name}}})["metadata"]["uid"]
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})

    def create(self, group, kinds, name, spec, **metadata):
        return self.cluster.call("POST", f"/{group}/namespaces/{self.name}/{kinds}",
                                 {"metadata": {"name": name, **metadata}, "spec": spec})

    def add_pod(self, name, spec=None, **metadata):
        return self.create("api/v1", "pods", name, {"nodeName": self.name, **(spec or pod_spec("app"))},
                           **metadata)

    def pods(self):
        return self.cluster.call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}")["items"]

    def run(self, pod, container="app", driver="systemd", **options):
        """Starts a container, which is a Worker with an `identity`."""
        metadata, identity = pod["metadata"], secrets.token_hex(32)
        uid = metadata.get("annotations", {}).get("kubernetes.io/config.mirror", metadata["uid"])
        self._report(pod, container, identity)
        worker = self._cleanup.enter_context(
            Worker(cgroup=container_cgroup(self.cgroup, uid, identity, driver), **options))
        worker.identity = identity
        return worker

    def _report(self, pod, container, identity):
        pod = self.cluster.call("GET", pod_path(pod))
        (kind,) = (statuses for kind, statuses in STATUS_LISTS.items()
                   if any(each["name"] == container for each in pod["spec"].get(kind, [])))
        statuses = {each["name"]: each for each in pod["status"].get(kind, [])}
        status = {"name": container, "containerID": f"containerd://{identity}", "image": "none",
                  "imageID": "", "ready": True, "restartCount": 0, "state": {"running": {}}}
        if earlier := statuses.get(container):
            status["restartCount"] = earlier["restartCount"] + 1
            status["lastState"] = {"terminated": {"containerID": earlier["containerID"], "exitCode": 1,
                                                  "message": 'last words: \0 "}]\\'}}
        self.cluster.call("PATCH", f"{pod_path(pod)}/status",
                          {"status": {"phase": "Running", kind: [*{**statuses, container: status}.values()]}})
