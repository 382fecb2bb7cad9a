/* hearth's tables in ClickHouse: their statements, and whether a server's can be read. docs/clickhouse.md
 * describes them. Readers and writers use the same names whether these are the tables themselves or
 * Distributed tables over one NAME_local on each server. */
#pragma once

#include "push/clickhouse/clickhouse.h"

/* Raised only when an older hearth would misread or spoil the tables; it refuses a version above its own. */
#define CLICKHOUSE_FORMAT_VERSION 1

/* What follows a table's name in that of the table with one server's rows. */
#define SUFFIX_LOCAL "_local"
/* While a table is made replicated: the new one until it takes the old one's place; then the old one before
 * its rows are in the new one, and after. */
#define SUFFIX_STAGED "_replicated"
#define SUFFIX_UNREPLICATED "_unreplicated"
#define SUFFIX_MOVED "_moved"

/* A server applies a TTL when it next merges, which may be hours later, or after an outage. */
#define STACKS_MARGIN_DAYS 7
/* A day and a TTL beyond these would pass the end of ClickHouse's DateTime, and wrap around into the past. */
#define TTL_MAX_DAYS 3650
#define LAST_SEEN_MAX_DAY (UINT32_MAX / SECONDS_PER_DAY - TTL_MAX_DAYS - STACKS_MARGIN_DAYS - 1)

struct fleet_table {
    const char *name;
    const char *columns;
    const char *version; /* the column that chooses among copies of a row, or "" */
    const char *order;
    unsigned granularity;
    const char *sharding_key; /* copies of a row must meet on one shard, where they are merged */
};

/* Each refers to those before it. */
enum {
    FLEET_FRAMES,
    FLEET_STACKS,
    FLEET_WINDOWS,
    FLEET_TABLES
};
extern const struct fleet_table fleet_tables[FLEET_TABLES];
#define FOR_EACH_FLEET_TABLE(table)                                                                          \
    for (const struct fleet_table *table = fleet_tables; (table) < fleet_tables + FLEET_TABLES; (table)++)

struct schema_plan {
    const char *database;
    const char *cluster; /* NULL for a single server */
    bool is_replicated;
    bool has_ttl;
    int64_t ttl_age_s; /* how long after its end a day is dropped */
};

/* The interval in a table's TTL, the TTL itself, and the table's settings that go with it. */
uint64_t schema_ttl_s(const struct fleet_table *table, int64_t age_s);
char *schema_ttl(const struct fleet_table *table, int64_t age_s);
const char *schema_ttl_settings(const struct fleet_table *table);

/* The statements for one server, NULL-terminated. They make what is missing, and change nothing else. */
char **clickhouse_schema(const struct schema_plan *plan);
bool clickhouse_schema_apply(struct clickhouse *server, const struct schema_plan *plan, GError **error);

/* Single ones of them: for the table that holds rows, and for the one that spans the cluster. */
char *schema_rows_statement(const struct schema_plan *plan, const struct fleet_table *table,
                            const char *suffix);
char *schema_distributed_statement(const struct schema_plan *plan, const struct fleet_table *table);
/* Where a shard's replicas meet. It holds the macro {shard}. */
char *schema_keeper_path(const struct schema_plan *plan, const struct fleet_table *table);

/* Sets `*exists`. Fails on a newer version. */
bool clickhouse_schema_find(struct clickhouse *server, bool *exists, GError **error);
/* Also fails when there are no tables. */
struct layout *clickhouse_schema_open(struct clickhouse *server, GError **error);
/* Fails if a query could give a part for the whole, and otherwise sets the server's reach. */
bool clickhouse_schema_check_whole(struct clickhouse *server, const struct layout *layout, GError **error);
/* Both of those: call it before each query. */
bool clickhouse_schema_require(struct clickhouse *server, GError **error);
