#include "profile/model/level.h"

#include <math.h>

#include "base/clock.h"

static int64_t end_ns(struct window window)
{
    return add_saturating(window.start_unix_ns, window.duration_ns);
}

window_id *level_successors(const struct profile *profile)
{
    uint32_t count = profile_window_count(profile);
    g_autofree int64_t *starts_ns = g_new(int64_t, count + 1);
    g_autoptr(GHashTable) by_start = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (window_id id = 0; id < count; id++) {
        starts_ns[id] = profile_window(profile, id).start_unix_ns;
        if (profile_window(profile, id).duration_ns > 0)
            g_hash_table_insert(by_start, &starts_ns[id], GUINT_TO_POINTER(id + 1));
    }
    window_id *successors = g_new0(window_id, count + 1);
    for (window_id id = 0; id < count; id++) {
        struct window window = profile_window(profile, id);
        void *found =
            window.duration_ns > 0 ? g_hash_table_lookup(by_start, &(int64_t){end_ns(window)}) : NULL;
        successors[id] = found ? GPOINTER_TO_UINT(found) - 1 : NO_WINDOW;
    }
    return successors;
}

bool *level_counted_windows(const struct profile *profile, event_id event)
{
    uint32_t count = profile_window_count(profile);
    bool *counted = g_new(bool, count + 1);
    for (window_id id = 0; id <= count; id++)
        counted[id] = true;
    if (!event_has_trait(profile_event(profile, event)->name, EVENT_IS_LEVEL))
        return counted;
    g_autofree window_id *successors = level_successors(profile);
    g_autofree bool *follows = g_new0(bool, count + 1);
    for (window_id id = 0; id < count; id++)
        follows[MIN(successors[id], count)] = true;
    int64_t latest_run_ns = INT64_MIN;
    for (window_id id = 0; id < count; id++)
        latest_run_ns =
            follows[id] ? latest_run_ns : MAX(latest_run_ns, profile_window(profile, id).start_unix_ns);
    /* One with no length holds samples whose time is not known. */
    for (window_id id = 0; id < count; id++) {
        struct window window = profile_window(profile, id);
        counted[id] =
            window.duration_ns <= 0 || (successors[id] == NO_WINDOW && end_ns(window) > latest_run_ns);
    }
    return counted;
}

static bool is_later(const struct profile *profile, window_id a, window_id b)
{
    return b == NO_WINDOW ||
           profile_window(profile, a).start_unix_ns > profile_window(profile, b).start_unix_ns;
}

void level_hold_to_end(struct profile *profile, event_id event)
{
    window_id last = NO_WINDOW, latest = NO_WINDOW;
    for (window_id id = 0; id < profile_window_count(profile); id++)
        last = is_later(profile, id, last) ? id : last;
    size_t count, grown;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; last != NO_WINDOW && i < count; i++)
        latest = samples[i].event == event && is_later(profile, samples[i].window, latest) ? samples[i].window
                                                                                           : latest;
    for (size_t i = 0; latest != last && i < count; i++) {
        struct sample sample = profile_samples(profile, &grown)[i];
        if (sample.event != event || sample.window != latest)
            continue;
        sample.window = last;
        profile_add_sample(profile, &sample);
    }
}

static void multiply(int64_t values[MEASURE_KINDS], long double factor)
{
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
        values[measure] = (int64_t)CLAMP(roundl(values[measure] * factor), INT64_MIN, INT64_MAX);
}

void level_to_stored(int64_t values[MEASURE_KINDS], int64_t duration_ns)
{
    multiply(values, duration_ns > 0 ? (long double)duration_ns / NS_PER_S : 1);
}

void level_from_stored(int64_t values[MEASURE_KINDS], int64_t duration_ns)
{
    multiply(values, duration_ns > 0 ? (long double)NS_PER_S / duration_ns : 1);
}
