#include "profile/model/slow_calls.h"

#include <inttypes.h>
#include <string.h>

const char *call_state_name(enum call_state state)
{
    static const char *const names[CALL_STATES] = {"running", "runnable", "throttled",
                                                   "blocked", "paused",   "unknown"};
    return names[state];
}

static struct sample sample_of(struct profile *profile, const struct slow_call *call, const char *figure,
                               int64_t duration_ns)
{
    struct event event = event_describe(EVENT_CALLS);
    event.name = EVENT_CALL_FIGURES;
    g_autofree char *start = g_strdup_printf("%" PRId64, call->start_unix_ns);
    label_set_id labels = profile_with_label(profile, call->labels, LABEL_CALL_START, start);
    return (struct sample){
        .event = profile_add_event(profile, &event),
        .labels = profile_with_label(profile, labels, LABEL_FIGURE, figure),
        .window = call->window,
        .values = {[MEASURE_COUNT] = 1, [MEASURE_TIME] = duration_ns},
    };
}

void slow_calls_add(struct profile *profile, const struct slow_call *call)
{
    struct sample sample = sample_of(profile, call, FIGURE_SLOW, call->duration_ns);
    sample.stack = profile_add_stack(profile, &call->method, 1);
    profile_add_sample(profile, &sample);
}

void slow_calls_add_part(struct profile *profile, const struct slow_call *call, enum call_state state,
                         const frame_id *frames, size_t depth, int64_t duration_ns)
{
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(frame_id));
    g_array_append_vals(stack, frames, (guint)depth);
    g_array_append_vals(stack, &call->method, 1);
    struct sample sample = sample_of(profile, call, FIGURE_PART, duration_ns);
    sample.stack = profile_add_stack(profile, (const frame_id *)stack->data, stack->len);
    sample.labels = profile_with_label(profile, sample.labels, LABEL_STATE, call_state_name(state));
    profile_add_sample(profile, &sample);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_methods(const struct profile *profile, frame_id left, frame_id right)
{
    const struct frame *a = profile_frame(profile, left), *b = profile_frame(profile, right);
    return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->signature, b->signature);
}

static int compare_calls(const void *left, const void *right, void *profile)
{
    const struct slow_call *a = left, *b = right;
    int order = compare_methods(profile, a->method, b->method);
    order = order ? order : COMPARE(b->duration_ns, a->duration_ns);
    return order ? order : COMPARE(a->start_unix_ns, b->start_unix_ns);
}

void slow_calls_choose(GArray *calls, const struct profile *profile)
{
    g_array_sort_with_data(calls, compare_calls, (void *)profile);
    struct slow_call *all = (struct slow_call *)calls->data;
    guint kept = 0;
    for (guint i = 0; i < calls->len; i++) {
        if (kept < SLOWEST_CALLS || compare_methods(profile, all[kept - SLOWEST_CALLS].method, all[i].method))
            all[kept++] = all[i];
    }
    g_array_set_size(calls, kept);
}

static bool is_figure(const struct profile *profile, const struct sample *sample, const char *figure)
{
    return sample->stack && sample->values[MEASURE_COUNT] > 0 && sample->values[MEASURE_TIME] > 0 &&
           strcmp(profile_event(profile, sample->event)->name, EVENT_CALL_FIGURES) == 0 &&
           g_strcmp0(profile_label(profile, sample->labels, LABEL_FIGURE), figure) == 0;
}

/* Of a sample of either figure. */
static struct slow_call call_of(const struct profile *profile, const struct sample *sample)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, sample->stack, &depth);
    const char *start = profile_label(profile, sample->labels, LABEL_CALL_START);
    return (struct slow_call){
        .method = frames[depth - 1],
        .labels = sample->labels,
        .window = sample->window,
        .start_unix_ns = start ? MAX(g_ascii_strtoll(start, NULL, 10), 0) : 0,
        .duration_ns = sample->values[MEASURE_TIME],
    };
}

GArray *slow_calls_list(const struct profile *profile)
{
    GArray *calls = g_array_new(FALSE, FALSE, sizeof(struct slow_call));
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &samples[i];
        if (is_figure(profile, sample, FIGURE_SLOW)) {
            struct slow_call call = call_of(profile, sample);
            /* The count is more than one if a recording was added to itself. */
            call.duration_ns /= sample->values[MEASURE_COUNT];
            g_array_append_val(calls, call);
        }
    }
    slow_calls_choose(calls, profile);
    return calls;
}

static char *key_of(const struct profile *profile, const struct slow_call *call)
{
    const struct frame *method = profile_frame(profile, call->method);
    const char *tid = profile_label(profile, call->labels, LABEL_TID);
    return g_strdup_printf("%u %u %" PRId64 " %s", method->name, method->signature, call->start_unix_ns,
                           tid ? tid : "");
}

static enum call_state state_of(const struct profile *profile, const struct sample *sample)
{
    const char *name = profile_label(profile, sample->labels, LABEL_STATE);
    enum call_state state = 0;
    while (state < CALL_UNKNOWN && g_strcmp0(name, call_state_name(state)) != 0)
        state++;
    return state;
}

GHashTable *slow_calls_index_parts(const struct profile *profile)
{
    GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &samples[i];
        if (!is_figure(profile, sample, FIGURE_PART))
            continue;
        struct slow_call call = call_of(profile, sample);
        g_autofree char *key = key_of(profile, &call);
        if (!g_hash_table_contains(index, key))
            g_hash_table_insert(index, g_strdup(key), g_array_new(FALSE, FALSE, sizeof(struct call_part)));
        struct call_part part = {.state = state_of(profile, sample), .duration_ns = call.duration_ns};
        part.stacks = wakeup_take_apart(profile, sample->stack);
        part.waker_tid = profile_label(profile, sample->labels, LABEL_WAKER_TID);
        /* The last frame is the method. */
        struct frame_span *last = part.stacks.waker.depth ? &part.stacks.waker : &part.stacks.sleeper;
        last->depth -= last->depth > 0;
        g_array_append_val(g_hash_table_lookup(index, key), part);
    }
    return index;
}

static int compare_parts(const void *left, const void *right)
{
    return COMPARE(((const struct call_part *)right)->duration_ns,
                   ((const struct call_part *)left)->duration_ns);
}

GArray *slow_call_parts(GHashTable *index, const struct profile *profile, const struct slow_call *call)
{
    g_autofree char *key = key_of(profile, call);
    const GArray *stored = g_hash_table_lookup(index, key);
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct call_part));
    struct call_part rest = {.state = CALL_UNKNOWN, .duration_ns = call->duration_ns};
    for (guint i = 0; stored && i < stored->len; i++) {
        struct call_part part = g_array_index(stored, struct call_part, i);
        if (part.state != CALL_UNKNOWN && part.duration_ns <= rest.duration_ns) {
            rest.duration_ns -= part.duration_ns;
            g_array_append_val(parts, part);
        }
    }
    if (stored && rest.duration_ns)
        g_array_append_val(parts, rest);
    g_array_sort(parts, compare_parts);
    return parts;
}
