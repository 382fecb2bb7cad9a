#include "profile/model/profile.h"

#include <string.h>

#include "base/interner.h"
#include "profile/model/level.h"
#include "profile/model/runtime.h"
#include "profile/model/timeline.h"

_Static_assert(sizeof(struct frame) == 40, "frames are compared as bytes, so they must have no padding");

struct profile {
    struct interner *strings;
    struct interner *frames;
    struct interner *stacks;
    struct interner *label_sets;
    struct interner *windows;
    struct interner *event_names; /* numbered like `events` */
    GPtrArray *events;
    struct interner *sample_keys; /* numbered like `samples`; those of appended ones are added when needed */
    GArray *samples;
    label_set_id facts;
    struct timeline *timeline; /* or NULL */
};

struct profile *profile_create(void)
{
    struct profile *profile = g_new(struct profile, 1);
    *profile = (struct profile){
        .strings = interner_create(),
        .frames = interner_create(),
        .stacks = interner_create(),
        .label_sets = interner_create(),
        .windows = interner_create(),
        .event_names = interner_create(),
        .events = g_ptr_array_new_with_free_func(g_free),
        .sample_keys = interner_create(),
        .samples = g_array_sized_new(FALSE, FALSE, sizeof(struct sample), 1), /* so its data is never NULL */
    };
    interner_add(profile->strings, "", 0);
    interner_add(profile->stacks, "", 0);
    interner_add(profile->label_sets, "", 0);
    return profile;
}

void profile_destroy(struct profile *profile)
{
    if (!profile)
        return;
    interner_destroy(profile->strings);
    interner_destroy(profile->frames);
    interner_destroy(profile->stacks);
    interner_destroy(profile->label_sets);
    interner_destroy(profile->windows);
    interner_destroy(profile->event_names);
    interner_destroy(profile->sample_keys);
    g_ptr_array_unref(profile->events);
    g_array_unref(profile->samples);
    timeline_destroy(profile->timeline);
    g_free(profile);
}

size_t profile_memory_bytes(const struct profile *profile)
{
    return interner_memory_bytes(profile->strings) + interner_memory_bytes(profile->frames) +
           interner_memory_bytes(profile->stacks) + interner_memory_bytes(profile->label_sets) +
           interner_memory_bytes(profile->sample_keys) + profile->samples->len * sizeof(struct sample);
}

string_id profile_intern_bytes(struct profile *profile, const char *text, size_t length)
{
    string_id id;
    if (interner_find(profile->strings, text, length, &id))
        return id;
    const char *bad, *end = text + length;
    if (g_utf8_validate_len(text, length, &bad))
        return interner_add(profile->strings, text, length);
    g_autoptr(GString) mended = g_string_new(NULL);
    do {
        g_string_append_len(mended, text, bad - text);
        g_string_append_printf(mended, "\\x%02x", (unsigned char)*bad);
        text = bad + 1;
    } while (!g_utf8_validate_len(text, (size_t)(end - text), &bad));
    g_string_append_len(mended, text, end - text);
    return interner_add(profile->strings, mended->str, mended->len);
}

string_id profile_intern(struct profile *profile, const char *text)
{
    return text ? profile_intern_bytes(profile, text, strlen(text)) : 0;
}

bool profile_find_string(const struct profile *profile, const char *text, string_id *id)
{
    return interner_find(profile->strings, text, strlen(text), id);
}

const char *profile_string(const struct profile *profile, string_id id)
{
    return interner_get(profile->strings, id, NULL);
}

uint32_t profile_string_count(const struct profile *profile)
{
    return interner_count(profile->strings);
}

frame_id profile_add_frame(struct profile *profile, const struct frame *frame)
{
    struct frame whole = *frame;
    if (!whole.runtime)
        whole.runtime = frame_apparent_runtime(profile, frame);
    return interner_add(profile->frames, &whole, sizeof(whole));
}

frame_id profile_add_named_frame(struct profile *profile, const char *name, enum frame_kind kind)
{
    return profile_add_frame(profile, &(struct frame){.name = profile_intern(profile, name), .kind = kind});
}

const struct frame *profile_frame(const struct profile *profile, frame_id id)
{
    return interner_get(profile->frames, id, NULL);
}

