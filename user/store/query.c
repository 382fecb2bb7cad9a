#include "store/query.h"

#include <string.h>

#include "base/clock.h"
#include "profile/model/length.h"
#include "profile/model/level.h"
#include "profile/views/where.h"
#include "profile/views/where_miss.h"
#include "store/loader.h"
#include "store/private.h"

enum {
    ROWS_PER_MEMORY_CHECK = 1024,
    BATCH_ROWS = 32,
    /* A stack takes about a sixth as much there as in the profile. */
    READ_AHEAD_SHARE_OF_ROOM = 8,
    LARGEST_READ_AHEAD_BYTES = 1 << 30,
};

/* Totals are kept apart by host, and by `key` if there is one. */
struct by_host {
    const char *key;
    char *const *timed_events;
    GArray *recorded_ns; /* int64_t, by window: the longest of those events */
};

struct load {
    struct database *database;
    const struct store_query *query;
    GPtrArray *conditions; /* the query's, parsed */
    struct profile *profile;
    struct loader *loader;
    size_t rows_read;
    /* Rows come grouped by labels, so one verdict is enough to remember. */
    bool has_verdict, labels_match;
    uint64_t judged_labels;
    label_set_id labels;
    struct by_host *by_host; /* may be NULL */
};

static struct load load_start(struct database *database, const struct store_query *query)
{
    struct profile *profile = profile_create();
    return (struct load){.database = database,
                         .query = query,
                         .conditions = where_parse(query->where),
                         .profile = profile,
                         .loader = loader_create(database, profile)};
}

static struct profile *load_finish(struct load *load)
{
    loader_destroy(load->loader);
    g_ptr_array_unref(load->conditions);
    return load->profile;
}

static bool wants_event(char *const *events, const char *name)
{
    for (; events && *events; events++) {
        const struct event_kind *kind = event_kind_find(*events);
        if (strcmp(*events, name) == 0 || strcmp(*events, "all") == 0 ||
            (kind && g_strv_contains(kind->parts, name)))
            return true;
    }
    return !events;
}

static void note_merged_label(struct load *load)
{
    for (guint i = 0; i < load->conditions->len; i++) {
        const struct condition *condition = load->conditions->pdata[i];
        if ((!load->labels_match || condition->is_negated) &&
            g_strcmp0(profile_label(load->profile, load->labels, condition->key), STORE_OTHER) == 0 &&
            !condition_pattern_matches(condition, STORE_OTHER))
            profile_set_fact(load->profile, STORE_FACT_MERGED_LABEL, condition->key);
    }
}

static bool row_matches(struct load *load, const struct block_row *row)
{
    if (!load->has_verdict || row->labels != load->judged_labels) {
        load->has_verdict = true;
        load->judged_labels = row->labels;
        load->labels = loader_labels(load->loader, row->labels);
        load->labels_match = where_matches(load->conditions, load->profile, load->labels);
        note_merged_label(load);
    }
    return load->labels_match;
}

static size_t memory_limit(const struct load *load)
{
    return load->query->max_memory_bytes ? load->query->max_memory_bytes : SIZE_MAX;
}

/* What is left of the limit, beside `sum` if there is one. */
static size_t room_bytes(const struct load *load, const struct block_sum *sum)
{
    size_t used = profile_memory_bytes(load->profile) + loader_memory_bytes(load->loader) +
                  (sum ? block_sum_memory_bytes(sum) : 0);
    return memory_limit(load) - MIN(used, memory_limit(load));
}

static void check_room(struct load *load, const struct block_sum *sum)
{
    if (room_bytes(load, sum) == 0 || (sum && block_sum_too_large(sum)))
        database_refuse(
            load->database,
            "the answer is too large for the page; choose a shorter range or a label, or run 'hearth query'");
}

