"""Recordings pushed to an old and a current ClickHouse and queried again, on one server and on two shards."""

import collections
import fnmatch
import gzip
import itertools
import json
import random
import re
import time

import pytest

from harness import ROOT, clickhouse, hearth, parse_folded, protoc, wait_until
from harness.fleets import DAY, NOON, Fleet
from harness.processes import free_port
from harness.receivers import Answer, Receiver, Relay
from harness.synthetic import CPU_PERIOD_NS, HOSTILE_NAMES, Frame, cpu, sample, write_recording

FIXTURE = ROOT / "tests/fixtures/clickhouse/format-1.sql"
MANUAL = ROOT / "docs/clickhouse.md"
DROP_LIMIT = 100_000
# A server's background threads may sleep for 10 s between steps.
BACKGROUND_S = 300
# What ClickHouse's own configuration lists for a server that is alone. Nothing connects to these.
EXAMPLE_CLUSTERS = """<test_unavailable_shard>
  <shard><replica><host>127.0.0.1</host><port>{0}</port></replica></shard>
  <shard><replica><host>127.0.0.1</host><port>1</port></replica></shard>
</test_unavailable_shard><test_cluster_two_shards>
  <shard><replica><host>127.0.0.1</host><port>{0}</port></replica></shard>
  <shard><replica><host>127.0.0.2</host><port>{0}</port></replica></shard>
</test_cluster_two_shards>"""


def documented_grants():
    """The manual's GRANT statements, by user, for a database called `granted`."""
    grants = collections.defaultdict(list)
    for grant, user in re.findall(r"^    (GRANT .*) TO (\w+);$", MANUAL.read_text(), re.MULTILINE):
        grants[user].append(grant.replace("hearth.", "granted."))
    return grants


def as_user(name):
    return {"HEARTH_CLICKHOUSE_USER": name, "HEARTH_CLICKHOUSE_PASSWORD": clickhouse.PASSWORD}


@pytest.fixture(scope="module", params=clickhouse.ENGINES)
def all_servers(request):
    """A server that is alone, and two shards.

    Each documented user is there, and for each of its grants a USER_N that lacks that one.
    """
    users = {"rationed": clickhouse.describe_user(["GRANT SELECT ON *.*"], "rationed"),
             "owner": clickhouse.describe_user(["GRANT ALL ON granted.*"])}
    for name, grants in documented_grants().items():
        profile = "reader" if name == "reader" else "default"
        users[name] = clickhouse.describe_user(grants, profile)
        for number in range(len(grants)):
            others = ["GRANT SELECT ON system.one", *grants[:number], *grants[number + 1:]]
            users[f"{name}_{number}"] = clickhouse.describe_user(others, profile)
    limit = f"<max_partition_size_to_drop>{DROP_LIMIT}</max_partition_size_to_drop>"
    alone, shards = clickhouse.ClickHouse(request.param, limit), clickhouse.shards(2, request.param, limit)
    alone.clusters = EXAMPLE_CLUSTERS.format(alone.tcp_port)
    for server in (alone, *shards):
        server.users.update(users)
    if request.param == clickhouse.CURRENT:
        alone.profile = shards[1].profile = "<wait_for_async_insert>0</wait_for_async_insert>"
    with clickhouse.running([alone, *shards]) as running:
        yield running


@pytest.fixture
def servers(all_servers):
    return all_servers[1:]


@pytest.fixture
def current(servers):
    if servers[0].engine == clickhouse.OLD:
        pytest.skip("18.16 has no grants, TTLs or async_insert")


@pytest.fixture
def single(all_servers, tmp_path):
    return Fleet(all_servers[:1], tmp_path)


@pytest.fixture(params=["single", "sharded"])
def fleet(request, single, servers, tmp_path):
    return Fleet(servers, tmp_path).shard() if request.param == "sharded" else single


FRAMES = [Frame("main", module="/bin/app", build_id="ab12", file="app.c", line=3), Frame("main", line=4),
          Frame("a.B.run", kind=3, signature="(int)", line=7), Frame("a.B.get", kind=3, flags=1),
          Frame("[libc.so.6]", flags=2, module="/lib/libc.so.6", address=0x1234), Frame("vfs_read", kind=2),
          Frame("semi;colon"), Frame("line\nbreak\ttab"), Frame("'\\\"é")]
