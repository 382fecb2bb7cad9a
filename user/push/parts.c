#include "push/parts.h"

#include <stdlib.h>
#include <string.h>

#include "profile/model/calls.h"
#include "profile/model/copier.h"

struct entry {
    const struct sample *sample;
    uint64_t group;
};

struct splitter {
    const struct profile *profile;
    const struct part_rules *rules;
    void *data;
    size_t ordinal;
    bool *losses_told; /* by event: so that the parts' losses add up to the profile's */
};

bool is_side_event(const char *name)
{
    return g_str_equal(name, EVENT_LONGEST_WAITS) || g_str_equal(name, EVENT_CALL_FIGURES);
}

struct profile *profile_with_events_of(const struct profile *from)
{
    struct profile *profile = profile_create();
    for (event_id id = 0; id < profile_event_count(from); id++)
        profile_add_event(profile, profile_event(from, id));
    return profile;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_groups(const struct entry *a, const struct entry *b)
{
    int order = COMPARE(a->sample->window, b->sample->window);
    return order ? order : COMPARE(a->group, b->group);
}

/* Samples with the same labels stay together: they share the most frames. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_groups(a, b);
    order = order ? order : COMPARE(a->sample->labels, b->sample->labels);
    return order ? order : COMPARE(a->sample, b->sample);
}

static struct profile *copy_part(const struct splitter *splitter, const struct entry *entries, size_t count)
{
    struct profile *part = profile_create();
    AUTO(copier) copier = copier_create(part, splitter->profile);
    window_id window = profile_add_window(part, profile_window(splitter->profile, entries[0].sample->window));
    for (size_t i = 0; i < count; i++) {
        struct sample sample = *entries[i].sample;
        struct event event = *profile_event(splitter->profile, sample.event);
        if (splitter->losses_told[sample.event])
            memset(event.lost, 0, sizeof(event.lost));
        sample.event = profile_add_event(part, &event);
        sample.stack = copier_stack(copier, sample.stack);
        sample.labels = copier_labels(copier, sample.labels);
        sample.window = window;
        profile_add_sample(part, &sample);
    }
    return part;
}

/* Takes as many of the entries as fit, halving until they do, and leaves their number in `*count`. */
static bool take_some(struct splitter *splitter, const struct entry *entries, size_t *count, GError **error)
{
    for (;; *count = (*count + 1) / 2) {
        AUTO(profile) part = copy_part(splitter, entries, *count);
        g_autoptr(GBytes) encoded = splitter->rules->encode(part, splitter->data);
        if (g_bytes_get_size(encoded) > splitter->rules->max_bytes && *count > 1)
            continue;
        for (size_t i = 0; i < *count; i++)
            splitter->losses_told[entries[i].sample->event] = true;
        return splitter->rules->take(part, encoded, splitter->ordinal++, splitter->data, error);
    }
}

static bool take_group(struct splitter *splitter, const struct entry *entries, size_t count, GError **error)
{
    splitter->ordinal = 0;
    size_t step = splitter->rules->max_samples;
    for (size_t done = 0; done < count;) {
        step = MIN(step, count - done);
        if (!take_some(splitter, entries + done, &step, error))
            return false;
        done += step;
        /* Growing again keeps one huge stack from making every later part tiny. */
        step = MIN(step + step / 4 + 1, splitter->rules->max_samples);
    }
    return true;
}

bool parts_for_each(const struct profile *profile, const struct part_rules *rules, void *data, GError **error)
{
    size_t sample_count, count = 0;
    const struct sample *samples = profile_samples(profile, &sample_count);
    g_autofree struct entry *entries = g_new(struct entry, sample_count + 1);
    for (const struct sample *sample = samples; sample < samples + sample_count; sample++) {
        if (!is_side_event(profile_event(profile, sample->event)->name))
            entries[count++] = (struct entry){sample, rules->group ? rules->group(profile, sample) : 0};
    }
    qsort(entries, count, sizeof(*entries), compare_entries);

    g_autofree bool *losses_told = g_new0(bool, profile_event_count(profile));
    struct splitter splitter = {.profile = profile, .rules = rules, .data = data, .losses_told = losses_told};
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_groups(&entries[start], &entries[end]) == 0)
            end++;
        if (!take_group(&splitter, entries + start, end - start, error))
            return false;
    }
    return true;
}
