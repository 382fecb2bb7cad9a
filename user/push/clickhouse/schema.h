/* hearth's tables in ClickHouse: making them, checking their version, and expiring old data.
 * docs/clickhouse.md describes them. Readers and writers use the same names whether these are the tables
 * themselves or Distributed tables over one NAME_local on each shard. */
#pragma once

#include "push/clickhouse/clickhouse.h"

/* Raised only when an older hearth would misread or spoil the tables; it refuses a version above its own. */
#define CLICKHOUSE_FORMAT_VERSION 1

/* The statements for one server, NULL-terminated. `cluster` is NULL unless the tables are sharded. */
char **clickhouse_schema(const char *database, const char *cluster);

/* Makes what is missing. With `cluster`, tables made for a single server become its shard's, with their data.
 */
bool clickhouse_schema_create(struct clickhouse *server, const char *cluster, GError **error);

/* Sets `*exists`. Fails on a newer version. */
bool clickhouse_schema_find(struct clickhouse *server, bool *exists, GError **error);
/* Also fails when there are no tables. */
bool clickhouse_schema_require(struct clickhouse *server, GError **error);

struct day_partition {
    uint32_t date; /* YYYYMMDD */
    uint64_t bytes;
};

/* This server's own partitions of the days before `first_day` (since 1970, UTC): of struct day_partition. */
GArray *clickhouse_old_partitions(struct clickhouse *server, int64_t first_day, GError **error);
bool clickhouse_drop_partition(struct clickhouse *server, uint32_t date, GError **error);

/* Deletes this server's stacks and frames last seen before `first_day`, unless a shard still has older
 * windows that may need them. The server does it in the background. */
bool clickhouse_drop_unused(struct clickhouse *server, int64_t first_day, GError **error);