ODD = "it's \\ %s é\t'); --"


def random_samples(seed, count=150):
    chance = random.Random(seed)
    for _ in range(count):
        event = chance.choice(["cpu", "offcpu", "runq", "disk", "tcp-send"])
        measures = 3 if event == "disk" else 2
        pid = chance.randrange(4)
        labels = {"host": f"host{chance.randrange(6)}", "process": ["app", "db"][pid % 2],
                  "pid": str(pid + 1), "thread": f"worker{chance.randrange(3)}",
                  **chance.choice([{}, {"zone": "a"}, {"zone": ODD}])}
        yield sample(event, chance.choices(FRAMES, k=chance.randrange(4)),
                     *(chance.randrange(1, 50) * 1000 for _ in range(measures)),
                     window=chance.randrange(2), **labels)


def test_a_query_equals_a_report_of_all_that_was_pushed(fleet):
    paths = [fleet.push(list(random_samples(seed)), [(NOON + seed, 10), (NOON + DAY, 10)], to=-seed)
             for seed in range(2)]
    for view in ([], ["--measure", "time"], ["-e", "wall"], ["-e", "disk", "--measure", "bytes"],
                 ["-e", "tcp"], ["--threads", "--pids"], ["--lines", "--signatures", "--annotate"],
                 ["--include", "vfs_read"],
                 ["--where", "host=host1", "--where", "host=host2", "--where", "process=db"],
                 ["--where", f"zone={ODD}"], ["--where", "pid=2", "-e", "offcpu"]):
        expected = hearth("report", *paths, *view).stdout
        assert expected and fleet.query(*view).stdout == expected, view
    outputs = [fleet.directory / name for name in ("all.pb.gz", "all.html", "cpu.svg")]
    fleet.query(*(word for path in outputs for word in ("-o", path)))
    assert "vfs_read" in outputs[2].read_text() and outputs[1].stat().st_size
    assert hearth("report", outputs[0], "-e", "disk").stdout == hearth("report", *paths, "-e", "disk").stdout


def test_each_stack_is_kept_once_and_hosts_spread_over_the_shards(servers, tmp_path):
    fleet = Fleet(servers, tmp_path).shard()
    for number in range(2):
        fleet.sql("SYSTEM STOP MERGES", number)
    try:
        for number in range(6):
            fleet.push([cpu(f"main;f{each}", 1, host=f"host{number}") for each in range(20)], to=number % 2)
        assert (fleet.count("stacks"), fleet.count("frames"), fleet.count("windows")) == (20, 21, 6)
        assert all(fleet.count(f"{table}_local", to) for table in ("windows", "stacks") for to in range(2))
    finally:
        for number in range(2):
            fleet.sql("SYSTEM START MERGES", number)


def test_a_window_sent_twice_counts_once_before_any_merge(fleet):
    path = fleet.push([cpu("main", 5, host="a", process="app")], lost=3)
    for number in range(len(fleet.servers)):
        fleet.sql("SYSTEM STOP MERGES", number)
    try:
        hearth("report", path, "--push", f"clickhouse={fleet.urls[-1]}")
        assert fleet.count("windows") == 2 and fleet.stacks() == {("app", "main"): 5}
        # The same host and time with other content is another window, as after a step of the clock.
        fleet.push([cpu("main", 2, host="a", process="app")], lost=1)
        fleet.query("-o", fleet.directory / "out.pb.gz")
        assert fleet.stacks() == {("app", "main"): 7}
        assert first_event(fleet.directory / "out.pb.gz")["lost"][0] == 4
    finally:
        for number in range(len(fleet.servers)):
            fleet.sql("SYSTEM START MERGES", number)


def first_event(path):
    return protoc.decode("pprof.Profile", gzip.decompress(path.read_bytes())).recording["event"][0]


class Proxy(Relay):
    """Gives `answer` to the first INSERT of windows, which it passes on only if `passes_on`."""

    def __init__(self, fleet, answer, passes_on):
        super().__init__(fleet.servers[0].http_port)
        self.answer, self.passes_on = answer, passes_on
        self.push = f"clickhouse={self.url}/?database={fleet.database}"

    def accept(self, request):
        if not self.answer or ".windows%20%28" not in request.path:
            return super().accept(request)
        assert not self.passes_on or super().accept(request).status == 200
        answer, self.answer = self.answer, None
        return answer


