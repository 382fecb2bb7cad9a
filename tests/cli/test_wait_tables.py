"""`--format waiters`, and the short form of `--format waits`."""

import json

import pytest

from harness import hearth, synthetic
from harness.synthetic import MS, START_NS, Frame, sample

PARK = "java.util.concurrent.locks.LockSupport.park_[j];Parker::park_[c];schedule_[k]"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return synthetic.write_shop(tmp_path_factory.mktemp("shop") / "shop.pb.gz")


def wait(stack, ms, start_ms=0):
    return sample("longest-waits", stack, 1, ms * MS, wait_start=START_NS + start_ms * MS, thread="worker")


def test_waiters_are_of_blocked_time_unless_an_event_is_chosen(shop):
    result = hearth("report", shop, "--format", "waiters")
    summary, _, first, second, *_, legend = result.stdout.splitlines()
    assert summary.startswith("offcpu: ") and result.stderr == ""
    assert first.endswith("ThreadPoolExecutor.getTask") and second.endswith("shop.Cache.lock")
    assert legend.startswith("77% of this is threads waiting for work")
    assert hearth("report", shop, "--format", "waiters", "-e", "wall").stdout.startswith("wall: ")


def test_waiters_as_json_with_a_filter_and_a_limit(shop):
    result = hearth("report", shop, "--format", "waiters", "--json", "--limit", "1", "--hide-idle")
    [row] = json.loads(result.stdout)
    assert (row["name"], row["self"], row["self_percent"]) == ("shop.Cache.lock", 900_000, 100)


def test_waiters_need_waits(tmp_path):
    busy = synthetic.write_recording(tmp_path / "busy", [synthetic.cpu("main", 1)])
    assert "holds no waits" in hearth("report", busy, "--format", "waiters", status=1).stderr


def test_waits_fit_a_screen_and_keep_the_rare_one(tmp_path):
    server = "org.apache.catalina.core.StandardWrapperValve.invoke_[j];" * 40
    path = synthetic.write_recording(tmp_path / "waits", [
        *(wait(f"java.util.concurrent.ThreadPoolExecutor.getTask_[j];{PARK}", 9000, n) for n in range(300)),
        *(wait(f"shop.Timer.nap_[j];{PARK};--;[interrupt];hrtimer_wakeup_[k];try_to_wake_up_[k]", 1000 + n, n)
          for n in range(50)),
        wait(f"{server}shop.Cart.add_[j];shop.Cache.lock_[j];{PARK};--;java;[thread job];shop.Job.run_[j];"
             "shop.Cache.unlock_[j];java.util.concurrent.locks.LockSupport.unpark_[j];futex_wake_[k]", 80),
    ])
    lines = hearth("report", path, "--format", "waits").stdout.splitlines()
    assert len(lines) <= 24 and lines[0].startswith("1.05 s") and lines[-4].startswith("80.0 ms")
    assert lines[-3:-1] == ["    waiting in shop.Cache.lock < shop.Cart.add",
                            "    woken by job in shop.Cache.unlock"]
    assert lines[2] == "    woken by a timer"
    assert lines[-1].startswith("7 of 351 waits, without 300 for work")
    for options in ["--limit=0", "--whole-stacks"]:
        assert hearth("report", path, "--format", "waits", options).stdout.count("waiting in") == 351
    assert len(json.loads(hearth("report", path, "--format", "waits", "--json").stdout)) == 351


@pytest.mark.parametrize("frames, shown", [
    ([Frame("main", module="/opt/shop"), Frame("save", module="/opt/shop"),
      Frame("sqlite3_step", module="/usr/lib/libsqlite3.so.0"), Frame("fsync", module="/usr/lib/libc.so.6")],
     "save < main"),
    ([Frame("Py_RunMain", module="/usr/bin/python3"), Frame("py::post", 4, file="/srv/shop.py"),
      Frame("py::Session.get", 4, file="/usr/lib/python3/dist-packages/requests/sessions.py"),
      Frame("py::SocketIO.readinto", 4, file="/usr/lib/python3.11/socket.py")], "py::post"),
    ([Frame(name, file="x.go") for name in ["net/http.(*conn).serve", "main.post", "sync.(*Mutex).Lock"]],
     "main.post"),
    ("java.lang.Thread.run_[j];org.apache.catalina.Saver.save_[j];java.io.File.sync_[j]",
     "org.apache.catalina.Saver.save"),
    ("kthread_[k];flush_[k]", "flush < kthread"),
])
def test_own_frames(tmp_path, frames, shown):
    path = synthetic.write_recording(tmp_path / "waits", [wait(frames, 5)])
    assert f"    waiting in {shown}" in hearth("report", path, "--format", "waits").stdout.splitlines()
