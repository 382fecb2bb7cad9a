"""`hearth explain` on built profiles: each rule, what it must not take for its cause, and each input."""

import json
import os
import random
import shutil
import zlib

import pytest

from harness import HEARTH, ROOT, clickhouse, hearth, run
from harness.synthetic import HOSTILE_NAMES, MS, START_NS, cpu, sample, write_recording

MIB = 2**20
START = START_NS // 10**9
THREAD = "clone3;start_thread"
FUTEX = "futex_wait_[k];schedule_[k]"
MUTEX = f"pthread_mutex_lock;__lll_lock_wait;{FUTEX}"
CONDITION = f"pthread_cond_wait;{FUTEX}"
NAP = "nanosleep;do_nanosleep_[k]"
RECV = "__libc_recv;tcp_recvmsg_[k];sk_wait_data_[k]"
SECONDS = 4


def on(thread, process="shop"):
    return dict(process=process, thread=thread, tid=zlib.crc32(f"{process} {thread}".encode()))


def timed(event, thread, stack, seconds, count=100, process="shop", **labels):
    return sample(event, f"{THREAD};{stack}", count, round(seconds * 1000) * MS, **on(thread, process),
                  **labels)


def blocked(*arguments, **options):
    return timed("offcpu", *arguments, **options)


def running(thread, stack, seconds, process="shop"):
    return timed("cpu", thread, stack, seconds, round(seconds * 100), process)


def traffic(event, thread, stack, connection, process="shop"):
    values = (100, 6400) if event == "tcp-send" else (100,)
    return sample(event, f"{THREAD};{stack}", *values, connection=connection, **on(thread, process))


def held(thread, stack, lock, holder, holder_stack, activity, seconds):
    """A wait as both `offcpu` and `lock` have it."""
    joined = f"{stack};{MUTEX};[mutex {lock}];--;{holder};{THREAD};{holder_stack};[holder {activity}]"
    return [blocked(thread, f"{stack};{MUTEX}", seconds), timed("lock", thread, joined, seconds)]


def woken(thread, stack, waker, waker_stack, seconds):
    joined = f"{stack};--;shop;[thread {waker}];{THREAD};{waker_stack}"
    return [blocked(thread, stack, seconds), timed("wakeup", thread, joined, seconds)]


def pool(count, samples_of):
    return [each for number in range(count) for each in samples_of(f"worker-{number}")]


def idlers():
    """A pool that no idle rule knows, housekeeping, and a main thread in join."""
    return [*(blocked(f"spare-{number}", f"spare;take_job;{CONDITION}", SECONDS, 1) for number in range(300)),
            blocked("janitor", f"sweep_sessions;{NAP}", SECONDS, 40),
            blocked("shop", f"main;pthread_join;{FUTEX}", SECONDS, 1),
            timed("runq", "janitor", "sweep_sessions", 0.001)]


def leaking(stack, levels, event="inuse"):
    return [sample(event, f"{THREAD};{stack}", 1, level * MIB, window=window, **on("worker"))
            for window, level in enumerate(levels) if level]


def write(path, samples, **facts):
    return write_recording(path, samples, [(START + second / 2, 0.5) for second in range(2 * SECONDS)],
                           **facts)


def findings(*arguments):
    return json.loads(hearth("explain", *arguments, "--json").stdout)


def evidence(finding):
    return run("sh", "-c", finding["command"], env={"PATH": f"{HEARTH.parent}:{os.environ['PATH']}"}).stdout


@pytest.fixture
def explain(tmp_path):
    path = tmp_path / "a b.pb.gz"
    return lambda samples, *options, **facts: findings(write(path, samples, **facts), *options)