def test_a_lost_answer_is_retried_and_counts_once(single, tmp_path):
    path = write_recording(tmp_path / "in.pb.gz", [cpu("main", 5, process="app")], [(NOON, 10)])
    with Proxy(single, Answer(504), passes_on=True) as proxy:
        assert "trying again" in hearth("report", path, "--push", proxy.push).stderr
    assert single.stacks() == {("app", "main"): 5}


@pytest.mark.parametrize("answer, said", [(Answer(200, b"<html>Sign in"), "may not have taken the rows"),
                                          (Answer(413), "limit on the size of a request")])
def test_a_window_that_a_proxy_stops_is_not_taken_for_sent(answer, said, single, tmp_path):
    path = write_recording(tmp_path / "in.pb.gz", [cpu("main", 5)], [(NOON, 10)])
    with Proxy(single, answer, passes_on=False) as proxy:
        assert said in hearth("report", path, "--push", proxy.push, status=1).stderr


def test_each_shard_is_told_to_store_the_rows_before_it_answers(fleet, current):
    """The engine has the setting but not the queue that it governs, so a view notes what each INSERT got."""
    fleet.push([cpu("first", 1)])
    suffix = "_local" * (len(fleet.servers) > 1)
    places = list(itertools.product(("frames", "stacks", "windows"), range(len(fleet.servers))))
    for table, to in places:
        fleet.sql(f"CREATE MATERIALIZED VIEW hearth.{table}_waits ENGINE = Memory AS "
                  f"SELECT getSetting('wait_for_async_insert') AS waits FROM hearth.{table}{suffix}", to)
    fleet.push([cpu(f"main;f{number}", 1, host=f"host{number}") for number in range(20)])
    assert fleet.servers[-1].sql("SELECT getSetting('wait_for_async_insert')") == "false\n"
    for table, to in places:
        assert fleet.sql(f"SELECT DISTINCT waits FROM hearth.{table}_waits", to) == "true\n", (table, to)


def test_a_server_with_async_insert_from_before_22_4_is_told_in_the_url(tmp_path):
    path = write_recording(tmp_path / "in.pb.gz", [cpu("main", 5)], [(NOON, 10)])
    # Its format, and that it knows one of the two settings.
    with Receiver([Answer(200, (1).to_bytes(8, "little"))] * 2) as server:
        hearth("report", path, "--push", f"clickhouse={server.url}")
    inserts = [request.path for request in server.requests if "INSERT" in request.path]
    assert len(inserts) == 3
    assert all("&wait_for_async_insert=1&" in path and "SETTINGS" not in path for path in inserts)


def test_a_users_limit_that_would_cut_the_answer_is_an_error(single):
    for part in range(2):
        single.push([cpu(f"main;f{number}", 1, host=f"host{part}-{number}") for number in range(30)])
    assert "Code: 158" in single.query(env=as_user("rationed"), status=1).stderr


def test_a_window_belongs_to_the_range_that_has_its_middle(single):
    single.push([cpu("main", 10**number, number) for number in range(3)],
                [(NOON + 10 * number, 10.5) for number in range(3)])
    ranges = [(0, 30), (0, 15), (15, 30), (0, 15.125), (0, 15.375), (15.375, 30), (40, 50)]
    totals = [single.stacks("--from", NOON + start, "--to", NOON + end).total() for start, end in ranges]
    assert totals == [111, 1, 110, 1, 11, 100, 0]


def test_an_empty_answer_says_what_did_not_match(single):
    single.push([cpu("main", 1)])
    for arguments, said in [(["-e", "cpuu"], "no such event for that time; it has cpu"),
                            (["--where", "zone=x"], "no sample has the label 'zone'"),
                            (["--to", NOON - 60, "-e", "cpu"], "nothing for that time\n")]:
        result = single.query(*arguments)
        assert result.stdout == "" and said in result.stderr


def test_the_wall_time_of_a_service_that_only_waited(single):
    single.push([cpu("main", 1, service="busy"), sample("offcpu", "main", 1, 5000, service="idle")])
    result = single.query("-e", "wall", "--where", "service=idle")
    assert parse_folded(result.stdout).total() == 5
    assert "wall lacks cpu" in result.stderr and "wall lacks runq" in result.stderr


