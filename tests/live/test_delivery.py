"""A running agent whose receivers fail: which windows are kept or given up, and what goes meanwhile."""

import contextlib

from harness import wait_until
from harness.agents import Agent, Worker
from harness.receivers import Answer, Otlp, Pyroscope, Receiver

FAULT_TYPES = {Pyroscope: "faults:faults:count::", Otlp: "faults:count:faults:count"}
KINDS = {Pyroscope: "pyroscope", Otlp: "otlp"}


def figure(agent, name, receiver):
    (value,) = (value for series, value in agent.metrics().items()
                if series.startswith(f"hearth_push_{name}{{") and f'"{receiver.url}"' in series)
    return value


def test_windows_are_kept_through_outages_and_wrong_settings(tmp_path):
    answers = [Answer(500), Answer(404), Answer(401), Answer(415), Answer(200, b"<html>Sign in</html>"),
               Answer(400, b"Client sent an HTTP request to an HTTPS server.")]
    with contextlib.ExitStack() as stack:
        receivers = [stack.enter_context(kind()) for kind in KINDS for _ in answers]
        for receiver, answer in zip(receivers, answers * 2):
            receiver.outage = answer
        worker = stack.enter_context(Worker())
        pushes = [f"--push={KINDS[type(each)]}={each.url}" for each in receivers]
        agent = stack.enter_context(Agent(tmp_path / "store", "-p", worker.pid, "-e", "faults", *pushes))
        for _ in range(3):
            worker.do("touch", 5)
            agent.settle()
        stored = agent.query("-e", "faults").under("touch_pages").total()
        for receiver in receivers:
            wait_until(lambda: figure(agent, "failures_total", receiver) >= 3, "three tries")
        for receiver in receivers:
            receiver.outage = None
        for receiver in receivers:
            wait_until(lambda: figure(agent, "unsent_windows", receiver) == 0, "the backlog to be sent", 120)
            sent = receiver.stacks(FAULT_TYPES[type(receiver)])
            assert sum(count for frames, count in sent.items() if "touch_pages" in frames) == stored > 0
            assert figure(agent, "refused_windows_total", receiver) == receiver.copies == 0


class Choosy(Receiver):
    """Never takes the first body that it sees, and the second only when it comes again."""

    def __init__(self, status):
        super().__init__()
        self.status, self.seen, self.taken = status, [], []

    def accept(self, request):
        is_new = request.body not in self.seen
        self.seen += [request.body] * is_new
        if request.body == self.seen[0] or (is_new and len(self.seen) == 2):
            return Answer(self.status)
        self.taken.append(request.body)


def test_a_window_that_is_never_accepted_holds_up_no_later_one(tmp_path):
    with Choosy(429) as limited, Choosy(500) as broken, Worker() as worker, Agent(
            tmp_path / "store", "-p", worker.pid, "-e", "faults", "--push", f"otlp={limited.url}",
            "--push", f"pyroscope={broken.url}", interval="100ms") as agent:
        def has_given_up(receiver):
            worker.do("touch", 1)
            return figure(agent, "refused_windows_total", receiver) > 0

        for receiver in (limited, broken):
            wait_until(lambda: has_given_up(receiver), "the first window to be given up", 120)
        for receiver in (limited, broken):
            wait_until(lambda: figure(agent, "unsent_windows", receiver) == 0, "the backlog to be sent", 120)
        agent.finish()
    for receiver in (limited, broken):
        bodies = [request.body for request in receiver.requests]
        last_try = len(bodies) - bodies[::-1].index(receiver.seen[0])
        assert len(set(bodies[:last_try]) & set(receiver.taken)) >= 12
        assert len(set(receiver.taken)) == len(receiver.taken)
        assert set(bodies) - set(receiver.taken) == {receiver.seen[0]}
