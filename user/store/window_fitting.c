/* Turns a window into blocks, and holds it to its share of --max-size. What does not fit keeps its values,
 * under the stack STORE_OTHER. */
#include "store/private.h"

#include <string.h>

#include "profile/model/level.h"

enum {
    /* One such share is for new entries of the dictionary, and one for rows. */
    WINDOWS_SHARE_OF_LIMIT = 32,
    /* A large one, with its part of the rows of STORE_OTHER. */
    ROW_BYTES = 20,
    OTHERS_SHARE_OF_ROWS = 4,
    /* A window's new entries take less than this many times its own memory. */
    LARGEST_GROWTH = 4,
};

struct fitting {
    struct dictionary *dictionary;
    const struct profile *window;
    struct fitted_labels labels;
    bool is_tight;   /* so that it matters which rows come first */
    guint most_rows; /* of one event, with a stack of their own */
    struct store_merges merges;
};

/* Sorts the rows, and adds up those that are alike. */
static void merge_rows(GArray *array)
{
    g_array_sort(array, block_row_compare);
    struct block_row *rows = (struct block_row *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++) {
        if (kept == 0 || block_row_compare(&rows[kept - 1], &rows[i]) != 0) {
            rows[kept++] = rows[i];
            continue;
        }
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            rows[kept - 1].values[measure] =
                add_saturating(rows[kept - 1].values[measure], rows[i].values[measure]);
    }
    g_array_set_size(array, kept);
}

static int heaviest_first(const void *a, const void *b, void *event)
{
    enum measure measure = ((const struct event *)event)->default_measure;
    int64_t left = ((const struct block_row *)a)->values[measure],
            right = ((const struct block_row *)b)->values[measure];
    return (left < right) - (left > right);
}

/* Their stacks are still the window's own numbers. */
static GArray *collect_rows(struct fitting *fitting, event_id event)
{
    size_t count;
    const struct sample *samples = profile_samples(fitting->window, &count);
    bool is_level = event_has_trait(profile_event(fitting->window, event)->name, EVENT_IS_LEVEL);
    int64_t duration_ns = profile_time_range(fitting->window).duration_ns;
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct block_row));
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event != event)
            continue;
        struct block_row row = {.labels = fitting->labels.ids[samples[i].labels], .stack = samples[i].stack};
        memcpy(row.values, samples[i].values, sizeof(row.values));
        if (is_level)
            level_to_stored(row.values, duration_ns);
        g_array_append_val(rows, row);
        fitting->merges.labels += fitting->labels.is_merged[samples[i].labels];
    }
    if (fitting->is_tight) {
        merge_rows(rows);
        g_array_sort_with_data(rows, heaviest_first, (void *)profile_event(fitting->window, event));
    }
    return rows;
}

/* An equal share for each event, in which those with fewer rows leave the rest to the others. */
static guint share_out_rows(const GPtrArray *events_rows, int64_t room_bytes)
{
    guint room = (guint)MIN(room_bytes / ROW_BYTES, G_MAXINT), share = 0;
    for (guint round = 0; round < events_rows->len; round++) {
        guint left = room, wanting = 0;
        for (guint i = 0; i < events_rows->len; i++) {
            guint count = ((GArray *)events_rows->pdata[i])->len;
            left -= count <= share ? count : 0;
            wanting += count > share;
        }
        if (wanting)
            share = left / wanting;
    }
    return share;
}

/* Of the rows without a stack, only the heaviest keep their labels. */
static void merge_labels_of_others(struct fitting *fitting, event_id event, GArray *rows,
                                   uint64_t other_stack)
{
    g_array_sort_with_data(rows, heaviest_first, (void *)profile_event(fitting->window, event));
    for (guint i = 0, others = 0; i < rows->len; i++) {
        struct block_row *row = &g_array_index(rows, struct block_row, i);
        if (row->stack == other_stack && ++others > fitting->most_rows / OTHERS_SHARE_OF_ROWS) {
            row->labels = fitted_labels_add_coarsest(&fitting->labels, fitting->dictionary);
            fitting->merges.labels++;
        }
    }
    merge_rows(rows);
}

static void add_stacks(struct fitting *fitting, event_id event, GArray *rows, int64_t *room_bytes)
{
    uint64_t other_stack = 0;
    for (guint i = 0; i < rows->len; i++) {
        struct block_row *row = &g_array_index(rows, struct block_row, i);
        row->stack = i < fitting->most_rows
                         ? dictionary_add_stack(fitting->dictionary, (stack_id)row->stack, room_bytes)
                         : DICTIONARY_NO_ROOM;
        if (row->stack == DICTIONARY_NO_ROOM) {
            row->stack = other_stack = dictionary_add_other_stack(fitting->dictionary);
            fitting->merges.stacks++;
        }
    }
    merge_rows(rows);
    if (other_stack)
        merge_labels_of_others(fitting, event, rows, other_stack);
}

static struct block_writer write_block(const struct event *event, const GArray *rows)
{
    struct block_writer writer = block_writer_start(event);
    for (guint i = 0; i < rows->len; i++)
        block_writer_add(&writer, &g_array_index(rows, struct block_row, i));
    return writer;
}

struct block_writer *window_fit(struct store *store, const struct profile *window,
                                struct store_merges *merges)
{
    int64_t share_bytes =
        store->limits.max_bytes ? store->limits.max_bytes / WINDOWS_SHARE_OF_LIMIT : INT64_MAX;
    int64_t room_bytes = share_bytes;
    struct fitting fitting = {
        .dictionary = store->dictionary,
        .window = window,
        .labels = labels_fit(store->dictionary, window, &store->limits, &store->label_ration, &room_bytes),
        .is_tight = (int64_t)profile_memory_bytes(window) > share_bytes / LARGEST_GROWTH,
    };
    event_id events = profile_event_count(window), events_with_rows = 0;
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (event_id event = 0; event < events; event++) {
        g_ptr_array_add(rows, collect_rows(&fitting, event));
        events_with_rows += ((GArray *)rows->pdata[event])->len > 0;
    }
    fitting.most_rows = share_out_rows(rows, share_bytes);
    struct block_writer *blocks = g_new(struct block_writer, events);
    for (event_id event = 0; event < events; event++) {
        /* Each leaves half of the room to those after it. */
        events_with_rows -= ((GArray *)rows->pdata[event])->len > 0;
        int64_t kept_bytes = events_with_rows ? room_bytes / 2 : 0;
        room_bytes -= kept_bytes;
        add_stacks(&fitting, event, rows->pdata[event], &room_bytes);
        room_bytes += kept_bytes;
        blocks[event] = write_block(profile_event(window, event), rows->pdata[event]);
    }
    fitted_labels_clear(&fitting.labels);
    *merges = fitting.merges;
    return blocks;
}