def test_only_the_event_that_is_shown_is_added_up(single, tmp_path):
    single.push([cpu("main", 3), sample("offcpu", "wait", 1, 5000)])
    with Relay(single.servers[0].http_port) as relay:
        url = f"{relay.url}/?database={single.database}"
        result = hearth("query", "--clickhouse", url)
        sums = [request.body for request in relay.requests if b"ARRAY JOIN" in request.body]
    assert result.stdout == "main 3\n" and "other events: offcpu" in result.stderr
    assert len(sums) == 1 and b"event = 'cpu'" in sums[0]
    single.query("-o", tmp_path / "all.pb.gz")
    assert hearth("report", tmp_path / "all.pb.gz", "-e", "offcpu").stdout == "wait 5\n"


def test_fractional_counts_add_up_with_whole_ones(single):
    for text in ("main 1.25\n", "main 2\n"):
        hearth("report", "-", "--push", f"clickhouse={single.urls[0]}", input=text)
    assert single.query().stdout == "main 3.25\n"


def test_a_sum_beyond_64_bits_is_an_error(single):
    single.push([sample("offcpu", "main", 1, 2**62, host=name) for name in "abc"])
    assert "narrow it" in single.query("-e", "offcpu", status=1).stderr
    assert single.stacks("-e", "offcpu", "--where", "host=a").total() == 2**62 // 1000 + 1


def test_the_longest_waits_of_the_fleet_are_listed(fleet):
    fleet.push([sample("offcpu", "main", 1, 1), *(
        sample("longest-waits", "main", 1, number * 10**6,
               host=f"host{number % 3}", process="app", wait_start=NOON * 10**9 + number)
        for number in range(1, 151))])
    waits = json.loads(fleet.query("--format", "waits", "--json").stdout)
    assert [wait["duration_ms"] for wait in waits[:3]] == [150, 149, 148]


def test_stacks_that_the_server_lost_show_as_lost(single):
    single.push([cpu("main", 4, process="app")])
    single.sql("TRUNCATE TABLE hearth.frames")
    result = single.query()
    assert result.stdout == "app;[lost] 4\n" and "lacks the frames of 1" in result.stderr


def test_expiry_drops_old_days_and_the_stacks_that_only_they_used(fleet):
    day = fleet.push_old_and_new()
    expire = ["clickhouse", "expire", "--older-than", "3d", *fleet.urls]
    assert f"would drop {day}" in hearth(*expire, "--dry-run").stdout
    assert fleet.stacks().total() == 14
    assert f"dropped {day}" in hearth(*expire).stdout
    wait_until(lambda: (fleet.count("stacks"), fleet.count("frames")) == (1, 2), "the deletion", BACKGROUND_S)
    assert fleet.stacks() == {("main", "both"): 2}


def test_expiry_on_one_shard_spares_the_stacks_of_the_other(servers, tmp_path):
    fleet = Fleet(servers, tmp_path).shard()
    fleet.push_old_and_new()
    hearth("clickhouse", "expire", "--older-than", "3d", fleet.urls[0])
    assert fleet.sql(f"SELECT count() FROM system.mutations WHERE database = '{fleet.database}'") == "0\n"
    assert 0 < fleet.stacks()["main", "old"] < 6