/* NULL when none of the spans has the event, or after a failure. */
static struct block_sum *start_sum(struct load *load, const struct span *spans, size_t count,
                                   const char *event)
{
    AUTO(block_sum) sum = spans_sum(load->database, spans, count, event, room_bytes(load, NULL));
    check_room(load, sum);
    return database_ok(load->database) ? g_steal_pointer(&sum) : NULL;
}

/* The next row that has the query's labels. Takes a NULL sum. */
static bool next_row(struct load *load, struct block_sum *sum, struct block_row *row)
{
    while (sum && database_ok(load->database) && block_sum_next(sum, row)) {
        if (++load->rows_read % ROWS_PER_MEMORY_CHECK == 0)
            check_room(load, sum);
        if (row_matches(load, row))
            return true;
    }
    spans_check_sum(load->database, sum);
    check_room(load, sum);
    return false;
}

/* Rows are in the order of their labels first, so each label set would make its own way through the table of
 * stacks. It is much quicker to find out which are needed, and read them in one pass. */
static void read_stacks_ahead(struct load *load, const GArray *spans, const char *event)
{
    AUTO(block_sum) sum = start_sum(load, (struct span *)spans->data, spans->len, event);
    size_t max_bytes = MIN(room_bytes(load, sum) / READ_AHEAD_SHARE_OF_ROOM, LARGEST_READ_AHEAD_BYTES);
    struct id_map stacks = {0};
    for (struct block_row row; stacks.memory_bytes < max_bytes && next_row(load, sum, &row);)
        id_map_mark(&stacks, row.stack);
    loader_read_ahead(load->loader, &stacks, max_bytes);
    id_map_clear(&stacks);
}

static void load_event(struct load *load, const GArray *spans, const char *name)
{
    read_stacks_ahead(load, spans, name);
    AUTO(block_sum) sum = start_sum(load, (struct span *)spans->data, spans->len, name);
    if (!sum)
        return;
    event_id event = profile_add_event(load->profile, block_sum_event(sum));
    bool is_level = event_has_trait(name, EVENT_IS_LEVEL);
    int64_t recorded_ns = is_level ? spans_recorded_ns(load->database, spans, name) : 0;
    struct block_row rows[BATCH_ROWS];
    label_set_id labels[BATCH_ROWS];
    for (size_t count = BATCH_ROWS; count == BATCH_ROWS;) {
        for (count = 0; count < BATCH_ROWS && next_row(load, sum, &rows[count]); count++)
            labels[count] = load->labels;
        for (size_t i = 0; i < count; i++)
            loader_prefetch(load->loader, rows[i].stack);
        for (size_t i = 0; i < count; i++) {
            struct sample sample = {event, loader_stack(load->loader, rows[i].stack), labels[i], 0, {0}};
            memcpy(sample.values, rows[i].values, sizeof(sample.values));
            if (is_level)
                level_from_stored(sample.values, recorded_ns);
            profile_append_sample(load->profile, &sample);
        }
    }
    check_room(load, sum);
}

static void load_facts(struct load *load, const struct span *span)
{
    size_t count;
    const struct label *facts =
        profile_labels(load->profile, loader_labels(load->loader, (uint64_t)span->facts), &count);
    for (size_t i = 0; i < count; i++)
        profile_set_fact(load->profile, profile_string(load->profile, facts[i].key),
                         profile_string(load->profile, facts[i].value));
}

static void state_lengths(struct load *load, const GArray *spans, const GPtrArray *events,
                          char *const *wanted)
{
    g_autofree int64_t *recorded_ns = g_new(int64_t, events->len);
    int64_t longest_ns = 0;
    for (guint i = 0; i < events->len; i++) {
        recorded_ns[i] = spans_recorded_ns(load->database, spans, events->pdata[i]);
        longest_ns = MAX(longest_ns, recorded_ns[i]);
    }
    for (guint i = 0; i < events->len; i++) {
        if (recorded_ns[i] > 0 && recorded_ns[i] < longest_ns && wants_event(wanted, events->pdata[i]))
            length_state(load->profile, events->pdata[i], recorded_ns[i]);
    }
    if (events->len && spans_extent(spans).duration_ns - longest_ns > NS_PER_S)
        length_state(load->profile, NULL, longest_ns);
}

