#include "profile/views/call_table.h"

#include <string.h>

#include "base/interner.h"

struct table {
    const struct profile *profile;
    struct interner *methods; /* name and signature, numbered like `rows` */
    GPtrArray *rows;
    struct interner *edges; /* caller and callee, numbered like `edge_places` */
    GArray *edge_places;    /* the callee's index among its caller's */
};

static void destroy_row(void *data)
{
    struct method_row *row = data;
    g_array_unref(row->buckets);
    g_array_unref(row->callees);
    g_free(row);
}

static struct method_row *row_of(struct table *table, frame_id id)
{
    const struct frame *frame = profile_frame(table->profile, id);
    const string_id key[] = {frame->name, frame->signature};
    uint32_t number = interner_add(table->methods, key, sizeof(key));
    if (number == table->rows->len) {
        struct method_row row = {
            .name = profile_string(table->profile, frame->name),
            .signature = profile_string(table->profile, frame->signature),
            .buckets = g_array_new(FALSE, FALSE, sizeof(struct call_bucket)),
            .callees = g_array_new(FALSE, FALSE, sizeof(struct callee_row)),
        };
        g_ptr_array_add(table->rows, g_memdup2(&row, sizeof(row)));
    }
    return table->rows->pdata[number];
}

static void accumulate(int64_t *sum, int64_t value)
{
    *sum = add_saturating(*sum, value);
}

/* Adds to the edge from the last frame but one to the last. Where the path holds that edge further out too,
 * the time is part of the outer call's. */
static void add_to_edge(struct table *table, const frame_id *frames, size_t depth, int64_t count,
                        int64_t time_ns)
{
    if (depth < 2)
        return;
    struct method_row *ends[] = {row_of(table, frames[depth - 2]), row_of(table, frames[depth - 1])};
    uint32_t number = interner_add(table->edges, ends, sizeof(ends));
    if (number == table->edge_places->len) {
        g_array_append_val(table->edge_places, ends[0]->callees->len);
        g_array_append_vals(ends[0]->callees, &(struct callee_row){.method = ends[1]}, 1);
    }
    struct callee_row *callee =
        &g_array_index(ends[0]->callees, struct callee_row, g_array_index(table->edge_places, guint, number));
    accumulate(&callee->count, count);
    for (size_t i = 1; i + 1 < depth; i++) {
        if (frames[i - 1] == frames[depth - 2] && frames[i] == frames[depth - 1])
            return;
    }
    accumulate(&callee->total_ns, time_ns);
}

static void add_figure(struct table *table, const struct sample *sample, const frame_id *frames, size_t depth)
{
    struct method_row *row = row_of(table, frames[depth - 1]);
    const char *figure = profile_label(table->profile, sample->labels, LABEL_FIGURE);
    const char *duration = profile_label(table->profile, sample->labels, LABEL_DURATION);
    int64_t count = MAX(sample->values[MEASURE_COUNT], 0), time_ns = MAX(sample->values[MEASURE_TIME], 0);
    int64_t duration_ns = duration ? g_ascii_strtoll(duration, NULL, 10) : 0;
    if (g_strcmp0(figure, FIGURE_TOTAL) == 0) {
        accumulate(&row->durations_ns, time_ns);
        accumulate(&row->total_ns, time_ns);
        add_to_edge(table, frames, depth, count, time_ns);
    } else if (g_strcmp0(figure, FIGURE_NESTED) == 0) {
        accumulate(&row->total_ns, -time_ns);
    } else if (g_strcmp0(figure, FIGURE_UNCLAIMED) == 0) {
        add_to_edge(table, frames, depth, -count, -time_ns);
    } else if (g_strcmp0(figure, FIGURE_MAX) == 0) {
        row->max_ns = MAX(row->max_ns, duration_ns);
    } else if (g_strcmp0(figure, FIGURE_BUCKET) == 0) {
        g_array_append_vals(row->buckets, &(struct call_bucket){duration_ns, count}, 1);
    } else if (g_strcmp0(figure, FIGURE_EXCEPTIONS) == 0) {
        accumulate(&row->exceptions, count);
    } else if (g_strcmp0(figure, FIGURE_UNFINISHED) == 0) {
        accumulate(&row->unfinished, count);
    } else if (g_strcmp0(figure, FIGURE_UNSTARTED) == 0) {
        accumulate(&row->unstarted, count);
    }
}

