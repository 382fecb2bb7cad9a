#include "store/query.h"

#include <math.h>
#include <string.h>

#include "profile/filter.h"
#include "store/loader.h"
#include "store/private.h"

enum {
    ROWS_PER_MEMORY_CHECK = 1024
};

struct load {
    struct database *database;
    const struct store_query *query;
    struct profile *profile;
    struct loader *loader;
    /* Rows come grouped by labels, so one verdict is enough to remember. */
    bool has_verdict, labels_match;
    uint64_t judged_labels;
    label_set_id labels;
};

static struct load load_start(struct database *database, const struct store_query *query)
{
    struct profile *profile = profile_create();
    return (struct load){
        .database = database, .query = query, .profile = profile, .loader = loader_create(database, profile)};
}

static struct profile *load_finish(struct load *load)
{
    loader_destroy(load->loader);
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

static bool row_matches(struct load *load, const struct block_row *row)
{
    if (!load->has_verdict || row->labels != load->judged_labels) {
        load->has_verdict = true;
        load->judged_labels = row->labels;
        load->labels = loader_labels(load->loader, row->labels);
        load->labels_match = filter_labels_match(load->query->where, load->profile, load->labels);
    }
    return load->labels_match;
}

static bool is_too_large(const struct load *load)
{
    size_t limit = load->query->max_memory_bytes;
    return limit && profile_memory_bytes(load->profile) > limit;
}

static void load_samples(struct load *load, struct block_sum *sum, event_id event)
{
    struct block_row row;
    for (size_t rows = 1; database_ok(load->database) && block_sum_next(sum, &row); rows++) {
        if (rows % ROWS_PER_MEMORY_CHECK == 0 && is_too_large(load))
            return;
        if (!row_matches(load, &row))
            continue;
        struct sample sample = {event, loader_stack(load->loader, row.stack), load->labels, 0, {0}};
        memcpy(sample.values, row.values, sizeof(sample.values));
        profile_add_sample(load->profile, &sample);
    }
    spans_check_sum(load->database, sum);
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

static void note_partly_recorded(struct load *load, const GArray *spans, const GPtrArray *events)
{
    g_autofree int64_t *recorded_ns = g_new(int64_t, events->len);
    int64_t longest_ns = 1;
    for (guint i = 0; i < events->len; i++) {
        recorded_ns[i] = spans_recorded_ns(load->database, spans, events->pdata[i]);
        longest_ns = MAX(longest_ns, recorded_ns[i]);
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < events->len; i++) {
        if (recorded_ns[i] > 0 && recorded_ns[i] < longest_ns &&
            wants_event(load->query->events, events->pdata[i]))
            g_string_append_printf(text, "%s%s %.0f%%", text->len ? ", " : "", (char *)events->pdata[i],
                                   floor(100 * (double)recorded_ns[i] / (double)longest_ns));
    }
    if (text->len)
        profile_set_fact(load->profile, STORE_FACT_PARTLY_RECORDED, text->str);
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
    note_partly_recorded(&load, spans, events);
    bool any_wanted = false;
    for (guint i = 0; i < events->len; i++)
        any_wanted |= wants_event(query->events, events->pdata[i]);
    for (guint i = 0; i < events->len && !is_too_large(&load); i++) {
        if (!any_wanted) {
            struct event described = event_describe(events->pdata[i]);
            profile_add_event(load.profile, &described);
        } else if (wants_event(query->events, events->pdata[i])) {
            AUTO(block_sum)
            sum = spans_sum(database, (struct span *)spans->data, spans->len, events->pdata[i]);
            if (sum)
                load_samples(&load, sum, profile_add_event(load.profile, block_sum_event(sum)));
        }
    }
    return load_finish(&load);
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
    if (!database_end(database, error))
        return NULL;
    if (query->max_memory_bytes && profile_memory_bytes(profile) > query->max_memory_bytes) {
        error_set(error, HEARTH_ERROR_USAGE,
                  "the answer is too large for the agent to hold; choose a shorter range or a label, or run "
                  "'hearth query' on the host");
        return NULL;
    }
    return g_steal_pointer(&profile);
}

static void add_matching_rows(struct load *load, const struct span *span, const char *event, int64_t *totals)
{
    AUTO(block_sum) sum = spans_sum(load->database, span, 1, event);
    for (struct block_row row; sum && block_sum_next(sum, &row);) {
        if (!row_matches(load, &row))
            continue;
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            totals[measure] = add_saturating(totals[measure], row.values[measure]);
    }
    spans_check_sum(load->database, sum);
}

static void load_totals(struct load *load, const struct span *span)
{
    struct window time = {span->start_unix_ns, span->end_unix_ns - span->start_unix_ns};
    window_id window = profile_add_window(load->profile, time);
    sqlite3_stmt *block = database_query(
        load->database, "SELECT total_count, total_time, total_bytes, event FROM blocks WHERE span = ?",
        span->id);
    while (database_step(load->database, block)) {
        struct event event = event_describe(database_text(block, MEASURE_KINDS));
        if (!wants_event(load->query->events, event.name))
            continue;
        struct sample sample = {.event = profile_add_event(load->profile, &event), .window = window};
        if (load->query->where && load->query->where->len > 0) {
            add_matching_rows(load, span, event.name, sample.values);
        } else {
            for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
                sample.values[measure] = sqlite3_column_int64(block, (int)measure);
        }
        profile_add_sample(load->profile, &sample);
    }
}

struct profile *store_query_timeline(const char *directory, const struct store_query *query, int resolution,
                                     GError **error)
{
    AUTO(database) database = begin_reading(directory, error);
    if (!database)
        return NULL;
    g_autoptr(GArray) coarse = spans_between(database, query->from_unix_ns, query->to_unix_ns, INT64_MAX);
    int64_t longest_ns = coarse->len ? spans_extent(coarse).duration_ns / resolution : 0;
    g_autoptr(GArray) spans = spans_between(database, query->from_unix_ns, query->to_unix_ns, longest_ns);
    struct load load = load_start(database, query);
    for (guint i = 0; i < spans->len; i++)
        load_totals(&load, &g_array_index(spans, struct span, i));
    AUTO(profile) profile = load_finish(&load);
    return database_end(database, error) ? g_steal_pointer(&profile) : NULL;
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
        AUTO(block_sum) sum = spans_sum(database, (struct span *)spans->data, spans->len, events->pdata[i]);
        for (struct block_row row; sum && !is_too_large(&load) && block_sum_next(sum, &row);)
            loader_labels(load.loader, row.labels);
        spans_check_sum(database, sum);
    }
    AUTO(profile) profile = load_finish(&load);
    return database_end(database, error) ? g_steal_pointer(&profile) : NULL;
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
