#include "import/jfr/pauses.h"

struct jfr_pauses {
    GArray *events;
};

struct jfr_pauses *jfr_pauses_create(void)
{
    struct jfr_pauses *pauses = g_new(struct jfr_pauses, 1);
    pauses->events = g_array_new(FALSE, FALSE, sizeof(struct jfr_pause_event));
    return pauses;
}

void jfr_pauses_destroy(struct jfr_pauses *pauses)
{
    if (!pauses)
        return;
    g_array_unref(pauses->events);
    g_free(pauses);
}

void jfr_pauses_note(struct jfr_pauses *pauses, const struct jfr_pause_event *event)
{
    g_array_append_vals(pauses->events, event, 1);
}

static int compare_starts(const void *left, const void *right)
{
    const struct jfr_pause_event *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (int)b->part - (int)a->part;
}

struct joiner {
    struct profile *profile;
    GHashTable *collections, *beginnings; /* from an ID to its event */
};

/* `stop` gives the kind and the cause, or is the beginning of a safepoint of which no more is known. */
static void add_sample(const struct joiner *joiner, const struct jfr_pause_event *stop, int64_t count,
                       const struct jfr_pause_event *timed)
{
    struct profile *profile = joiner->profile;
    const struct jfr_pause_event *collection =
        stop->part == JFR_COLLECTOR_PAUSE ? g_hash_table_lookup(joiner->collections, &stop->id) : NULL;
    frame_id frames[3];
    size_t depth = 0;
    frames[depth++] = profile_add_named_frame(
        profile, stop->name ? profile_string(profile, stop->name) : MARKER_KIND_NOT_KNOWN, FRAME_MARKER);
    if (stop->part == JFR_COLLECTOR_PAUSE)
        frames[depth++] =
            profile_add_named_frame(profile,
                                    collection && collection->name ? profile_string(profile, collection->name)
                                                                   : MARKER_CAUSE_NOT_KNOWN,
                                    FRAME_MARKER);
    if (timed->part == JFR_SAFEPOINT_BEGIN)
        frames[depth++] = profile_add_named_frame(profile, MARKER_TIME_TO_SAFEPOINT, FRAME_MARKER);
    struct event event = event_describe("pause");
    profile_add_sample(profile, &(struct sample){.event = profile_add_event(profile, &event),
                                                 .stack = profile_add_stack(profile, frames, depth),
                                                 .window = stop->window,
                                                 .values = {count, timed->duration_ns}});
}

/* An operation and the collector's pauses within it are one stop, which goes by the collector's names.
 * Returns the last event that belongs to it. */
static const struct jfr_pause_event *add_operation(const struct joiner *joiner,
                                                   const struct jfr_pause_event *operation,
                                                   const struct jfr_pause_event *end)
{
    const struct jfr_pause_event *stop = operation, *last = operation;
    int64_t end_ns = add_saturating(operation->start_ns, operation->duration_ns);
    for (const struct jfr_pause_event *next = operation + 1; next < end && next->start_ns < end_ns; next++) {
        if (next->part != JFR_COLLECTOR_PAUSE)
            continue;
        if (stop == operation || next->duration_ns > stop->duration_ns)
            stop = next;
        last = next;
    }
    add_sample(joiner, stop, 1, operation);
    const struct jfr_pause_event *beginning = g_hash_table_lookup(joiner->beginnings, &operation->id);
    if (beginning)
        add_sample(joiner, stop, 0, beginning);
    g_hash_table_remove(joiner->beginnings, &operation->id);
    return last;
}

void jfr_pauses_finish(struct jfr_pauses *pauses, struct profile *profile)
{
    if (!pauses->events->len)
        return;
    g_array_sort(pauses->events, compare_starts);
    struct jfr_pause_event *events = (struct jfr_pause_event *)pauses->events->data;
    const struct jfr_pause_event *end = events + pauses->events->len;
    g_autoptr(GHashTable) collections = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) beginnings = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (struct jfr_pause_event *event = events; event < end; event++) {
        if (event->part == JFR_COLLECTION || event->part == JFR_SAFEPOINT_BEGIN)
            g_hash_table_insert(event->part == JFR_COLLECTION ? collections : beginnings, &event->id, event);
    }
    struct joiner joiner = {profile, collections, beginnings};
    for (const struct jfr_pause_event *event = events; event < end; event++) {
        if (event->part == JFR_OPERATION)
            event = add_operation(&joiner, event, end);
        else if (event->part == JFR_COLLECTOR_PAUSE)
            add_sample(&joiner, event, 1, event);
    }
    /* Their operations were under the recording's threshold, and may have been counted as a collector's. */
    for (const struct jfr_pause_event *event = events; event < end; event++) {
        if (event->part == JFR_SAFEPOINT_BEGIN && g_hash_table_contains(beginnings, &event->id))
            add_sample(&joiner, event, 0, event);
    }
}
