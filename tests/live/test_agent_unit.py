"""The systemd unit, run by systemd. It records the whole machine, so this is for a guest."""

import os
import pathlib
import re
import shutil

import pytest

from harness import HEARTH, ROOT, run, wait_until
from harness.agents import orders_program, query
from harness.systemd import Systemd
from harness.truth import RATE_HZ

SHOP = """
    [Service]
    User=nobody
    ExecStart={program}
    StandardInput=file:{home}/orders
    StandardOutput=append:{home}/shop.log
"""


def install(home, program):
    for folder in ("state", "units/hearth-agent.service.d"):
        (home / folder).mkdir(parents=True)
    shutil.copy(HEARTH, home / "hearth")
    unit = (ROOT / "packaging/hearth-agent.service").read_text().replace("/usr/bin/hearth", f"{home}/hearth")
    files = {
        "hearth-agent.service": unit.replace("/etc/hearth", str(home)),
        "hearth-agent.service.d/log.conf": f"[Service]\nStandardOutput=append:{home}/agent.log\n",
        "shop.service": SHOP.format(home=home, program=program),
        "multi-user.target": "[Unit]\nWants=shop.service hearth-agent.service\n",
        "sysinit.target": "[Unit]\n",
        "basic.target": "[Unit]\n",
    }
    for name, text in files.items():
        (home / "units" / name).write_text(text)
    (home / "agent.conf").write_text((ROOT / "packaging/agent.conf").read_text() +
                                     f"interval = 1s\nfrequency = {RATE_HZ}\nmax-cpu = 100\n"
                                     "listen = 127.0.0.1:0\n")
    for name in ("agent.log", "shop.log"):
        (home / name).touch()
    os.mkfifo(home / "orders")


@pytest.mark.guest_only("6.12")
def test_the_unit_records_under_systemd(public_path, cgroup, cleanup):
    assert pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "3\n"
    home, program = pathlib.Path("/run/hearth-test"), public_path / "shop"
    home.mkdir()
    cleanup.callback(shutil.rmtree, home)
    # In the /tmp that the unit hides, for another user only.
    shutil.copy(orders_program(), program)
    os.chown(program, 65534, 65534)
    program.chmod(0o700)
    install(home, program)
    orders = cleanup.enter_context(open(home / "orders", "r+b", buffering=0))
    systemd = cleanup.enter_context(Systemd(home, cgroup))
    log = (home / "agent.log").read_text
    wait_until(lambda: "hearth: recording " in log(), "the agent to record", timeout=60)
    store, answers = home / "state/hearth", (home / "shop.log").read_text

    def has_stored_the_work():
        """While a guest's agent builds its first tables, it has no room for most copies of stacks."""
        rounds = answers().count("done")
        orders.write(b"spin 300\n")
        wait_until(lambda: answers().count("done") > rounds, "the work")
        return query(store, "-e", "cpu", "--where", "unit=shop.service").whole().under("main", "spin_first")

    wait_until(has_stored_the_work, "a whole stack of the work", timeout=60)

    def members():
        pids = (cgroup.path / "system.slice/hearth-agent.service/cgroup.procs").read_text().split()
        return {pathlib.Path(f"/proc/{pid}/comm").read_text().strip(): pid for pid in pids}

    wait_until(lambda: "hearth-deputy" in members(), "the deputy, which starts when a target is first read")
    assert set(members()) == {"hearth", "hearth-deputy", "hearth-closer"}
    pid = members()["hearth"]
    assert "Seccomp:\t2" in pathlib.Path(f"/proc/{pid}/status").read_text()
    threads = map(int, os.listdir(f"/proc/{pid}/task"))
    assert min(os.getpriority(os.PRIO_PROCESS, thread) for thread in threads) < 0
    systemd.control("stop", "hearth-agent")

    assert systemd.control("show", "hearth-agent", "--property=Result") == "Result=success\n"
    assert re.fullmatch(r"hearth: listening on \S+\nhearth: recording .* of the whole machine .*\n", log())
    assert store.stat().st_mode & 0o077 == 0
    shop = query(store, "-e", "wall", "--where", "unit=shop.service")
    assert shop.processes() == {"shop"}
    assert shop.whole().under("main", "spin_first").total() > 0
    assert shop.whole().under("echo", "vfs_read").total() > 0


@pytest.mark.guest_only("6.12")
def test_the_watchdog_restarts_an_agent_whose_directory_is_gone(cgroup, cleanup):
    """Under the unit the agent cannot make that directory again, but systemd does at the next start."""
    home = pathlib.Path("/run/hearth-test")
    home.mkdir()
    cleanup.callback(shutil.rmtree, home)
    install(home, "/bin/true")
    (home / "units/multi-user.target").write_text("[Unit]\nWants=hearth-agent.service\n")
    (home / "units/hearth-agent.service.d/soon.conf").write_text("[Service]\nWatchdogSec=15s\nRestartSec=0\n")
    with open(home / "agent.conf", "a") as config:
        config.write("event = cpu\n")
    systemd = cleanup.enter_context(Systemd(home, cgroup))
    log = (home / "agent.log").read_text

    def show(name):
        return systemd.control("show", "hearth-agent", "--value", f"--property={name}").strip()

    wait_until(lambda: "hearth: recording " in log(), "the agent to record", timeout=60)
    fed = show("WatchdogTimestampMonotonic")
    wait_until(lambda: show("WatchdogTimestampMonotonic") != fed, "the watchdog to be fed")
    assert (show("StatusText"), show("NRestarts")) == ("ok", "0")
    store = home / "state/hearth"
    wait_until(lambda: run("rm", "-r", store, status=None).returncode == 0, "the removal")
    wait_until(lambda: log().count("hearth: recording ") == 2, "a restart", timeout=90)
    assert "the watchdog will restart the agent" in log()
    assert (store / "hearth.db").exists()
