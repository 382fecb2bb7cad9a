#include "push/clickhouse/schema.h"

#include <inttypes.h>

struct table {
    const char *name;
    const char *columns;
    const char *engine;
    const char *sharding_key; /* copies of a row must meet on one shard, where they are merged */
};

static const struct table tables[] = {
    {"frames",
     "    id UInt64,\n"
     "    name String,\n"
     "    signature String,\n"
     "    file String,\n"
     "    module String,\n"
     "    build_id String,\n"
     "    address UInt64,\n"
     "    line UInt32,\n"
     "    kind UInt8,\n"
     "    flags UInt8,\n"
     "    last_seen Date\n",
     "ReplacingMergeTree(last_seen)\nORDER BY id\nSETTINGS index_granularity = 1024", "id"},
    {"stacks",
     "    id UInt64,\n"
     "    frame_ids Array(UInt64),\n"
     "    folded String,\n"
     "    last_seen Date\n",
     "ReplacingMergeTree(last_seen)\nORDER BY id\nSETTINGS index_granularity = 256", "id"},
    {"windows",
     "    event String,\n"
     "    time DateTime('UTC'),\n"
     "    service String,\n"
     "    host String,\n"
     "    series UInt64,\n"
     "    digest UInt64,\n"
     "    start_ns Int64,\n"
     "    duration_ns Int64,\n"
     "    process String,\n"
     "    label_keys Array(String),\n"
     "    label_values Array(String),\n"
     "    stack_ids Array(UInt64),\n"
     "    counts Array(Int64),\n"
     "    times_ns Array(Int64),\n"
     "    bytes Array(Int64),\n"
     "    total_count Int64,\n"
     "    total_time_ns Int64,\n"
     "    total_bytes Int64,\n"
     "    measures UInt8,\n"
     "    default_measure UInt8,\n"
     "    count_unit String,\n"
     "    count_decimals UInt8,\n"
     "    period Int64,\n"
     "    weighted UInt8,\n"
     "    lost Array(Int64)\n",
     "ReplacingMergeTree\nPARTITION BY toYYYYMMDD(time)\n"
     "ORDER BY (event, toStartOfHour(time), service, host, series, time, digest)\n"
     "SETTINGS index_granularity = 256",
     "cityHash64(host)"},
};

static void take(GStrvBuilder *builder, char *statement)
{
    g_strv_builder_add(builder, statement);
    g_free(statement);
}

char **clickhouse_schema(const char *database, const char *cluster)
{
    g_autoptr(GStrvBuilder) statements = g_strv_builder_new();
    take(statements, g_strdup_printf("CREATE DATABASE IF NOT EXISTS %s", database));
    for (const struct table *table = tables; table < tables + G_N_ELEMENTS(tables); table++) {
        take(statements,
             g_strdup_printf("CREATE TABLE IF NOT EXISTS %s.%s%s (\n%s) ENGINE = %s", database, table->name,
                             cluster ? "_local" : "", table->columns, table->engine));
        if (!cluster)
            continue;
        g_autoptr(GString) quoted = g_string_new(NULL);
        sql_append_string(quoted, cluster);
        take(statements, g_strdup_printf("CREATE TABLE IF NOT EXISTS %s.%s AS %s.%s_local\n"
                                         "ENGINE = Distributed(%s, '%s', '%s_local', %s)",
                                         database, table->name, database, table->name, quoted->str, database,
                                         table->name, table->sharding_key));
    }
    /* Last, so that it also says that the rest is there. */
    take(statements,
         g_strdup_printf("CREATE VIEW IF NOT EXISTS %s.schema_version AS SELECT toUInt32(%d) AS version",
                         database, CLICKHOUSE_FORMAT_VERSION));
    return g_strv_builder_end(statements);
}

/* Reads an answer that is one UInt64. */
static bool read_number(struct clickhouse *server, struct reader *rows, uint64_t *number, GError **error)
{
    *number = reader_le(rows, sizeof(*number));
    rows->failed |= reader_left(rows) > 0;
    return clickhouse_check_rows(server, rows, error);
}

static bool has_table(struct clickhouse *server, const char *name, const char *engine_pattern, bool *found,
                      GError **error)
{
    struct reader rows;
    uint64_t count;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT count() FROM system.tables WHERE database = '%s' AND name = '%s' AND "
                           "engine LIKE '%s'",
                           server->database, name, engine_pattern) ||
        !read_number(server, &rows, &count, error))
        return false;
    *found = count > 0;
    return true;
}

bool clickhouse_schema_find(struct clickhouse *server, bool *exists, GError **error)
{
    struct reader rows;
    uint64_t version;
    if (!has_table(server, "schema_version", "%", exists, error))
        return false;
    return !*exists ||
           (clickhouse_select(server, &rows, error, "SELECT toUInt64(version) FROM %s.schema_version",
                              server->database) &&
            read_number(server, &rows, &version, error) &&
            (version <= CLICKHOUSE_FORMAT_VERSION ||
             fail(error,
                  "the database %s at %s has format %" PRIu64 ", and this hearth knows %d; upgrade hearth",
                  server->database, endpoint_url(server->endpoint), version, CLICKHOUSE_FORMAT_VERSION)));
}