uint32_t profile_frame_count(const struct profile *profile)
{
    return interner_count(profile->frames);
}

stack_id profile_add_stack(struct profile *profile, const frame_id *frames, size_t depth)
{
    return interner_add(profile->stacks, frames, depth * sizeof(*frames));
}

stack_id profile_append_stack(struct profile *profile, const frame_id *frames, size_t depth)
{
    return interner_append(profile->stacks, frames, depth * sizeof(*frames));
}

const frame_id *profile_stack(const struct profile *profile, stack_id id, size_t *depth)
{
    const frame_id *frames = interner_get(profile->stacks, id, depth);
    *depth /= sizeof(*frames);
    return frames;
}

uint32_t profile_stack_count(const struct profile *profile)
{
    return interner_count(profile->stacks);
}

static int compare_label_keys(const void *a, const void *b, void *profile)
{
    return strcmp(profile_string(profile, ((const struct label *)a)->key),
                  profile_string(profile, ((const struct label *)b)->key));
}

label_set_id profile_add_labels(struct profile *profile, const struct label *labels, size_t count)
{
    if (count == 0)
        return 0;
    g_autofree struct label *sorted = g_memdup2(labels, count * sizeof(*labels));
    /* The sort is stable, so the last of a run of equal keys is the one that was given last. */
    g_qsort_with_data(sorted, (int)count, sizeof(*sorted), compare_label_keys, profile);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (sorted[i].value && (i + 1 == count || sorted[i + 1].key != sorted[i].key))
            sorted[kept++] = sorted[i];
    }
    return interner_add(profile->label_sets, sorted, kept * sizeof(*sorted));
}

label_set_id profile_with_label(struct profile *profile, label_set_id base, const char *key,
                                const char *value)
{
    size_t count;
    const struct label *old = profile_labels(profile, base, &count);
    g_autofree struct label *labels = g_new(struct label, count + 1);
    memcpy(labels, old, count * sizeof(*old));
    labels[count].key = profile_intern(profile, key);
    labels[count].value = profile_intern(profile, value);
    return profile_add_labels(profile, labels, count + 1);
}

const struct label *profile_labels(const struct profile *profile, label_set_id id, size_t *count)
{
    const struct label *labels = interner_get(profile->label_sets, id, count);
    *count /= sizeof(*labels);
    return labels;
}

const char *profile_label(const struct profile *profile, label_set_id id, const char *key)
{
    size_t count;
    const struct label *labels = profile_labels(profile, id, &count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(profile_string(profile, labels[i].key), key) == 0)
            return profile_string(profile, labels[i].value);
    }
    return NULL;
}

uint32_t profile_label_set_count(const struct profile *profile)
{
    return interner_count(profile->label_sets);
}

event_id profile_add_event(struct profile *profile, const struct event *event)
{
    const char *name = profile_string(profile, profile_intern(profile, event->name));
    event_id id = interner_add(profile->event_names, name, strlen(name));
    if (id == profile->events->len) {
        struct event *copy = g_memdup2(event, sizeof(*event));
        copy->name = name;
        copy->count_unit = profile_string(profile, profile_intern(profile, event->count_unit));
        g_ptr_array_add(profile->events, copy);
    }
    return id;
}

bool profile_find_event(const struct profile *profile, const char *name, event_id *id)
{
    return interner_find(profile->event_names, name, strlen(name), id);
}

const struct event *profile_event(const struct profile *profile, event_id id)
{
    g_assert(id < profile->events->len);
    return profile->events->pdata[id];
}

struct event *profile_edit_event(struct profile *profile, event_id id)
{
    return (struct event *)profile_event(profile, id);
}

uint32_t profile_event_count(const struct profile *profile)
{
    return profile->events->len;
}

window_id profile_add_window(struct profile *profile, struct window window)
{
    return interner_add(profile->windows, &window, sizeof(window));
}

struct window profile_window(const struct profile *profile, window_id id)
{
    return *(const struct window *)interner_get(profile->windows, id, NULL);
}

uint32_t profile_window_count(const struct profile *profile)
{
    return interner_count(profile->windows);
}