/* So that a range with no windows can be written out like any other. */
static void describe_wanted_events(struct load *load)
{
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    char *const usual[] = {"cpu", NULL};
    char *const *wanted = load->query->events;
    if (!wanted || g_strv_contains((const char *const *)wanted, "all"))
        wanted = usual;
    for (size_t i = 0; i < count; i++) {
        if (!kinds[i].parts[0] && wants_event(wanted, kinds[i].event.name))
            profile_add_event(load->profile, &kinds[i].event);
    }
}

/* Labels that leave cpu without samples do not make another event the default. */
static bool load_cpu_if_default(struct load *load, const GArray *spans, GPtrArray *events)
{
    if (!g_ptr_array_find_with_equal_func(events, "cpu", g_str_equal, NULL))
        return false;
    load_event(load, spans, "cpu");
    size_t count;
    profile_samples(load->profile, &count);
    return count || load->query->where;
}

struct profile *store_load(struct database *database, const GArray *spans, const struct store_query *query)
{
    struct load load = load_start(database, query);
    if (spans->len == 0) {
        describe_wanted_events(&load);
        return load_finish(&load);
    }
    profile_add_window(load.profile, spans_extent(spans));
    load_facts(&load, &g_array_index(spans, struct span, spans->len - 1));
    g_autoptr(GPtrArray) events = spans_events(database, spans);
    bool only_cpu = query->default_event_only && load_cpu_if_default(&load, spans, events);
    state_lengths(&load, spans, events, only_cpu ? (char *const[]){"cpu", NULL} : query->events);
    bool any_wanted = false;
    for (guint i = 0; i < events->len; i++)
        any_wanted |= wants_event(query->events, events->pdata[i]);
    for (guint i = 0; i < events->len; i++) {
        if (!any_wanted || only_cpu) {
            struct event described = event_describe(events->pdata[i]);
            profile_add_event(load.profile, &described);
        } else if (wants_event(query->events, events->pdata[i])) {
            load_event(&load, spans, events->pdata[i]);
        }
    }
    return load_finish(&load);
}

struct profile *store_load_span(struct database *database, const struct span *span)
{
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(*span));
    g_array_append_vals(spans, span, 1);
    return store_load(database, spans, &(struct store_query){0});
}

static struct database *begin_reading(const char *directory, GError **error)
{
    g_autofree char *path = g_build_filename(directory, DATABASE_FILE, NULL);
    if (access(path, R_OK) != 0) {
        if (errno == EACCES)
            error_set(error, HEARTH_ERROR_FAILED, "only its owner may read the store in %s; try sudo",
                      directory);
        else
            error_set_errno(error, "there is no store in %s", directory);
        return NULL;
    }
    struct database *database = database_open(directory, DATABASE_READ, error);
    if (database)
        database_begin(database, DATABASE_READ);
    return database;
}

struct profile *store_query(const char *directory, const struct store_query *query, GError **error)
{
    AUTO(database) database = begin_reading(directory, error);
    if (!database)
        return NULL;
    g_autoptr(GArray) spans = spans_between(database, query->from_unix_ns, query->to_unix_ns, INT64_MAX);
    AUTO(profile) profile = store_load(database, spans, query);
    return database_end(database, error) ? g_steal_pointer(&profile) : NULL;
}

static void add_matching_rows(struct load *load, const struct span *span, const char *event, int64_t *totals)
{
    AUTO(block_sum) sum = start_sum(load, span, 1, event);
    for (struct block_row row; next_row(load, sum, &row);) {
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            totals[measure] = add_saturating(totals[measure], row.values[measure]);
    }
}

