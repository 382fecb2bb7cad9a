"""Clusters whose shards have replicas, with a real ZooKeeper."""

import concurrent.futures
import itertools
import re

import pytest

from harness import clickhouse, hearth, wait_until
from harness.clickhouse import CLUSTER, CURRENT, OLD
from harness.fleets import DAY, NOON, Fleet
from harness.processes import free_port
from harness.receivers import Answer, Relay
from harness.synthetic import cpu, write_recording

pytestmark = pytest.mark.full
on_both = pytest.mark.parametrize("engine", [OLD, CURRENT])
TABLES = ["frames", "stacks", "windows"]
LAST_SEEN = "toDateTime(last_seen, 'UTC')"
# Copies then stay for FINAL to hide, and 18.16 does not sleep for 10 s over a merge whose parts are not there
# yet. It stops deletions too.
NO_MERGES = "<merge_tree><max_replicated_merges_in_queue>0</max_replicated_merges_in_queue></merge_tree>"
HOSTS = [f"host{number}" for number in range(6)]


@pytest.fixture(scope="module")
def keeper():
    with clickhouse.zookeeper() as port:
        yield port


def replicas(keeper, shards, engine=OLD, macros=None, internal_replication=True, more=NO_MERGES):
    """A context of servers, one for each letter of `shards`, which names its shard, as `macros` should."""
    settings = (clickhouse.replica_settings(keeper, shard, n) for n, shard in enumerate(macros or shards))
    servers = [clickhouse.ClickHouse(engine, each + more if keeper else "") for each in settings]
    layout = [[each for each, own in zip(servers, shards) if own == shard] for shard in sorted(set(shards))]
    for server in servers:
        server.clusters = clickhouse.describe_cluster(CLUSTER, layout, internal_replication)
    return clickhouse.running(servers)


@pytest.fixture(scope="module")
def four(keeper):
    with replicas(keeper, "aabb") as servers:
        yield servers


@pytest.fixture
def start(keeper, cleanup, tmp_path):
    """A Fleet on servers that end with the test."""
    return lambda *arguments, keeper=keeper, **options: Fleet(
        cleanup.enter_context(replicas(keeper, *arguments, **options)), tmp_path)


def apply_schema(fleet, *options):
    schema = hearth("clickhouse", "schema", "--database", fleet.database, "--cluster", CLUSTER, *options)
    for server, statement in itertools.product(fleet.servers, schema.stdout.split(";")[:-1]):
        server.sql(statement)
    return fleet


def create(fleet, urls=None, **options):
    return hearth("clickhouse", "create", "--cluster", CLUSTER, *(urls or fleet.urls), timeout=600, **options)


def engines(fleet, to=0):
    listed = fleet.sql(f"SELECT name, engine FROM system.tables WHERE database = '{fleet.database}'", to)
    return dict(line.split("\t") for line in listed.splitlines())


REPLICATED = {"schema_version": "View", **{table: "Distributed" for table in TABLES},
              **{f"{table}_local": "ReplicatedReplacingMergeTree" for table in TABLES}}


def push_to_each(fleet):
    """Returns what a query should give."""
    for to in range(len(fleet.servers)):
        fleet.push([cpu(f"main;via{to}", 1, host=host) for host in HOSTS], [(NOON + to % 2 * DAY, 10)], to=to)
    return {("main", f"via{to}"): len(HOSTS) for to in range(len(fleet.servers))}


def settle(fleet):
    for to, table in itertools.product(range(len(fleet.servers)), TABLES):
        fleet.sql(f"SYSTEM SYNC REPLICA hearth.{table}_local", to)


def assert_whole(fleet, expected):
    for to in range(len(fleet.servers)):
        assert fleet.stacks(to=to) == expected, to


def test_every_server_gives_the_whole_and_a_repeat_counts_once(four, tmp_path):
    fleet = Fleet(four, tmp_path)
    assert "with replicated tables" in create(fleet).stdout
    expected = push_to_each(fleet)
    push_to_each(Fleet(four[2:] + four[:2], tmp_path, fleet.database).shard())
    fleet.push([cpu("main;via0", 1, host=host) for host in HOSTS], to=1)
    settle(fleet)
    assert_whole(fleet, expected)
    assert all(0 < fleet.count("windows_local FINAL", to) < 4 * len(HOSTS) for to in range(4))
    # A new replica.
    four[3].sql(f"DROP DATABASE {fleet.database}")
    fleet.shard()
    settle(fleet)
    assert fleet.count("windows_local FINAL", 3) == fleet.count("windows_local FINAL", 2)
    assert fleet.stacks(to=3) == expected