struct window profile_time_range(const struct profile *profile)
{
    int64_t start_ns = INT64_MAX, end_ns = INT64_MIN, duration_ns;
    for (window_id id = 0; id < profile_window_count(profile); id++) {
        struct window window = profile_window(profile, id);
        start_ns = MIN(start_ns, window.start_unix_ns);
        end_ns = MAX(end_ns, add_saturating(window.start_unix_ns, window.duration_ns));
    }
    if (start_ns > end_ns)
        return (struct window){0};
    if (__builtin_sub_overflow(end_ns, start_ns, &duration_ns))
        duration_ns = INT64_MAX;
    return (struct window){start_ns, duration_ns};
}

void profile_append_sample(struct profile *profile, const struct sample *sample)
{
    g_array_append_vals(profile->samples, sample, 1);
}

void profile_add_sample(struct profile *profile, const struct sample *sample)
{
    const size_t key_bytes = offsetof(struct sample, values);
    for (uint32_t i = interner_count(profile->sample_keys); i < profile->samples->len; i++)
        interner_append(profile->sample_keys, &g_array_index(profile->samples, struct sample, i), key_bytes);
    uint32_t index = interner_add(profile->sample_keys, sample, key_bytes);
    if (index == profile->samples->len) {
        profile_append_sample(profile, sample);
        return;
    }
    struct sample *sum = &g_array_index(profile->samples, struct sample, index);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
        sum->values[measure] = add_saturating(sum->values[measure], sample->values[measure]);
}

const struct sample *profile_samples(const struct profile *profile, size_t *count)
{
    *count = profile->samples->len;
    return (const struct sample *)profile->samples->data;
}

int64_t profile_total(const struct profile *profile, event_id event, enum measure measure)
{
    int64_t total = 0;
    g_autofree bool *counted = level_counted_windows(profile, event);
    for (guint i = 0; i < profile->samples->len; i++) {
        const struct sample *sample = &g_array_index(profile->samples, struct sample, i);
        if (sample->event == event && counted[MIN(sample->window, profile_window_count(profile))])
            total = add_saturating(total, sample->values[measure]);
    }
    return total;
}

void profile_scale(struct profile *profile, event_id event, enum measure measure, int64_t factor)
{
    for (guint i = 0; i < profile->samples->len; i++) {
        struct sample *sample = &g_array_index(profile->samples, struct sample, i);
        if (sample->event == event)
            sample->values[measure] = multiply_saturating(sample->values[measure], factor);
    }
}

/* What rounding leaves over is carried to the next value, so that many small ones keep their sum. */
static int64_t multiply_carrying(int64_t value, double factor, double *carried)
{
    if (!value)
        return 0;
    double exact = MIN((double)value * factor + *carried, 0x1p62);
    int64_t rounded = (int64_t)(exact + 0.5);
    *carried = exact - (double)rounded;
    return rounded;
}

void profile_extrapolate(struct profile *profile, event_id event, double factor)
{
    double carried[MEASURE_KINDS] = {0};
    for (guint i = 0; i < profile->samples->len; i++) {
        struct sample *sample = &g_array_index(profile->samples, struct sample, i);
        for (enum measure measure = 0; sample->event == event && measure < MEASURE_KINDS; measure++)
            sample->values[measure] = multiply_carrying(sample->values[measure], factor, &carried[measure]);
    }
    struct event *described = profile_edit_event(profile, event);
    described->weighted = true;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        described->lost[cause] = multiply_carrying(described->lost[cause], factor, &(double){0});
    for (enum stop_reason reason = 0; reason < STOP_REASONS; reason++)
        described->incomplete[reason] =
            multiply_carrying(described->incomplete[reason], factor, &(double){0});
}

void profile_set_fact(struct profile *profile, const char *key, const char *value)
{
    profile->facts = profile_with_label(profile, profile->facts, key, value);
}

label_set_id profile_facts(const struct profile *profile)
{
    return profile->facts;
}

const struct timeline *profile_timeline(const struct profile *profile)
{
    return profile->timeline;
}

struct timeline *profile_edit_timeline(struct profile *profile)
{
    if (!profile->timeline)
        profile->timeline = timeline_create();
    return profile->timeline;
}
