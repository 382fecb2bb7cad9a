"""Where the label `service` comes from, outside Kubernetes."""

import contextlib
import os
import pathlib
import secrets

import pytest

from harness import wait_until
from harness.agents import Agent, Worker

EVENTS = "-e", "cpu", "-F", 499
# Setting $0 writes over the environment, as the titles of nginx's, PostgreSQL's and PHP-FPM's workers do.
FORKS_A_WORKER = """$| = 1; 1 while (times)[0] < 0.06; print "ready\n"; <STDIN>; $0 = "worker" x 100;
                    if (!fork) { 1 while (times)[0] < 0.06; print "$$ done\n" } <STDIN>"""


def memory_of(pid):
    """All that it can write."""
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1] == "rw-p":
                with contextlib.suppress(OSError):
                    memory.seek(start)
                    yield memory.read(end - start)


def test_otel_service_name_is_all_that_is_kept_of_an_environment(store, cgroup, cleanup):
    secret, name = secrets.token_hex(16), f"shop {secrets.token_hex(8)}"
    # Late in a long environment, where no other read of the agent's would happen to overwrite it. And not at
    # its start, which lies just above the stack: a copy of that is rounded up to 2 KB.
    env = {"PADDING": "x" * 4096, "FILLER": f"{secret} " * 1000, "OTEL_SERVICE_NAME": name,
           "PASSWORD": secret}
    early = cleanup.enter_context(Worker(cgroup=cgroup, env=env))
    agent = cleanup.enter_context(Agent(store, "--cgroup", cgroup, *EVENTS))
    late = cleanup.enter_context(Worker(cgroup=cgroup, env=env))
    plain = cleanup.enter_context(Worker(cgroup=cgroup, env={**env, "OTEL_SERVICE_NAME": ""}))
    for worker in early, late, plain:
        worker.do("spin", 60)
    agent.settle()
    assert [agent.label_sets(each.pid, "service", "process") >= {(service, "orders")}
            for each, service in [(early, name), (late, name), (plain, "orders")]] == [True] * 3
    found = {text for part in memory_of(agent.pid) for text in (secret, name) if text.encode() in part}
    assert found == {name}


def test_a_forked_worker_has_its_parents_name(store, cgroup, spawn):
    with Agent(store, "--cgroup", cgroup, *EVENTS) as agent:
        parent = spawn("perl", "-e", FORKS_A_WORKER, cgroup=cgroup, env={"OTEL_SERVICE_NAME": "shop"})
        parent.wait_for("ready")
        agent.settle()
        parent.send()
        child = int(parent.wait_for("done").stdout.split()[1])
        agent.settle()
        assert agent.label_sets(child, "service") == {("shop",)}


@pytest.mark.full
def test_tomcat_is_named_after_itself_and_its_instance(store, tomcat, spawn):
    server = tomcat(start=False)
    jvm = spawn(*server.command)
    wait_until(lambda: len(os.listdir(f"/proc/{jvm.pid}/task")) > 1, "the JVM's threads")
    with Agent(store, "-p", jvm.pid, "-e", "offcpu") as agent:
        names = wait_until(lambda: agent.settle() or agent.label_sets(jvm.pid, "service"), "samples", 120)
    assert names == {(f"tomcat-{server.base.name}",)}