bool clickhouse_schema_require(struct clickhouse *server, GError **error)
{
    bool exists;
    return clickhouse_schema_find(server, &exists, error) &&
           (exists ||
            fail(error, "the database %s at %s has no profiles; push some, or see 'hearth clickhouse --help'",
                 server->database, endpoint_url(server->endpoint)));
}

static bool prepare_shard(struct clickhouse *server, const char *cluster, GError **error)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    sql_append_string(quoted, cluster);
    struct reader rows;
    uint64_t members;
    if (!clickhouse_select(server, &rows, error, "SELECT count() FROM system.clusters WHERE cluster = %s",
                           quoted->str) ||
        !read_number(server, &rows, &members, error))
        return false;
    if (!members)
        return fail(error, "%s knows no cluster '%s'; add it to its remote_servers",
                    endpoint_url(server->endpoint), cluster);
    for (const struct table *table = tables; table < tables + G_N_ELEMENTS(tables); table++) {
        bool is_single;
        if (!has_table(server, table->name, "%MergeTree", &is_single, error) ||
            (is_single && !clickhouse_run(server, error, "RENAME TABLE %s.%s TO %s.%s_local",
                                          server->database, table->name, server->database, table->name)))
            return false;
    }
    return true;
}

bool clickhouse_schema_create(struct clickhouse *server, const char *cluster, GError **error)
{
    bool exists;
    if (!clickhouse_schema_find(server, &exists, error) ||
        (cluster && !prepare_shard(server, cluster, error)))
        return false;
    g_auto(GStrv) statements = clickhouse_schema(server->database, cluster);
    for (char **statement = statements; *statement; statement++) {
        if (!clickhouse_run(server, error, "%s", *statement))
            return false;
    }
    return true;
}

/* What follows a table's name in that of the table that holds this server's rows. */
static bool find_suffix(struct clickhouse *server, const char **suffix, GError **error)
{
    bool is_sharded = false;
    bool found = has_table(server, "windows", "Distributed", &is_sharded, error);
    *suffix = is_sharded ? "_local" : "";
    return found;
}

GArray *clickhouse_old_partitions(struct clickhouse *server, int64_t first_day, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(
            server, &rows, error,
            "SELECT toUInt32OrZero(partition) AS date, toUInt64(sum(bytes_on_disk)) FROM system.parts "
            "WHERE database = '%s' AND table IN ('windows', 'windows_local') AND active "
            "GROUP BY date HAVING date < toYYYYMMDD(toDate('1970-01-01') + %" PRId64 ") ORDER BY date",
            server->database, first_day))
        return NULL;
    g_autoptr(GArray) partitions = g_array_new(FALSE, FALSE, sizeof(struct day_partition));
    while (reader_left(&rows)) {
        struct day_partition partition = {.date = reader_le(&rows, sizeof(partition.date))};
        partition.bytes = reader_le(&rows, sizeof(partition.bytes));
        g_array_append_val(partitions, partition);
    }
    return clickhouse_check_rows(server, &rows, error) ? g_steal_pointer(&partitions) : NULL;
}

bool clickhouse_drop_partition(struct clickhouse *server, uint32_t date, GError **error)
{
    const char *suffix;
    return find_suffix(server, &suffix, error) &&
           clickhouse_run(server, error, "ALTER TABLE %s.windows%s DROP PARTITION %" PRIu32, server->database,
                          suffix, date);
}

/* A deletion rewrites the table, so it is not started for nothing. */
static bool delete_older(struct clickhouse *server, const char *table, const char *suffix, int64_t day,
                         GError **error)
{
    struct reader rows;
    return clickhouse_select(server, &rows, error,
                             "SELECT 1 FROM %s.%s%s WHERE toUInt16(last_seen) < %" PRId64 " LIMIT 1",
                             server->database, table, suffix, day) &&
           (!reader_left(&rows) ||
            clickhouse_run(server, error, "ALTER TABLE %s.%s%s DELETE WHERE toUInt16(last_seen) < %" PRId64,
                           server->database, table, suffix, day));
}

bool clickhouse_drop_unused(struct clickhouse *server, int64_t first_day, GError **error)
{
    const char *suffix;
    struct reader rows;
    if (!find_suffix(server, &suffix, error) ||
        !clickhouse_select(server, &rows, error,
                           "SELECT toUInt32(time) FROM %s.windows WHERE time < toDateTime(%" PRId64 ") "
                           "ORDER BY time LIMIT 1",
                           server->database, first_day * SECONDS_PER_DAY))
        return false;
    if (reader_left(&rows))
        first_day = (int64_t)reader_le(&rows, sizeof(uint32_t)) / SECONDS_PER_DAY;
    return clickhouse_check_rows(server, &rows, error) &&
           delete_older(server, "stacks", suffix, first_day, error) &&
           delete_older(server, "frames", suffix, first_day, error);
}
