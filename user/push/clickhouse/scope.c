#include "push/clickhouse/scope.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profile/model/calls.h"
#include "push/clickhouse/schema.h"

#define FIRST_YEAR_OF_PARALLEL_FINAL 21
#define MOST_RANGES 8
#define RANGE_FEWEST_ROWS 10000

struct clickhouse *scope_connect(const char *url, const struct fleet_query *query, GError **error)
{
    AUTO(clickhouse) server = clickhouse_create(url, true, query->cancel, error);
    if (!server)
        return NULL;
    server->answer_max_bytes = query->max_memory_bytes;
    uint64_t year;
    if (!clickhouse_schema_require(server, error) ||
        !clickhouse_select_number(server, &year, error,
                                  "SELECT toUInt64OrZero(splitByChar('.', version())[1])"))
        return NULL;
    server->has_slow_final = year < FIRST_YEAR_OF_PARALLEL_FINAL;
    return g_steal_pointer(&server);
}

/* `time` is for the index. Only a bound inside a second needs the exact middle as well. */
static void append_bound(GString *sql, const char *comparison, int64_t bound_ns, bool round_up)
{
    int64_t bound_s = bound_ns / NS_PER_S + (round_up && bound_ns % NS_PER_S);
    g_string_append_printf(sql, " AND time %s toDateTime(%" PRId64 ")", comparison,
                           CLAMP(bound_s, 0, UINT32_MAX));
    if (bound_ns % NS_PER_S)
        g_string_append_printf(sql, " AND start_ns + intDiv(duration_ns, 2) %s %" PRId64, comparison,
                               bound_ns);
}

void scope_append_range(GString *sql, const struct fleet_query *query)
{
    if (query->from_unix_ns != INT64_MIN)
        append_bound(sql, ">=", query->from_unix_ns, false);
    if (query->to_unix_ns != INT64_MAX)
        append_bound(sql, "<", query->to_unix_ns, true);
}

void scope_append_events(GString *sql, char *const *events)
{
    if (!events)
        return;
    g_string_append(sql, " AND event IN (''");
    for (char *const *event = events; *event; event++) {
        sql_append_string(g_string_append(sql, ", "), *event);
        if (event_has_trait(*event, EVENT_HAS_SINGLE_WAITS))
            g_string_append(sql, ", '" EVENT_LONGEST_WAITS "'");
        if (g_str_equal(*event, EVENT_CALLS))
            g_string_append(sql, ", '" EVENT_CALL_FIGURES "'");
        const struct event_kind *kind = event_kind_find(*event);
        for (size_t i = 0; kind && kind->parts[i]; i++)
            sql_append_string(g_string_append(sql, ", "), kind->parts[i]);
    }
    g_string_append_c(sql, ')');
}

/* The service that each range starts with, as SQL. The ranges have about as many rows each. */
static GPtrArray *find_ranges(struct clickhouse *server, const char *condition, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(
            server, &rows, error,
            "SELECT service, count() FROM %s.windows WHERE %s GROUP BY service ORDER BY service",
            server->database, condition))
        return NULL;
    uint64_t total = 0, passed = 0;
    for (struct reader ahead = rows; reader_left(&ahead); total += reader_le(&ahead, 8))
        reader_bytes(&ahead, reader_varint(&ahead));
    uint64_t wanted = CLAMP(total / RANGE_FEWEST_ROWS, 1, MOST_RANGES);
    g_autoptr(GPtrArray) starts = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(starts, sql_quote(""));
    while (reader_left(&rows)) {
        g_autofree char *service = row_read_string(&rows);
        if (starts->len < wanted && passed >= total / wanted * starts->len)
            g_ptr_array_add(starts, sql_quote(service));
        passed += reader_le(&rows, 8);
    }
    return clickhouse_check_rows(server, &rows, error) ? g_steal_pointer(&starts) : NULL;
}

/* FINAL leaves one of the copies that retries make, whether or not the server has merged them yet. With it
 * the server does not move conditions to PREWHERE by itself; that is safe here, since copies of a row are
 * alike. A row holds many samples, so blocks are smaller than usual.
 *
 * A server that reads FINAL on one thread still runs the branches of a UNION ALL side by side, and the index
 * finds their services. Its blocks should stay in the cache. Both would double the work of a current one. */
char *scope_sum_sql(struct clickhouse *server, const char *columns, const char *join, const char *condition,
                    const char *groups, GError **error)
{
    g_autofree char *select = g_strdup_printf("SELECT %s FROM %s.windows FINAL %s PREWHERE %s", columns,
                                              server->database, join, condition);
    if (!server->has_slow_final)
        return g_strdup_printf("%s GROUP BY %s SETTINGS max_block_size = 8192", select, groups);
    g_autoptr(GPtrArray) starts = find_ranges(server, condition, error);
    if (!starts)
        return NULL;
    GString *sql = g_string_new(NULL);
    for (guint i = 0; i < starts->len; i++) {
        g_string_append_printf(sql, "%s%s AND service >= %s", i ? " UNION ALL " : "", select,
                               (char *)starts->pdata[i]);
        if (i + 1 < starts->len)
            g_string_append_printf(sql, " AND service < %s", (char *)starts->pdata[i + 1]);
        g_string_append_printf(sql, " GROUP BY %s SETTINGS max_block_size = 512", groups);
    }
    return g_string_free(sql, FALSE);
}

bool scope_check_memory(size_t used_bytes, size_t limit_bytes, GError **error)
{
    return !limit_bytes || used_bytes <= limit_bytes ||
           fail_usage(error,
                      "the answer is too large for the page; choose a shorter range or a label, or run "
                      "'hearth query'");
}
