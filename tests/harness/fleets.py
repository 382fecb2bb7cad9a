"""A database of hearth's on running ClickHouse servers."""

import itertools
import time

from . import clickhouse, hearth, parse_folded
from .synthetic import cpu, write_recording

DAY = 86400
NOON = 1_700_000_000 // DAY * DAY + DAY // 2
names = (f"test{number}" for number in itertools.count())


class Fleet:
    """A new database. `to` is the index of a server."""

    def __init__(self, servers, directory, database=None):
        self.servers, self.directory, self.database = servers, directory, database or next(names)
        self.urls = [f"{server.url}/?database={self.database}" for server in servers]

    def shard(self):
        hearth("clickhouse", "create", "--cluster", clickhouse.CLUSTER, *self.urls)
        return self

    def push(self, samples, windows=((NOON, 10),), to=0, **options):
        path = write_recording(self.directory / f"{next(names)}.pb.gz", samples, windows, **options)
        hearth("report", path, "--push", f"clickhouse={self.urls[to]}")
        return path

    def query(self, *arguments, to=-1, **options):
        return hearth("query", "--clickhouse", self.urls[to], *arguments, **options)

    def stacks(self, *arguments, **options):
        return parse_folded(self.query(*arguments, **options).stdout)

    def sql(self, statement, to=0):
        return self.servers[to].sql(statement.replace("hearth.", f"{self.database}."))

    def count(self, rows, to=0):
        return int(self.sql(f"SELECT count() FROM hearth.{rows}", to))

    def expire(self, *arguments, age="3d", **options):
        return hearth("clickhouse", "expire", "--older-than", age, *arguments, *self.urls, **options)

    def push_old_and_new(self):
        """Twelve samples of ten days ago, whose date it returns, and two of two days ago."""
        now = time.time()
        self.push([cpu(stack, 1, host=f"host{n}") for stack in ("main;old", "main;both") for n in range(6)],
                  [(now - 10 * DAY, 10)])
        self.push([cpu("main;both", 2, host="host0")], [(now - 2 * DAY - 20, 10)])
        return time.strftime("%Y-%m-%d", time.gmtime(now - 10 * DAY + 5))
