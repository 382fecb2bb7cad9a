"""Private ClickHouse servers on loopback."""

import contextlib
import os
import pathlib
import shutil
import tempfile
import urllib.error
import urllib.request

from .processes import Process, free_port, wait_for_port

CLUSTER = "profiles"
USER, PASSWORD = "writer", "correct-horse-battery"

_CONFIG = """<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{http_port}</http_port>
  <tcp_port>{tcp_port}</tcp_port>
  <timezone>Pacific/Auckland</timezone>
  <path>{directory}/</path>
  <tmp_path>{directory}/tmp/</tmp_path>
  <mark_cache_size>536870912</mark_cache_size>
  <users_config>users.xml</users_config>
  <remote_servers><{cluster}>{shards}</{cluster}></remote_servers>
</yandex>"""
_SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
_USER = """<{}><password>{}</password><networks><ip>127.0.0.1</ip></networks>
  <profile>default</profile><quota>default</quota></{}>"""
_USERS = f"""<yandex><profiles><default/></profiles><quotas><default/></quotas>
  <users>{_USER.format("default", "", "default")}{_USER.format(USER, PASSWORD, USER)}</users></yandex>"""


class ClickHouse:
    """One server, whose data outlives kill() and start(). Its time zone is far from UTC on purpose."""

    def __init__(self):
        self.http_port, self.tcp_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.directory = pathlib.Path(tempfile.mkdtemp(prefix="hearth-clickhouse-"))
        self.shards = [self]
        self.process = None

    def start(self):
        shards = "".join(_SHARD.format(shard.tcp_port) for shard in self.shards)
        config = self.directory / "config.xml"
        config.write_text(_CONFIG.format(**{**vars(self), "shards": shards, "cluster": CLUSTER}))
        (self.directory / "users.xml").write_text(_USERS)
        program = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")
        assert program, "clickhouse-server is not installed; run scripts/setup"
        self.process = Process(program, f"--config-file={config}", cwd=self.directory)
        wait_for_port(self.http_port, self.process)
        wait_for_port(self.tcp_port, self.process)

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


@contextlib.contextmanager
def cluster(size):
    """Running servers, each of which knows them all as the shards of CLUSTER."""
    servers = [ClickHouse() for _ in range(size)]
    with contextlib.ExitStack() as stack:
        for server in servers:
            server.shards = servers
            stack.callback(shutil.rmtree, server.directory)
            stack.callback(server.kill)
            server.start()
        yield servers
