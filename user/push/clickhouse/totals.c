/* The questions about a fleet that need no stacks: its totals over time and by host, and its labels. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "profile/analysis/costs.h"
#include "push/clickhouse/scope.h"
#include "push/clickhouse/where.h"

/* Windows follow each other to within much less. */
#define SHORTEST_GAP_NS (50 * NS_PER_MS)
/* The server takes 256 KiB of SQL. */
#define LONGEST_HOST_LIST_BYTES (64 << 10)
#define MOST_LABEL_KEYS 200
#define BARS_PER_RESOLUTION 3

struct reading {
    struct clickhouse *server;
    const struct fleet_query *query;
    struct profile *profile;
    GString *condition;
    int64_t start_ns, end_ns; /* of all that matches */
    int64_t usual_window_ns;
};

static void reading_destroy(struct reading *reading)
{
    clickhouse_destroy(reading->server);
    profile_destroy(reading->profile);
    g_string_free(reading->condition, TRUE);
    g_free(reading);
}
DEFINE_AUTO(reading, reading_destroy)

/* The condition on time and events, without that on labels. */
static char *scope_of(const struct fleet_query *query)
{
    GString *condition = g_string_new("1");
    scope_append_range(condition, query);
    scope_append_events(condition, query->events);
    return g_string_free(condition, FALSE);
}

static struct reading *reading_start(const char *url, const struct fleet_query *query, GError **error)
{
    struct reading reading = {scope_connect(url, query, error), query, .start_ns = INT64_MAX};
    if (!reading.server)
        return NULL;
    reading.profile = profile_create();
    g_autofree char *scope = scope_of(query);
    reading.condition = g_string_new(scope);
    sql_append_where(reading.condition, query->where);
    return g_memdup2(&reading, sizeof(reading));
}

static bool has_room(const struct reading *reading, GError **error)
{
    return scope_check_memory(profile_memory_bytes(reading->profile), reading->query->max_memory_bytes,
                              error);
}

/* Adds the events to the profile, and finds the extent. */
static bool describe(struct reading *reading, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(
            reading->server, &rows, error,
            "SELECT event, any(count_unit), groupBitOr(measures), min(default_measure), "
            "max(period), max(weighted), min(start_ns), max(start_ns + duration_ns), "
            "toInt64(median(duration_ns)) FROM %s.windows WHERE %s GROUP BY event ORDER BY count()",
            reading->server->database, reading->condition->str))
        return false;
    while (reader_left(&rows)) {
        g_autofree char *name = row_read_string(&rows), *unit = row_read_string(&rows);
        struct event event = {.name = name, .count_unit = unit};
        event.measures = reader_u8(&rows) & (MEASURE_BIT(MEASURE_KINDS) - 1);
        event.default_measure = reader_u8(&rows) % MEASURE_KINDS;
        event.period = (int64_t)reader_le(&rows, 8);
        event.weighted = reader_u8(&rows);
        int64_t start_ns = (int64_t)reader_le(&rows, 8), end_ns = (int64_t)reader_le(&rows, 8);
        reading->usual_window_ns = (int64_t)reader_le(&rows, 8);
        rows.failed |= start_ns < 0 || end_ns < start_ns;
        reading->start_ns = MIN(reading->start_ns, start_ns);
        reading->end_ns = MAX(reading->end_ns, end_ns);
        profile_add_event(reading->profile, &event);
        if (!has_room(reading, error))
            return false;
    }
    return clickhouse_check_rows(reading->server, &rows, error);
}

/* The event and its three sums. Those of a level are weighed by their windows' lengths. */
static char *sums_sql(const struct profile *profile)
{
    g_autoptr(GString) weight = g_string_new("if(event IN (''");
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        if (event_has_trait(profile_event(profile, id)->name, EVENT_IS_LEVEL))
            sql_append_string(g_string_append(weight, ", "), profile_event(profile, id)->name);
    }
    g_string_append(weight, "), toFloat64(duration_ns), toFloat64(1))");
    return g_strdup_printf("event, sum(total_count / intExp10(count_decimals) * (%s AS weight)), "
                           "sum(total_time_ns * weight), sum(total_bytes * weight)",
                           weight->str);
}

