/* Reads a profile of many hosts from ClickHouse. The server adds up by stack and kept labels, so what comes
 * back grows with the number of distinct stacks, and not with hosts or time. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/notice.h"
#include "profile/model/calls.h"
#include "profile/views/selection.h"
#include "profile/views/where.h"
#include "push/clickhouse/scope.h"
#include "push/clickhouse/sums.h"
#include "push/clickhouse/where.h"
#include "push/parts.h"
#include "push/push.h"

#define MAX_DECIMALS 18
#define LONGEST_WAITS_KEPT 100
#define EVENTS_LISTED 50
#define TOTAL_MAX 9.2e18

static void add_key(GPtrArray *keys, const char *text, size_t length)
{
    g_autofree char *key = g_strndup(text, length);
    if (!g_ptr_array_find_with_equal_func(keys, key, g_str_equal, NULL))
        g_ptr_array_add(keys, g_steal_pointer(&key));
}

/* A key that is only negated, or has a wildcard, may have a value for each host, and is added up over. */
static void add_spelled_out_keys(GPtrArray *keys, const GPtrArray *where)
{
    g_autoptr(GPtrArray) conditions = where_parse(where);
    for (guint i = 0; i < conditions->len;) {
        const char *key = ((struct condition *)conditions->pdata[i])->key;
        bool has_values = false, has_wildcards = false;
        for (guint end = where_key_end(conditions, i); i < end; i++) {
            const struct condition *condition = conditions->pdata[i];
            has_values |= !condition->is_negated;
            has_wildcards |= !condition->is_negated && condition->literals[1];
        }
        if (has_values && !has_wildcards)
            add_key(keys, key, strlen(key));
    }
}

struct summary {
    event_id event;
    unsigned min_decimals;
    bool has_losses;
};

static bool check_totals(struct reader *rows, const struct event *event, unsigned min_decimals,
                         GError **error)
{
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        uint64_t bits = reader_le(rows, sizeof(bits));
        double total;
        memcpy(&total, &bits, sizeof(total));
        if (measure == MEASURE_COUNT)
            total *= pow(10, event->count_decimals - min_decimals);
        if (fabs(total) > TOTAL_MAX)
            return fail(error,
                        "the %s of %s adds up to more than 64 bits hold; narrow it with --from or --where",
                        measure_name(measure), event->name);
    }
    return true;
}

static bool read_summary(struct reader *rows, struct profile *profile, GArray *summaries, int64_t span_ns[2],
                         GError **error)
{
    g_autofree char *name = row_read_string(rows);
    g_autofree char *unit = row_read_string(rows);
    struct event event = {.name = name, .count_unit = unit};
    event.measures = reader_u8(rows) & (MEASURE_BIT(MEASURE_KINDS) - 1);
    event.default_measure = reader_u8(rows) % MEASURE_KINDS;
    event.period = (int64_t)reader_le(rows, 8);
    event.weighted = reader_u8(rows);
    event.count_decimals = reader_u8(rows);
    struct summary summary = {.min_decimals = reader_u8(rows)};
    summary.has_losses = reader_u8(rows);
    int64_t start_ns = (int64_t)reader_le(rows, 8), end_ns = (int64_t)reader_le(rows, 8);
    span_ns[0] = MIN(span_ns[0], start_ns);
    span_ns[1] = MAX(span_ns[1], end_ns);
    rows->failed |= event.count_decimals > MAX_DECIMALS || summary.min_decimals > event.count_decimals ||
                    start_ns < 0 || end_ns < start_ns;
    if (!check_totals(rows, &event, summary.min_decimals, error))
        return false;
    if (rows->failed)
        return true;
    if (!event.measures)
        return fail(error, "the profiles of %s share no measure; narrow it with --from or --where", name);
    if (!(event.measures & MEASURE_BIT(event.default_measure)))
        event.default_measure = g_bit_nth_lsf(event.measures, -1);
    summary.event = profile_add_event(profile, &event);
    g_array_append_val(summaries, summary);
    return true;
}

/* Adds the events and the window. As in a merge of files, an event keeps the measures that all its rows have.
 */
