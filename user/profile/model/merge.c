#include "profile/model/merge.h"

#include <string.h>

#include "profile/model/timeline_copy.h"

enum {
    MAX_FACT_BYTES = 512
};

struct event_mapping {
    event_id id;
    int64_t count_factor;
};

static const char *unit_name(const struct event *event)
{
    if (event->default_measure == MEASURE_COUNT)
        return event->count_unit;
    return event->default_measure == MEASURE_TIME ? "nanoseconds" : "bytes";
}

void error_set_unlike_events(GError **error, const struct event *a, const struct event *b)
{
    error_set(error, HEARTH_ERROR_FAILED, "%s in %s cannot be added to %s in %s", a->name, unit_name(a),
              b->name, unit_name(b));
}

static unsigned common_measures(const struct event *a, const struct event *b)
{
    unsigned measures = a->measures & b->measures;
    return strcmp(a->count_unit, b->count_unit) == 0 ? measures : measures & ~MEASURE_BIT(MEASURE_COUNT);
}

static bool check_events(const struct profile *into, const struct profile *from, GError **error)
{
    for (event_id id = 0, own; id < profile_event_count(from); id++) {
        const struct event *theirs = profile_event(from, id);
        if (!profile_find_event(into, theirs->name, &own))
            continue;
        const struct event *ours = profile_event(into, own);
        if (ours->default_measure != theirs->default_measure ||
            !(common_measures(ours, theirs) & MEASURE_BIT(ours->default_measure))) {
            error_set_unlike_events(error, ours, theirs);
            return false;
        }
    }
    return true;
}

static int64_t power_of_ten(unsigned exponent)
{
    int64_t power = 1;
    for (; exponent && power < INT64_MAX; exponent--)
        power = multiply_saturating(power, 10);
    return power;
}

static struct event_mapping merge_event(struct profile *into, const struct event *theirs)
{
    event_id id;
    if (!profile_find_event(into, theirs->name, &id))
        return (struct event_mapping){profile_add_event(into, theirs), 1};
    struct event *ours = profile_edit_event(into, id);
    unsigned measures = common_measures(ours, theirs);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        if (ours->measures & ~measures & MEASURE_BIT(measure))
            profile_scale(into, id, measure, 0);
    }
    ours->measures = measures;
    if (theirs->count_decimals > ours->count_decimals) {
        profile_scale(into, id, MEASURE_COUNT, power_of_ten(theirs->count_decimals - ours->count_decimals));
        ours->count_decimals = theirs->count_decimals;
    }
    if (ours->period != theirs->period)
        ours->period = 0;
    event_add_shortfalls(ours, theirs);
    return (struct event_mapping){id, power_of_ten(ours->count_decimals - theirs->count_decimals)};
}

/* The number in `into` of each window of `from`, or of its one implied window. */
static window_id *merge_windows(struct profile *into, const struct profile *from)
{
    size_t own_samples, their_samples;
    profile_samples(into, &own_samples);
    profile_samples(from, &their_samples);
    uint32_t count = profile_window_count(from);
    window_id *ids = g_new0(window_id, MAX(count, 1));
    if (count && own_samples && !profile_window_count(into))
        profile_add_window(into, (struct window){profile_time_range(from).start_unix_ns, 0});
    if (!count && their_samples && profile_window_count(into))
        ids[0] = profile_add_window(into, (struct window){profile_time_range(into).start_unix_ns, 0});
    for (window_id id = 0; id < count; id++)
        ids[id] = profile_add_window(into, profile_window(from, id));
    return ids;
}

static void merge_fact(struct profile *into, const char *key, const char *theirs)
{
    const char *ours = profile_label(into, profile_facts(into), key);
    if (!ours) {
        profile_set_fact(into, key, theirs);
        return;
    }
    g_autofree char *list = g_strconcat(", ", ours, ", ", NULL);
    g_autofree char *item = g_strconcat(", ", theirs, ", ", NULL);
    if (strstr(list, item) || g_str_has_suffix(ours, ", ..."))
        return;
    g_autofree char *longer = g_strconcat(ours, ", ", strlen(ours) < MAX_FACT_BYTES ? theirs : "...", NULL);
    profile_set_fact(into, key, longer);
}

static void merge(struct profile *into, const struct profile *from, const GPtrArray *replacements)
{
    g_autofree struct event_mapping *events = g_new0(struct event_mapping, profile_event_count(from) + 1);
    for (event_id id = 0; id < profile_event_count(from); id++)
        events[id] = merge_event(into, profile_event(from, id));
    g_autofree window_id *windows = merge_windows(into, from);

    AUTO(copier) copier = copier_create(into, from);
    copier_replace_frames(copier, replacements);
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++) {
        struct event_mapping event = events[samples[i].event];
        struct sample sample = {
            .event = event.id,
            .stack = copier_stack(copier, samples[i].stack),
            .labels = copier_labels(copier, samples[i].labels),
            .window = windows[samples[i].window],
        };
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
            if (profile_event(into, event.id)->measures & MEASURE_BIT(measure))
                sample.values[measure] = samples[i].values[measure];
        }
        sample.values[MEASURE_COUNT] = multiply_saturating(sample.values[MEASURE_COUNT], event.count_factor);
        profile_add_sample(into, &sample);
    }
    timeline_copy(into, from, (struct timeline_copying){.copier = copier});
    const struct label *facts = profile_labels(from, profile_facts(from), &count);
    for (size_t i = 0; i < count; i++)
        merge_fact(into, profile_string(from, facts[i].key), profile_string(from, facts[i].value));
}

bool profile_merge(struct profile *into, const struct profile *from, GError **error)
{
    if (!check_events(into, from, error))
        return false;
    merge(into, from, NULL);
    return true;
}

struct profile *profile_replace_frames(const struct profile *profile, const GPtrArray *replacements)
{
    struct profile *copy = profile_create();
    merge(copy, profile, replacements);
    return copy;
}