/* Reads those columns. Passes over an event that has arrived since the others were described. */
static void add_sums(struct profile *profile, struct reader *rows, label_set_id labels, window_id window)
{
    g_autofree char *name = row_read_string(rows);
    struct sample sample = {.labels = labels, .window = window};
    int64_t divisor = event_has_trait(name, EVENT_IS_LEVEL) ? profile_window(profile, window).duration_ns : 1;
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        uint64_t bits = reader_le(rows, sizeof(bits));
        double sum;
        memcpy(&sum, &bits, sizeof(sum));
        sample.values[measure] = sum > 0 ? llround(MIN(sum / (double)MAX(divisor, 1), 0x1p62)) : 0;
    }
    if (!rows->failed && profile_find_event(profile, name, &sample.event))
        profile_add_sample(profile, &sample);
}

/* A whole number of windows, or some bars would hold one more than others. */
static int64_t bar_seconds(const struct reading *reading, int resolution)
{
    int64_t extent_s = (reading->end_ns - reading->start_ns) / NS_PER_S;
    int64_t window_s = CLAMP(llround((double)reading->usual_window_ns / NS_PER_S), 1, extent_s + 1);
    return window_s * (1 + extent_s / window_s / resolution / BARS_PER_RESOLUTION);
}

static window_id add_bar(struct reading *reading, int64_t start_s, int64_t length_s)
{
    int64_t start_ns = MAX(start_s * NS_PER_S, MAX(reading->start_ns, reading->query->from_unix_ns));
    int64_t end_ns = MIN(multiply_saturating(start_s + length_s, NS_PER_S),
                         MIN(reading->end_ns, reading->query->to_unix_ns));
    window_id window =
        profile_add_window(reading->profile, (struct window){start_ns, MAX(end_ns, start_ns) - start_ns});
    /* The server keeps no row without samples, so an event that has none is taken to have been idle. */
    for (event_id event = 0; event < profile_event_count(reading->profile); event++)
        profile_add_sample(reading->profile, &(struct sample){.event = event, .window = window});
    return window;
}

struct profile *clickhouse_query_timeline(const char *url, const struct fleet_query *query, int resolution,
                                          GError **error)
{
    AUTO(reading) reading = reading_start(url, query, error);
    if (!reading || !describe(reading, error))
        return NULL;
    if (!profile_event_count(reading->profile))
        return g_steal_pointer(&reading->profile);
    int64_t length_s = bar_seconds(reading, resolution);
    g_autofree char *sums = sums_sql(reading->profile);
    g_autofree char *columns = g_strdup_printf(
        "toUInt32(toUInt32(time) - toUInt32(time) %% %" PRId64 ") AS bar, %s", length_s, sums);
    g_autofree char *sql =
        scope_sum_sql(reading->server, columns, "", reading->condition->str, "bar, event", error);
    struct reader rows;
    if (!sql || !clickhouse_select(reading->server, &rows, error, "SELECT * FROM (%s) ORDER BY bar", sql))
        return NULL;
    while (reader_left(&rows)) {
        add_sums(reading->profile, &rows, 0, add_bar(reading, (int64_t)reader_le(&rows, 4), length_s));
        if (!has_room(reading, error))
            return NULL;
    }
    return clickhouse_check_rows(reading->server, &rows, error) ? g_steal_pointer(&reading->profile) : NULL;
}

struct profile *clickhouse_query_labels(const char *url, const struct fleet_query *query,
                                        unsigned most_values, GError **error)
{
    AUTO(reading) reading = reading_start(url, query, error);
    struct reader rows;
    if (!reading ||
        !clickhouse_select(reading->server, &rows, error,
                           "SELECT key, groupArray(%u)(value) FROM (SELECT key, value, count() AS uses "
                           "FROM (SELECT any(label_keys) AS keys, any(label_values) AS texts "
                           "FROM %s.windows WHERE %s GROUP BY series) "
                           "ARRAY JOIN keys AS key, texts AS value GROUP BY key, value) "
                           "GROUP BY key ORDER BY sum(uses) DESC, key LIMIT %d",
                           most_values, reading->server->database, reading->condition->str, MOST_LABEL_KEYS))
        return NULL;
    while (reader_left(&rows)) {
        g_autofree char *key = row_read_string(&rows);
        for (uint64_t left = reader_varint(&rows); left && !rows.failed; left--) {
            g_autofree char *value = row_read_string(&rows);
            profile_with_label(reading->profile, 0, key, value);
            if (!has_room(reading, error))
                return NULL;
        }
    }
    return clickhouse_check_rows(reading->server, &rows, error) ? g_steal_pointer(&reading->profile) : NULL;
}

