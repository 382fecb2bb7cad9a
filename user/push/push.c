#include "push/push.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "profile/model/copier.h"
#include "profile/model/level.h"
#include "profile/views/selection.h"
#include "push/parts.h"
#include "push/sink.h"

/* Someone is waiting, so a server that stays down or asks for a long wait is an error. */
#define MAX_FAILURES 4
#define MAX_PAUSE_NS (90 * NS_PER_S)
/* For the upload, and for clocks that differ. */
#define AGE_MARGIN_NS (300 * NS_PER_S)

bool push_check(char *const *pushes, GError **error)
{
    for (char *const *push = pushes; push && *push; push++) {
        AUTO(sink) sink = sink_create(*push, NULL, error);
        if (!sink)
            return false;
    }
    return true;
}

/* Whether the profile must be dated now, as one window, for the sink to take it. */
static bool needs_new_time(const struct sink *sink, struct window range, int64_t now_ns)
{
    if (range.start_unix_ns <= 0)
        return true;
    int64_t age_ns = now_ns - range.start_unix_ns;
    if (!sink->max_age_ns || (age_ns < sink->max_age_ns - AGE_MARGIN_NS && age_ns > -AGE_MARGIN_NS))
        return false;
    g_autofree char *distance = format_duration(ABS(age_ns));
    notice("the profile starts %s %s, which %s would refuse, so it is dated now", distance,
           age_ns > 0 ? "ago" : "from now", sink->kind);
    return true;
}

/* A copy with what the agent's windows have: a time, and the host as a label. */
static struct profile *prepare(const struct sink *sink, const struct profile *from)
{
    int64_t now_ns = clock_unix_ns();
    struct window range = profile_time_range(from);
    bool is_dated_now = needs_new_time(sink, range, now_ns);
    struct window now = {now_ns - CLAMP(range.duration_ns, 0, AGE_MARGIN_NS), MAX(range.duration_ns, 0)};
    const char *host = profile_label(from, profile_facts(from), "host");

    struct profile *into = profile_with_events_of(from);
    AUTO(copier) copier = copier_create(into, from);
    g_autoptr(GPtrArray) counted = g_ptr_array_new_with_free_func(g_free);
    for (event_id id = 0; id < profile_event_count(from); id++)
        g_ptr_array_add(counted, level_counted_windows(from, id));
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        const bool *windows = counted->pdata[sample.event];
        if (is_dated_now && !windows[MIN(sample.window, profile_window_count(from))])
            continue;
        sample.window = profile_add_window(into, is_dated_now ? now : profile_window(from, sample.window));
        sample.stack = copier_stack(copier, sample.stack);
        sample.labels = copier_labels(copier, sample.labels);
        if (host && !profile_label(into, sample.labels, "host"))
            sample.labels = profile_with_label(into, sample.labels, "host", host);
        profile_add_sample(into, &sample);
    }
    return into;
}

static bool send_with_retries(struct sink *sink, const struct profile *profile, GError **error)
{
    g_auto(Attempt) attempt = {0};
    for (unsigned failures = 0;;) {
        size_t answered_before = attempt.requests_answered;
        g_autoptr(GError) cause = NULL;
        if (sink->send(sink, profile, 0, &attempt, &cause))
            return true;
        failures = attempt.requests_answered > answered_before ? 1 : failures + 1;
        int64_t pause_ns = attempt_pause_ns(&attempt, failures);
        if (attempt.verdict != VERDICT_RETRY || failures == MAX_FAILURES || pause_ns > MAX_PAUSE_NS)
            return fail(error, "cannot push %sto %s: %s",
                        attempt.requests_accepted ? "all of the profile " : "", sink->kind, cause->message);
        /* If the last try fails too, the requests after it still get one. */
        attempt.is_given_up = failures == MAX_FAILURES - 1;
        g_autofree char *pause = format_duration(pause_ns);
        notice("trying again in %s: %s", pause, cause->message);
        g_usleep((gulong)(pause_ns / NS_PER_US));
    }
}

bool push_profile(const char *push, const struct profile *profile, GError **error)
{
    AUTO(sink) sink = sink_create(push, NULL, error);
    if (!sink)
        return false;
    size_t count;
    profile_samples(profile, &count);
    if (!count) {
        notice("the profile is empty, so nothing was pushed to %s", sink->address);
        return true;
    }
    AUTO(profile) prepared = prepare(sink, profile);
    if (!send_with_retries(sink, prepared, error))
        return false;
    g_auto(GStrv) events = selection_names(prepared);
    g_autofree char *list = g_strjoinv(", ", events);
    notice("pushed %s to %s", list, sink->address);
    return true;
}
