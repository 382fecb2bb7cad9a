#include "export/pprof_timeline.h"

#include "base/protobuf_writer.h"
#include "profile/model/recording.h"

struct encoder {
    GString *out;
    const struct timeline *timeline;
    struct pprof_tables tables;
    uint32_t *stack_numbers; /* by stack; 0 for the empty one, and for those not written yet */
    uint32_t stack_count;
    GString *columns[LANE_FIELDS]; /* of the lane in hand */
};

static void append_stack(struct encoder *encoder, enum lane_field column, stack_id stack)
{
    if (stack && !encoder->stack_numbers[stack]) {
        encoder->tables.put_stack(encoder->tables.data, TIMELINE_STACK, stack);
        encoder->stack_numbers[stack] = ++encoder->stack_count;
    }
    varint_append(encoder->columns[column], encoder->stack_numbers[stack]);
}

static void append_slices(struct encoder *encoder, lane_id lane)
{
    GString **columns = encoder->columns;
    size_t count;
    const struct slice *slices = timeline_slices(encoder->timeline, lane, &count);
    for (size_t i = 0; i < count; i++) {
        const struct slice *slice = &slices[i];
        varint_append(columns[LANE_STATE], slice->state);
        varint_append(columns[LANE_GAP_NS], slice->start_unix_ns - (i ? slice_end_ns(slice - 1) : 0));
        varint_append(columns[LANE_DURATION_NS], slice->duration_ns);
        append_stack(encoder, LANE_STACK, slice->stack);
        varint_append(columns[LANE_WAKER], slice->waker == NO_WAKER ? STORED_NO_WAKER
                                           : slice->waker == INTERRUPT_WAKER
                                               ? STORED_INTERRUPT_WAKER
                                               : STORED_FIRST_WAKER + slice->waker);
        append_stack(encoder, LANE_WAKER_STACK, slice->waker_stack);
        if (slice->state != SLICE_MERGED)
            continue;
        varint_append(columns[LANE_MERGED], slice->count);
        varint_append(columns[LANE_MERGED], slice->times.running_ns);
        varint_append(columns[LANE_MERGED], slice->times.runnable_ns);
        varint_append(columns[LANE_MERGED], slice->times.blocked_ns);
    }
}

static void append_ticks(struct encoder *encoder, lane_id lane)
{
    size_t count;
    const struct tick *ticks = timeline_ticks(encoder->timeline, lane, &count);
    for (size_t i = 0; i < count; i++) {
        varint_append(encoder->columns[LANE_TICK_GAP_NS],
                      ticks[i].time_unix_ns - (i ? ticks[i - 1].time_unix_ns : 0));
        append_stack(encoder, LANE_TICK_STACK, ticks[i].stack);
        varint_append(encoder->columns[LANE_TICK_COUNT], ticks[i].count);
    }
}

/* The stacks that it is the first to use go before it. */
static void put_lane(struct encoder *encoder, lane_id lane)
{
    append_slices(encoder, lane);
    append_ticks(encoder, lane);
    size_t begun = protobuf_begin(encoder->out, TIMELINE_LANE);
    encoder->tables.put_labels(encoder->tables.data, LANE_LABEL, timeline_labels(encoder->timeline, lane));
    for (enum lane_field field = LANE_STATE; field < LANE_FIELDS; field++) {
        GString *column = encoder->columns[field];
        if (column->len)
            protobuf_put_bytes(encoder->out, field, column->str, column->len);
        g_string_truncate(column, 0);
    }
    protobuf_end(encoder->out, begun);
}

void pprof_put_timeline(GString *out, const struct profile *profile, struct pprof_tables tables)
{
    const struct timeline *timeline = profile_timeline(profile);
    if (!timeline)
        return;
    g_autofree uint32_t *stack_numbers = g_new0(uint32_t, profile_stack_count(profile));
    struct encoder encoder = {out, timeline, tables, .stack_numbers = stack_numbers};
    for (enum lane_field field = LANE_STATE; field < LANE_FIELDS; field++)
        encoder.columns[field] = g_string_new(NULL);
    size_t begun = protobuf_begin(out, RECORDING_TIMELINE);
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++)
        put_lane(&encoder, lane);
    struct timeline_losses losses = timeline_losses(timeline);
    protobuf_put_uint(out, TIMELINE_LOST_THREADS, losses.threads);
    protobuf_put_uint(out, TIMELINE_LOST_LONG_WAITS, losses.long_waits);
    protobuf_put_uint(out, TIMELINE_LOST_TICKS, losses.ticks);
    protobuf_end(out, begun);
    for (enum lane_field field = LANE_STATE; field < LANE_FIELDS; field++)
        g_string_free(encoder.columns[field], TRUE);
}