struct stretch {
    int64_t start_ns, end_ns;
};

static char *by_host_sql(struct reading *reading, const char *key, GError **error)
{
    /* Copies of a row move neither end, so this needs no FINAL, which is most of the cost. */
    if (!key)
        return g_strdup_printf("SELECT '', host, min(start_ns), max(start_ns + duration_ns) FROM %s.windows "
                               "WHERE %s GROUP BY host",
                               reading->server->database, reading->condition->str);
    g_autofree char *sums = sums_sql(reading->profile);
    g_autoptr(GString) columns = g_string_new("concat(");
    sql_append_label(columns, key);
    g_string_append_printf(columns, ", '') AS chosen, host, min(start_ns), max(start_ns + duration_ns), %s",
                           sums);
    return scope_sum_sql(reading->server, columns->str, "", reading->condition->str, "chosen, host, event",
                         error);
}

/* `stretches` gets, by label set, the time from its first window to its last. */
static bool read_by_host(struct reading *reading, const char *key, GArray *stretches, GError **error)
{
    g_autofree char *sql = by_host_sql(reading, key, error);
    struct reader rows;
    if (!sql || !clickhouse_select(reading->server, &rows, error, "%s", sql))
        return false;
    while (reader_left(&rows)) {
        g_autofree char *chosen = row_read_string(&rows), *host = row_read_string(&rows);
        label_set_id set = profile_with_label(reading->profile, 0, LABEL_HOST, host);
        set = key ? profile_with_label(reading->profile, set, key, chosen) : set;
        g_array_set_size(stretches, profile_label_set_count(reading->profile));
        struct stretch *stretch = &g_array_index(stretches, struct stretch, set);
        int64_t start_ns = (int64_t)reader_le(&rows, 8), end_ns = (int64_t)reader_le(&rows, 8);
        rows.failed |= start_ns < 0 || end_ns < start_ns;
        *stretch = (struct stretch){stretch->end_ns ? MIN(stretch->start_ns, start_ns) : start_ns,
                                    MAX(stretch->end_ns, end_ns)};
        if (key)
            add_sums(reading->profile, &rows, set, 0);
        if (!has_room(reading, error))
            return false;
    }
    return clickhouse_check_rows(reading->server, &rows, error);
}

static const char *host_of(const struct profile *profile, label_set_id set)
{
    const char *host = profile_label(profile, set, LABEL_HOST);
    return host ? host : "";
}

/* Only to spare the server work, so it is left out if it is long. */
static void append_hosts(GString *condition, GHashTable *hosts)
{
    g_autoptr(GString) list = g_string_new(" AND host IN (''");
    GHashTableIter next;
    g_hash_table_iter_init(&next, hosts);
    for (void *host; list->len < LONGEST_HOST_LIST_BYTES && g_hash_table_iter_next(&next, &host, NULL);)
        sql_append_string(g_string_append(list, ", "), host);
    if (list->len < LONGEST_HOST_LIST_BYTES)
        g_string_append_printf(condition, "%s)", list->str);
}

/* For each host of the profile, an array of the stretches in which it recorded nothing, with any labels. */
static GHashTable *read_gaps(struct reading *reading, GError **error)
{
    g_autoptr(GHashTable) gaps =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    for (label_set_id set = 0; set < profile_label_set_count(reading->profile); set++)
        g_hash_table_replace(gaps, g_strdup(host_of(reading->profile, set)),
                             g_array_new(FALSE, FALSE, sizeof(struct stretch)));
    g_autofree char *scope = scope_of(reading->query);
    g_autoptr(GString) condition = g_string_new(scope);
    append_hosts(condition, gaps);
    struct reader rows;
    if (!clickhouse_select(
            reading->server, &rows, error,
            "SELECT host, gap_start, gap_end FROM (SELECT host, "
            "arrayPopBack(arraySort(groupArray(end_ns))) AS ends, "
            "arrayPopFront(arraySort(groupArray(start_ns))) AS starts "
            "FROM (SELECT host, start_ns, max(start_ns + duration_ns) AS end_ns "
            "FROM %s.windows WHERE %s GROUP BY host, start_ns) GROUP BY host) "
            "ARRAY JOIN ends AS gap_start, starts AS gap_end WHERE gap_end - gap_start > %" PRId64,
            reading->server->database, condition->str, SHORTEST_GAP_NS))
        return NULL;
    while (reader_left(&rows)) {
        g_autofree char *host = row_read_string(&rows);
        struct stretch gap = {.start_ns = (int64_t)reader_le(&rows, 8)};
        gap.end_ns = (int64_t)reader_le(&rows, 8);
        GArray *of_host = g_hash_table_lookup(gaps, host);
        if (of_host && gap.start_ns < gap.end_ns)
            g_array_append_val(of_host, gap);
    }
    return clickhouse_check_rows(reading->server, &rows, error) ? g_steal_pointer(&gaps) : NULL;
}

