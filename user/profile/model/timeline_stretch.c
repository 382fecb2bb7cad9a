#include "profile/model/timeline_stretch.h"

#include "profile/model/copier.h"

struct summing {
    const struct timeline *timeline;
    struct window stretch;
    struct profile *into;
    struct copier *copier;
    event_id cpu, offcpu, runq;
};

static stack_id with_marker(struct profile *profile, stack_id stack, const char *marker)
{
    size_t depth;
    const frame_id *old = profile_stack(profile, stack, &depth);
    g_autofree frame_id *frames = g_new(frame_id, depth + 1);
    memcpy(frames, old, depth * sizeof(*old));
    frames[depth] = profile_add_named_frame(profile, marker, FRAME_MARKER);
    return profile_add_stack(profile, frames, depth + 1);
}

static void add(const struct summing *summing, event_id event, stack_id stack, label_set_id labels,
                int64_t count, int64_t time_ns)
{
    if (!time_ns)
        return;
    stack = stack ? stack : with_marker(summing->into, 0, MARKER_NOT_SAMPLED);
    profile_add_sample(summing->into, &(struct sample){event, stack, labels, .values = {count, time_ns}});
}

static void add_waits(const struct summing *summing, const struct slice *slice, label_set_id labels)
{
    const struct slice_times *times = &slice->times;
    stack_id stack = copier_stack(summing->copier, slice->stack);
    if (slice->state == SLICE_MERGED || slice->state == SLICE_THROTTLED)
        stack = with_marker(summing->into, stack,
                            slice->state == SLICE_MERGED ? MARKER_MERGED : MARKER_THROTTLED);
    if (slice_is_blocked(slice->state))
        labels = profile_with_label(summing->into, labels, LABEL_STATE, slice_state_name(slice->state));
    add(summing, summing->offcpu, stack, labels, 1, times->blocked_ns);
    add(summing, summing->runq, stack, labels, 1, times->runnable_ns);
    int64_t lost_ns = slice->duration_ns - times->running_ns - times->runnable_ns - times->blocked_ns;
    if (lost_ns)
        add(summing, summing->offcpu, with_marker(summing->into, 0, MARKER_LOST), labels, 1, lost_ns);
}

static void add_running(const struct summing *summing, lane_id lane, label_set_id labels, int64_t running_ns)
{
    size_t count;
    const struct tick *ticks = timeline_ticks_in(summing->timeline, lane, summing->stretch, &count);
    int64_t samples_left = 0;
    for (size_t i = 0; i < count; i++)
        samples_left += ticks[i].count;
    for (size_t i = 0; i < count && samples_left; i++) {
        int64_t share_ns = (int64_t)((__int128)running_ns * ticks[i].count / samples_left);
        add(summing, summing->cpu, copier_stack(summing->copier, ticks[i].stack), labels, ticks[i].count,
            share_ns);
        running_ns -= share_ns;
        samples_left -= ticks[i].count;
    }
    add(summing, summing->cpu, 0, labels, 0, running_ns);
}

static void add_lane(const struct summing *summing, lane_id lane)
{
    size_t count;
    const struct slice *slices = timeline_slices_in(summing->timeline, lane, summing->stretch, &count);
    label_set_id labels = copier_labels(summing->copier, timeline_labels(summing->timeline, lane));
    if (g_strcmp0(profile_label(summing->into, labels, LABEL_THREAD), THREAD_OF_PAUSES) == 0 &&
        !profile_label(summing->into, labels, LABEL_TID))
        return;
    int64_t running_ns = 0;
    for (size_t i = 0; i < count; i++) {
        struct slice slice = slice_cut(slices[i], summing->stretch);
        running_ns += slice.times.running_ns;
        add_waits(summing, &slice, labels);
    }
    add_running(summing, lane, labels, running_ns);
}

static event_id add_event(struct profile *profile, const char *name)
{
    struct event event = event_describe(name);
    return profile_add_event(profile, &event);
}

struct profile *timeline_stretch(const struct profile *profile, struct window stretch, const lane_id *lanes,
                                 size_t lane_count)
{
    struct profile *into = profile_create();
    AUTO(copier) copier = copier_create(into, profile);
    struct summing summing = {profile_timeline(profile), stretch, into, .copier = copier};
    summing.cpu = add_event(into, "cpu");
    summing.offcpu = add_event(into, "offcpu");
    summing.runq = add_event(into, "runq");
    profile_add_window(into, stretch);
    if (!summing.timeline)
        return into;
    lane_count = lanes ? lane_count : timeline_lane_count(summing.timeline);
    for (size_t i = 0; i < lane_count; i++)
        add_lane(&summing, lanes ? lanes[i] : (lane_id)i);
    return into;
}

bool timeline_find_thread(const struct profile *profile, int64_t tid, struct window stretch, lane_id *lane)
{
    const struct timeline *timeline = profile_timeline(profile);
    for (*lane = 0; timeline && *lane < timeline_lane_count(timeline); ++*lane) {
        size_t count;
        const char *own = timeline_slices_in(timeline, *lane, stretch, &count)
                              ? profile_label(profile, timeline_labels(timeline, *lane), LABEL_TID)
                              : NULL;
        if (own && g_ascii_strtoll(own, NULL, 10) == tid)
            return true;
    }
    return false;
}
