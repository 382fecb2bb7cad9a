"""--hide-idle on Debian's stripped servers: what holds a request up stays, and the main loops go."""

import pathlib
import re
import signal

import pytest

from harness import Recorder, record, run, wait_until

POSTGRES = pathlib.Path("/usr/lib/postgresql/15/bin")
AS_NOBODY = ("setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups")
EPOLL = re.compile("^epoll_p?wait$")
# The calls in which these programs sleep, and what may hold a thread up on its way out of one.
SLEEP = re.compile("^(epoll_p?wait|select|sigsuspend|pthread_cond_(timed)?wait|uv_sem_wait)$")
HOLD_UP = re.compile("lll_lock_wait|mutex_lock|_fault$")


def sleeps(recording):
    """All of them, and those that are not idle."""
    return (recording.stacks(*options).under(SLEEP).without(HOLD_UP) for options in ((), ("--hide-idle",)))


def children(process):
    return pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def record_for_a_moment(*pids):
    return record("-e", "offcpu", "-d", "300ms", "-p", ",".join(map(str, pids)))


def test_postgres_keeps_only_the_wait_for_a_row_lock(spawn, public_path, cgroup):
    run(*AS_NOBODY, POSTGRES / "initdb", "-NU", "shop", "-A", "trust", "data", cwd=public_path)
    server = spawn(*AS_NOBODY, POSTGRES / "postgres", "-D", "data", "-k", public_path, "-h", "", "-F",
                   cwd=public_path, cgroup=cgroup)
    psql = (POSTGRES / "psql", "-XAt", "-h", public_path, "-U", "shop", "postgres")
    try:
        server.wait_for("ready to accept connections")
        holder = spawn(*psql)
        holder.send("create table stock as select 1 as n; begin; update stock set n = 2;")
        holder.wait_for("UPDATE 1")
        spawn(*psql, "-c", "update stock set n = 3")
        wait_until(lambda: run(*psql, "-c", "select 1 from pg_locks where not granted").stdout, "the wait")
        everything, left = sleeps(record("-e", "offcpu", "-d", "300ms", "--cgroup", cgroup.path))
    finally:
        server.stop(signal.SIGQUIT)
    for loop in (("PostmasterMain", "select"), ("CheckpointerMain",), ("WalWriterMain",), ("pq_getbyte",)):
        assert everything.under(*loop), everything
    assert left and left == everything.under("XactLockTableWait", EPOLL)


def test_nginx_at_rest_is_idle(spawn, tmp_path):
    (tmp_path / "conf").write_text("""daemon off; pid pid; error_log stderr notice; events {}
        thread_pool files threads=2; http { access_log off; server { listen unix:socket; } }""")
    master = spawn("/usr/sbin/nginx", "-p", tmp_path, "-c", "conf", "-e", "stderr", cwd=tmp_path)
    master.wait_for("start worker process ")
    everything, left = sleeps(record_for_a_moment(master.pid, *children(master)))
    assert everything.under("sigsuspend") and everything.under(EPOLL) and not left


def test_redis_is_idle_while_its_client_waits_for_a_reply(spawn, tmp_path):
    server = spawn("redis-server", "--port", 0, "--unixsocket", "socket", "--save", "", cwd=tmp_path)
    server.wait_for("ready to accept connections")
    with Recorder("-e", "offcpu", "-p", server.pid) as recording:
        client = record("-e", "offcpu", "--", "redis-cli", "-s", tmp_path / "socket", "blpop", "jobs", 0.2)
    everything, left = sleeps(recording)
    assert everything.under("aeMain") and everything.under("bioProcessBackgroundJobs") and not left
    assert client.stacks("--hide-idle").under("redisGetReply") == client.stacks().under("redisGetReply") != {}


def test_node_keeps_only_a_synchronous_call():
    script = """require("fs").stat("/", () => {});
        setTimeout(() => require("child_process").execSync("sleep 0.2"), 200)"""
    everything, left = sleeps(record("-e", "offcpu", "--", "node", "-e", script))
    blocked = everything.under(re.compile("SyncProcessRunner"))
    assert blocked and left.under(EPOLL) == blocked
    pools = ("start_thread", "uv_cond_wait")
    assert everything.under(*pools) and not left.under(*pools)


@pytest.mark.full
def test_tomcat_at_rest_is_idle(tomcat):
    everything, left = sleeps(record_for_a_moment(tomcat("-Xint").pid))
    assert everything.under("org.apache.tomcat.util.net.NioEndpoint$Poller.run") and not left