SLEEPING_HOLDER = [
    *held("poster", "run;post", "ledger", "auditor", "run;audit", "slept", 1.12),
    *held("poster", "run;post", "ledger", "auditor", "run;audit", "ran", 0.04),
    blocked("poster", f"run;take_job;{CONDITION}", 2.84),
    blocked("auditor", f"run;audit;{NAP}", 3.0),
]
CHAIN = [
    *pool(4, lambda name: held(name, "work;post", "ledger", "valuer", "run;revalue", "waited for a lock", 3)),
    *held("valuer", "run;revalue;convert", "rates", "loader", "run;download", "slept", 3.5),
    blocked("loader", f"run;download;{NAP}", 3.6),
]
HOT = [running("worker", "work;resize", 3.4), running("worker", "work;parse", 0.4)]
# The samples, the facts, the kind, and the frames that the first finding must name and its command show.
CAUSES = {
    "hot function": (HOT, {}, "cpu", ["resize"]),
    "sleeping holder": (SLEEPING_HOLDER, {}, "lock", ["post", "audit"]),
    "computing holder": ([*held("poster", "run;post", "ledger", "sorter", "run;sort", "ran", 1.5),
                          running("sorter", "run;sort", 3.9)], {}, "lock", ["post", "sort"]),
    "chain": (CHAIN, {}, "lock", ["post", "revalue", "download"]),
    "convoy by wakers": ([*woken("worker-0", f"work;price;{MUTEX}", "keeper", "run;refresh", 3),
                          *pool(30,
                                lambda name: woken(name, f"work;price;{MUTEX}", "worker-0", "work;price", 3)),
                          blocked("keeper", f"run;refresh;{NAP}", 3)], {}, "lock", ["price", "refresh"]),
    "CPU limit": ([running("worker", "work;resize", 2),
                   timed("runq", "worker", "work;resize;[throttled]", 1.9)],
                  {}, "throttled", ["resize"]),
    "neighbour": ([running("worker", "work;resize", 2), timed("runq", "worker", "work;resize", 2)],
                  {}, "runq", ["resize"]),
    "neighbour of a pool": (pool(4, lambda name: [running(name, "work;resize", 1),
                                                  timed("runq", name, "work;resize", 3)]),
                            dict(neighbours_percent=50), "runq", ["resize"]),
    "a pool that crowds itself": (pool(4, lambda name: [running(name, "work;resize", 1),
                                                        timed("runq", name, "work;resize", 3)]),
                                  dict(neighbours_percent=3), "cpu", ["resize"]),
    "neighbour in the profile": ([running("worker", "work;resize", 1),
                                  timed("runq", "worker", "work;resize", 3),
                                  running("miner", "main;mine", 7, process="miner")], {}, "runq", ["resize"]),
    "fsync": ([blocked("worker", "work;commit;fsync;io_schedule_[k]", 1.5),
               running("worker", "work;commit", 2)],
              {}, "disk", ["commit"]),
    "major faults": ([blocked("worker", "work;look_up;handle_mm_fault_[k];io_schedule_[k]", 2)],
                     {}, "faults", ["look_up"]),
    "slow peer": ([blocked("worker", f"work;stock;{RECV}", 3),
                   traffic("tcp-send", "worker", "work;stock", "opened"),
                   traffic("tcp-receive", "worker", "work;stock", "opened")], {}, "network", ["stock"]),
    "sleep in a request": ([blocked("worker", f"work;charge;{NAP}", 3),
                            blocked("worker", f"work;take_job;{CONDITION}", 1)], {}, "sleep", ["charge"]),
    "allocator": ([running("worker", "work;copy;malloc", 3), running("worker", "work;copy", 1)],
                  {}, "alloc", ["copy"]),
    "leak": ([*leaking("work;open_session", range(1, 9)), *leaking("work;cache", [50] * 8)],
             {}, "leak", ["open_session"]),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_comes_first_beside_idle_threads_and_its_command_shows_it(explain, cause):
    samples, facts, kind, frames = CAUSES[cause]
    first = explain([*samples, *idlers()], **facts)[0]
    assert first["kind"] == kind and frames[0] in first["stack"] and 0 < first["share"] <= 1
    assert ("bytes" if kind == "leak" else "seconds") in first
    shown = evidence(first).split()
    assert [frame for frame in frames if frame not in first["text"] or frame not in shown] == []


def test_a_lock_in_words(tmp_path):
    path = write(tmp_path / "a.pb.gz", SLEEPING_HOLDER)
    assert hearth("explain", "a.pb.gz", cwd=tmp_path).stdout.splitlines() == [
        "1. poster waited 1.16 s (29% of its time) for the mutex ledger in post. "
        "auditor held it in audit, asleep for 97% of that.",
        r"   $ hearth report a.pb.gz -e lock --include '^\[mutex ledger\]$' --threads --format top",
        "",
        "Not recorded: cpu (hot functions), runq (waits for a CPU), wakeup (who ended a wait), "
        "inuse (who keeps memory).",
    ]
    [finding] = findings(path)
    assert (finding["seconds"], finding["share"], finding["holder"]["thread"]) == (1.16, 0.29, "auditor")


@pytest.mark.parametrize("call, kinds", [("", ["lock"]), ("java.util.concurrent.DelayQueue.take_[j];", [])])
def test_a_pool_that_parks_in_its_own_lock_is_a_convoy_unless_it_waits_for_work(explain, call, kinds):
    park = f"Shop.save_[j];{call}java.util.concurrent.locks.LockSupport.parkNanos_[j];{CONDITION}"
    waits = pool(8, lambda name: held(name, "Shop.save_[j]", "log", "worker-0", "Shop.save_[j]", "slept", 3))
    assert [each["kind"] for each in explain([*waits, blocked("worker-0", park, 3.9)])] == kinds


def test_a_chain_is_one_finding_whose_holder_is_the_root(explain):
    [finding] = explain(CHAIN)
    assert finding["text"].startswith("4 threads worker-* waited 12.0 s")
    assert (finding["holder"]["frame"], finding["holder"]["through"][0]["frame"]) == ("download", "revalue")


@pytest.mark.parametrize("function, lock", [("refund", "y"), ("pay", "x")])
def test_a_cycle_ends(explain, function, lock):
    [finding] = explain([*held("a", "run;pay", "x", "b", f"run;{function}", "waited for a lock", 4),
                         *held("b", f"run;{function}", lock, "a", "run;pay", "waited for a lock", 4)])
    assert "deadlock" in finding["text"]


def test_the_order_of_the_samples_changes_no_word(explain):
    samples = [*CHAIN, *idlers(), running("a", "work;first", 2), running("b", "work;second", 2)]
    expected = explain(samples)
    assert len(expected) == 3
    for seed in range(3):
        random.Random(seed).shuffle(samples)
        assert explain(samples) == expected


def test_a_collector_comes_before_the_code_that_it_stops(explain):
    first = explain([*pool(4, lambda name: [running(name, "work;render", 1)]),
                     sample("pause", "G1CollectForAllocation;G1 Evacuation Pause", 80, 1200 * MS,
                            process="shop"),
                     sample("alloc", f"{THREAD};work;statement", 1000, 900 * MIB, **on("worker-0"))])[0]
    assert (first["kind"], first["share"], first["frame"]) == ("pause", 0.3, "statement")
    assert "G1 Evacuation Pause" in evidence(first)


def test_a_server_comes_before_its_clients(explain):
    def client(name):
        return [blocked(name, f"load;order;{RECV}", 3.9, process="load"),
                *(traffic(event, name, "load;order", "opened", "load") for event in ("tcp-send",
                                                                                     "tcp-receive"))]

    found = explain([*HOT, traffic("tcp-send", "worker", "work", "accepted"), *pool(8, client)])
    assert [(each["kind"], each["process"]) for each in found] == [("cpu", "shop"), ("network", "load")]


def test_a_cgroups_own_count_shows_its_limit_without_runq(explain):
    [finding] = explain([running("worker", "work;resize", 2)], throttled_percent=50)
    assert (finding["kind"], finding["frame"], finding["seconds"]) == ("throttled", "resize", 2)
    assert not explain([running("worker", "work", 1)], "--where", "thread=worker", throttled_percent=50)


def test_a_holder_is_not_sought_in_another_program(explain):
    [finding] = explain([*held("poster", "run;post", "ledger", "worker-1", "run;audit", "slept", 2),
                         blocked("worker-7", f"run;audit;send_mail;{NAP}", 3, 1, process="mailer")])
    assert "send_mail" not in finding["text"] and finding["holder"]["process"] == "shop"


def test_the_table_of_waiters_keeps_throttled_time_apart(tmp_path):
    path = write(tmp_path / "a.pb.gz", [*CAUSES["CPU limit"][0], blocked("worker", f"work;{NAP}", 0.1)])
    rows = hearth("report", path, "-e", "wall", "--format", "waiters").stdout.splitlines()
    assert [row.split()[0] for row in rows if row.endswith("[throttled]")] == ["47.5%"]


HEALTHY = {
    "light work": [running("worker", "work;resize", 0.4),
                   blocked("worker", f"work;take_job;{CONDITION}", 3.6)],
    "a paced loop": [running("worker", "work;step", 0.2), blocked("worker", f"work;sleep_ms;{NAP}", 3.8)],
    "open connections": pool(20, lambda name: [blocked(name, f"work;fetch_line;{RECV}", 3.9),
                                               traffic("tcp-receive", name, "work;fetch_line", "accepted")]),
    "a subscriber": [blocked("worker", f"work;news;{RECV}", 4),
                     traffic("tcp-receive", "worker", "work;news", "opened")],
    "a queue for accept": [*pool(8,
                                 lambda name: held(name, "work;get", "turn", "worker-0", "work;get", "slept",
                                                   3)),
                           blocked("worker-0", "work;get;accept;inet_csk_accept_[k]", 4)],
    "helpers behind a gate": [*pool(3,
                                    lambda name: held(name, "help", name, "loop", "run;open_gate", "slept",
                                                      4)),
                              blocked("loop", "run;aeMain;epoll_wait", 3.9)],
    "a semaphore that counts work": [
        *pool(8, lambda name: woken(name, f"work;sem_wait;{FUTEX}", "feeder", "feed", 4)),
        blocked("feeder", f"feed;{NAP}", 4)],
    "a cache that has filled": leaking("work;cache", [10, 20, 30, 40, 40, 40, 40, 40]),
    "one large block": leaking("work;table", [1, 1, 1, 1, 1, 1, 90, 90]),
    "garbage between collections": leaking("work;churn", [10, 20, 30, 10, 20, 30, 10, 30]),
}


@pytest.mark.parametrize("scene", HEALTHY)
def test_no_alarm(tmp_path, scene):
    path = write(tmp_path / "a.pb.gz", [*HEALTHY[scene], *idlers()])
    assert findings(path) == []
    assert hearth("explain", path).stdout.startswith("Nothing stands out")


@pytest.mark.parametrize("gained, kinds", [(16 * MIB, ["leak"]), (MIB, [])])
def test_faults_are_a_leak_only_if_their_pages_stay(explain, gained, kinds):
    found = explain(leaking("work;fill", [2] * 8, "faults"), resident_growth=gained)
    assert [each["kind"] for each in found] == kinds


def test_one_programs_growth_makes_no_leak_of_anothers_faults(explain):
    short_lived = [sample("faults", "main;load", 1, 2 * MIB, window=window, **on("grep", "grep"))
                   for window in range(8)]
    assert explain(short_lived + leaking("work;fill", [16], "faults"), resident_growth=16 * MIB) == []


def test_a_range_and_labels_apply_to_the_command_too(explain):
    samples = [cpu(f"main;{name}", 50, window, process=process) for window in range(8)
               for process, name in [("a", "early" if window < 6 else "late"), ("b", "other")]]
    [finding] = explain(samples, "--from", "3s", "--where", "process=a")
    assert (finding["frame"], finding["seconds"]) == ("late", 1)
    assert evidence(finding).startswith("cpu: 100 samples")


@pytest.mark.parametrize("name", [*HOSTILE_NAMES, "$(touch x) `touch x` '"])
def test_names_stay_text(tmp_path, name):
    samples = [cpu(["main", name], 400, process=name, thread=name), cpu("main;other", 1, process="b")]
    path = write(tmp_path / name.replace("/", ""), samples)
    [finding] = findings(path)
    assert evidence(finding).startswith("cpu: 400 samples")
    printed = hearth("explain", path).stdout
    assert printed.count("\n") == 4 and "\x1b" not in printed and "\x07" not in printed


def test_samples_of_unknown_length_are_only_counted(tmp_path):
    (tmp_path / "a.folded").write_text("main;parse 70\nmain;send 10\nmain;log 20\n")
    [finding] = findings(tmp_path / "a.folded")
    assert [finding[key] for key in ("frame", "share", "samples", "seconds")] == ["parse", 0.7, 70, None]


def test_an_input_that_no_rule_reads_gets_no_all_clear(tmp_path):
    path = write(tmp_path / "a.pb.gz", [sample("threads", "main;wait", 5)])
    assert hearth("explain", path).stdout.startswith("Nothing can be said")


def test_a_store(tmp_path):
    store = tmp_path / "a store"
    store.mkdir()
    shutil.copy(ROOT / "tests/fixtures/store/version-2.db", store / "hearth.db")
    assert hearth("explain", "--store", store).stdout.startswith("Nothing stands out in 2.12 s, with 0.18")
    assert "nothing was recorded" in hearth("explain", "--store", store, "--to", "1", status=1).stderr


def test_a_fleet(tmp_path):
    def push(samples, host, windows=((START, SECONDS),)):
        path = write_recording(tmp_path / "a.pb.gz", samples, windows, host=host)
        hearth("report", path, "--push", f"clickhouse={server.url}")

    with clickhouse.cluster(1) as [server]:
        for number in range(6):
            push(HEALTHY["light work"], f"calm-{number}")
        assert findings("--clickhouse", server.url) == [], "six tenths of a CPU are not one busy thread"
        push(CHAIN, "stuck")
        [finding] = findings("--clickhouse", server.url)
        assert finding["holder"]["frame"] == "download" and "download" in evidence(finding)
        assert findings("--clickhouse", server.url, "--where", "host=calm-0") == []
        for minute in range(4):
            push(leaking("work;open_session", [10 * (minute + 1)]), "leaky",
                 [(START + 3600 + 60 * minute, 60)])
        [finding] = findings("--clickhouse", server.url, "--from", START + 3600)
        assert (finding["kind"], finding["bytes"]) == ("leak", 40 * MIB)


@pytest.mark.parametrize("arguments, cause", [
    ([], "takes one of these"),
    (["a.pb.gz", "--store", "x"], "only one"),
    (["a.pb.gz", "-d", "1s"], "for recording a target"),
    (["--from", "1s", "--", "true"], "give a target -d"),
    (["-o", "a.svg", "--", "true"], ".pb.gz"),
    (["a.pb.gz", "--where", "x"], "not a condition"),
])
def test_a_wrong_call_is_told_why(arguments, cause):
    assert cause in hearth("explain", *arguments, status=2).stderr


PIPE = "write;anon_pipe_write_[k]"
# Each is the samples, the first finding's kind, and what its text names.
HANDOFFS = {
    "a slow consumer": ([*woken("reader", f"load;enqueue_row;{CONDITION}", "saver", "drain;take_row", 3.8),
                         blocked("saver", f"drain;save_row;{NAP}", 3.7)],
                        "sleep", ["save_row", "enqueue_row"]),
    "a consumer among namesakes": ([*woken("reader", f"load;emit;{PIPE}", "shop", "drain;take_row", 3.8),
                                    blocked("shop", f"drain;save_row;{NAP}", 3.7),
                                    blocked("shop", f"watch_config;{NAP}", 4)], "sleep", ["save_row"]),
    "a consumer outside the profile": ([blocked("reader", f"load;emit;{PIPE}", 3.8)], "sleep", ["emit"]),
    "a semaphore": ([*pool(6, lambda name: woken(name, f"bill;sem_wait;{FUTEX}", "worker-0", "bill", 3)),
                     blocked("worker-0", f"bill;charge;{NAP}", 1)], "lock", ["bill", "charge"]),
    "a job's back-off": ([blocked("job", f"main;upload;retry;{NAP}", 3.5)], "sleep", ["retry"]),
    "a plain read": ([blocked("trader", f"trade;quote_price;{RECV}", 3.5)], "network", ["quote_price"]),
}
NO_HANDOFFS = {
    "a pipe that nobody ever reads": [blocked("reader", f"load;emit;{PIPE}", 4, 1)],
    "a poller": [blocked("job", f"main;scan_folder;{NAP}", 3.9)],
    "a read of the next job": [blocked("trader", f"trade;get_job;{RECV}", 3.9)],
    "a read in the thread's own loop": [blocked("trader", f"trade;{RECV}", 3.9)],
}


@pytest.mark.parametrize("name", HANDOFFS)
def test_work_is_held_up_by(explain, name):
    samples, kind, names = HANDOFFS[name]
    first, = explain(samples + idlers())
    assert first["kind"] == kind and all(name in first["text"] for name in names), first


@pytest.mark.parametrize("name", NO_HANDOFFS)
def test_no_work_is_held_up_by(explain, name):
    assert explain(NO_HANDOFFS[name] + idlers()) == []


@pytest.mark.parametrize("waits, kinds", [(10, ["runq"]), (1000, [])])
def test_a_large_pool_is_starved_only_if_its_waits_are_long(explain, waits, kinds):
    samples = pool(50, lambda name: [running(name, "work;resize", 0.02),
                                     timed("runq", name, "work;resize", 0.06, waits),
                                     blocked(name, f"work;take_job;{CONDITION}", 3.92)])
    assert [finding["kind"] for finding in explain(samples, neighbours_percent=80)] == kinds
