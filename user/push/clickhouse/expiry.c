#include "push/clickhouse/expiry.h"

#include <inttypes.h>

#include "base/clock.h"
#include "push/clickhouse/schema.h"

/* From 21.9, a TTL can be changed without writing the whole table again. */
#define TTL_MIN_VERSION 2109

static const char *rows_suffix(const struct layout *layout)
{
    return layout->cluster ? SUFFIX_LOCAL : "";
}

int64_t expiry_first_day(int64_t age_s)
{
    return MAX(clock_unix_ns() / NS_PER_S - age_s, 0) / SECONDS_PER_DAY;
}

GArray *expiry_find_days(struct clickhouse *server, const struct layout *layout, int64_t first_day,
                         GError **error)
{
    g_autoptr(GDateTime) first = g_date_time_new_from_unix_utc(first_day * SECONDS_PER_DAY);
    int year, month, day;
    g_date_time_get_ymd(first, &year, &month, &day);
    GArray *days = layout_read_partitions(server, "windows", rows_suffix(layout), error);
    for (guint i = 0; days && i < days->len; i++) {
        if (g_array_index(days, struct partition, i).date >= (uint32_t)(year * 10000 + month * 100 + day))
            g_array_set_size(days, i);
    }
    return days;
}

bool expiry_drop_day(struct clickhouse *server, const struct layout *layout, uint32_t date, bool *is_pending,
                     GError **error)
{
    g_autofree char *alter =
        g_strdup_printf("ALTER TABLE %s.windows%s", server->database, rows_suffix(layout));
    g_autofree char *drop = g_strdup_printf("%s DROP PARTITION %" PRIu32, alter, date);
    return clickhouse_drop(server, drop, is_pending, error) &&
           (!*is_pending ||
            clickhouse_run(server, error, "%s DELETE WHERE toYYYYMMDD(time) = %" PRIu32, alter, date));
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

bool expiry_drop_unused(struct clickhouse *server, const struct layout *layout, int64_t first_day,
                        GError **error)
{
    struct reader rows;
    if ((layout->cluster && !clickhouse_schema_check_whole(server, layout, error)) ||
        !clickhouse_select(server, &rows, error,
                           "SELECT toUInt32(time) FROM %s.windows WHERE time < toDateTime(%" PRId64 ") "
                           "ORDER BY time LIMIT 1",
                           server->database, first_day * SECONDS_PER_DAY))
        return false;
    /* A replica that is behind may not have the oldest window. */
    if (server->reach == REACH_ANY_REPLICAS)
        return true;
    if (reader_left(&rows))
        first_day = (int64_t)reader_le(&rows, sizeof(uint32_t)) / SECONDS_PER_DAY;
    return clickhouse_check_rows(server, &rows, error) &&
           delete_older(server, "stacks", rows_suffix(layout), first_day, error) &&
           delete_older(server, "frames", rows_suffix(layout), first_day, error);
}

int64_t expiry_ttl_age_s(const struct layout *layout)
{
    static const char *const suffixes[] = {"", SUFFIX_LOCAL, SUFFIX_UNREPLICATED, SUFFIX_MOVED};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        uint64_t ttl_s = layout_find(layout, "windows", suffixes[i]).ttl_s;
        if (ttl_s >= SECONDS_PER_DAY && ttl_s <= (TTL_MAX_DAYS + 1) * (uint64_t)SECONDS_PER_DAY)
            return (int64_t)ttl_s - SECONDS_PER_DAY;
    }
    return -1;
}

static bool check_version(struct clickhouse *server, GError **error)
{
    uint64_t version;
    if (!clickhouse_select_number(
            server, &version, error,
            "SELECT toUInt64(toUInt32((splitByChar('.', version()) AS parts)[1]) * 100 + "
            "toUInt32(parts[2]))"))
        return false;
    return version >= TTL_MIN_VERSION || fail(error,
                                              "%s is ClickHouse %" PRIu64 ".%" PRIu64
                                              ", and --ttl needs %d.%d; run 'expire' daily without it",
                                              endpoint_url(server->endpoint), version / 100, version % 100,
                                              TTL_MIN_VERSION / 100, TTL_MIN_VERSION % 100);
}

bool expiry_check_ttl(const GPtrArray *servers, GError **error)
{
    g_autoptr(GHashTable) distinct = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    uint64_t needed = 0;
    for (guint i = 0; i < servers->len; i++) {
        struct clickhouse *server = servers->pdata[i];
        AUTO(layout) layout = clickhouse_schema_open(server, error);
        if (!layout || !check_version(server, error))
            return false;
        if (!layout->cluster)
            continue;
        uint64_t id;
        g_autoptr(GArray) shards = layout_read_shards(server, layout->cluster, error);
        if (!shards || !clickhouse_schema_check_whole(server, layout, error) ||
            !clickhouse_select_number(server, &id, error, "SELECT cityHash64(hostName(), tcpPort())"))
            return false;
        g_hash_table_add(distinct, g_memdup2(&id, sizeof(id)));
        needed = MAX(needed, layout_count_servers(shards));
    }
    return g_hash_table_size(distinct) >= needed ||
           fail(error,
                "--ttl needs the URL of each of the cluster's %" PRIu64 " servers, since one shard's stacks "
                "serve the windows of all; these reach %u",
                needed, g_hash_table_size(distinct));
}

/* Each part records when it expires, so the server works that out again after a change. */
static bool set_ttl(struct clickhouse *server, const struct fleet_table *table, int64_t age_s,
                    bool only_lengthen, GError **error)
{
    AUTO(layout) layout = layout_read(server, error);
    if (!layout)
        return false;
    uint64_t ttl_s = schema_ttl_s(table, age_s);
    uint64_t present_s = layout_find(layout, table->name, rows_suffix(layout)).ttl_s;
    if (only_lengthen && (!present_s || present_s >= ttl_s))
        return true;
    g_autofree char *alter =
        g_strdup_printf("ALTER TABLE %s.%s%s", server->database, table->name, rows_suffix(layout));
    g_autofree char *ttl = schema_ttl(table, age_s);
    /* Replicas share a TTL, but not settings. */
    return clickhouse_run(server, error, "%s MODIFY SETTING %s", alter, schema_ttl_settings(table)) &&
           (present_s == ttl_s ||
            clickhouse_run(server, error, "%s MODIFY %s SETTINGS materialize_ttl_after_modify = 1", alter,
                           ttl));
}

bool expiry_set_ttl(const GPtrArray *servers, int64_t age_s, GError **error)
{
    /* Wherever this stops, no window outlives its stacks, nor a stack its frames. */
    static const struct {
        int table;
        bool only_lengthen;
    } steps[] = {{FLEET_FRAMES, true},
                 {FLEET_STACKS, true},
                 {FLEET_WINDOWS, false},
                 {FLEET_STACKS, false},
                 {FLEET_FRAMES, false}};
    for (size_t step = 0; step < G_N_ELEMENTS(steps); step++) {
        for (guint i = 0; i < servers->len; i++) {
            if (!set_ttl(servers->pdata[i], &fleet_tables[steps[step].table], age_s,
                         steps[step].only_lengthen, error))
                return false;
        }
    }
    return true;
}
