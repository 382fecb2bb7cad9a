"""`hearth query` on a store of format version 1, and the agent's settings.

tests/fixtures/store/version-1.db is the store of `hearth agent -e cpu,faults --label zone=eu-1` after the
workload agent/orders.c took 30 page faults in touch_pages, and spun. version-2.db is its conversion.
"""

import json
import os
import re
import shutil
import sqlite3
import sys

import pytest

from harness import HEARTH, ROOT, hearth, parse_folded, run
from harness.agents import query


@pytest.fixture
def store(tmp_path):
    directory = tmp_path / "a store?"
    directory.mkdir()
    shutil.copy(ROOT / "tests/fixtures/store/version-1.db", directory / "hearth.db")
    return directory


def change(store, sql):
    database = sqlite3.connect(store / "hearth.db", isolation_level=None)
    database.execute(sql)
    database.close()


def test_version_1_opens(store):
    assert query(store, "-e", "faults").of("orders").calling("main", "touch_pages").total() == 30
    assert query(store, "--where", "zone=eu-1").share("main", "spin_first") > 0.9


def test_version_2_opens(store):
    expected = query(store, "--threads", "-e", "faults")
    for leftover in store.glob("hearth.db-*"):
        leftover.unlink()
    shutil.copy(ROOT / "tests/fixtures/store/version-2.db", store / "hearth.db")
    assert query(store, "--threads", "-e", "faults") == expected


def test_a_changed_name_in_version_1_is_refused(store):
    file = store / "hearth.db"
    file.write_bytes(file.read_bytes().replace(b"spin_first", b"spin_girst"))
    assert "is damaged" in hearth("query", "--store", store, status=1).stderr


def test_every_output(store, tmp_path):
    files = [tmp_path / name for name in ("a.html", "a.%e.svg", "a.pb.gz", "a.folded")]
    hearth("query", "--store", store, *(f"--output={file}" for file in files))
    reported = parse_folded(hearth("report", files[2]).stdout)
    assert parse_folded(files[3].read_text()) == reported == query(store)
    assert "touch_pages" in (tmp_path / "a.faults.svg").read_text()
    assert "spin_first" in json.dumps(json.loads(hearth("query", "--store", store, "--json").stdout))
    assert files[0].read_text().lower().startswith("<!doctype html>")


def test_an_empty_answer_says_why(store):
    for arguments, cause in [(["--to", "2001-01-01T00:00:00Z", "-e", "wall"], "it reaches from 20"),
                             (["--where", "zone=us-1"], "the values of zone are eu-1")]:
        result = hearth("query", "--store", store, *arguments)
        assert result.stdout == "" and cause in result.stderr


@pytest.mark.parametrize("arguments, status, cause", [
    (["--from", "yesterday"], 2, "not a time"),
    (["--from", "now", "--to", "-1h"], 2, "later than"),
    (["--clickhouse", "http://127.0.0.1:1"], 2, "either"),
    (["-e", "cpus"], 2, "not an event"),
    (["-e", "disk"], 1, "it has cpu, faults"),
])
def test_a_wrong_query_is_told_why(store, arguments, status, cause):
    assert cause in hearth("query", "--store", store, *arguments, status=status).stderr


def test_what_is_not_a_store_is_refused_untouched(store, tmp_path):
    assert "there is no store" in hearth("query", "--store", tmp_path, status=1).stderr
    change(store, "PRAGMA user_version = 3")
    before = (store / "hearth.db").read_bytes()
    assert "version 3" in hearth("query", "--store", store, status=1).stderr
    assert [path.read_bytes() for path in store.iterdir()] == [before]
    change(store, "PRAGMA user_version = 0")
    assert "not a hearth store" in hearth("query", "--store", store, status=1).stderr
    (store / "hearth.db").write_bytes(b"x" * 5000)
    assert "not a database" in hearth("query", "--store", store, status=1).stderr


def test_a_copy_in_a_folder_that_cannot_be_written(store):
    expected = query(store)
    for leftover in store.glob("hearth.db-*"):
        leftover.unlink()
    store.chmod(0o500)
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    assert parse_folded(run(*as_a_user, HEARTH, "query", "--store", store).stdout) == expected
    store.chmod(0o700)


def refused(tmp_path, *arguments, status=2):
    """The target and the store are the test's own, should the agent start after all."""
    result = hearth("agent", "--store", tmp_path / "store", *arguments, "--", "true", status=status)
    assert not (tmp_path / "store").exists()
    return result.stderr


@pytest.mark.parametrize("line, cause", [
    ("intervall = 10s", "'intervall' is not a setting"),
    ("interval = often", "'often' is not a duration"),
    ("interval", "write a setting like"),
    ("label = pid=1", "hearth's own"),
    ("export-split = service,../x", "'../x' is not a label's key"),
    ("all = maybe", "neither true nor false"),
])
def test_a_mistake_in_the_config_file_names_its_line(tmp_path, line, cause):
    (tmp_path / "agent.conf").write_text(f"# a comment\n\nretention = 7d\r\n{line}\n")
    message = refused(tmp_path, "--config", tmp_path / "agent.conf")
    assert "agent.conf:4: " in message and cause in message


@pytest.mark.parametrize("flag, value, cause", [
    ("--interval", "0", "from 100ms"), ("--max-cpu", "nan", "percentage"), ("--max-size", "1K", "at least"),
    ("-F", "0", "frequency"), ("-e", "cpu,cpus", "'cpus'"), ("--label", "a b=c", "not a label"),
    ("--listen", "7070", "not an address"), ("--tls-key", "key", "need --listen"), ("-e", "park", "park"),
])
def test_a_wrong_flag_is_refused_before_anything_is_made(tmp_path, flag, value, cause):
    assert cause in refused(tmp_path, flag, value)


def test_every_line_of_the_sample_config_is_a_setting(tmp_path):
    sample = (ROOT / "packaging/agent.conf").read_text()
    (tmp_path / "agent.conf").write_text(re.sub(r"^#(?=\w)", "", sample, flags=re.MULTILINE) + "last = 1\n")
    assert "'last' is not a setting" in refused(tmp_path, "--config", tmp_path / "agent.conf")


def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path):
    unit = tmp_path / "hearth-agent.service"
    unit.write_text((ROOT / "packaging" / unit.name).read_text().replace("/usr/bin/hearth", str(HEARTH)))
    assert unit.name not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=40", unit)


@pytest.fixture
def log(store):
    """That of a writer that was killed after three transactions."""
    script = """if True:
        import os, sqlite3, sys
        database = sqlite3.connect(sys.argv[1], isolation_level=None)
        for _ in range(3):
            database.execute("UPDATE state SET boot_ns = boot_ns + 1")
        os._exit(0)
    """
    run(sys.executable, "-c", script, store / "hearth.db")
    return store / "hearth.db-wal"


def test_a_damaged_log_is_told_of(store, log):
    assert "damaged" not in hearth("query", "--store", store).stderr
    log.write_bytes(log.read_bytes()[:100] + b"spoilt" + log.read_bytes()[106:])
    assert "log is damaged" in hearth("query", "--store", store).stderr


def test_a_read_only_copy_with_a_log(store, log):
    expected = query(store)
    store.chmod(0o500)
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    assert parse_folded(run(*as_a_user, HEARTH, "query", "--store", store).stdout) == expected
    store.chmod(0o700)
    (store / "hearth.db-shm").unlink()
    store.chmod(0o500)
    assert "query a copy" in run(*as_a_user, HEARTH, "query", "--store", store, status=1).stderr