static int64_t length_without(struct stretch stretch, const GArray *gaps)
{
    int64_t length_ns = stretch.end_ns - stretch.start_ns;
    for (guint i = 0; i < gaps->len; i++) {
        struct stretch gap = g_array_index(gaps, struct stretch, i);
        if (gap.start_ns >= stretch.start_ns && gap.end_ns <= stretch.end_ns)
            length_ns -= MIN(gap.end_ns - gap.start_ns, length_ns);
    }
    return length_ns;
}

/* A cost is a mean over the time for which anything was recorded, as in a store. Otherwise a value that was
 * there for a part of it would cost more once it is all that the conditions leave. */
static bool widen_to_all_labels(struct reading *reading, GError **error)
{
    g_autofree char *scope = scope_of(reading->query);
    struct reader rows;
    if (!clickhouse_select(reading->server, &rows, error,
                           "SELECT min(start_ns), max(start_ns + duration_ns) FROM %s.windows WHERE %s "
                           "HAVING count() > 0",
                           reading->server->database, scope))
        return false;
    if (reader_left(&rows)) {
        int64_t start_ns = (int64_t)reader_le(&rows, 8), end_ns = (int64_t)reader_le(&rows, 8);
        reading->start_ns = CLAMP(start_ns, 0, reading->start_ns);
        reading->end_ns = MAX(end_ns, reading->end_ns);
    }
    return clickhouse_check_rows(reading->server, &rows, error);
}

struct host_totals *clickhouse_query_totals(const char *url, const struct fleet_query *query, const char *key,
                                            GError **error)
{
    AUTO(reading) reading = reading_start(url, query, error);
    if (!reading || !describe(reading, error))
        return NULL;
    if (!profile_event_count(reading->profile))
        return host_totals_of_windows(g_steal_pointer(&reading->profile), NULL);
    if (key && query->where && query->where->len && !widen_to_all_labels(reading, error))
        return NULL;
    profile_add_window(reading->profile,
                       (struct window){reading->start_ns, reading->end_ns - reading->start_ns});
    g_autoptr(GArray) stretches = g_array_new(FALSE, TRUE, sizeof(struct stretch));
    g_autoptr(GHashTable) gaps =
        read_by_host(reading, key, stretches, error) ? read_gaps(reading, error) : NULL;
    if (!gaps)
        return NULL;
    struct host_totals *totals = host_totals_of_windows(g_steal_pointer(&reading->profile), NULL);
    for (label_set_id set = 0; set < stretches->len; set++)
        g_array_index(totals->present_ns, int64_t, set) =
            length_without(g_array_index(stretches, struct stretch, set),
                           g_hash_table_lookup(gaps, host_of(totals->profile, set)));
    return totals;
}

/* A host whose clock is ahead does not count. Looking at the last hour first spares reading every day. */
bool clickhouse_query_latest(const char *url, const struct fleet_query *query, int64_t *unix_ns,
                             GError **error)
{
    int64_t now_s = clock_unix_ns() / NS_PER_S;
    const int64_t earliest_s[] = {now_s - 3600, 0};
    AUTO(clickhouse) server = scope_connect(url, query, error);
    *unix_ns = 0;
    for (size_t i = 0; server && i < G_N_ELEMENTS(earliest_s) && *unix_ns <= 0; i++) {
        struct reader rows;
        if (!clickhouse_select(server, &rows, error,
                               "SELECT max(start_ns + duration_ns) FROM %s.windows "
                               "WHERE time >= toDateTime(%" PRId64 ") AND time <= toDateTime(%" PRId64 ")",
                               server->database, MAX(earliest_s[i], 0), now_s))
            return false;
        int64_t end_ns = reader_left(&rows) ? (int64_t)reader_le(&rows, 8) : 0;
        *unix_ns = MAX(end_ns, 0);
        if (!clickhouse_check_rows(server, &rows, error))
            return false;
    }
    return server != NULL;
}
