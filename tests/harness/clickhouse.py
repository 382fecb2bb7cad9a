"""Private ClickHouse servers on loopback: Debian's 18.16 or a current engine, and ZooKeeper."""

import contextlib
import os
import pathlib
import shutil
import socket
import sys
import tempfile
import urllib.error
import urllib.request

import pytest

from .environment import CACHE
from .processes import Process, free_port, wait_for_port, wait_until

CLUSTER = "profiles"
USER, PASSWORD = "writer", "correct-horse-battery"
OLD, CURRENT = "18.16", "current"
# For a fixture's params. Only the full tier installs the current engine.
ENGINES = [OLD, pytest.param(CURRENT, marks=pytest.mark.full)]

_CONFIG = """<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{http_port}</http_port>
  <tcp_port>{tcp_port}</tcp_port>
  <timezone>Pacific/Auckland</timezone>
  <path>{directory}/</path>
  <tmp_path>{directory}/tmp/</tmp_path>
  <mark_cache_size>536870912</mark_cache_size>
  <users_config>{directory}/users.xml</users_config>
  <remote_servers>{clusters}</remote_servers>
  {settings}
</yandex>"""
_REPLICA = "<replica><host>127.0.0.1</host><port>{}</port></replica>"
_USER = """<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>
  {more}<quota>default</quota></{name}>"""
_PLAIN = "<profile>default</profile>"
_USERS = """<yandex><quotas><default/></quotas><users>{}</users><profiles>
  <default>{}</default>
  <reader><readonly>2</readonly><skip_unavailable_shards>1</skip_unavailable_shards></reader>
  <rationed><max_rows_to_group_by>20</max_rows_to_group_by>
    <group_by_overflow_mode>break</group_by_overflow_mode></rationed>
</profiles></yandex>"""
# A slow machine must not end a session with ZooKeeper, which would make the tables read-only.
_SESSION_MS = 600_000
# clickhouse-local serves for as long as its query runs.
_SERVE = ("SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
          "SELECT sleep(3) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null")


class ClickHouse:
    """One server, whose data outlives kill() and start(). Its time zone is far from UTC on purpose.

    `settings` and `clusters` are XML for its configuration, `profile` for the default profile, and `users`
    for its users. All have PASSWORD.
    """

    def __init__(self, engine=OLD, settings=""):
        self.engine, self.settings = engine, settings
        self.http_port, self.tcp_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.directory = pathlib.Path(tempfile.mkdtemp(prefix="hearth-clickhouse-"))
        self.clusters, self.profile, self.users = "", "", {USER: _PLAIN}
        self.process = None

    def _command(self, config):
        if self.engine == OLD:
            program = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")
            assert program, "clickhouse-server is not installed; run scripts/setup"
            return [program, f"--config-file={config}"]
        library = next(CACHE.glob("clickhouse/node_modules/@chdb/*/libchdb.so"), None)
        assert library, "the current ClickHouse is not installed; run scripts/setup --full"
        return [sys.executable, "-I", pathlib.Path(__file__).with_name("chdb_server.py"), library,
                f"--config-file={config}", f"--path={self.directory}", "--listen_host=127.0.0.1",
                f"--http_port={self.http_port}", f"--tcp_port={self.tcp_port}", "--log-level=warning",
                f"--query={_SERVE}"]

    def launch(self):
        config = self.directory / "config.xml"
        config.write_text(_CONFIG.format(**vars(self)))
        users = [_USER.format(name="default", password="", more=_PLAIN),
                 *(_USER.format(name=name, password=PASSWORD, more=xml) for name, xml in self.users.items())]
        (self.directory / "users.xml").write_text(_USERS.format("".join(users), self.profile))
        self.process = Process(*self._command(config), cwd=self.directory)

    def await_ports(self):
        for port in (self.http_port, self.tcp_port):
            wait_for_port(port, self.process, timeout=180)

    def start(self):
        self.launch()
        self.await_ports()

    def kill(self):
        if self.process:
            self.process.kill()

    def sql(self, statement, data=b""):
        """The answer as text. `data` follows an INSERT."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.url, statement.encode() + b"\n" + data, timeout=600) as answer:
                return answer.read().decode()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{statement}: {error.read().decode()}") from None

    def number(self, statement):
        return int(self.sql(statement))


def describe_cluster(name, shards, internal_replication=False):
    """XML for `clusters`. Each shard is a list of servers."""
    flag = f"<internal_replication>{str(internal_replication).lower()}</internal_replication>"
    texts = ("".join(_REPLICA.format(server.tcp_port) for server in shard) for shard in shards)
    return f"<{name}>{''.join(f'<shard>{flag}{text}</shard>' for text in texts)}</{name}>"


@contextlib.contextmanager
def running(servers):
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.callback(shutil.rmtree, server.directory)
            stack.callback(server.kill)
        for server in servers:
            server.launch()
        for server in servers:
            server.await_ports()
        yield servers


def describe_user(grants, profile="default"):
    """XML for `users`. 18.16 has no grants, and ignores them."""
    queries = "".join(f"<query>{grant}</query>" for grant in grants)
    return f"<profile>{profile}</profile><grants>{queries}</grants>"


def shards(size, engine=OLD, settings=""):
    """Servers, each of which knows them all as the shards of CLUSTER."""
    servers = [ClickHouse(engine, settings) for _ in range(size)]
    for server in servers:
        server.clusters = describe_cluster(CLUSTER, [[each] for each in servers])
    return servers


def cluster(size, engine=OLD):
    """A context of running shards."""
    return running(shards(size, engine))


def replica_settings(keeper_port, shard, replica):
    """The current engine makes replicated tables, but cannot exchange their parts, so they stay read-only."""
    return f"""<zookeeper><node><host>127.0.0.1</host><port>{keeper_port}</port></node>
        <session_timeout_ms>{_SESSION_MS}</session_timeout_ms>
        <operation_timeout_ms>{_SESSION_MS}</operation_timeout_ms></zookeeper>
      <interserver_http_host>127.0.0.1</interserver_http_host>
      <interserver_http_port>{free_port()}</interserver_http_port>
      <macros><shard>{shard}</shard><replica>{replica}</replica></macros>"""


@contextlib.contextmanager
def zookeeper():
    """The port of a running ZooKeeper."""
    port = free_port()

    def serves():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5) as client:
            client.sendall(b"srvr")
            return b"Mode:" in client.makefile("rb").read()

    with tempfile.TemporaryDirectory(prefix="hearth-zookeeper-") as directory:
        config = pathlib.Path(directory) / "zoo.cfg"
        config.write_text(f"dataDir={directory}\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
                          "admin.enableServer=false\nforceSync=no\npreAllocSize=1024\nmaxClientCnxns=0\n"
                          f"maxSessionTimeout={_SESSION_MS}\n")
        with Process("java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/zookeeper.jar",
                     "org.apache.zookeeper.server.ZooKeeperServerMain", config) as process:
            wait_for_port(port, process, timeout=180)
            wait_until(serves, "ZooKeeper", timeout=180)
            yield port