static bool read_summaries(struct clickhouse *server, const char *condition, struct profile *profile,
                           GArray *summaries, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT event, any(count_unit), groupBitAnd(measures), min(default_measure), "
                           "if(min(period) = max(period), min(period), toInt64(0)), max(weighted), "
                           "max(count_decimals), min(count_decimals), max(notEmpty(lost)), min(start_ns), "
                           "max(start_ns + duration_ns), sum(toFloat64(total_count)), "
                           "sum(toFloat64(total_time_ns)), sum(toFloat64(total_bytes)) "
                           "FROM %s.windows WHERE %s GROUP BY event ORDER BY event",
                           server->database, condition))
        return false;
    int64_t span_ns[2] = {INT64_MAX, 0};
    while (reader_left(&rows)) {
        if (!read_summary(&rows, profile, summaries, span_ns, error))
            return false;
    }
    if (summaries->len && !rows.failed)
        profile_add_window(profile, (struct window){span_ns[0], span_ns[1] - span_ns[0]});
    return clickhouse_check_rows(server, &rows, error);
}

static bool read_losses(struct clickhouse *server, const char *condition, struct event *event, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT sumForEach(losses) FROM (SELECT any(lost) AS losses FROM %s.windows "
                           "WHERE %s AND notEmpty(lost) GROUP BY digest)",
                           server->database, condition))
        return false;
    uint64_t causes = reader_varint(&rows);
    for (uint64_t cause = 0; cause < MIN(causes, LOSS_CAUSES); cause++)
        event->lost[cause] = (int64_t)reader_le(&rows, 8);
    return clickhouse_check_rows(server, &rows, error);
}

/* Each single wait has a row, with its start among the labels. */
static bool narrow_to_longest(struct clickhouse *server, GString *condition, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(server, &rows, error,
                           "SELECT series FROM %s.windows WHERE %s GROUP BY series "
                           "ORDER BY max(total_time_ns) DESC LIMIT %d",
                           server->database, condition->str, LONGEST_WAITS_KEPT))
        return false;
    g_string_append(condition, " AND series IN (0");
    while (reader_left(&rows))
        g_string_append_printf(condition, ", %" PRIu64, reader_le(&rows, 8));
    g_string_append_c(condition, ')');
    return clickhouse_check_rows(server, &rows, error);
}

static struct grouping group_by_keys(const GPtrArray *keys, GString *columns, GString *key_list,
                                     GString *value_list)
{
    for (guint i = 0; i < keys->len; i++) {
        sql_append_string(g_string_append(key_list, i ? ", " : "["), keys->pdata[i]);
        sql_append_label(g_string_append(columns, i ? ", " : ""), keys->pdata[i]);
    }
    g_string_printf(value_list, "[%s]", columns->str);
    return (struct grouping){columns->str, g_string_append_c(key_list, ']')->str, value_list->str};
}

static bool read_event(struct clickhouse *server, struct sums *sums, const char *selection,
                       struct grouping grouping, struct profile *profile, const struct summary *summary,
                       GError **error)
{
    struct event *event = profile_edit_event(profile, summary->event);
    g_autoptr(GString) condition = g_string_new(selection);
    sql_append_string(g_string_append(condition, " AND event = "), event->name);
    if (summary->has_losses && !read_losses(server, condition->str, event, error))
        return false;
    if (is_side_event(event->name))
        grouping = (struct grouping){"label_keys, label_values", "label_keys", "label_values"};
    if (g_str_equal(event->name, EVENT_LONGEST_WAITS) && !narrow_to_longest(server, condition, error))
        return false;
    return sums_read(sums, summary->event, condition->str, grouping,
                     summary->min_decimals < event->count_decimals, error);
}

static bool read_events(struct clickhouse *server, const char *selection, struct grouping grouping,
                        const struct fleet_query *query, struct profile *profile, GError **error)
{
    g_autoptr(GArray) summaries = g_array_new(FALSE, FALSE, sizeof(struct summary));
    struct selection shown;
    if (!read_summaries(server, selection, profile, summaries, error) ||
        !selection_find(profile, NULL, &shown, error))
        return false;
    bool shows_calls = g_str_equal(shown.event.name, EVENT_CALLS);
    AUTO(sums) sums = sums_create(server, profile, query->max_memory_bytes);
    for (guint i = 0; i < summaries->len; i++) {
        const struct summary *summary = &g_array_index(summaries, struct summary, i);
        bool is_wanted =
            !query->default_event_only || summary->event == shown.parts[0].event ||
            (shows_calls && g_str_equal(profile_event(profile, summary->event)->name, EVENT_CALL_FIGURES));
        if (is_wanted && !read_event(server, sums, selection, grouping, profile, summary, error))
            return false;
    }
    return sums_finish(sums, error);
}

