#include "timing/call_parts.h"

#include <string.h>

#include "base/clock.h"
#include "base/interner.h"
#include "profile/analysis/own_code.h"
#include "profile/model/slow_calls.h"
#include "profile/model/timeline_stretch.h"

enum {
    WHOLE_PARTS = 32,      /* the largest of a call keep their stacks and wakers */
    PLACED_PARTS = 256,    /* the next keep their stacks as far as the application's frames */
    LIKE_LENGTH = 4,       /* a wait is like merged ones if it is at most so many times their mean */
    MOST_HANDOVERS = 1000, /* from thread to thread, after a pause */
    HANDOVER_SLICES = 16,
};
/* How long after a pause's end the threads that it held may be woken. */
#define RELEASE_NS (2 * NS_PER_MS)

/* Compared as bytes. */
struct cause {
    uint32_t state; /* enum call_state */
    stack_id stack, waker_stack;
    lane_id waker;
};

struct part {
    struct cause cause;
    int64_t duration_ns;
};

/* One call on its way to parts. */
struct breakdown {
    struct profile *profile;
    const struct timeline *timeline;
    struct window stretch;
    lane_id pauses;          /* of its process, or NO_WAKER */
    struct interner *causes; /* numbered like `parts` */
    GArray *parts;
};

static void add(struct breakdown *breakdown, struct cause cause, int64_t duration_ns)
{
    if (duration_ns <= 0)
        return;
    uint32_t number = interner_add(breakdown->causes, &cause, sizeof(cause));
    if (number == breakdown->parts->len)
        g_array_append_vals(breakdown->parts, &(struct part){cause, 0}, 1);
    g_array_index(breakdown->parts, struct part, number).duration_ns += duration_ns;
}

static struct cause plain_cause(enum call_state state, stack_id stack)
{
    return (struct cause){state, stack, .waker = NO_WAKER};
}

static struct cause cause_of(const struct slice *slice)
{
    enum call_state state = slice_is_blocked(slice->state)    ? CALL_BLOCKED
                            : slice->state == SLICE_THROTTLED ? CALL_THROTTLED
                                                              : CALL_RUNNABLE;
    return (struct cause){state, slice->stack, slice->waker_stack, slice->waker};
}

static const char *lane_label(const struct breakdown *breakdown, lane_id lane, const char *key)
{
    return lane < timeline_lane_count(breakdown->timeline)
               ? profile_label(breakdown->profile, timeline_labels(breakdown->timeline, lane), key)
               : NULL;
}

/* The wait that the waker had come from, if it ended this one with next to no work in between; or NULL. */
static const struct slice *wait_of_waker(const struct breakdown *breakdown, const struct slice *wait)
{
    size_t count;
    const struct slice *slices =
        timeline_slices_in(breakdown->timeline, wait->waker, (struct window){0, slice_end_ns(wait)}, &count);
    int64_t running_ns = 0;
    for (size_t back = 1; back <= MIN(count, HANDOVER_SLICES) && running_ns <= RELEASE_NS; back++) {
        const struct slice *slice = &slices[count - back];
        if (slice_is_blocked(slice->state) && slice_end_ns(slice) < slice_end_ns(wait))
            return slice;
        running_ns += slice_cut(*slice, (struct window){0, slice_end_ns(wait)}).times.running_ns;
    }
    return NULL;
}

/* A pause costs nothing to a thread that sleeps through it. One that it holds is woken as it ends, by the
 * JVM's own thread. In older JDKs that wakes only the first, and each wakes the next once it has a CPU. */
static bool is_held_by(const struct breakdown *breakdown, const struct slice *wait, const struct slice *pause)
{
    const char *pid = lane_label(breakdown, breakdown->pauses, LABEL_PID);
    for (int step = 0; wait && step < MOST_HANDOVERS && slice_end_ns(wait) > pause->start_unix_ns; step++) {
        bool ends_with_it = slice_end_ns(wait) <= slice_end_ns(pause) + RELEASE_NS;
        if (wait->waker == NO_WAKER)
            return ends_with_it;
        if (wait->waker == INTERRUPT_WAKER ||
            g_strcmp0(lane_label(breakdown, wait->waker, LABEL_PID), pid) != 0)
            return false;
        if (g_strcmp0(lane_label(breakdown, wait->waker, LABEL_THREAD), "VM Thread") == 0)
            return ends_with_it || wait->start_unix_ns < slice_end_ns(pause);
        if (ends_with_it)
            return true;
        wait = wait_of_waker(breakdown, wait);
    }
    return false;
}

