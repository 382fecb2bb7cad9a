#include "agent/slice.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "profile/model/copier.h"

#define NOT_CHOSEN UINT32_MAX
/* The two clocks are slewed alike, so they part only by a step or a suspend. */
#define SMALLEST_STEP_NS (20 * NS_PER_MS)

static event_id add_event(struct profile *into, const struct event *event,
                          const struct slice_options *options)
{
    if (options->event ? strcmp(event->name, options->event) != 0
                       : options->skipped && g_strv_contains(options->skipped, event->name))
        return NOT_CHOSEN;
    event_id id;
    if (!profile_find_event(into, event->name, &id))
        return profile_add_event(into, event);
    event_add_shortfalls(profile_edit_event(into, id), event);
    return id;
}

static GArray *intern_labels(struct profile *into, const GPtrArray *texts)
{
    GArray *labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    for (guint i = 0; i < texts->len; i++) {
        const char *text = texts->pdata[i], *equals = strchr(text, '=');
        struct label label = {profile_intern_bytes(into, text, (size_t)(equals - text)),
                              profile_intern(into, equals + 1)};
        g_array_append_val(labels, label);
    }
    return labels;
}

static label_set_id add_labels(struct profile *into, struct copier *copier, const struct profile *slice,
                               label_set_id id, const GArray *further)
{
    size_t count;
    const struct label *own = profile_labels(slice, id, &count);
    g_autofree struct label *labels = g_new(struct label, count + further->len + 1);
    for (size_t i = 0; i < count; i++)
        labels[i] = (struct label){copier_string(copier, own[i].key), copier_string(copier, own[i].value)};
    for (guint i = 0; i < further->len; i++)
        labels[count++] = g_array_index(further, struct label, i);
    return profile_add_labels(into, labels, count);
}

void slice_add(struct profile *into, const struct profile *slice, const struct slice_options *options)
{
    g_autofree event_id *events = g_new(event_id, profile_event_count(slice) + 1);
    for (event_id id = 0; id < profile_event_count(slice); id++) {
        events[id] = add_event(into, profile_event(slice, id), options);
        if (options->omits_levels && event_has_trait(profile_event(slice, id)->name, EVENT_IS_LEVEL))
            events[id] = NOT_CHOSEN;
    }
    AUTO(copier) copier = copier_create(into, slice);
    g_autoptr(GArray) further = intern_labels(into, options->labels);
    g_autofree label_set_id *label_sets = g_new0(label_set_id, profile_label_set_count(slice));
    size_t count;
    const struct sample *samples = profile_samples(slice, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        sample.event = events[sample.event];
        if (sample.event == NOT_CHOSEN)
            continue;
        if (!label_sets[sample.labels])
            label_sets[sample.labels] = add_labels(into, copier, slice, sample.labels, further);
        sample.labels = label_sets[sample.labels];
        sample.stack = copier_stack(copier, sample.stack);
        sample.window = 0;
        profile_add_sample(into, &sample);
    }
}

/* A thread that is preempted between its readings would take the delay for a step. */
static int64_t read_offset_ns(void)
{
    for (;;) {
        int64_t before_ns = clock_monotonic_ns(), unix_ns = clock_unix_ns();
        if (clock_monotonic_ns() - before_ns < SMALLEST_STEP_NS / 4)
            return unix_ns - before_ns;
    }
}

struct window calendar_window(struct calendar *calendar, int64_t start_monotonic_ns, int64_t end_monotonic_ns)
{
    int64_t offset_ns = read_offset_ns();
    if (llabs(offset_ns - calendar->offset_ns) >= SMALLEST_STEP_NS)
        calendar->offset_ns = offset_ns;
    return (struct window){start_monotonic_ns + calendar->offset_ns, end_monotonic_ns - start_monotonic_ns};
}
