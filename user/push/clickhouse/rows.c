#include "push/clickhouse/rows.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/clock.h"
#include "profile/views/naming.h"
#include "push/clickhouse/clickhouse.h"

/* All but its flags. */
static void put_frame_content(GString *row, const struct profile *profile, frame_id id)
{
    const struct frame *frame = profile_frame(profile, id);
    const string_id texts[] = {frame->name, frame->signature, frame->file, frame->module, frame->build_id};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        row_put_string(row, profile_string(profile, texts[i]));
    row_put_integer(row, frame->address, 8);
    row_put_integer(row, frame->line, 4);
    row_put_integer(row, frame->kind, 1);
}

static void put_stack_content(GString *row, const struct fleet_ids *ids, stack_id id)
{
    size_t depth;
    const frame_id *frames = profile_stack(ids->profile, id, &depth);
    row_put_length(row, depth);
    for (size_t i = 0; i < depth; i++)
        row_put_integer(row, ids->frames[frames[i]], 8);
}

struct fleet_ids *fleet_ids_create(const struct profile *profile)
{
    struct fleet_ids *ids = g_new(struct fleet_ids, 1);
    *ids = (struct fleet_ids){.profile = profile,
                              .frames = g_new(uint64_t, profile_frame_count(profile)),
                              .stacks = g_new(uint64_t, profile_stack_count(profile))};
    g_autoptr(GString) content = g_string_new(NULL);
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        put_frame_content(g_string_truncate(content, 0), profile, id);
        /* The runtime is no part of the ID, which stays the same from an agent that stores none. */
        row_put_integer(content, profile_frame(profile, id)->flags, 1);
        ids->frames[id] = XXH3_64bits(content->str, content->len);
    }
    for (stack_id id = 0; id < profile_stack_count(profile); id++) {
        put_stack_content(g_string_truncate(content, 0), ids, id);
        ids->stacks[id] = XXH3_64bits(content->str, content->len);
    }
    return ids;
}

void fleet_ids_destroy(struct fleet_ids *ids)
{
    if (!ids)
        return;
    g_free(ids->frames);
    g_free(ids->stacks);
    g_free(ids);
}

int64_t window_time_s(struct window window)
{
    return CLAMP(add_saturating(window.start_unix_ns, window.duration_ns / 2) / NS_PER_S, 0, UINT32_MAX);
}

void rows_put_frame(GString *rows, const struct fleet_ids *ids, frame_id id)
{
    row_put_integer(rows, ids->frames[id], 8);
    put_frame_content(rows, ids->profile, id);
    row_put_integer(rows, frame_stored_bits(profile_frame(ids->profile, id)), 1);
}

void rows_put_stack(GString *rows, const struct fleet_ids *ids, stack_id id)
{
    row_put_integer(rows, ids->stacks[id], 8);
    put_stack_content(rows, ids, id);
    size_t depth;
    const frame_id *frames = profile_stack(ids->profile, id, &depth);
    g_autoptr(GString) folded = g_string_new(NULL), name = g_string_new(NULL);
    for (size_t i = 0; i < depth; i++) {
        name_frame(name, ids->profile, frames[i], &(struct naming){0});
        g_string_append(folded, i ? ";" : "");
        g_string_append(folded, g_strdelimit(name->str, ";", ':'));
    }
    row_put_string(rows, folded->str);
}

struct entry {
    const struct sample *sample;
    uint64_t stack;
};

static int compare_rows(const struct sample *a, const struct sample *b)
{
    if (a->event != b->event)
        return a->event < b->event ? -1 : 1;
    if (a->window != b->window)
        return a->window < b->window ? -1 : 1;
    return (a->labels > b->labels) - (a->labels < b->labels);
}

/* Stacks go in the order of their IDs, so that one window repeats runs of the last and compresses. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_rows(a->sample, b->sample);
    return order ? order : (a->stack > b->stack) - (a->stack < b->stack);
}

static void put_label(GString *row, const struct profile *profile, label_set_id set, const char *key)
{
    const char *value = profile_label(profile, set, key);
    row_put_string(row, value ? value : "");
}

static void put_labels(GString *row, const struct profile *profile, label_set_id set)
{
    size_t count;
    const struct label *labels = profile_labels(profile, set, &count);
    row_put_length(row, count);
    for (size_t i = 0; i < count; i++)
        row_put_string(row, profile_string(profile, labels[i].key));
    row_put_length(row, count);
    for (size_t i = 0; i < count; i++)
        row_put_string(row, profile_string(profile, labels[i].value));
}

static void put_samples(GString *row, const struct entry *entries, size_t count)
{
    int64_t totals[MEASURE_KINDS] = {0};
    row_put_length(row, count);
    for (size_t i = 0; i < count; i++)
        row_put_integer(row, entries[i].stack, 8);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        row_put_length(row, count);
        for (size_t i = 0; i < count; i++) {
            row_put_integer(row, (uint64_t)entries[i].sample->values[measure], 8);
            totals[measure] = add_saturating(totals[measure], entries[i].sample->values[measure]);
        }
    }
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
        row_put_integer(row, (uint64_t)totals[measure], 8);
}

static void put_description(GString *row, const struct event *event, bool with_losses)
{
    row_put_integer(row, event->measures, 1);
    row_put_integer(row, event->default_measure, 1);
    row_put_string(row, event->count_unit);
    row_put_integer(row, event->count_decimals, 1);
    row_put_integer(row, (uint64_t)event->period, 8);
    row_put_integer(row, event->weighted, 1);
    size_t causes = with_losses ? LOSS_CAUSES : 0;
    while (causes && !event->lost[causes - 1])
        causes--;
    row_put_length(row, causes);
    for (size_t cause = 0; cause < causes; cause++)
        row_put_integer(row, (uint64_t)event->lost[cause], 8);
}

static void put_window_row(GString *rows, const struct profile *profile, const struct entry *entries,
                           size_t count, bool with_losses)
{
    const struct sample *first = entries[0].sample;
    const struct event *event = profile_event(profile, first->event);
    struct window window = profile_window(profile, first->window);
    row_put_string(rows, event->name);
    row_put_integer(rows, (uint64_t)window_time_s(window), 4);
    put_label(rows, profile, first->labels, "service");
    put_label(rows, profile, first->labels, "host");

    g_autoptr(GString) content = g_string_new(NULL);
    row_put_integer(content, (uint64_t)window.start_unix_ns, 8);
    row_put_integer(content, (uint64_t)window.duration_ns, 8);
    put_label(content, profile, first->labels, LABEL_PROCESS);
    size_t labels_start = content->len;
    put_labels(content, profile, first->labels);
    row_put_integer(rows, XXH3_64bits(content->str + labels_start, content->len - labels_start), 8);
    put_samples(content, entries, count);
    /* Keeps apart two windows that only share their time, as after a step of the clock. */
    row_put_integer(rows, XXH3_64bits(content->str, content->len), 8);
    g_string_append_len(rows, content->str, (gssize)content->len);
    put_description(rows, event, with_losses);
}

void rows_put_windows(GString *rows, const struct fleet_ids *ids)
{
    size_t count;
    const struct sample *samples = profile_samples(ids->profile, &count);
    g_autofree struct entry *entries = g_new(struct entry, count + 1);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){&samples[i], ids->stacks[samples[i].stack]};
    qsort(entries, count, sizeof(*entries), compare_entries);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_rows(entries[start].sample, entries[end].sample) == 0)
            end++;
        bool is_first_of_event = !start || entries[start - 1].sample->event != entries[start].sample->event;
        put_window_row(rows, ids->profile, entries + start, end - start, is_first_of_event);
    }
}
