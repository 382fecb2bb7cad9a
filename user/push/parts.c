#include "push/parts.h"

#include <stdlib.h>
#include <string.h>

#include "profile/model/calls.h"
#include "profile/model/copier.h"
#include "profile/model/label_keys.h"

struct entry {
    const struct sample *sample;
    uint64_t group;
};

struct splitter {
    const struct profile *profile;
    const struct part_rules *rules;
    void *data;
    unsigned earlier_parts; /* that have samples of the series which comes next */
    bool *losses_told;      /* by event: so that the parts' losses add up to the profile's */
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

static int compare_series(const struct entry *a, const struct entry *b)
{
    int order = compare_groups(a, b);
    order = order ? order : COMPARE(a->sample->labels, b->sample->labels);
    return order ? order : COMPARE(a->sample->event, b->sample->event);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_series(a, b);
    return order ? order : COMPARE(a->sample, b->sample);
}

static struct profile *copy_part(const struct splitter *splitter, const struct entry *entries, size_t count)
{
    struct profile *part = profile_create();
    AUTO(copier) copier = copier_create(part, splitter->profile);
    window_id window = profile_add_window(part, profile_window(splitter->profile, entries[0].sample->window));
    g_autofree char *ordinal = g_strdup_printf("%u", splitter->earlier_parts + 1);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = *entries[i].sample;
        struct event event = *profile_event(splitter->profile, sample.event);
        if (splitter->losses_told[sample.event])
            memset(event.lost, 0, sizeof(event.lost));
        sample.event = profile_add_event(part, &event);
        sample.stack = copier_stack(copier, sample.stack);
        sample.labels = copier_labels(copier, sample.labels);
        if (splitter->earlier_parts && compare_series(entries, entries + i) == 0)
            sample.labels = profile_with_label(part, sample.labels, LABEL_PUSHED_PART, ordinal);
        sample.window = window;
        profile_add_sample(part, &sample);
    }
    return part;
}

/* At most `count` of the entries that are `left`, ending where a series does if one ends among them. */
static size_t whole_series(const struct entry *entries, size_t count, size_t left)
{
    if (count >= left)
        return left;
    size_t whole = count;
    while (whole && compare_series(&entries[whole - 1], &entries[whole]) == 0)
        whole--;
    return whole ? whole : count;
}

static bool take_group(struct splitter *splitter, const struct entry *entries, size_t left, GError **error)
{
    const struct part_rules *rules = splitter->rules;
    size_t wanted = rules->max_samples;
    while (left) {
        size_t count = whole_series(entries, wanted, left), bytes;
        AUTO(profile) part = copy_part(splitter, entries, count);
        g_autoptr(GBytes) encoded = rules->encode(part, &bytes, splitter->data);
        /* The next try aims a little below the limit, so one that was too large is followed by a smaller. */
        wanted = CLAMP(count * (rules->max_bytes / 8 * 7) / MAX(bytes, 1), 1, rules->max_samples);
        if (bytes > rules->max_bytes && count > 1)
            continue;
        for (size_t i = 0; i < count; i++)
            splitter->losses_told[entries[i].sample->event] = true;
        bool goes_on = count < left && compare_series(&entries[count - 1], &entries[count]) == 0;
        splitter->earlier_parts = goes_on ? splitter->earlier_parts + 1 : 0;
        if (!rules->take(part, encoded, bytes, splitter->data, error))
            return false;
        entries += count;
        left -= count;
        /* A series is first tried whole. */
        while (!goes_on && wanted < MIN(left, rules->max_samples) &&
               compare_series(entries, &entries[wanted]) == 0)
            wanted++;
    }
    return true;
}

bool parts_for_each(const struct profile *profile, const struct part_rules *rules, void *data, GError **error)
{
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    g_autofree struct entry *entries = g_new(struct entry, count + 1);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){&samples[i], rules->group ? rules->group(profile, &samples[i]) : 0};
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
