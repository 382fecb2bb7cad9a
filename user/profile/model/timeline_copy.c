#include "profile/model/timeline_copy.h"

#include "profile/model/timeline.h"

struct copy {
    struct timeline_copying how;
    struct timeline *into;
    const struct timeline *from;
    struct window stretch;
    GHashTable *earlier_lanes; /* of `into` by their labels, until they are gone on with */
    lane_id *lanes;            /* what each becomes, or NOT_COPIED */
};
#define NOT_COPIED INTERRUPT_WAKER

static stack_id copy_stack(const struct copy *copy, stack_id id)
{
    return copy->how.stacks ? copy->how.stacks[id] : copier_stack(copy->how.copier, id);
}

static bool has_content(const struct copy *copy, lane_id lane)
{
    size_t count;
    return !(copy->how.dropped && copy->how.dropped[timeline_labels(copy->from, lane)]) &&
           (timeline_slices_in(copy->from, lane, copy->stretch, &count) ||
            timeline_ticks_in(copy->from, lane, copy->stretch, &count));
}

static bool can_go_on(const struct copy *copy, lane_id earlier, lane_id lane)
{
    size_t count;
    const struct slice *slices = timeline_slices(copy->from, lane, &count);
    struct window rest = {count ? slices[0].start_unix_ns : TIMELINE_LAST_NS, TIMELINE_LAST_NS};
    return !timeline_slices_in(copy->into, earlier, rest, &count);
}

static lane_id copy_of_lane(const struct copy *copy, lane_id lane)
{
    if (lane >= timeline_lane_count(copy->from))
        return lane;
    if (copy->lanes[lane] != NOT_COPIED)
        return copy->lanes[lane];
    label_set_id labels = copier_labels(copy->how.copier, timeline_labels(copy->from, lane));
    void *earlier;
    bool goes_on =
        g_hash_table_steal_extended(copy->earlier_lanes, GUINT_TO_POINTER(labels), NULL, &earlier) &&
        can_go_on(copy, GPOINTER_TO_UINT(earlier), lane);
    return copy->lanes[lane] = goes_on ? GPOINTER_TO_UINT(earlier) : timeline_add_lane(copy->into, labels);
}

static void copy_content(const struct copy *copy, lane_id lane)
{
    size_t count;
    const struct slice *slices = timeline_slices_in(copy->from, lane, copy->stretch, &count);
    for (size_t i = 0; i < count; i++) {
        struct slice slice = slice_cut(slices[i], copy->stretch);
        slice.stack = copy_stack(copy, slice.stack);
        slice.waker_stack = copy_stack(copy, slice.waker_stack);
        slice.waker = copy_of_lane(copy, slice.waker);
        timeline_add_slice(copy->into, copy->lanes[lane], slice);
    }
    const struct tick *ticks = timeline_ticks_in(copy->from, lane, copy->stretch, &count);
    for (size_t i = 0; i < count; i++)
        timeline_add_tick(
            copy->into, copy->lanes[lane],
            (struct tick){ticks[i].time_unix_ns, copy_stack(copy, ticks[i].stack), ticks[i].count});
}

void timeline_copy(struct profile *into, const struct profile *from, struct timeline_copying copying)
{
    if (!profile_timeline(from))
        return;
    uint32_t count = timeline_lane_count(profile_timeline(from));
    g_autoptr(GHashTable) earlier_lanes = g_hash_table_new(NULL, NULL);
    g_autofree lane_id *lanes = g_new(lane_id, count + 1);
    struct copy copy = {copying,
                        profile_edit_timeline(into),
                        profile_timeline(from),
                        copying.stretch ? *copying.stretch : (struct window){0, INT64_MAX},
                        earlier_lanes,
                        lanes};
    for (lane_id lane = 0; lane < timeline_lane_count(copy.into); lane++)
        g_hash_table_insert(earlier_lanes, GUINT_TO_POINTER(timeline_labels(copy.into, lane)),
                            GUINT_TO_POINTER(lane));
    /* Those with content first, so that they keep their order. */
    for (lane_id lane = 0; lane < count; lane++) {
        lanes[lane] = NOT_COPIED;
        if (has_content(&copy, lane))
            copy_of_lane(&copy, lane);
    }
    for (lane_id lane = 0; lane < count; lane++) {
        if (has_content(&copy, lane))
            copy_content(&copy, lane);
    }
    timeline_add_losses(copy.into, timeline_losses(copy.from));
    timeline_bound(copy.into, TIMELINE_MAX_SLICES, TIMELINE_MAX_TICKS);
}