def test_expiry_through_one_replica_of_each_shard_reaches_all(start, tmp_path):
    fleet = apply_schema(start("aabb", more=""), "--replicated")
    fleet.push([cpu("gone", 1)])
    fleet.push_old_and_new()
    settle(fleet)

    one_of_each = Fleet(fleet.servers[1::2], tmp_path, fleet.database)
    one_of_each.expire()
    # The stacks stay for as long as a replica that has not dropped the days yet is read.
    settle(fleet)
    one_of_each.expire()

    def rows_everywhere(table):
        return sum(fleet.count(f"{table}_local FINAL", to) for to in range(4))

    wait_until(lambda: [*map(rows_everywhere, ("stacks", "frames"))] == [2, 4], "the deletion", 300)
    settle(fleet)
    assert_whole(fleet, {("main", "both"): 2})
    # The very same rows again, which a replica would take for a repeated INSERT.
    fleet.push([cpu("gone", 1)])
    settle(fleet)
    assert fleet.stacks()["gone",] == 1


class Watcher(Relay):
    """Calls `before` with each statement, and passes it on unless that gives an Answer."""

    def __init__(self, fleet, to, before):
        super().__init__(fleet.servers[to].http_port)
        self.before = before
        self.urls = [*fleet.urls[:to], f"{self.url}/?database={fleet.database}", *fleet.urls[to + 1:]]

    def accept(self, request):
        return self.before(request.body.decode()) or super().accept(request)


def test_unreplicated_tables_are_refused_and_converted_with_a_push_at_each_step(four, tmp_path):
    fleet = apply_schema(Fleet(four, tmp_path))
    expected = push_to_each(fleet)
    assert sum(fleet.count("windows_local", to) for to in range(4)) == 4 * len(HOSTS)
    for to in range(4):
        assert "are not replicated" in fleet.query(to=to, status=1).stderr
    assert "old stacks were kept" in fleet.expire(age="40000d", status=1).stderr
    accepted, failed = [], []

    def push(statement):
        """Through the server that is being changed, or one of the other shard."""
        if not re.match("RENAME|ALTER|DROP", statement):
            return
        number = len(accepted) + len(failed)
        expected["meanwhile", str(number)] = len(HOSTS)
        path = write_recording(tmp_path / f"{number}.pb.gz",
                               [cpu(f"meanwhile;{number}", 1, host=host) for host in HOSTS], [(NOON, 10)])
        command = ["report", path, "--push", f"clickhouse={fleet.urls[1 if number % 3 else 2]}"]
        (failed if hearth(*command, status=None).returncode else accepted).append(command)

    with Watcher(fleet, 1, push) as watcher:
        create(fleet, watcher.urls)
    # Only while a table is between its two names. An agent would try again.
    assert 0 < len(failed) <= len(TABLES) < len(accepted)
    for command in failed:
        hearth(*command)
    settle(fleet)
    assert_whole(fleet, expected)
    assert all(engines(fleet, to) == REPLICATED for to in range(4))


def test_rows_are_not_moved_while_an_insert_into_the_old_table_runs(start):
    """On 18.16 the rename itself waits for the INSERT."""
    fleet = apply_schema(start("aa", CURRENT))
    fleet.push([cpu("main", 1)])
    endless = ("INSERT INTO hearth.frames_local (id) SELECT number FROM system.numbers "
               "WHERE sleepEachRow(0.01) SETTINGS max_block_size = 1")
    is_running = "query LIKE 'INSERT%sleepEachRow%'"
    steps = []

    def watch(statement):
        if "system.processes" in statement:
            steps.append("ask")
            if len(steps) == 2:
                fleet.sql(f"KILL QUERY WHERE {is_running} SYNC")
        elif "system.parts" in statement:
            steps.append("move")
            return Answer(503)

    with concurrent.futures.ThreadPoolExecutor() as pool, Watcher(fleet, 0, watch) as watcher:
        pool.submit(fleet.sql, endless)
        try:
            wait_until(lambda: fleet.sql(f"SELECT 1 FROM system.processes WHERE {is_running}"), "the INSERT")
            create(fleet, watcher.urls, status=1)
        finally:
            fleet.servers[0].kill()
    assert steps[:2] == ["ask", "ask"] and steps[-1] == "move"


@pytest.mark.parametrize("internal_replication", [True, False])
def test_a_conversion_that_stops_gives_no_part_and_goes_on(internal_replication, start):
    fleet = apply_schema(start("aa", internal_replication=internal_replication))
    expected = push_to_each(fleet)
    for stop in ("stacks_replicated (", "stacks_replicated TO", "PARTITION 20231115", "SYNC"):
        with Watcher(fleet, 1, lambda statement: stop in statement and Answer(503)) as watcher:
            create(fleet, watcher.urls, status=1)
        assert all("give a part" in fleet.query(to=to, status=1).stderr for to in range(2))
    create(fleet)
    assert_whole(fleet, expected)