static bool count_hosts(struct clickhouse *server, const char *selection, struct profile *profile,
                        GError **error)
{
    struct reader rows;
    if (!clickhouse_select(server, &rows, error, "SELECT uniqExact(host) FROM %s.windows WHERE %s",
                           server->database, selection))
        return false;
    g_autofree char *hosts = g_strdup_printf("%" PRIu64, reader_le(&rows, 8));
    profile_set_fact(profile, FACT_HOSTS, hosts);
    return clickhouse_check_rows(server, &rows, error);
}

/* Says which part of the question left nothing: `range` is its condition on time. */
static bool explain_nothing(struct clickhouse *server, const char *range, const struct fleet_query *query,
                            GError **error)
{
    g_autofree char *miss = clickhouse_explain_miss(server, range, query->where);
    if (miss) {
        notice("%s", miss);
        return true;
    }
    g_autoptr(GString) scope = g_string_new(range);
    sql_append_where(scope, query->where);
    struct reader rows = {0};
    if (query->events &&
        !clickhouse_select(server, &rows, error,
                           "SELECT DISTINCT event FROM %s.windows WHERE %s ORDER BY event LIMIT %d",
                           server->database, scope->str, EVENTS_LISTED))
        return false;
    g_autoptr(GString) present = g_string_new(NULL);
    while (reader_left(&rows)) {
        g_autofree char *name = row_read_string(&rows);
        if (!is_side_event(name))
            g_string_append_printf(present, "%s%s", present->len ? ", " : "", name);
    }
    if (!clickhouse_check_rows(server, &rows, error))
        return false;
    const char *labels = query->where && query->where->len ? " with those labels" : "";
    if (present->len)
        notice("the server has no such event for that time%s; it has %s", labels, present->str);
    else
        notice("the server has nothing for that time");
    return true;
}

/* An event that matched nothing gives an empty output, not an error that the profile lacks it. */
static void add_absent_events(struct profile *profile, char *const *events)
{
    for (char *const *name = events; name && *name; name++) {
        struct event event = event_describe(*name);
        profile_add_event(profile, &event);
    }
}

/* The server keeps no row without samples, so the wall time of an idle service may have no cpu part. */
static void add_absent_parts(struct profile *profile, char *const *events)
{
    for (char *const *name = events; name && *name; name++) {
        const struct event_kind *kind = event_kind_find(*name);
        struct selection selection;
        if (!kind || selection_find(profile, *name, &selection, NULL))
            continue;
        for (const char *const *part = kind->parts; *part; part++) {
            event_id id;
            if (profile_find_event(profile, *part, &id))
                continue;
            notice("%s lacks %s, which had no samples or was not recorded", *name, *part);
            profile_add_event(profile, &event_kind_find(*part)->event);
        }
    }
}

struct profile *clickhouse_query(const char *url, const struct fleet_query *query, GError **error)
{
    AUTO(clickhouse) server = scope_connect(url, query, error);
    if (!server)
        return NULL;
    g_autoptr(GString) selection = g_string_new("1");
    scope_append_range(selection, query);
    g_autofree char *range = g_strdup(selection->str);
    sql_append_where(selection, query->where);
    scope_append_events(selection, query->events);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    if (query->keeps_where_keys)
        add_spelled_out_keys(keys, query->where);
    add_key(keys, LABEL_PROCESS, strlen(LABEL_PROCESS));
    for (char *const *key = query->keep_labels; key && *key; key++)
        add_key(keys, *key, strlen(*key));
    g_autoptr(GString) columns = g_string_new(NULL), key_list = g_string_new(NULL),
                       value_list = g_string_new(NULL);
    struct grouping grouping = group_by_keys(keys, columns, key_list, value_list);

    AUTO(profile) profile = profile_create();
    if (!read_events(server, selection->str, grouping, query, profile, error) ||
        (query->counts_hosts && !count_hosts(server, selection->str, profile, error)))
        return NULL;
    if (profile_window_count(profile) == 0) {
        if (!explain_nothing(server, range, query, error))
            return NULL;
        add_absent_events(profile, query->events);
    }
    add_absent_parts(profile, query->events);
    return g_steal_pointer(&profile);
}
