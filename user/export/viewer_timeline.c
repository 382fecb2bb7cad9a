#include "export/viewer_timeline.h"

#include <inttypes.h>

#include "base/clock.h"
#include "export/viewer_text.h"
#include "export/writers.h"
#include "profile/analysis/explain/places.h"
#include "profile/model/timeline.h"

struct lane_writer {
    const struct profile *profile;
    const struct timeline *timeline;
    struct viewer_numbers numbers;
    int64_t start_unix_ns;
    GString *text;
};

void viewer_timeline_find_stacks(const struct profile *profile, bool *is_used)
{
    const struct timeline *timeline = profile_timeline(profile);
    bool has_empty = is_used[0];
    for (lane_id lane = 0; timeline && lane < timeline_lane_count(timeline); lane++) {
        size_t count;
        for (const struct slice *slice = timeline_slices(timeline, lane, &count); count > 0; count--, slice++)
            is_used[slice->stack] = is_used[slice->waker_stack] = true;
        for (const struct tick *tick = timeline_ticks(timeline, lane, &count); count > 0; count--, tick++)
            is_used[tick->stack] = true;
    }
    is_used[0] = has_empty;
}

/* It starts with the profile, so that offsets are those of --from and of the time strip. */
static struct window extent_of(const struct profile *profile, const struct timeline *timeline)
{
    int64_t start_ns = INT64_MAX, end_ns = 0;
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++) {
        size_t count;
        const struct slice *slices = timeline_slices(timeline, lane, &count);
        if (count) {
            start_ns = MIN(start_ns, slices[0].start_unix_ns);
            end_ns = MAX(end_ns, slice_end_ns(&slices[count - 1]));
        }
    }
    int64_t profile_start_ns = profile_time_range(profile).start_unix_ns;
    start_ns = MIN(profile_start_ns > 0 ? MIN(profile_start_ns, start_ns) : start_ns, end_ns);
    return (struct window){start_ns, end_ns - start_ns};
}

/* Boundaries are rounded, and not lengths, so that no error adds up along a lane. */
static uint64_t offset_us(const struct lane_writer *writer, int64_t unix_ns)
{
    return (uint64_t)(MAX(unix_ns - writer->start_unix_ns, 0) + NS_PER_US / 2) / NS_PER_US;
}

static void append_stack(const struct lane_writer *writer, stack_id stack)
{
    viewer_append_packed(writer->text, stack ? writer->numbers.stacks[stack] + 1ULL : 0);
}

static void append_slice_details(const struct lane_writer *writer, const struct slice *slice)
{
    if (slice->state == SLICE_MERGED) {
        viewer_append_packed(writer->text, slice->count);
        viewer_append_packed(writer->text, (uint64_t)slice->times.running_ns / NS_PER_US);
        viewer_append_packed(writer->text, (uint64_t)slice->times.runnable_ns / NS_PER_US);
        viewer_append_packed(writer->text, (uint64_t)slice->times.blocked_ns / NS_PER_US);
    } else if (slice->state != SLICE_RUNNING) {
        append_stack(writer, slice->stack);
    }
    if (slice_is_blocked(slice->state)) {
        viewer_append_packed(writer->text, slice->waker == INTERRUPT_WAKER ? 0
                                           : slice->waker == NO_WAKER      ? 1
                                                                           : slice->waker + 2ULL);
        append_stack(writer, slice->waker_stack);
    }
}

/* Each is its state, the gap before it, its length, and what its state has besides. */
static void append_slices(const struct lane_writer *writer, lane_id lane)
{
    size_t count;
    const struct slice *slices = timeline_slices(writer->timeline, lane, &count);
    g_string_append_printf(writer->text, "\"sliceCount\":%zu,\"slices\":\"", count);
    uint64_t end_us = 0;
    for (const struct slice *slice = slices; count > 0; count--, slice++) {
        uint64_t start_us = offset_us(writer, slice->start_unix_ns);
        viewer_append_packed(writer->text, slice->state);
        viewer_append_packed(writer->text, start_us - end_us);
        end_us = offset_us(writer, slice_end_ns(slice));
        viewer_append_packed(writer->text, end_us - start_us);
        append_slice_details(writer, slice);
    }
    g_string_append(writer->text, "\",");
}

static void append_ticks(const struct lane_writer *writer, lane_id lane)
{
    size_t count;
    const struct tick *ticks = timeline_ticks(writer->timeline, lane, &count);
    g_string_append_printf(writer->text, "\"tickCount\":%zu,\"ticks\":\"", count);
    uint64_t last_us = 0;
    for (const struct tick *tick = ticks; count > 0; count--, tick++) {
        uint64_t time_us = offset_us(writer, tick->time_unix_ns);
        viewer_append_packed(writer->text, time_us - last_us);
        append_stack(writer, tick->stack);
        viewer_append_packed(writer->text, tick->count);
        last_us = time_us;
    }
    g_string_append(writer->text, "\",");
}

/* For each stack, the frame that a finding would name. */
static void append_places(const struct lane_writer *writer)
{
    uint32_t stack_count = profile_stack_count(writer->profile);
    g_autofree bool *is_used = g_new0(bool, stack_count);
    viewer_timeline_find_stacks(writer->profile, is_used);
    struct places *places = places_create(writer->profile);
    g_string_append(writer->text, "\"places\":\"");
    for (stack_id stack = 0; stack < stack_count; stack++) {
        if (!is_used[stack])
            continue;
        string_id own = place_of_stack(places, stack)->frame;
        struct frame_span span = places_frames(places, stack);
        while (span.depth && profile_frame(writer->profile, span.frames[span.depth - 1])->name != own)
            span.depth--;
        if (span.depth) {
            viewer_append_packed(writer->text, writer->numbers.stacks[stack]);
            viewer_append_packed(writer->text, writer->numbers.frames[span.frames[span.depth - 1]]);
        }
    }
    g_string_append(writer->text, "\",");
    places_destroy(places);
}

void viewer_timeline_append(const struct profile *profile, struct viewer_numbers numbers, GString *text,
                            FILE *out)
{
    const struct timeline *timeline = profile_timeline(profile);
    struct window extent = timeline ? extent_of(profile, timeline) : (struct window){0};
    if (extent.duration_ns < NS_PER_US)
        return;
    struct lane_writer writer = {profile, timeline, numbers, extent.start_unix_ns, text};
    struct timeline_losses losses = timeline_losses(timeline);
    g_string_append_printf(text,
                           "\"timeline\":{\"startUnixMs\":%.3f,\"durationUs\":%" PRIu64
                           ",\"losses\":{\"threads\":%" PRId64 ",\"longWaits\":%" PRId64 ",\"ticks\":%" PRId64
                           "},",
                           (double)extent.start_unix_ns / NS_PER_MS,
                           offset_us(&writer, extent.start_unix_ns + extent.duration_ns), losses.threads,
                           losses.long_waits, losses.ticks);
    append_places(&writer);
    g_string_append(text, "\"lanes\":[");
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++) {
        writer_flush_if_large(text, out);
        viewer_append_labels(g_string_append(text, "{\"labels\":"), profile, timeline_labels(timeline, lane));
        append_slices(&writer, lane);
        append_ticks(&writer, lane);
        viewer_close_list(text, '}');
    }
    viewer_close_list(text, ']');
    viewer_close_list(text, '}');
}
