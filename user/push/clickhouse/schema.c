#include "push/clickhouse/schema.h"

#include <inttypes.h>

#include "base/notice.h"
#include "push/clickhouse/layout.h"

const struct fleet_table fleet_tables[FLEET_TABLES] = {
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
     "last_seen", "ORDER BY id", 1024, "id"},
    {"stacks",
     "    id UInt64,\n"
     "    frame_ids Array(UInt64),\n"
     "    folded String,\n"
     "    last_seen Date\n",
     "last_seen", "ORDER BY id", 256, "id"},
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
     "",
     "PARTITION BY toYYYYMMDD(time)\n"
     "ORDER BY (event, toStartOfHour(time), service, host, series, time, digest)",
     256, "cityHash64(host)"},
};

char *schema_keeper_path(const struct schema_plan *plan, const struct fleet_table *table)
{
    g_autofree char *cluster = g_uri_escape_string(plan->cluster, NULL, FALSE);
    return g_strdup_printf("/clickhouse/hearth/%s/%s/{shard}/%s", cluster, plan->database, table->name);
}

static bool is_windows(const struct fleet_table *table)
{
    return table == &fleet_tables[FLEET_WINDOWS];
}

uint64_t schema_ttl_s(const struct fleet_table *table, int64_t age_s)
{
    return (uint64_t)(SECONDS_PER_DAY + age_s +
                      (is_windows(table) ? 0 : STACKS_MARGIN_DAYS * SECONDS_PER_DAY));
}

char *schema_ttl(const struct fleet_table *table, int64_t age_s)
{
    return g_strdup_printf("TTL %s + toIntervalSecond(%" PRIu64 ")",
                           is_windows(table) ? "toStartOfDay(time)" : "toDateTime(last_seen, 'UTC')",
                           schema_ttl_s(table, age_s));
}

const char *schema_ttl_settings(const struct fleet_table *table)
{
    return is_windows(table) ? "ttl_only_drop_parts = 1, materialize_ttl_recalculate_only = 1"
                             : "materialize_ttl_recalculate_only = 1";
}

char *schema_rows_statement(const struct schema_plan *plan, const struct fleet_table *table,
                            const char *suffix)
{
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "CREATE TABLE IF NOT EXISTS %s.%s%s (\n%s) ENGINE = ", plan->database, table->name,
                    suffix, table->columns);
    if (plan->is_replicated) {
        g_autofree char *path = schema_keeper_path(plan, table);
        g_string_append_printf(sql, "ReplicatedReplacingMergeTree('%s', '{replica}'%s%s)", path,
                               *table->version ? ", " : "", table->version);
    } else {
        g_string_append_printf(sql, "ReplacingMergeTree(%s)", table->version);
    }
    g_string_append_printf(sql, "\n%s\n", table->order);
    /* A replica can only join others if it is made with their TTL. */
    if (plan->has_ttl) {
        g_autofree char *ttl = schema_ttl(table, plan->ttl_age_s);
        g_string_append_printf(sql, "%s\n", ttl);
    }
    g_string_append_printf(sql, "SETTINGS index_granularity = %u", table->granularity);
    if (plan->has_ttl)
        g_string_append_printf(sql, ", %s", schema_ttl_settings(table));
    /* By default a replica discards an INSERT that it has seen before, even when those rows have since been
     * deleted. Copies are left to the merges, as on one server. */
    if (plan->is_replicated)
        g_string_append(sql, ", replicated_deduplication_window = 0");
    return g_string_free(sql, FALSE);
}

char *schema_distributed_statement(const struct schema_plan *plan, const struct fleet_table *table)
{
    g_autofree char *cluster = sql_quote(plan->cluster);
    return g_strdup_printf("CREATE TABLE IF NOT EXISTS %s.%s AS %s.%s" SUFFIX_LOCAL "\n"
                           "ENGINE = Distributed(%s, '%s', '%s" SUFFIX_LOCAL "', %s)",
                           plan->database, table->name, plan->database, table->name, cluster, plan->database,
                           table->name, table->sharding_key);
}

char **clickhouse_schema(const struct schema_plan *plan)
{
    GPtrArray *statements = g_ptr_array_new();
    g_ptr_array_add(statements, g_strdup_printf("CREATE DATABASE IF NOT EXISTS %s", plan->database));
    FOR_EACH_FLEET_TABLE(table) {
        g_ptr_array_add(statements, schema_rows_statement(plan, table, plan->cluster ? SUFFIX_LOCAL : ""));
        if (plan->cluster)
            g_ptr_array_add(statements, schema_distributed_statement(plan, table));
    }
    /* Last, so that it also says that the rest is there. */
    g_ptr_array_add(statements, g_strdup_printf("CREATE VIEW IF NOT EXISTS %s.schema_version AS "
                                                "SELECT toUInt32(%d) AS version",
                                                plan->database, CLICKHOUSE_FORMAT_VERSION));
    g_ptr_array_add(statements, NULL);
    return (char **)g_ptr_array_free(statements, FALSE);
}

