"""`--where` has one meaning in files, stores and ClickHouse, and a miss says what there is."""

import json
import random
import shutil

import pytest

from harness import ROOT, clickhouse, hearth, parse_folded
from harness.synthetic import cpu, write_recording

VALUES = ["shop", "shop-eu", "workshop", "Shop", "s", "aba", "abba", "a*b", "a\\*b", "a\\b", "a\\x2db", "*",
          "[other]", "a?b", "a.b", "50%_", "it's", "line\nbreak", "é日本", "k=v", "!", "\x16\x16",
          None]
EVERY_VALUE = set(VALUES) - {None}
CASES = [
    (["=shop"], {"shop"}),
    (["=shop*"], {"shop", "shop-eu"}),
    (["=*shop"], {"shop", "workshop"}),
    (["=s*p*u", "=S**"], {"shop-eu", "Shop"}),
    (["=ab*ba"], {"abba"}),
    (["=*shop*", "!=*-eu", "!=work*"], {"shop"}),
    (["!=shop"], set(VALUES) - {"shop"}),
    (["=*"], EVERY_VALUE),
    (["!="], EVERY_VALUE),
    (["="], {None}),
    (["!=*"], {None}),
    (["=a\\*b", "=\\*"], {"a*b", "*"}),
    (["=a\\\\\\*b"], {"a\\*b"}),
    (["=a\\\\*b"], {"a\\*b", "a\\b", "a\\x2db"}),
    (["=a\\x2db", "=[other]", "=a?b", "=k=v", "=!"], {"a\\x2db", "[other]", "a?b", "k=v", "!"}),
    (["=*.*", "=*%*", "=*'*", "=_*"], {"a.b", "50%_", "it's"}),
    (["=l*k", "=*日*"], {"line\nbreak", "é日本"}),
    # Half a character, which is not UTF-8.
    (["=\udcc3*"], {"é日本"}),
    # In hexadecimal, 1616 holds the 61 of an `a`.
    (["=*a*", "!=a*"], {"line\nbreak"}),
]
HOSTS = [f"web-{number:03}" for number in range(300)]


@pytest.fixture(scope="module", params=["file", *clickhouse.ENGINES])
def source(request, tmp_path_factory):
    """A command that reads the samples. In ClickHouse, `service` is a column and `zone` is not."""
    samples = [cpu(f"f{number}", 1, **({} if value is None else {"service": value, "zone": value}))
               for number, value in enumerate(VALUES)]
    samples += [cpu("hosts", 1, host=host, rack=host[-1], tier="front") for host in HOSTS]
    samples += [cpu("hosts", 1, tier="odd", note=note) for note in ("esc\x1b[31m\nline", "x" * 5000)]
    path = write_recording(tmp_path_factory.mktemp("where") / "all.pb.gz", samples)
    if request.param == "file":
        yield ["report", path]
        return
    with clickhouse.cluster(1, request.param) as [server]:
        hearth("report", path, "--push", f"clickhouse={server.url}")
        yield ["query", "--clickhouse", server.url]


def ask(source, *conditions):
    return hearth(*source, "--format", "folded", *(f"--where={condition}" for condition in conditions))


def values_kept(source, *conditions):
    return {VALUES[int(stack[-1][1:])] for stack in parse_folded(ask(source, "tier=", *conditions).stdout)}


@pytest.mark.parametrize("key", ["service", "zone"])
def test_patterns_keep_what_the_manual_says(source, key):
    for conditions, kept in CASES:
        assert values_kept(source, *(key + condition for condition in conditions)) == kept, conditions


def test_every_key_must_pass_in_any_order(source):
    conditions = ["service=shop*", "zone!=*-eu", "service=work*", "zone=*p*"]
    for seed in range(3):
        random.Random(seed).shuffle(conditions)
        assert values_kept(source, *conditions) == {"shop", "workshop"}


def test_one_host_and_the_rest_make_the_whole(source):
    totals = [parse_folded(ask(source, "tier=front", f"host{operator}web-007").stdout).total()
              for operator in ("=", "!=")]
    assert totals == [1, len(HOSTS) - 1]


def test_a_miss_lists_what_there_is(source):
    def said(*conditions):
        result = ask(source, *conditions)
        assert result.stdout == "" and result.stderr.count("\n") == 1
        return result.stderr.removeprefix("hearth: ").strip()

    assert said("tier=back") == "no sample has tier=back; the values of tier are front, odd"
    assert said("tier=f*", "tier!=front").startswith("no sample has tier=f*, tier!=front; the values")
    assert said("host=web-01*", "host!=*-01*").endswith(" and 280 more")
    assert said("host=web-007", "rack=8") == \
        "no sample with host=web-007 has rack=8; the values of rack are 7"
    assert said("teir=*").startswith("no sample has the label 'teir'; the labels are host, note, rack")
    assert "web-271" in said("host=wbe-271")
    assert said("note=y").endswith(f"are esc\\x1b[31m\\x0aline, {'x' * 100}...")


def test_a_store_takes_patterns_and_lists_its_values(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/store/version-2.db", tmp_path / "hearth.db")
    source = ["query", "--store", tmp_path, "-e", "faults"]
    whole, orders, others = (parse_folded(ask(source, *conditions).stdout)
                             for conditions in ([], ["process=o*s", "zone=*"], ["process!=orders"]))
    assert orders == whole.of("orders") and orders.total() >= 30
    assert orders.total() + others.total() == whole.total() and not others.of("orders")
    said = "no sample has zone!=eu-*; the values of zone are eu-1\n"
    assert ask(source, "zone!=eu-*").stderr.endswith(said)
    assert hearth("explain", "--store", tmp_path, "--where", "zone!=eu-*", status=1).stderr.endswith(said)


def test_a_finding_spells_a_star_in_its_program_s_name(tmp_path):
    samples = [cpu("main;burn", 3000, process="a*", pid="1"), cpu("main;other", 900, process="ab", pid="2")]
    path = write_recording(tmp_path / "stars.pb.gz", samples, [(1_700_000_000, 30)])
    where = json.loads(hearth("explain", path, "--json").stdout)[0]["evidence"]["where"]
    assert parse_folded(ask(["report", path], *where).stdout) == {("a*", "main", "burn"): 3000}


@pytest.mark.parametrize("condition", ["!=x", "=x", "zone", "zone!"])
def test_what_is_no_condition_is_refused(condition):
    assert "not a condition" in hearth("query", f"--where={condition}", status=2).stderr