static void add_samples(struct table *table)
{
    event_id calls, figures;
    if (!profile_find_event(table->profile, EVENT_CALLS, &calls) ||
        !profile_find_event(table->profile, EVENT_CALL_FIGURES, &figures))
        return;
    size_t count, depth;
    const struct sample *samples = profile_samples(table->profile, &count);
    for (size_t i = 0; i < count; i++) {
        const frame_id *frames = profile_stack(table->profile, samples[i].stack, &depth);
        if (depth && samples[i].event == figures) {
            add_figure(table, &samples[i], frames, depth);
        } else if (depth && samples[i].event == calls) {
            struct method_row *row = row_of(table, frames[depth - 1]);
            accumulate(&row->count, samples[i].values[MEASURE_COUNT]);
            accumulate(&row->self_ns, samples[i].values[MEASURE_TIME]);
        }
    }
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_names(const struct method_row *a, const struct method_row *b)
{
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->signature, b->signature);
}

static int compare_rows_by_name(const void *a, const void *b)
{
    return compare_names(*(struct method_row *const *)a, *(struct method_row *const *)b);
}

static int compare_rows_by_time(const void *a, const void *b)
{
    return compare_numbers((*(struct method_row *const *)b)->total_ns,
                           (*(struct method_row *const *)a)->total_ns);
}

static int compare_callees(const void *left, const void *right)
{
    const struct callee_row *a = left, *b = right;
    int order = compare_numbers(b->total_ns, a->total_ns);
    return order ? order : compare_names(a->method, b->method);
}

static int compare_buckets(const void *a, const void *b)
{
    return compare_numbers(((const struct call_bucket *)a)->duration_ns,
                           ((const struct call_bucket *)b)->duration_ns);
}

static void finish_row(struct method_row *row)
{
    for (guint i = row->callees->len; i > 0; i--) {
        if (g_array_index(row->callees, struct callee_row, i - 1).count <= 0 || row->count == 0)
            g_array_remove_index_fast(row->callees, i - 1);
    }
    g_array_sort(row->callees, compare_callees);
    g_array_sort(row->buckets, compare_buckets);
}

GPtrArray *call_table_create(const struct profile *profile)
{
    AUTO(interner) methods = interner_create();
    AUTO(interner) edges = interner_create();
    g_autoptr(GArray) edge_places = g_array_new(FALSE, FALSE, sizeof(guint));
    GPtrArray *rows = g_ptr_array_new_with_free_func(destroy_row);
    add_samples(&(struct table){profile, methods, rows, edges, edge_places});

    g_ptr_array_sort(rows, compare_rows_by_name);
    for (guint i = 0; i < rows->len; i++) {
        struct method_row *row = rows->pdata[i], *previous = i ? rows->pdata[i - 1] : NULL;
        if (previous && previous->name == row->name)
            previous->overloaded = row->overloaded = true;
        finish_row(row);
    }
    g_ptr_array_sort(rows, compare_rows_by_time);
    return rows;
}

bool method_row_percentile(const struct method_row *row, int percent, int64_t *duration_ns)
{
    int64_t all = 0, seen = 0;
    for (guint i = 0; i < row->buckets->len; i++)
        accumulate(&all, g_array_index(row->buckets, struct call_bucket, i).count);
    for (guint i = 0; all && i < row->buckets->len; i++) {
        struct call_bucket bucket = g_array_index(row->buckets, struct call_bucket, i);
        accumulate(&seen, bucket.count);
        if (multiply_saturating(seen, 100) >= multiply_saturating(all, percent)) {
            /* Where the rank is the last call's, its duration is known exactly. */
            bool is_last = multiply_saturating(all - 1, 100) < multiply_saturating(all, percent);
            *duration_ns = is_last ? row->max_ns : MIN(bucket.duration_ns, row->max_ns);
            return true;
        }
    }
    return false;
}
