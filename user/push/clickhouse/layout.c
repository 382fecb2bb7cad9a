#include "push/clickhouse/layout.h"

#include <string.h>

static enum table_kind kind_of(const char *engine)
{
    if (g_str_equal(engine, "Distributed"))
        return TABLE_DISTRIBUTED;
    if (!g_str_has_suffix(engine, "MergeTree"))
        return TABLE_ABSENT;
    return g_str_has_prefix(engine, "Replicated") || g_str_has_prefix(engine, "Shared") ? TABLE_REPLICATED
                                                                                        : TABLE_UNREPLICATED;
}

struct layout *layout_read(struct clickhouse *server, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(
            server, &rows, error,
            "SELECT name, engine, extract(engine_full, '^Distributed[(][''`]?([^''`,]*)'), "
            "toUInt64OrZero(extract(engine_full, ' TTL to[^+]*[+] toIntervalSecond[(]([0-9]+)')) "
            "FROM system.tables WHERE database = '%s'",
            server->database))
        return NULL;
    AUTO(layout) layout = g_new0(struct layout, 1);
    layout->tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    while (reader_left(&rows)) {
        char *name = row_read_string(&rows);
        g_autofree char *engine = row_read_string(&rows);
        g_autofree char *cluster = row_read_string(&rows);
        struct table_state state = {kind_of(engine), reader_le(&rows, sizeof(state.ttl_s))};
        if (!layout->cluster && state.kind == TABLE_DISTRIBUTED && g_str_equal(name, "windows"))
            layout->cluster = g_steal_pointer(&cluster);
        g_hash_table_insert(layout->tables, name, g_memdup2(&state, sizeof(state)));
    }
    return clickhouse_check_rows(server, &rows, error) ? g_steal_pointer(&layout) : NULL;
}

void layout_destroy(struct layout *layout)
{
    if (!layout)
        return;
    g_hash_table_unref(layout->tables);
    g_free(layout->cluster);
    g_free(layout);
}

struct table_state layout_find(const struct layout *layout, const char *name, const char *suffix)
{
    g_autofree char *whole = g_strconcat(name, suffix, NULL);
    const struct table_state *state = g_hash_table_lookup(layout->tables, whole);
    return state ? *state : (struct table_state){0};
}

char *layout_expand_macros(struct clickhouse *server, const char *text, GError **error)
{
    if (!strchr(text, '{'))
        return g_strdup(text);
    g_autofree char *quoted = sql_quote(text);
    struct reader rows;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT concat('{', macro, '}') AS name, substitution FROM system.macros "
                           "WHERE position(%s, macro) > 0",
                           quoted))
        return NULL;
    g_autoptr(GString) expanded = g_string_new(text);
    /* The bound is against values that hold macros in turn. */
    while (reader_left(&rows) && expanded->len < PATH_MAX) {
        g_autofree char *name = row_read_string(&rows);
        g_autofree char *value = row_read_string(&rows);
        rows.failed |= !*name || strlen(value) >= PATH_MAX;
        if (!rows.failed)
            g_string_replace(expanded, name, value, 0);
    }
    return clickhouse_check_rows(server, &rows, error) ? g_strdup(expanded->str) : NULL;
}

GArray *layout_read_shards(struct clickhouse *server, const char *cluster, GError **error)
{
    g_autofree char *name = layout_expand_macros(server, cluster, error);
    if (!name)
        return NULL;
    g_autofree char *quoted = sql_quote(name);
    struct reader rows;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT count(), max(is_local) FROM system.clusters WHERE cluster = %s "
                           "GROUP BY shard_num ORDER BY shard_num",
                           quoted))
        return NULL;
    g_autoptr(GArray) shards = g_array_new(FALSE, FALSE, sizeof(struct shard));
    while (reader_left(&rows)) {
        struct shard shard = {.replicas = reader_le(&rows, sizeof(shard.replicas))};
        shard.is_local = reader_u8(&rows);
        g_array_append_val(shards, shard);
    }
    bool is_known = clickhouse_check_rows(server, &rows, error) &&
                    (shards->len || fail(error, "%s knows no cluster '%s'; add it to its remote_servers",
                                         endpoint_url(server->endpoint), name));
    return is_known ? g_steal_pointer(&shards) : NULL;
}

uint64_t layout_count_servers(const GArray *shards)
{
    uint64_t count = 0;
    for (guint i = 0; i < shards->len; i++)
        count += g_array_index(shards, struct shard, i).replicas;
    return count;
}

/* The examples in ClickHouse's own configuration list one server under several loopback addresses, and a
 * shard that is never there on port 1. */
bool layout_find_cluster(struct clickhouse *server, char **cluster, GError **error)
{
    struct reader rows;
    *cluster = NULL;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT min(cluster) FROM (SELECT cluster FROM system.clusters WHERE port != 1 "
                           "GROUP BY cluster HAVING max(is_local) AND uniqExact(port, "
                           "if(match(host_name, '^(localhost$|::1$|127[.])'), '', host_name)) > 1)"))
        return false;
    g_autofree char *name = reader_left(&rows) ? row_read_string(&rows) : NULL;
    if (name && *name)
        *cluster = g_steal_pointer(&name);
    return clickhouse_check_rows(server, &rows, error);
}

GArray *layout_read_partitions(struct clickhouse *server, const char *name, const char *suffix,
                               GError **error)
{
    struct reader rows;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT toUInt32OrZero(partition) AS date, toUInt64(sum(bytes_on_disk)) "
                           "FROM system.parts WHERE database = '%s' AND table = '%s%s' AND active "
                           "GROUP BY date ORDER BY date",
                           server->database, name, suffix))
        return NULL;
    g_autoptr(GArray) partitions = g_array_new(FALSE, FALSE, sizeof(struct partition));
    while (reader_left(&rows)) {
        struct partition partition = {.date = reader_le(&rows, sizeof(partition.date))};
        partition.bytes = reader_le(&rows, sizeof(partition.bytes));
        g_array_append_val(partitions, partition);
    }
    return clickhouse_check_rows(server, &rows, error) ? g_steal_pointer(&partitions) : NULL;
}
