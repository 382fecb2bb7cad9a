#include "profile/model/timeline.h"

#include "profile/model/timeline_merging.h"

struct lane {
    label_set_id labels;
    GArray *slices;
    GArray *ticks;
    GArray *kept; /* struct window; NULL unless timeline_keep has been called */
};

struct timeline {
    GArray *lanes;
    size_t slice_count;
    size_t tick_count;
    struct timeline_losses losses;
};

const char *slice_state_name(enum slice_state state)
{
    static const char *const names[SLICE_STATES] = {
        [SLICE_LOST] = "lost",
        [SLICE_MERGED] = "merged",
        [SLICE_RUNNING] = "running",
        [SLICE_RUNNABLE] = "runnable",
        [SLICE_THROTTLED] = "throttled",
        [SLICE_INTERRUPTIBLE] = "interruptible",
        [SLICE_UNINTERRUPTIBLE] = "uninterruptible",
        [SLICE_IDLE] = "idle",
        [SLICE_STOPPED] = "stopped",
        [SLICE_PAUSE] = STATE_PAUSE,
    };
    return names[state];
}

static void clear_lane(void *lane)
{
    g_array_unref(((struct lane *)lane)->slices);
    g_array_unref(((struct lane *)lane)->ticks);
    g_clear_pointer(&((struct lane *)lane)->kept, g_array_unref);
}

struct timeline *timeline_create(void)
{
    struct timeline *timeline = g_new0(struct timeline, 1);
    timeline->lanes = g_array_new(FALSE, FALSE, sizeof(struct lane));
    g_array_set_clear_func(timeline->lanes, clear_lane);
    return timeline;
}

void timeline_destroy(struct timeline *timeline)
{
    if (!timeline)
        return;
    g_array_unref(timeline->lanes);
    g_free(timeline);
}

static struct lane *lane_at(const struct timeline *timeline, lane_id id)
{
    g_assert(id < timeline->lanes->len);
    return &g_array_index(timeline->lanes, struct lane, id);
}

lane_id timeline_add_lane(struct timeline *timeline, label_set_id labels)
{
    if (timeline->lanes->len == TIMELINE_MAX_LANES) {
        timeline_add_losses(timeline, (struct timeline_losses){.threads = 1});
        return NO_WAKER;
    }
    struct lane lane = {labels, g_array_new(FALSE, FALSE, sizeof(struct slice)),
                        g_array_new(FALSE, FALSE, sizeof(struct tick)), NULL};
    return g_array_append_val(timeline->lanes, lane)->len - 1;
}

void timeline_set_labels(struct timeline *timeline, lane_id lane, label_set_id labels)
{
    if (lane != NO_WAKER)
        lane_at(timeline, lane)->labels = labels;
}

label_set_id timeline_labels(const struct timeline *timeline, lane_id lane)
{
    return lane_at(timeline, lane)->labels;
}

uint32_t timeline_lane_count(const struct timeline *timeline)
{
    return timeline->lanes->len;
}

static int64_t window_end_ns(struct window window)
{
    return add_saturating(window.start_unix_ns, window.duration_ns);
}

/* Makes the fields agree with the state and the duration. */
static struct slice complete(struct slice slice)
{
    struct slice_times *times = &slice.times;
    int64_t whole_ns = slice.duration_ns;
    if (slice.state == SLICE_MERGED) {
        times->running_ns = CLAMP(times->running_ns, 0, whole_ns);
        times->runnable_ns = CLAMP(times->runnable_ns, 0, whole_ns - times->running_ns);
        times->blocked_ns = CLAMP(times->blocked_ns, 0, whole_ns - times->running_ns - times->runnable_ns);
        slice.stack = 0;
    } else {
        *times = (struct slice_times){slice.state == SLICE_RUNNING ? whole_ns : 0,
                                      slice_is_runnable(slice.state) ? whole_ns : 0,
                                      slice_is_blocked(slice.state) ? whole_ns : 0};
        slice.count = 1;
    }
    if (!slice_is_blocked(slice.state)) {
        slice.waker = NO_WAKER;
        slice.waker_stack = 0;
    }
    return slice;
}

static int64_t scale(int64_t value, int64_t part, int64_t whole)
{
    return (int64_t)((__int128)value * part / whole);
}

struct slice slice_cut(struct slice slice, struct window stretch)
{
    int64_t whole_ns = slice.duration_ns, old_end_ns = add_saturating(slice.start_unix_ns, whole_ns);
    int64_t end_ns = MIN(old_end_ns, window_end_ns(stretch));
    slice.start_unix_ns = MAX(slice.start_unix_ns, stretch.start_unix_ns);
    slice.duration_ns = end_ns > slice.start_unix_ns ? end_ns - slice.start_unix_ns : 0;
    if (slice.duration_ns == whole_ns || !slice.duration_ns)
        return complete(slice);
    if (end_ns < old_end_ns) {
        slice.waker = NO_WAKER;
        slice.waker_stack = 0;
    }
    /* Scaled as running sums, so that rounding leaves no time out. */
    struct slice_times old = slice.times;
    int64_t busy_ns = add_saturating(old.running_ns, old.runnable_ns);
    int64_t known_ns = scale(add_saturating(busy_ns, old.blocked_ns), slice.duration_ns, whole_ns);
    int64_t running_ns = scale(old.running_ns, slice.duration_ns, whole_ns);
    busy_ns = scale(busy_ns, slice.duration_ns, whole_ns);
    slice.times = (struct slice_times){running_ns, busy_ns - running_ns, known_ns - busy_ns};
    slice.count = (uint32_t)MAX(scale(slice.count, slice.duration_ns, whole_ns), 1);
    return complete(slice);
}