bool clickhouse_schema_apply(struct clickhouse *server, const struct schema_plan *plan, GError **error)
{
    g_auto(GStrv) statements = clickhouse_schema(plan);
    for (char **statement = statements; *statement; statement++) {
        if (!clickhouse_run(server, error, "%s", *statement))
            return false;
    }
    return true;
}

/* It reads the view, since the list of tables leaves out those that the user has no grant for. */
bool clickhouse_schema_find(struct clickhouse *server, bool *exists, GError **error)
{
    uint64_t version;
    g_autoptr(GError) cause = NULL;
    *exists = clickhouse_select_number(server, &version, &cause,
                                       "SELECT toUInt64(version) FROM %s.schema_version", server->database);
    if (*exists)
        return version <= CLICKHOUSE_FORMAT_VERSION ||
               fail(error,
                    "the database %s at %s has format %" PRIu64 ", and this hearth knows %d; upgrade hearth",
                    server->database, endpoint_url(server->endpoint), version, CLICKHOUSE_FORMAT_VERSION);
    enum clickhouse_code code = clickhouse_error_code(server);
    if (code == CODE_UNKNOWN_TABLE || code == CODE_UNKNOWN_DATABASE)
        return true;
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

struct layout *clickhouse_schema_open(struct clickhouse *server, GError **error)
{
    bool exists;
    if (!clickhouse_schema_find(server, &exists, error))
        return NULL;
    if (!exists) {
        error_set(error, HEARTH_ERROR_FAILED,
                  "the database %s at %s has no profiles; push some, or see 'hearth clickhouse --help'",
                  server->database, endpoint_url(server->endpoint));
        return NULL;
    }
    return layout_read(server, error);
}

static bool check_single_server(struct clickhouse *server, const struct layout *layout, GError **error)
{
    g_autofree char *cluster = NULL;
    if (layout_find(layout, "windows", "").kind == TABLE_REPLICATED)
        return true;
    g_autoptr(GError) cause = NULL;
    if (!layout_find_cluster(server, &cluster, &cause)) {
        if (clickhouse_error_code(server) != CODE_ACCESS_DENIED) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        notice("this is a part if the server is one of a cluster, which hearth cannot see: %s",
               cause->message);
    }
    if (cluster)
        notice("these tables hold only what was pushed to %s itself, though it is one of the servers of the "
               "cluster %s; 'hearth clickhouse create --cluster %s' with every server's URL joins them",
               endpoint_url(server->endpoint), cluster, cluster);
    return true;
}

bool clickhouse_schema_check_whole(struct clickhouse *server, const struct layout *layout, GError **error)
{
    const char *url = endpoint_url(server->endpoint);
    bool is_replicated = true, is_hidden = false;
    FOR_EACH_FLEET_TABLE(table) {
        if (layout_find(layout, table->name, SUFFIX_UNREPLICATED).kind ||
            layout_find(layout, table->name, SUFFIX_MOVED).kind)
            return fail(error,
                        "the tables of %s at %s are being made replicated, and would give a part; if 'hearth "
                        "clickhouse create --cluster' has stopped, run it again",
                        server->database, url);
        enum table_kind kind = layout_find(layout, table->name, SUFFIX_LOCAL).kind;
        is_replicated &= kind == TABLE_REPLICATED;
        is_hidden |= kind == TABLE_ABSENT;
    }
    if (!layout->cluster)
        return check_single_server(server, layout, error);
    server->reach = REACH_FRESH_REPLICAS;
    if (is_replicated)
        return true;
    g_autoptr(GArray) shards = layout_read_shards(server, layout->cluster, error);
    if (!shards)
        return false;
    if (layout_count_servers(shards) == shards->len) {
        server->reach = REACH_EVERY_SHARD;
        return true;
    }
    if (!is_hidden)
        return fail(
            error,
            "the cluster %s has replicas, but the tables of %s at %s are not replicated, and may give "
            "a part; 'hearth clickhouse create --cluster %s' with every server's URL converts them "
            "and keeps all data",
            layout->cluster, server->database, url, layout->cluster);
    notice("this may be a part: the cluster %s has replicas, and %s does not show whether %s.windows_local "
           "and the others are replicated",
           layout->cluster, url, server->database);
    return true;
}

bool clickhouse_schema_require(struct clickhouse *server, GError **error)
{
    server->reach = REACH_ONE_SERVER;
    AUTO(layout) layout = clickhouse_schema_open(server, error);
    return layout && clickhouse_schema_check_whole(server, layout, error);
}