static label_set_id host_and_key(struct load *load)
{
    const char *const keys[] = {LABEL_HOST, load->by_host->key, NULL};
    label_set_id set = 0;
    for (const char *const *key = keys; *key; key++) {
        g_autofree char *value = g_strdup(profile_label(load->profile, load->labels, *key));
        set = value ? profile_with_label(load->profile, set, *key, value) : set;
    }
    return set;
}

/* `total` gives the event and the window. */
static void add_rows_by_host(struct load *load, const struct span *span, struct sample total,
                             int64_t recorded_ns)
{
    const char *event = profile_event(load->profile, total.event)->name;
    AUTO(block_sum) sum = start_sum(load, span, 1, event);
    struct block_row row;
    for (bool has_row = next_row(load, sum, &row); has_row;) {
        struct sample sample = total;
        sample.labels = host_and_key(load);
        for (uint64_t labels = row.labels; has_row && row.labels == labels;
             has_row = next_row(load, sum, &row)) {
            for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
                sample.values[measure] = add_saturating(sample.values[measure], row.values[measure]);
        }
        if (event_has_trait(event, EVENT_IS_LEVEL))
            level_from_stored(sample.values, recorded_ns);
        profile_add_sample(load->profile, &sample);
    }
}

static void note_weighted(struct load *load, int64_t block_id, struct event *event)
{
    if (event->weighted)
        return;
    sqlite3_stmt *row = database_query(load->database, "SELECT data FROM blocks WHERE rowid = ?", block_id);
    if (!database_step(load->database, row))
        return;
    const void *block = sqlite3_column_blob(row, 0);
    event->weighted = block_is_weighted(block, (size_t)sqlite3_column_bytes(row, 0));
}

static void load_totals(struct load *load, const struct span *span)
{
    struct window time = {span->start_unix_ns, span->end_unix_ns - span->start_unix_ns};
    window_id window = profile_add_window(load->profile, time);
    int64_t timed_ns = 0;
    sqlite3_stmt *block = database_query(
        load->database,
        "SELECT total_count, total_time, total_bytes, event, rowid, recorded_ns FROM blocks WHERE span = ?",
        span->id);
    while (database_step(load->database, block)) {
        struct event event = event_describe(database_text(block, MEASURE_KINDS));
        if (!wants_event(load->query->events, event.name))
            continue;
        struct sample sample = {.event = profile_add_event(load->profile, &event), .window = window};
        int64_t recorded_ns = sqlite3_column_int64(block, MEASURE_KINDS + 2);
        note_weighted(load, sqlite3_column_int64(block, MEASURE_KINDS + 1),
                      profile_edit_event(load->profile, sample.event));
        if (load->by_host) {
            add_rows_by_host(load, span, sample, recorded_ns);
            if (wants_event(load->by_host->timed_events, event.name))
                timed_ns = MAX(timed_ns, recorded_ns);
            continue;
        }
        if (load->query->where && load->query->where->len > 0) {
            add_matching_rows(load, span, event.name, sample.values);
        } else {
            for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
                sample.values[measure] = sqlite3_column_int64(block, (int)measure);
        }
        if (event_has_trait(event.name, EVENT_IS_LEVEL))
            level_from_stored(sample.values, recorded_ns);
        if (recorded_ns > 0 && time.duration_ns - recorded_ns > NS_PER_S) {
            g_autofree char *seconds = g_strdup_printf("%.3f", (double)recorded_ns / NS_PER_S);
            sample.labels = profile_with_label(load->profile, 0, RECORDED_SECONDS, seconds);
        }
        profile_add_sample(load->profile, &sample);
    }
    if (load->by_host) {
        g_array_set_size(load->by_host->recorded_ns, profile_window_count(load->profile));
        int64_t *sum_ns = &g_array_index(load->by_host->recorded_ns, int64_t, window);
        *sum_ns = add_saturating(*sum_ns, timed_ns);
    }
}

