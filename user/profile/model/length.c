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

static char *fact_key(const char *event)
{
    return g_strconcat(RECORDED_SECONDS, event ? "." : NULL, event, NULL);
}

static int64_t stated_ns(const struct profile *profile, const char *event, int64_t most_ns)
{
    g_autofree char *key = fact_key(event);
    const char *text = profile_label(profile, profile_facts(profile), key);
    if (!text || !profile_window_count(profile) ||
        profile_window(profile, 0).duration_ns < profile_time_range(profile).duration_ns)
        return most_ns;
    char *end;
    double length_ns = g_ascii_strtod(text, &end) * NS_PER_S;
    return !*end && length_ns > 0 && length_ns < (double)most_ns ? (int64_t)length_ns : most_ns;
}

int64_t length_recorded_ns(const struct profile *profile)
{
    return stated_ns(profile, NULL, covered_ns(profile));
}

int64_t length_unrecorded_ns(const struct profile *profile)
{
    return add_saturating(profile_time_range(profile).duration_ns, -length_recorded_ns(profile));
}

int64_t length_of_event_ns(const struct profile *profile, const char *event)
{
    return stated_ns(profile, event, length_recorded_ns(profile));
}

void length_state(struct profile *profile, const char *event, int64_t recorded_ns)
{
    g_autofree char *key = fact_key(event);
    g_autofree char *seconds = g_strdup_printf("%.3f", (double)recorded_ns / NS_PER_S);
    profile_set_fact(profile, key, seconds);
}

void length_scale(struct profile *profile, event_id event, double factor)
{
    bool was_weighted = profile_event(profile, event)->weighted;
    profile_extrapolate(profile, event, factor);
    profile_edit_event(profile, event)->weighted = was_weighted;
}