/* Gives the time of a blocked slice that pauses take. */
static int64_t add_pauses(struct breakdown *breakdown, const struct slice *wait)
{
    struct slice cut = slice_cut(*wait, breakdown->stretch);
    struct window stretch = {cut.start_unix_ns, cut.duration_ns};
    size_t count = 0;
    const struct slice *pauses =
        breakdown->pauses == NO_WAKER
            ? NULL
            : timeline_slices_in(breakdown->timeline, breakdown->pauses, stretch, &count);
    int64_t sum_ns = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_held = pauses[i].state == SLICE_PAUSE && is_held_by(breakdown, wait, &pauses[i]);
        int64_t held_ns = is_held ? slice_cut(pauses[i], stretch).duration_ns : 0;
        add(breakdown, plain_cause(CALL_PAUSED, pauses[i].stack), held_ns);
        sum_ns += held_ns;
    }
    return sum_ns;
}

static int64_t share_of(int64_t whole, int64_t part, int64_t all)
{
    return (int64_t)((__int128)whole * part / all);
}

static void add_running(struct breakdown *breakdown, lane_id lane, int64_t running_ns)
{
    size_t count;
    const struct tick *ticks = timeline_ticks_in(breakdown->timeline, lane, breakdown->stretch, &count);
    for (size_t i = 0; i < count; i++) {
        int64_t share_ns = running_ns / (int64_t)(count - i);
        add(breakdown, plain_cause(CALL_RUNNING, ticks[i].stack), share_ns);
        running_ns -= share_ns;
    }
    add(breakdown, plain_cause(CALL_RUNNING, 0), running_ns);
}

static int64_t weight_as_sample(const struct slice *slice, bool of_blocked, int64_t longest_ns)
{
    bool is_alike = of_blocked ? slice_is_blocked(slice->state) : slice_is_runnable(slice->state);
    return is_alike && slice->stack && slice->duration_ns <= longest_ns ? slice->duration_ns : 0;
}

/* Merged waits have a sum and no stacks. The call's waits of like length that were kept are a sample of them.
 */
static void add_merged(struct breakdown *breakdown, const struct slice *slices, size_t count, bool of_blocked,
                       int64_t merged_ns, int64_t merged_waits)
{
    int64_t longest_ns = multiply_saturating(merged_ns / MAX(merged_waits, 1), LIKE_LENGTH), weights_ns = 0;
    for (size_t i = 0; i < count; i++)
        weights_ns += weight_as_sample(&slices[i], of_blocked, longest_ns);
    for (size_t i = 0; i < count && weights_ns; i++) {
        int64_t weight_ns = weight_as_sample(&slices[i], of_blocked, longest_ns);
        int64_t share_ns = share_of(merged_ns, weight_ns, weights_ns);
        add(breakdown, cause_of(&slices[i]), share_ns);
        merged_ns -= share_ns;
        weights_ns -= weight_ns;
    }
    frame_id marker = profile_add_named_frame(breakdown->profile, MARKER_MERGED, FRAME_MARKER);
    add(breakdown,
        plain_cause(of_blocked ? CALL_BLOCKED : CALL_RUNNABLE,
                    profile_add_stack(breakdown->profile, &marker, 1)),
        merged_ns);
}

static void add_lane(struct breakdown *breakdown, lane_id lane)
{
    size_t count;
    const struct slice *slices = timeline_slices_in(breakdown->timeline, lane, breakdown->stretch, &count);
    struct slice_times merged = {0};
    int64_t running_ns = 0, merged_slices = 0;
    for (size_t i = 0; i < count; i++) {
        struct slice cut = slice_cut(slices[i], breakdown->stretch);
        running_ns += cut.times.running_ns;
        if (cut.state == SLICE_MERGED) {
            merged.blocked_ns += cut.times.blocked_ns;
            merged.runnable_ns += cut.times.runnable_ns;
            merged_slices += cut.count;
        } else if (slice_is_blocked(cut.state)) {
            add(breakdown, cause_of(&cut), cut.duration_ns - add_pauses(breakdown, &slices[i]));
        } else if (slice_is_runnable(cut.state)) {
            add(breakdown, cause_of(&cut), cut.duration_ns);
        }
    }
    add_running(breakdown, lane, running_ns);
    /* A wait makes three slices: running, blocked and runnable. */
    add_merged(breakdown, slices, count, true, merged.blocked_ns, merged_slices / 3);
    add_merged(breakdown, slices, count, false, merged.runnable_ns, merged_slices / 3);
}

