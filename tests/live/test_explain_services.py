"""explain on services that each have one planted fault: the first finding is that fault."""

import collections
import json
import os

import pytest

from harness import HEARTH, hearth, record, run
from harness.services import Postgres, WebService

IDLE_THREADS = 300
# Clients, and the milliseconds that each thinks between requests.
STEADY, CROWD, LIGHT = (1, 1), (6, 20), (2, 100)

# A finding's kind, the application's frame in it, and the frame of whoever kept it waiting.
Cause = collections.namedtuple("Cause", "kind frame holder", defaults=[None])


def limit_cpu(service):
    service.cgroup.limit_cpu(20_000)


def limit_disk(service):
    service.limit_disk(service.process.pid, per_second=200)


def planted(language, scene, load, cause, trouble=None, events="all", quick=False):
    name = f"{language}-{trouble.__name__ if scene == 'hot' and trouble else scene}"
    return pytest.param(language, scene, load, cause, trouble, events, id=name,
                        marks=[] if quick else [pytest.mark.full])


FAULTS = [
    planted("java", "hot", STEADY, Cause("cpu", "Bank.scoreRisk")),
    planted("java", "sleeping_holder", CROWD, Cause("lock", "Bank$Ledger.post", "Bank$Ledger.audit"),
            quick=True),
    planted("java", "computing_holder", CROWD, Cause("lock", "Bank$Rates.convert", "Bank$Rates.recalculate")),
    planted("java", "chain", CROWD, Cause("lock", "Bank$Ledger.post", "Bank$Rates.download")),
    planted("java", "gc", STEADY, Cause("pause", "Bank.printStatement"), events="all,alloc"),
    planted("java", "slow_peer", CROWD, Cause("network", "Bank.checkCredit")),
    planted("c", "sleeping_holder", CROWD, Cause("lock", "reserve_stock", "recount_stock")),
    planted("c", "computing_holder", CROWD, Cause("lock", "search_catalog", "sort_catalog")),
    planted("c", "chain", CROWD, Cause("lock", "reserve_stock", "reload_prices")),
    planted("c", "convoy", CROWD, Cause("lock", "write_audit_log", "write_audit_log")),
    planted("c", "hot", STEADY, Cause("throttled", "resize_image"), limit_cpu, quick=True),
    planted("c", "hot", STEADY, Cause("runq", "resize_image"), WebService.add_neighbour),
    planted("c", "fsync", STEADY, Cause("disk", "commit_order"), limit_disk),
    planted("c", "faults", STEADY, Cause("faults", "look_up_index"), limit_disk),
    planted("c", "leak", CROWD, Cause("leak", "open_session"), events="all,inuse"),
    planted("go", "hot", STEADY, Cause("cpu", "main.signTicket")),
    planted("go", "slow_peer", CROWD, Cause("network", "main.chargeCard")),
    planted("python", "hot", STEADY, Cause("cpu", "py::rank_books")),
    planted("python", "sleeping_holder", CROWD, Cause("lock", "py::lend_book", "py::back_up_loans")),
    planted("python", "slow_peer", CROWD, Cause("network", "py::fetch_cover")),
]


@pytest.fixture
def service(disk_path):
    with WebService(disk_path) as site:
        yield site


def without_and_with_idle_threads(site):
    yield
    site.add_idle_threads(IDLE_THREADS)
    yield


def explain(site, events="all", duration="1s"):
    """The recording, which the findings' commands read, and the findings."""
    recording = record("-p", site.process.pid, "--children", "-e", events, "-d", duration,
                       cgroup=site.outside)
    return recording, json.loads(hearth("explain", recording.path, "--json", cgroup=site.outside).stdout)


def assert_first_finding(findings, cause, site):
    told = json.dumps(findings, indent=1)
    assert findings and findings[0]["kind"] == cause.kind, told
    first = findings[0]
    assert cause.frame in first["stack"] and cause.frame in first["text"], told
    if cause.holder:
        assert cause.holder in first["holder"]["stack"] and cause.holder in first["text"], told
    path = f"{HEARTH.parent}:{os.environ['PATH']}"
    evidence = run("sh", "-c", first["command"], env={"PATH": path}, cgroup=site.outside).stdout
    # A pause has no frame of the application's.
    assert ("full collection" if cause.kind == "pause" else cause.frame) in evidence, told


@pytest.mark.parametrize("language, scene, load, cause, trouble, events", FAULTS)
def test_the_first_finding_is_the_planted_cause(service, language, scene, load, cause, trouble, events):
    service.serve(language, scene, *load)
    if trouble:
        trouble(service)
    for _ in without_and_with_idle_threads(service):
        # Growth is judged by several windows, and hearth may be too late to end one.
        recording, findings = explain(service, events, "2s" if cause.kind == "leak" else "1s")
        assert_first_finding(findings, cause, service)


@pytest.mark.full
def test_the_first_finding_in_postgres_is_the_row_lock(public_path):
    with Postgres(public_path) as postgres:
        postgres.serve()
        postgres.contend_for_a_row()
        for _ in without_and_with_idle_threads(postgres):
            recording, findings = explain(postgres)
            # The first in line waits for the holder's transaction, and the others for their turn at the row.
            wait = "LockTuple" if findings and "LockTuple" in findings[0]["stack"] else "XactLockTableWait"
            assert_first_finding(findings, Cause("lock", wait), postgres)
            assert "pg_sleep" in findings[0]["text"]


@pytest.mark.parametrize("language", ["c", *(pytest.param(name, marks=pytest.mark.full)
                                             for name in ("java", "go", "python"))])
def test_a_healthy_service_gets_no_alarm(service, language):
    service.serve(language, "healthy", *LIGHT)
    service.add_idle_threads(IDLE_THREADS)
    # Long enough that one stall of the machine is no large part of it.
    _, findings = explain(service, duration="3s")
    assert findings == []
