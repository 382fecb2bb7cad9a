#include "profile/model/length.h"

#include <stdlib.h>

#include "base/clock.h"

static int compare_starts(const void *a, const void *b)
{
    const struct window *left = a, *right = b;
    return (left->start_unix_ns > right->start_unix_ns) - (left->start_unix_ns < right->start_unix_ns);
}

/* The windows of recordings that were added up may overlap. */
static int64_t covered_ns(const struct profile *profile)
{
    uint32_t count = profile_window_count(profile);
    g_autofree struct window *windows = g_new(struct window, count + 1);
    for (window_id id = 0; id < count; id++)
        windows[id] = profile_window(profile, id);
    qsort(windows, count, sizeof(*windows), compare_starts);
    int64_t sum_ns = 0, reached_unix_ns = 0;
    for (const struct window *window = windows; window < windows + count; window++) {
        int64_t start_unix_ns = MAX(window->start_unix_ns, reached_unix_ns);
        reached_unix_ns = MAX(add_saturating(window->start_unix_ns, window->duration_ns), start_unix_ns);
        sum_ns += reached_unix_ns - start_unix_ns;
    }
    return sum_ns;
}

int64_t length_recorded_ns(const struct profile *profile)
{
    int64_t whole_ns = covered_ns(profile);
    const char *stated = profile_label(profile, profile_facts(profile), FACT_RECORDED_SECONDS);
    if (!stated || profile_window_count(profile) != 1)
        return whole_ns;
    char *end;
    double stated_ns = g_ascii_strtod(stated, &end) * NS_PER_S;
    return !*end && stated_ns > 0 && stated_ns < (double)whole_ns ? (int64_t)stated_ns : whole_ns;
}

int64_t length_unrecorded_ns(const struct profile *profile)
{
    return add_saturating(profile_time_range(profile).duration_ns, -length_recorded_ns(profile));
}

void length_scale(struct profile *profile, double for_sums, double for_levels)
{
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        struct event *described = profile_edit_event(profile, id);
        bool was_weighted = described->weighted;
        profile_extrapolate(profile, id,
                            event_has_trait(described->name, EVENT_IS_LEVEL) ? for_levels : for_sums);
        described->weighted = was_weighted;
    }
}
