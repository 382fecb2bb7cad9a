"""A running agent whose receivers fail: which windows are kept or given up, and what goes meanwhile."""

import contextlib

from harness import wait_until
from harness.agents import Agent, Worker
from harness.receivers import Answer, Otlp, Pyroscope, Receiver

FAULT_TYPES = {Pyroscope: "faults:faults:count::", Otlp: "faults:count:faults:count"}
KINDS = {Pyroscope: "pyroscope", Otlp: "otlp"}
# A request that timed out at a slow stand-in would come again.
PATIENT = {"HEARTH_PUSH_TIMEOUT": "10m"}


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
        agent = stack.enter_context(Agent(tmp_path / "store", "-p", worker.pid, "-e", "faults", *pushes,
                                          env=PATIENT))
        for _ in range(3):
            worker.do("touch", 5)
            agent.settle()
        stored = agent.query("-e", "faults").under("touch_pages").total()
        for receiver in receivers:
            wait_until(lambda: figure(agent, "failures_total", receiver) >= 3, "three tries", 120)
        for receiver in receivers:
            receiver.outage = None
        agent.catch_up()
        for receiver in receivers:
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


class Rationed(Receiver):
    """A rate limit that is used up at first, and again by each request that it takes.

    It is lifted once the first body is taken.
    """

    def __init__(self, headers):
        self.refusal, self.taken, self.is_used_up = Answer(429, headers=headers), [], False
        super().__init__([self.refusal] * 2)

    def accept(self, request):
        self.is_used_up = not self.is_used_up
        if not self.is_used_up and self.requests[0].body not in self.taken:
            return self.refusal
        self.taken.append(request.body)


def test_a_window_that_is_never_accepted_holds_up_no_later_one_and_a_rate_limit_costs_none(tmp_path):
    with contextlib.ExitStack() as stack:
        limited, broken, *rationed = receivers = [stack.enter_context(each) for each in (
            Choosy(429), Choosy(500), Rationed({}), Rationed({"Retry-After": 1}))]
        worker = stack.enter_context(Worker())
        pushes = [f"--push={'pyroscope' if each is broken else 'otlp'}={each.url}" for each in receivers]
        agent = stack.enter_context(Agent(tmp_path / "store", "-p", worker.pid, "-e", "faults", *pushes,
                                          env=PATIENT))

        def has_given_up(receiver):
            worker.do("touch", 1)
            return figure(agent, "refused_windows_total", receiver) > 0

        for receiver in (limited, broken):
            wait_until(lambda: has_given_up(receiver), "the first window to be given up", 300)
        agent.catch_up()
        assert [figure(agent, "refused_windows_total", each) for each in receivers] == [1, 1, 0, 0]
        agent.finish()
    for receiver in rationed:
        assert sorted(receiver.taken) == sorted({request.body for request in receiver.requests})
    for receiver in (limited, broken):
        bodies = [request.body for request in receiver.requests]
        last_try = len(bodies) - bodies[::-1].index(receiver.seen[0])
        assert len(set(bodies[:last_try]) & set(receiver.taken)) >= 12
        assert len(set(receiver.taken)) == len(receiver.taken)
        assert set(bodies) - set(receiver.taken) == {receiver.seen[0]}