void timeline_add_slice(struct timeline *timeline, lane_id lane, struct slice slice)
{
    if (lane == NO_WAKER || slice.duration_ns <= 0)
        return;
    GArray *slices = lane_at(timeline, lane)->slices;
    int64_t end_ns = slices->len ? slice_end_ns(&g_array_index(slices, struct slice, slices->len - 1)) : 0;
    slice = slice_cut(complete(slice), (struct window){end_ns, TIMELINE_LAST_NS - end_ns});
    if (!slice.duration_ns)
        return;
    g_array_append_val(slices, slice);
    if (++timeline->slice_count > (size_t)2 * TIMELINE_MAX_SLICES)
        timeline_bound(timeline, TIMELINE_MAX_SLICES, SIZE_MAX);
}

void timeline_add_tick(struct timeline *timeline, lane_id lane, struct tick tick)
{
    if (lane == NO_WAKER)
        return;
    GArray *ticks = lane_at(timeline, lane)->ticks;
    int64_t last_ns = ticks->len ? g_array_index(ticks, struct tick, ticks->len - 1).time_unix_ns : 0;
    if (tick.time_unix_ns < last_ns || tick.time_unix_ns > TIMELINE_LAST_NS)
        return;
    tick.count = MAX(tick.count, 1);
    g_array_append_val(ticks, tick);
    if (++timeline->tick_count > (size_t)2 * TIMELINE_MAX_TICKS)
        timeline_bound(timeline, SIZE_MAX, TIMELINE_MAX_TICKS);
}

void timeline_bound(struct timeline *timeline, size_t max_slices, size_t max_ticks)
{
    g_autoptr(GPtrArray) slices = g_ptr_array_new(), ticks = g_ptr_array_new(), kept = g_ptr_array_new();
    for (lane_id id = 0; id < timeline->lanes->len; id++) {
        g_ptr_array_add(slices, lane_at(timeline, id)->slices);
        g_ptr_array_add(ticks, lane_at(timeline, id)->ticks);
        g_ptr_array_add(kept, lane_at(timeline, id)->kept);
    }
    if (timeline->slice_count > max_slices)
        timeline->slice_count = merge_shortest_slices(slices, kept, max_slices);
    if (timeline->tick_count > max_ticks)
        timeline->tick_count = merge_neighbouring_ticks(ticks, kept, max_ticks);
}

static int64_t number_label(const struct profile *profile, label_set_id labels, const char *key)
{
    const char *text = profile_label(profile, labels, key);
    return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

void timeline_keep(struct profile *profile, const struct kept_stretch *stretches, size_t count)
{
    struct timeline *timeline = profile_edit_timeline(profile);
    for (lane_id id = 0; id < timeline->lanes->len; id++) {
        struct lane *lane = lane_at(timeline, id);
        int64_t pid = number_label(profile, lane->labels, LABEL_PID);
        int64_t tid = number_label(profile, lane->labels, LABEL_TID);
        g_clear_pointer(&lane->kept, g_array_unref);
        lane->kept = g_array_new(FALSE, FALSE, sizeof(struct window));
        for (size_t i = 0; i < count; i++) {
            if (tid ? stretches[i].tid == tid : stretches[i].pid == pid)
                g_array_append_val(lane->kept, stretches[i].window);
        }
    }
}

const struct slice *timeline_slices(const struct timeline *timeline, lane_id lane, size_t *count)
{
    *count = lane_at(timeline, lane)->slices->len;
    return (const struct slice *)lane_at(timeline, lane)->slices->data;
}

const struct tick *timeline_ticks(const struct timeline *timeline, lane_id lane, size_t *count)
{
    *count = lane_at(timeline, lane)->ticks->len;
    return (const struct tick *)lane_at(timeline, lane)->ticks->data;
}

/* How many of the slices or ticks, which both open with their time, begin before `time_ns`. */
static size_t count_before(const GArray *items, int64_t time_ns)
{
    size_t low = 0, high = items->len, item_bytes = g_array_get_element_size((GArray *)items);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const int64_t *)(items->data + middle * item_bytes) < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct slice *timeline_slices_in(const struct timeline *timeline, lane_id lane, struct window stretch,
                                       size_t *count)
{
    const GArray *slices = lane_at(timeline, lane)->slices;
    size_t first = count_before(slices, stretch.start_unix_ns);
    if (first && slice_end_ns(&g_array_index(slices, struct slice, first - 1)) > stretch.start_unix_ns)
        first--;
    *count = stretch.duration_ns > 0 ? count_before(slices, window_end_ns(stretch)) - first : 0;
    return *count ? &g_array_index(slices, struct slice, first) : NULL;
}

const struct tick *timeline_ticks_in(const struct timeline *timeline, lane_id lane, struct window stretch,
                                     size_t *count)
{
    const GArray *ticks = lane_at(timeline, lane)->ticks;
    size_t first = count_before(ticks, stretch.start_unix_ns);
    *count = stretch.duration_ns > 0 ? count_before(ticks, window_end_ns(stretch)) - first : 0;
    return *count ? &g_array_index(ticks, struct tick, first) : NULL;
}

struct timeline_losses timeline_losses(const struct timeline *timeline)
{
    return timeline->losses;
}

void timeline_add_losses(struct timeline *timeline, struct timeline_losses losses)
{
    struct timeline_losses *sum = &timeline->losses;
    sum->threads = add_saturating(sum->threads, losses.threads);
    sum->long_waits = add_saturating(sum->long_waits, losses.long_waits);
    sum->ticks = add_saturating(sum->ticks, losses.ticks);
}