static struct profile *query_totals(const char *directory, const struct store_query *query, int resolution,
                                    struct by_host *by_host, GError **error)
{
    AUTO(database) database = begin_reading(directory, error);
    if (!database)
        return NULL;
    g_autoptr(GArray) coarse = spans_between(database, query->from_unix_ns, query->to_unix_ns, INT64_MAX);
    int64_t longest_ns = coarse->len ? spans_extent(coarse).duration_ns / resolution : 0;
    g_autoptr(GArray) spans = spans_between(database, query->from_unix_ns, query->to_unix_ns, longest_ns);
    struct load load = load_start(database, query);
    load.by_host = by_host;
    if (by_host && spans->len) {
        profile_add_window(load.profile, spans_extent(spans));
        g_autoptr(GPtrArray) events = spans_events(database, coarse);
        state_lengths(&load, coarse, events, by_host->timed_events);
    }
    for (guint i = 0; i < spans->len; i++)
        load_totals(&load, &g_array_index(spans, struct span, i));
    AUTO(profile) profile = load_finish(&load);
    return database_end(database, error) ? g_steal_pointer(&profile) : NULL;
}

struct profile *store_query_timeline(const char *directory, const struct store_query *query, int resolution,
                                     GError **error)
{
    return query_totals(directory, query, resolution, NULL, error);
}

struct host_totals *store_query_by_host(const char *directory, const struct store_query *query,
                                        int resolution, const char *event, const char *key, GError **error)
{
    g_autoptr(GArray) recorded_ns = g_array_new(FALSE, TRUE, sizeof(int64_t));
    struct by_host by_host = {key, (char *const[]){(char *)event, NULL}, recorded_ns};
    struct profile *totals = query_totals(directory, query, resolution, &by_host, error);
    return totals ? host_totals_of_windows(totals, g_steal_pointer(&recorded_ns)) : NULL;
}

/* One block at a time, so that a range that is too large for a query still has labels to narrow it by. Half
 * of the memory is kept for that block. */
static void load_labels(struct load *load, const struct span *span, const char *event)
{
    size_t kept_bytes = memory_limit(load) / 2;
    AUTO(block_sum) sum = start_sum(load, span, 1, event);
    uint64_t last_labels = 0;
    for (struct block_row row; sum && block_sum_next(sum, &row); last_labels = row.labels) {
        if (row.labels != last_labels && room_bytes(load, NULL) > kept_bytes)
            loader_labels(load->loader, row.labels);
    }
    spans_check_sum(load->database, sum);
}

struct profile *store_query_labels(const char *directory, const struct store_query *query, GError **error)
{
    AUTO(database) database = begin_reading(directory, error);
    if (!database)
        return NULL;
    g_autoptr(GArray) spans = spans_between(database, query->from_unix_ns, query->to_unix_ns, INT64_MAX);
    g_autoptr(GPtrArray) events = spans_events(database, spans);
    struct load load = load_start(database, query);
    for (guint i = 0; i < events->len; i++) {
        for (guint j = 0; j < spans->len; j++)
            load_labels(&load, &g_array_index(spans, struct span, j), events->pdata[i]);
    }
    AUTO(profile) profile = load_finish(&load);
    return database_end(database, error) ? g_steal_pointer(&profile) : NULL;
}

char *store_explain_miss(const char *directory, const struct store_query *query)
{
    AUTO(profile) labels = query->where ? store_query_labels(directory, query, NULL) : NULL;
    return labels ? where_explain_miss_in(query->where, labels) : NULL;
}

bool store_query_extent(const char *directory, struct window *extent, GError **error)
{
    AUTO(database) database = begin_reading(directory, error);
    if (!database)
        return false;
    g_autoptr(GArray) spans = spans_after(database, 0);
    *extent = spans->len ? spans_extent(spans) : (struct window){0};
    return database_end(database, error);
}