def test_a_day_above_the_servers_limit_on_drops_expires(single):
    chance = random.Random(6)
    single.push_old_and_new()
    single.push([cpu("main;old", 1, noise=chance.randbytes(500).hex()) for _ in range(DROP_LIMIT // 250)])
    day = time.strftime("%Y%m%d", time.gmtime(NOON))
    with pytest.raises(AssertionError, match="Code: 359"):
        single.sql(f"ALTER TABLE hearth.windows DROP PARTITION {day}")
    verb = "deleting" if single.servers[0].engine == clickhouse.OLD else "dropped"
    assert f"{verb} 2023-11-14" in single.expire().stdout
    wait_until(lambda: single.count("windows") == 1, "the deletion", BACKGROUND_S)
    single.expire()
    wait_until(lambda: single.count("stacks") == 1, "the deletion of stacks", BACKGROUND_S)
    assert single.stacks() == {("main", "both"): 2}


def test_expiry_goes_on_past_a_server_that_is_down(single):
    single.push_old_and_new()
    result = single.expire(f"http://127.0.0.1:{free_port()}", status=1)
    assert "no answer from" in result.stderr and single.stacks() == {("main", "both"): 2}


def apply_ttl(fleet):
    """Does now what the servers would do within hours."""
    for to, table in itertools.product(range(len(fleet.servers)), ("windows", "stacks", "frames")):
        suffix = "_local" if len(fleet.servers) > 1 else ""
        wait_until(lambda: fleet.servers[to].number(
            f"SELECT count() FROM system.mutations WHERE database = '{fleet.database}' AND NOT is_done") == 0,
            "the mutations", BACKGROUND_S)
        fleet.sql(f"OPTIMIZE TABLE hearth.{table}{suffix} FINAL", to)


def push_days_ago(fleet, *ages):
    for age in ages:
        fleet.push([cpu(f"main;ago{age}", 1, host=host) for host in "abcd"], [(time.time() - age * DAY, 0)])


def days_kept(fleet):
    """The ages of the windows that are there, and of the stacks."""
    apply_ttl(fleet)
    return ({int(stack[1][3:]) for stack in fleet.stacks()},
            {int(line[8:]) for line in fleet.sql("SELECT folded FROM hearth.stacks").splitlines()})


def test_a_ttl_drops_days_and_their_stacks_a_week_later(fleet, current):
    push_days_ago(fleet, 0)
    fleet.expire("--ttl", "--dry-run")
    fleet.expire()
    assert "TTL" not in fleet.sql(f"SHOW CREATE TABLE hearth.windows{'_local' * (len(fleet.servers) > 1)}")
    assert "will drop each day" in fleet.expire("--ttl").stdout
    push_days_ago(fleet, 2, 5, 12)
    assert days_kept(fleet) == ({0, 2}, {0, 2, 5})
    assert "has a TTL that drops days sooner" in fleet.expire("--dry-run", age="30d").stderr
    fleet.expire("--ttl", age="30d")
    push_days_ago(fleet, 20)
    assert days_kept(fleet) == ({0, 2, 20}, {0, 2, 5, 20})


def test_a_ttl_ends_with_the_day_in_utc_and_moves_for_rows_that_are_there(single, current):
    now = int(time.time())
    single.push([cpu("main", 1)], [(now, 0)])
    for days in (3, 30):
        single.expire("--ttl", age=f"{days}d")
        ends = (f"SELECT table, toUInt32(max(delete_ttl_info_max)) FROM system.parts WHERE active AND "
                f"database = '{single.database}' GROUP BY table ORDER BY table")
        end = (now // DAY + 1 + days) * DAY
        expected = f"frames\t{end + 7 * DAY}\nstacks\t{end + 7 * DAY}\nwindows\t{end}\n"
        wait_until(lambda: single.sql(ends) == expected, expected, BACKGROUND_S)


def test_a_host_with_a_wild_clock_does_not_expire_the_stacks_of_others(single, current):
    push_days_ago(single, 0)
    single.expire("--ttl", age="3650d")
    # A plain merge comes first, and keeps only the copy that was seen last.
    single.sql("SYSTEM STOP TTL MERGES hearth.stacks")
    single.push([cpu("main;ago0", 1, host="wild")], [(2**32 + DAY, 0)])
    single.sql("OPTIMIZE TABLE hearth.stacks FINAL")
    single.sql("SYSTEM START TTL MERGES hearth.stacks")
    apply_ttl(single)
    assert single.stacks("--where", "host=a") == {("main", "ago0"): 1}


def test_a_ttl_is_set_on_every_shard_or_on_none(servers, tmp_path):
    fleet = Fleet(servers, tmp_path).shard()
    fleet.push_old_and_new()
    said = "--ttl needs 21.9" if servers[0].engine == clickhouse.OLD else "each of the cluster's 2 servers"
    result = hearth("clickhouse", "expire", "--ttl", "--older-than", "3d", *fleet.urls[:1] * 2, status=1)
    assert said in result.stderr and fleet.stacks().total() == 14


def test_a_new_shard_gets_the_ttl_of_the_others_unless_that_drops_its_days(servers, tmp_path, current):
    fleet = Fleet(servers, tmp_path)
    first, second = (Fleet([server], tmp_path, fleet.database) for server in servers)
    hearth("clickhouse", "create", *fleet.urls)
    push_days_ago(first, 0)
    first.expire("--ttl")
    push_days_ago(second, 12)
    said = hearth("clickhouse", "create", "--cluster", clickhouse.CLUSTER, *fleet.urls, status=1).stderr
    assert "would lose 1 of its days" in said and days_kept(second) == ({12}, {12})
    second.expire()
    push_days_ago(fleet.shard(), 12)
    assert days_kept(fleet) == ({0}, {0})


@pytest.mark.parametrize("is_sharded", [False, True])
def test_the_documented_grants_suffice_and_a_missing_one_is_named(is_sharded, all_servers, tmp_path, current):
    fleet = Fleet(all_servers[1:] if is_sharded else all_servers[:1], tmp_path, "granted")
    for server in fleet.servers:
        server.sql("DROP DATABASE IF EXISTS granted SYNC")
    hearth("clickhouse", "create", *["--cluster", clickhouse.CLUSTER] * is_sharded, *fleet.urls)
    push_days_ago(fleet, 0)
    path = write_recording(tmp_path / "old.pb.gz", [cpu("old", 1, host=x) for x in "abcd"], [(NOON, 10)])
    commands = {"agent": ["report", path, "--push", f"clickhouse={fleet.urls[0]}"],
                "reader": ["query", "--clickhouse", fleet.urls[0]],
                "cleaner": ["clickhouse", "expire", "--older-than", "3d", "--ttl", *fleet.urls]}
    grants = documented_grants()
    for user, command in commands.items():
        # One server needs fewer.
        for number, grant in enumerate(grants[user] if is_sharded else []):
            said = hearth(*command, env=as_user(f"{user}_{number}"), status=1).stderr
            named = re.search(r"lacks a grant; give it with GRANT (.+) ON (\S+) TO", said)
            assert named and "trying again" not in said, said
            assert named[1] in grant and fnmatch.fnmatch(named[2], grant.split()[-1]), (grant, said)
        result = hearth(*command, env=as_user(user))
        assert user != "reader" or (parse_folded(result.stdout).total(), result.stderr) == (8, "")
    assert fleet.stacks() == {("main", "ago0"): 4}


def test_a_user_who_may_only_read_is_told_so_at_once(single, tmp_path):
    fleet = Fleet(single.servers, tmp_path, "granted")
    path = write_recording(tmp_path / "in.pb.gz", [cpu("main", 1)], [(NOON, 10)])
    push = f"clickhouse={fleet.urls[0]}"
    said = hearth("report", path, "--push", push, env=as_user("reader"), status=1).stderr
    assert re.search("readonly must be 0|lacks a grant", said) and "trying again" not in said


def test_a_user_who_cannot_see_the_clusters_makes_no_tables_and_is_warned(servers, tmp_path, current):
    fleet = Fleet(servers[:1], tmp_path, "granted")
    servers[0].sql("DROP DATABASE IF EXISTS granted SYNC")
    path = write_recording(tmp_path / "in.pb.gz", [cpu("main", 1)], [(NOON, 10)])
    push, owner = ["report", path, "--push", f"clickhouse={fleet.urls[0]}"], as_user("owner")
    assert "GRANT SELECT ON system.clusters" in hearth(*push, env=owner, status=1).stderr
    hearth("clickhouse", "create", *fleet.urls)
    hearth(*push, env=owner)
    result = fleet.query(env=owner)
    assert result.stdout == "main 1\n"
    assert "this is a part if" in result.stderr and "GRANT SELECT ON system.clusters" in result.stderr


def test_a_shard_makes_no_tables_of_its_own_unasked_and_such_tables_are_joined(servers, tmp_path):
    fleet = Fleet(servers, tmp_path)
    hearth("clickhouse", "create", fleet.urls[0])
    path = fleet.push([cpu("main;before", 1, host="a")])
    said = hearth("report", path, "--push", f"clickhouse={fleet.urls[1]}", status=1).stderr
    assert f"create --cluster {clickhouse.CLUSTER}" in said and "trying again" not in said
    assert "has no profiles" in fleet.query(to=1, status=1).stderr
    assert "hold only what was pushed to" in fleet.query(to=0).stderr
    assert "no cluster" in hearth("clickhouse", "create", "--cluster", "x", *fleet.urls, status=1).stderr
    fleet.shard().shard().push([cpu("main;after", 2, host="b")], to=1)
    result = fleet.query()
    assert (result.stdout, result.stderr) == ("main;after 2\nmain;before 1\n", "")


@pytest.mark.parametrize("options", [[], ["--cluster", clickhouse.CLUSTER]])
def test_the_printed_schema_works(options, single, servers, tmp_path):
    fleet = Fleet(servers, tmp_path) if options else single
    schema = hearth("clickhouse", "schema", "--database", fleet.database, *options).stdout
    for server, statement in itertools.product(fleet.servers, schema.split(";")[:-1]):
        server.sql(statement)
    assert fleet.stacks() == {}
    fleet.push([cpu("main", 1)])
    assert fleet.stacks() == {("main",): 1}


def test_a_newer_format_is_left_alone(single):
    path = single.push([cpu("main", 1)])
    single.sql("DROP TABLE hearth.schema_version")
    single.sql("CREATE VIEW hearth.schema_version AS SELECT 2 AS version")
    url = single.urls[0]
    for command in (["report", path, "--push", f"clickhouse={url}"], ["query", "--clickhouse", url],
                    ["clickhouse", "expire", "--older-than", "1d", url], ["clickhouse", "create", url]):
        assert "has format 2" in hearth(*command, status=1).stderr
    assert single.count("windows") == 1


def fixture_samples():
    return [cpu(FRAMES[:6], 3, host="a", process="app", zone="x"),
            sample("disk", [Frame("main"), Frame("[write]")], 1, 2000, 4096, host="b", process="db")]


def test_tables_of_format_1_are_read_and_added_to(single):
    for statement in FIXTURE.read_text().split(";\n")[:-1]:
        single.sql(re.sub(r"hearth$", single.database, statement))
    expected = "app;main:3;main:4;a.B.run(int):7;a.B.get;[libc.so.6];vfs_read 3\n"
    assert single.query("--lines", "--signatures", "--where", "zone=x").stdout == expected
    assert single.stacks("-e", "disk", "--measure", "bytes") == {("db", "main", "[write]"): 4096}
    # The same windows get the same IDs as they did then.
    single.push(fixture_samples())
    assert single.count("stacks") == 2 and single.stacks().total() == 3


def test_a_runtime_that_a_frame_does_not_show_is_kept(single):
    single.push([cpu([Frame("handle", kind=3, runtime=6), Frame("a.B.run", kind=3)], 1)])
    rows = json.loads(single.query("--format", "top", "--json").stdout)
    assert {row["name"]: row["kind"] for row in rows} == {"handle": "JavaScript", "a.B.run": "Java"}


def test_a_programs_label_may_have_any_key(single):
    keys = [ODD, "a{b:String}?", *(name for name in HOSTILE_NAMES if "=" not in name)]
    single.push([cpu("main", 1), *(cpu("main", 2 + number, **{key: key}) for number, key in enumerate(keys))])
    for number, key in enumerate(keys):
        assert single.stacks("--where", f"{key}={key}").total() == 2 + number, key


def documented_sql():
    return re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)


def test_the_documented_sql_gives_folded_stacks_and_a_timeline(fleet):
    samples = [each._replace(labels={**each.labels, "service": "web"}) for each in random_samples(3)]
    fleet.push([*samples, cpu("other", 9, service="db")], [(time.time() - 300, 10), (time.time() - 100, 10)])
    folded, timeline = documented_sql()
    expected = fleet.stacks("--where", "service=web")
    assert expected and parse_folded(fleet.sql(folded + " FORMAT TSVRaw")) == expected
    rows = [line.split("\t") for line in fleet.sql(timeline).splitlines()]
    total_ns = sum(each.values[1] for each in samples if each.event == "cpu")
    assert sum(float(cpus) for _, service, cpus in rows if service == "web") == pytest.approx(total_ns / 60e9)


def test_the_dashboard_draws_a_flame_graph(fleet):
    web = {"main;a": 1, "main;a;x": 2, "main;a b": 4, "start": 8}
    fleet.push([cpu("other", 16, service="db"), *(cpu(*each, service="web") for each in web.items())])
    dashboard = json.loads((ROOT / "packaging/examples/grafana-dashboard.json").read_text())

    def rows(sql):
        sql = sql.replace("$__timeFilter(time)", f"time >= toDateTime({NOON})")
        sql = sql.replace("${service:sqlstring}", "'web'")
        return [line.split("\t") for line in fleet.sql(sql).splitlines()]

    timeline, graph = (rows(panel["targets"][0]["rawSql"]) for panel in dashboard["panels"][:2])
    assert rows(dashboard["templating"]["list"][-1]["query"]) == [["db"], ["web"]]
    assert {service: round(float(cpus) * 6000) for _, service, cpus in timeline} == {"web": 15, "db": 16}
    assert [(int(level), int(value) // CPU_PERIOD_NS, int(own) // CPU_PERIOD_NS, label)
            for level, value, own, label in graph] == [
        (0, 15, 0, "all"), (1, 7, 0, "main"), (2, 3, 1, "a"), (3, 2, 2, "x"), (2, 4, 4, "a b"),
        (1, 8, 8, "start")]


def test_a_sum_over_many_rows_is_cut_only_for_an_old_server_and_stays_whole(single):
    single.push([cpu("main", 1, service="s")])
    columns = [line.split("\t")[0] for line in single.sql("DESCRIBE TABLE hearth.windows").splitlines()]
    changes = {"service": "if(number % 7 = 0, '', toString(number % 7))", "digest": "number"}
    single.sql(f"INSERT INTO hearth.windows SELECT {', '.join(changes.get(name, name) for name in columns)} "
               "FROM hearth.windows ARRAY JOIN range(35000) AS number")
    with Relay(single.servers[0].http_port) as relay:
        result = hearth("query", "--clickhouse", f"{relay.url}/?database={single.database}")
    assert result.stdout == "main 35001\n"
    is_cut = any(b"UNION ALL" in request.body for request in relay.requests)
    assert is_cut == (single.servers[0].engine == clickhouse.OLD)


def test_a_password_is_used(single):
    single.push([cpu("main", 1)])
    env = as_user(clickhouse.USER)
    assert single.query(env=env).stdout == "main 1\n"
    refused = single.query(env={**env, "HEARTH_CLICKHOUSE_PASSWORD": "not-this-one"}, status=1)
    assert re.search("answered 40[13]", refused.stderr) and "not-this-one" not in refused.stderr


def test_a_missing_database_is_named(single):
    assert "has no profiles" in single.query(status=1).stderr


def test_damaged_answers_are_errors_and_never_crashes(single):
    single.push(list(random_samples(4, count=6)), [(NOON, 10), (NOON + 10, 10)], lost=1)
    chance = random.Random(5)
    with Relay(single.servers[0].http_port) as relay:
        hearth("query", "--clickhouse", f"{relay.url}/?database={single.database}")
    statuses = set()
    for _ in range(40):
        script = list(relay.answers)
        place = chance.randrange(len(script))
        body = bytearray(script[place].body)
        body[chance.randrange(len(body))] = chance.choice([0, 0x7f, 0xff])
        script[place] = Answer(200, bytes(body[:chance.choice([None, chance.randrange(len(body))])]))
        with Receiver(script) as receiver:
            statuses.add(hearth("query", "--clickhouse", receiver.url, status=None).returncode)
    assert {0, 1} <= statuses <= {0, 1, 2}


@pytest.mark.parametrize("arguments", [
    [], ["drop"], ["create"], ["schema", "http://127.0.0.1:1"], ["schema", "--database", "a b"],
    ["schema", "--replicated"], ["expire", "--ttl", "--older-than", "40000d", "http://127.0.0.1:1"],
    ["expire", "http://127.0.0.1:1"], ["create", "--older-than", "1d", "http://127.0.0.1:1"]])
def test_a_wrong_call_is_refused(arguments):
    assert hearth("clickhouse", *arguments, status=2).stderr.count("\n") == 1


def test_a_level_is_averaged_over_time_and_added_up_over_hosts(fleet):
    for host in ("a", "b"):
        fleet.push([sample("inuse", "main", 1, 1000), sample("inuse", "main", 5, 5000, window=1)],
                   [(NOON, 30), (NOON + 30, 10)], host=host)
    assert fleet.stacks("-e", "inuse").total() == 2 * 2000
