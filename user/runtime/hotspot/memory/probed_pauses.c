#include "runtime/hotspot/memory/probed_pauses.h"

#include <glib.h>

#include "base/clock.h"

static void add_to(struct pause_sum *sum, struct pause_sum part)
{
    sum->count = add_saturating(sum->count, part.count);
    sum->time_ns = add_saturating(sum->time_ns, part.time_ns);
}

static struct pause_sum sum_of(const struct counters *counters)
{
    return (struct pause_sum){counters->safepoints, counters->reaching_ns + counters->stopped_ns};
}

/* NULL for a pause in which no collector ran. */
static const char *find_cause(struct jvm_pause *pause, const struct counters *counters)
{
    counters_tidy_cause(pause->cause);
    counters_tidy_cause(pause->last_cause);
    for (size_t i = 0; i < JVM_COLLECTORS; i++) {
        if (!(pause->collectors >> i & 1))
            continue;
        enum collector_habit habit = counters->collectors[i].habit;
        const char *cause = habit == COLLECTOR_STOPS ? pause->last_cause : pause->cause;
        return habit != COLLECTOR_OVERLAPS && *cause ? cause : MARKER_CAUSE_NOT_KNOWN;
    }
    return NULL;
}

void probed_pauses_add(struct probed_pauses *pauses, const struct jvm_pause *pause, const char *kind,
                       const struct counters *counters, const struct reading_request *request)
{
    struct jvm_pause copy = *pause;
    const char *cause = find_cause(&copy, counters);
    kind = kind ? kind : MARKER_KIND_NOT_KNOWN;
    int64_t start_ns = MAX((int64_t)pause->start_ns, 1), reaching_ns = MAX((int64_t)pause->reaching_ns, 0),
            stopped_ns = MAX((int64_t)pause->stopped_ns, 0);
    struct pause_sum whole = {1, add_saturating(reaching_ns, stopped_ns)};
    stack_id stack = reading_marker_stack(request->profile, kind, cause, NULL);
    const struct reading readings[] = {
        {EVENT_PAUSE, stack, .values = {1, stopped_ns}},
        {EVENT_PAUSE, reading_marker_stack(request->profile, kind, cause, MARKER_TIME_TO_SAFEPOINT),
         .values = {0, reaching_ns}},
        {EVENT_PAUSE, stack, .values = {1, whole.time_ns}, .single_start_ns = start_ns},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(readings); i++)
        request->take(&readings[i], request->data);
    /* At the edges a pause is taken as told of, so that none is given twice. */
    if (add_saturating(start_ns, whole.time_ns) >= pauses->since_ns)
        add_to(&pauses->explained, whole);
    if (start_ns > pauses->looked_ns)
        add_to(&pauses->since_look, whole);
}

void probed_pauses_skip(struct probed_pauses *pauses, const struct counters *now, int64_t before_ns)
{
    *pauses = (struct probed_pauses){.since_ns = before_ns, .explained = sum_of(now)};
}

void probed_pauses_check(struct probed_pauses *pauses, const struct counters *now,
                         const struct reading_request *request)
{
    /* Unless a later one has been told of, the last that was counted may be under way. */
    struct pause_sum missed = {
        pauses->counted.count - (pauses->explained.count - pauses->since_look.count) -
            !pauses->since_look.count,
        pauses->counted.time_ns - (pauses->explained.time_ns - pauses->since_look.time_ns),
    };
    /* A pause's start is reckoned back from its probe. If that was held up, one that the last look counted
     * seems to have begun after it. But no more have been missed than the counters now have unexplained. */
    if (now) {
        bool may_be_under_way = !request->is_last && now->safepoints != pauses->counted.count;
        missed.count = MIN(missed.count, now->safepoints - may_be_under_way - pauses->explained.count);
    }
    missed.time_ns = MAX(missed.time_ns, 0);
    if (missed.count > 0) {
        stack_id stack = reading_marker_stack(request->profile, MARKER_KIND_NOT_KNOWN, NULL, NULL);
        request->take(&(struct reading){EVENT_PAUSE, stack, .values = {missed.count, missed.time_ns}},
                      request->data);
        add_to(&pauses->explained, missed);
    }
    if (!now)
        return;
    pauses->looked_ns = clock_monotonic_ns();
    pauses->counted = sum_of(now);
    pauses->since_look = (struct pause_sum){0};
}