@on_both
def test_without_a_keeper_each_server_can_become_a_shard(engine, start):
    fleet = start("aa", engine, keeper=None)
    assert "lacks the macros" in create(fleet, status=1).stderr and not engines(fleet)
    expected = push_to_each(apply_schema(fleet))
    assert "are not replicated" in fleet.query(status=1).stderr
    for server in fleet.servers:
        server.kill()
        server.clusters = clickhouse.describe_cluster(CLUSTER, [[each] for each in fleet.servers])
        server.users["reader"] = clickhouse.describe_user(["GRANT SELECT ON *.*"], "reader")
        server.start()
    reader = {"HEARTH_CLICKHOUSE_USER": "reader", "HEARTH_CLICKHOUSE_PASSWORD": clickhouse.PASSWORD}
    assert fleet.stacks(to=0) == fleet.stacks(to=1, env=reader) == expected
    # This user's profile would skip a shard that is down.
    fleet.servers[0].kill()
    fleet.query(env=reader, status=1)


def test_a_keeper_that_is_down_leaves_the_tables_as_they_were(start):
    fleet = apply_schema(start("aa", keeper=free_port()))
    before = engines(fleet)
    assert "cannot make the replicated tables" in create(fleet, status=1).stderr and engines(fleet) == before


@on_both
def test_macros_that_disagree_with_the_cluster_are_refused(engine, start):
    fleet = start("aa", engine, macros="ab")
    for urls, said in [(fleet.urls, "mend the macro 'shard'"), (fleet.urls[:1], "name each of its servers"),
                       (fleet.urls[:1] * 2, "are both the replica")]:
        assert said in create(fleet, urls, status=1).stderr
    assert not engines(fleet)


def test_replicas_get_no_tables_of_their_own_unasked_and_such_tables_are_joined(start, tmp_path):
    fleet = start("aa")
    path = write_recording(tmp_path / "in.pb.gz", [cpu("main", 1)], [(NOON, 10)])
    said = hearth("report", path, "--push", f"clickhouse={fleet.urls[0]}", status=1).stderr
    assert f"create --cluster {CLUSTER}" in said and "trying again" not in said and not engines(fleet)
    hearth("clickhouse", "create", *fleet.urls)
    expected = push_to_each(fleet)
    assert "hold only what was pushed to" in fleet.query().stderr
    create(fleet)
    assert_whole(fleet, expected)


def test_a_replica_that_is_behind_or_down(start):
    """Server 0 falls behind. Queries go through it, and through server 2 of the other shard."""
    fleet = start("aab").shard()
    fleet.push([cpu("before", 1, host=host) for host in HOSTS])
    settle(fleet)
    fleet.sql("SYSTEM STOP FETCHES hearth.windows_local", to=0)
    fleet.push([cpu("after", 1, host=host) for host in HOSTS], [(NOON + DAY, 10)], to=1)
    for to, table in itertools.product(range(3), TABLES):
        if (to, table) != (0, "windows"):
            fleet.sql(f"SYSTEM SYNC REPLICA hearth.{table}_local", to)
    unfetched = fleet.count("windows_local", to=1) - fleet.count("windows_local", to=0)
    assert unfetched
    wait_until(lambda: fleet.servers[0].number("SELECT max(absolute_delay) FROM system.replicas") > 5,
               "a delay of 5 s", timeout=120)
    for to in (0, 2):
        result = fleet.query(to=to)
        assert (result.stdout, result.stderr) == ("after 6\nbefore 6\n", "")
    fleet.servers[1].kill()
    fleet.push([cpu("alone", 1, host=host) for host in HOSTS], to=2)
    for to in (0, 2):
        result = fleet.query(to=to)
        assert result.stdout == f"after {6 - unfetched}\nalone 6\nbefore 6\n"
        assert result.stderr.count("windows may be missing") == 1


def test_the_current_engine_takes_the_replicated_tables(start, tmp_path):
    fleet = start("aa", CURRENT, internal_replication=False)
    assert "set internal_replication" in create(fleet).stderr
    assert engines(fleet, 0) == engines(fleet, 1) == REPLICATED
    assert fleet.servers[0].number("SELECT min(total_replicas) FROM system.replicas") == 2
    # They never become active there, so they count as behind.
    assert "windows may be missing" in fleet.query().stderr
    # Nor can they be altered, so one is made with a TTL by hand. A new replica must match it.
    later = Fleet(fleet.servers, tmp_path)
    later.servers[0].sql(f"CREATE DATABASE {later.database}")
    for table, day, days in [("frames", LAST_SEEN, 11), ("stacks", LAST_SEEN, 11),
                             ("windows", "toStartOfDay(time)", 4)]:
        statement = fleet.sql(f"SHOW CREATE TABLE hearth.{table}_local FORMAT TSVRaw")
        ttl = f"TTL {day} + INTERVAL {days * DAY} SECOND SETTINGS"
        later.servers[0].sql(statement.replace(fleet.database, later.database).replace("SETTINGS", ttl))
    create(later)
    assert f"toIntervalSecond({4 * DAY})" in later.sql("SHOW CREATE TABLE hearth.windows_local", to=1)
