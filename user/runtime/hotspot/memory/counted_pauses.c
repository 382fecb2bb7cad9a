#include "runtime/hotspot/memory/counted_pauses.h"

#include <glib.h>

#define OUTSIDE_COLLECTIONS "[outside collections]"

struct part {
    int64_t count, time_ns;
};

static void give(const struct reading_request *request, const char *kind, const char *detail,
                 struct part part)
{
    if (part.count > 0 || part.time_ns > 0)
        request->take(&(struct reading){EVENT_PAUSE,
                                        reading_marker_stack(request->profile, kind, detail, NULL),
                                        .values = {part.count, part.time_ns}},
                      request->data);
}

/* As much of `wanted` as is left. */
static int64_t draw(int64_t *left, int64_t wanted)
{
    int64_t drawn = MAX(MIN(wanted, *left), 0);
    *left -= drawn;
    return drawn;
}

/* The collector that `last_cause` is about, or NULL. */
static const struct collector_counts *find_caused(const struct counters *now)
{
    const struct collector_counts *latest = NULL;
    for (const struct collector_counts *each = now->collectors; each < now->collectors + JVM_COLLECTORS;
         each++) {
        if (each->habit == COLLECTOR_STOPS && (!latest || each->last_start_ns > latest->last_start_ns))
            latest = each;
    }
    return latest && !latest->is_running && now->last_cause[0] && !now->cause[0] ? latest : NULL;
}

static struct part fresh_part(const struct counters *given, const struct counters *now, size_t number)
{
    const struct collector_counts *before = &given->collectors[number], *after = &now->collectors[number];
    if (after->habit == COLLECTOR_MIXES || !after->name[0])
        return (struct part){0};
    return (struct part){after->count - before->count, after->time_ns - before->time_ns};
}

static void give_collections(const struct collector_counts *collector, struct part fresh,
                             const char *last_cause, struct part *left, const struct reading_request *request)
{
    struct part rest = {draw(&left->count, fresh.count), draw(&left->time_ns, fresh.time_ns)};
    if (last_cause && fresh.count > 0) {
        int64_t last_ns = draw(&rest.time_ns, fresh.count > 1 ? collector->last_ns : INT64_MAX);
        give(request, collector->name, last_cause, (struct part){draw(&rest.count, 1), last_ns});
    }
    give(request, collector->name, MARKER_CAUSE_NOT_KNOWN, rest);
}

void counted_pauses_skip(struct counted_pauses *pauses, const struct counters *now)
{
    *pauses = (struct counted_pauses){.given = *now, .begun = now->safepoints};
}

void counted_pauses_read(struct counted_pauses *pauses, const struct counters *now,
                         const struct reading_request *request)
{
    struct counters *given = &pauses->given;
    struct part left = {MAX(now->safepoints - given->safepoints, 0),
                        MAX(now->stopped_ns - given->stopped_ns, 0)};
    bool is_running = false, tells_kinds = false;
    int64_t collecting_ns = 0;
    for (size_t i = 0; i < JVM_COLLECTORS; i++) {
        is_running |= now->collectors[i].is_running;
        tells_kinds |= now->collectors[i].name[0] && now->collectors[i].habit != COLLECTOR_MIXES;
        collecting_ns += fresh_part(given, now, i).time_ns;
    }
    /* A collection has ended and its safepoint has not. The next look will have both. */
    pauses->has_waited =
        collecting_ns > left.time_ns && !request->is_last && (is_running || !pauses->has_waited);
    if (pauses->has_waited)
        return;

    const struct collector_counts *caused = find_caused(now);
    /* Where a young collection goes on to a full one in the same stop, the stop is the full one's. */
    for (size_t i = JVM_COLLECTORS; i-- > 0;)
        give_collections(&now->collectors[i], fresh_part(given, now, i),
                         &now->collectors[i] == caused ? now->last_cause : NULL, &left, request);
    /* The latest may be under way, and turn out to be a collection. */
    bool may_be_under_way = !request->is_last && (is_running || now->safepoints != pauses->begun);
    int64_t held = may_be_under_way ? draw(&left.count, 1) : 0;
    give(request, tells_kinds ? OUTSIDE_COLLECTIONS : MARKER_KIND_NOT_KNOWN, NULL, left);
    give(request, MARKER_TIME_TO_SAFEPOINT, NULL,
         (struct part){0, MAX(now->reaching_ns - given->reaching_ns, 0)});
    int64_t stopped_ns = MAX(given->stopped_ns, now->stopped_ns);
    counted_pauses_skip(pauses, now);
    given->safepoints -= held;
    given->stopped_ns = stopped_ns;
}