static void append_stack(GArray *frames, const struct profile *profile, stack_id stack)
{
    size_t depth;
    const frame_id *own = profile_stack(profile, stack, &depth);
    g_array_append_vals(frames, own, (guint)depth);
}

static void append_marker(GArray *frames, struct profile *profile, const char *name)
{
    frame_id marker = profile_add_named_frame(profile, name, FRAME_MARKER);
    g_array_append_val(frames, marker);
}

static void append_waker(GArray *frames, const struct breakdown *breakdown, const struct cause *cause)
{
    const char *process = lane_label(breakdown, cause->waker, LABEL_PROCESS);
    const char *thread = lane_label(breakdown, cause->waker, LABEL_THREAD);
    if (!process && cause->waker != INTERRUPT_WAKER)
        return;
    g_autofree char *thread_marker = thread ? g_strconcat(MARKER_THREAD_PREFIX, thread, "]", NULL) : NULL;
    append_marker(frames, breakdown->profile, MARKER_WAKER);
    append_marker(frames, breakdown->profile, process ? process : MARKER_INTERRUPT);
    if (thread_marker)
        append_marker(frames, breakdown->profile, thread_marker);
    append_stack(frames, breakdown->profile, cause->waker_stack);
}

static void cut_at_own_frame(GArray *frames, const struct profile *profile)
{
    frame_id own;
    if (!own_frames(profile, (const frame_id *)frames->data, frames->len, &own, 1))
        return;
    while (g_array_index(frames, frame_id, frames->len - 1) != own)
        g_array_set_size(frames, frames->len - 1);
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

static void store(struct breakdown *breakdown, const struct slow_call *call)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    AUTO(interner) places = interner_create();
    g_array_sort(breakdown->parts, compare_parts);
    for (guint i = 0; i < breakdown->parts->len; i++) {
        const struct part *part = &g_array_index(breakdown->parts, struct part, i);
        append_stack(g_array_set_size(frames, 0), breakdown->profile, part->cause.stack);
        struct slow_call labelled = *call;
        if (i < WHOLE_PARTS) {
            labelled.labels = profile_with_label(breakdown->profile, call->labels, LABEL_WAKER_TID,
                                                 lane_label(breakdown, part->cause.waker, LABEL_TID));
            append_waker(frames, breakdown, &part->cause);
        } else if (part->cause.state != CALL_PAUSED && frames->len) {
            cut_at_own_frame(frames, breakdown->profile);
            if (interner_add(places, frames->data, frames->len * sizeof(frame_id)) >= PLACED_PARTS)
                g_array_set_size(frames, 0);
        }
        slow_calls_add_part(breakdown->profile, &labelled, part->cause.state, (const frame_id *)frames->data,
                            frames->len, part->duration_ns);
    }
}

static lane_id find_pauses(const struct breakdown *breakdown, const char *pid)
{
    for (lane_id lane = 0; lane < timeline_lane_count(breakdown->timeline); lane++) {
        if (!lane_label(breakdown, lane, LABEL_TID) &&
            g_strcmp0(lane_label(breakdown, lane, LABEL_PID), pid) == 0)
            return lane;
    }
    return NO_WAKER;
}

static void add_call(struct profile *profile, const struct slow_call *call)
{
    AUTO(interner) causes = interner_create();
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct part));
    struct breakdown breakdown = {profile,
                                  profile_timeline(profile),
                                  {call->start_unix_ns, call->duration_ns},
                                  .causes = causes,
                                  .parts = parts};
    const char *tid = profile_label(profile, call->labels, LABEL_TID);
    lane_id lane;
    if (tid && !profile_label(profile, call->labels, LABEL_CALL_IN) &&
        timeline_find_thread(profile, g_ascii_strtoll(tid, NULL, 10), breakdown.stretch, &lane)) {
        breakdown.pauses = find_pauses(&breakdown, profile_label(profile, call->labels, LABEL_PID));
        add_lane(&breakdown, lane);
    }
    if (!parts->len)
        add(&breakdown, plain_cause(CALL_UNKNOWN, 0), call->duration_ns);
    store(&breakdown, call);
}

void call_parts_add(struct profile *profile)
{
    g_autoptr(GArray) calls = slow_calls_list(profile);
    for (guint i = 0; i < calls->len; i++)
        add_call(profile, &g_array_index(calls, struct slow_call, i));
}
