#include "push/clickhouse/scope.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profile/model/calls.h"
#include "push/clickhouse/schema.h"

struct clickhouse *scope_connect(const char *url, const struct fleet_query *query, GError **error)
{
    AUTO(clickhouse) server = clickhouse_create(url, true, query->cancel, error);
    if (!server)
        return NULL;
    server->answer_max_bytes = query->max_memory_bytes;
    return clickhouse_schema_require(server, error) ? g_steal_pointer(&server) : NULL;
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

bool scope_check_memory(size_t used_bytes, size_t limit_bytes, GError **error)
{
    return !limit_bytes || used_bytes <= limit_bytes ||
           fail_usage(error,
                      "the answer is too large for the page; choose a shorter range or a label, or run "
                      "'hearth query'");
}
