#include "import/pprof/timeline.h"

#include "profile/model/recording.h"
#include "profile/model/timeline.h"

struct decoder {
    struct timeline *timeline;
    GArray *stacks; /* stack_id, by stored number */
    uint64_t lane_count;
    struct reader columns[LANE_FIELDS]; /* of the lane in hand */
    bool is_damaged;
};

/* A column that has ended goes on with zeroes. */
static uint64_t next_number(struct decoder *decoder, enum lane_field field, uint64_t most)
{
    struct reader *column = &decoder->columns[field];
    uint64_t number = reader_left(column) ? reader_varint(column) : 0;
    decoder->is_damaged |= column->failed || number > most;
    return number > most ? 0 : number;
}

/* A length that, from `since_ns`, ends in time. */
static int64_t next_length_ns(struct decoder *decoder, enum lane_field field, int64_t since_ns)
{
    return (int64_t)next_number(decoder, field, (uint64_t)(TIMELINE_LAST_NS - since_ns));
}

static stack_id next_stack(struct decoder *decoder, enum lane_field field)
{
    return g_array_index(decoder->stacks, stack_id, next_number(decoder, field, decoder->stacks->len - 1));
}

static lane_id next_waker(struct decoder *decoder)
{
    uint64_t stored = next_number(decoder, LANE_WAKER, STORED_FIRST_WAKER + decoder->lane_count - 1);
    if (stored >= STORED_FIRST_WAKER)
        return (lane_id)(stored - STORED_FIRST_WAKER);
    return stored == STORED_INTERRUPT_WAKER ? INTERRUPT_WAKER : NO_WAKER;
}

static void read_slices(struct decoder *decoder, lane_id lane)
{
    for (int64_t end_ns = 0; !decoder->is_damaged && reader_left(&decoder->columns[LANE_DURATION_NS]);) {
        /* A later release may add states. */
        uint64_t state = next_number(decoder, LANE_STATE, UINT64_MAX);
        struct slice slice = {.state = state < SLICE_STATES ? (uint32_t)state : SLICE_LOST};
        slice.start_unix_ns = end_ns + next_length_ns(decoder, LANE_GAP_NS, end_ns);
        slice.duration_ns = next_length_ns(decoder, LANE_DURATION_NS, slice.start_unix_ns);
        slice.stack = next_stack(decoder, LANE_STACK);
        slice.waker = next_waker(decoder);
        slice.waker_stack = next_stack(decoder, LANE_WAKER_STACK);
        if (state == SLICE_MERGED) {
            slice.count = (uint32_t)next_number(decoder, LANE_MERGED, UINT32_MAX);
            slice.times.running_ns = next_length_ns(decoder, LANE_MERGED, 0);
            slice.times.runnable_ns = next_length_ns(decoder, LANE_MERGED, 0);
            slice.times.blocked_ns = next_length_ns(decoder, LANE_MERGED, 0);
        }
        timeline_add_slice(decoder->timeline, lane, slice);
        end_ns = slice_end_ns(&slice);
    }
}

static void read_ticks(struct decoder *decoder, lane_id lane)
{
    for (struct tick tick = {0}; !decoder->is_damaged && reader_left(&decoder->columns[LANE_TICK_GAP_NS]);) {
        tick.time_unix_ns += next_length_ns(decoder, LANE_TICK_GAP_NS, tick.time_unix_ns);
        tick.stack = next_stack(decoder, LANE_TICK_STACK);
        tick.count = (uint32_t)next_number(decoder, LANE_TICK_COUNT, UINT32_MAX);
        timeline_add_tick(decoder->timeline, lane, tick);
    }
}

static void read_lane(struct decoder *decoder, struct pprof_lookups lookups, struct reader message)
{
    label_set_id labels = 0;
    decoder->is_damaged |= !lookups.read_labels(lookups.data, message, LANE_LABEL, &labels);
    memset(decoder->columns, 0, sizeof(decoder->columns));
    for (struct wire_field field; wire_next(&message, &field);) {
        if (field.number < LANE_FIELDS)
            decoder->columns[field.number] = field.bytes;
    }
    decoder->is_damaged |= message.failed;
    lane_id lane = timeline_add_lane(decoder->timeline, labels);
    read_slices(decoder, lane);
    read_ticks(decoder, lane);
}

static int64_t read_loss(struct reader message, enum timeline_field field)
{
    return (int64_t)MIN(wire_number(message, field), INT64_MAX);
}

bool pprof_read_timeline(struct reader recording, struct pprof_lookups lookups, struct profile *profile,
                         GError **error)
{
    struct wire_field field;
    if (!wire_find(&recording, RECORDING_TIMELINE, &field))
        return true;
    const struct reader message = field.bytes;
    g_autoptr(GArray) stacks = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(stack_id)), 1);
    struct decoder decoder = {profile_edit_timeline(profile), stacks, .is_damaged = !wire_is_whole(message)};
    for (struct reader rest = message; wire_next(&rest, &field);) {
        stack_id stack;
        decoder.lane_count += field.number == TIMELINE_LANE;
        if (field.number != TIMELINE_STACK)
            continue;
        if (!lookups.read_stack(lookups.data, field, &stack, error))
            return false;
        g_array_append_val(stacks, stack);
    }
    if (decoder.lane_count > TIMELINE_MAX_LANES)
        return fail(error, "the recording's timeline has more than the limit of %d lanes",
                    TIMELINE_MAX_LANES);
    for (struct reader rest = message; !decoder.is_damaged && wire_find(&rest, TIMELINE_LANE, &field);)
        read_lane(&decoder, lookups, field.bytes);
    timeline_add_losses(decoder.timeline,
                        (struct timeline_losses){read_loss(message, TIMELINE_LOST_THREADS),
                                                 read_loss(message, TIMELINE_LOST_LONG_WAITS),
                                                 read_loss(message, TIMELINE_LOST_TICKS)});
    timeline_bound(decoder.timeline, TIMELINE_MAX_SLICES, TIMELINE_MAX_TICKS);
    return !decoder.is_damaged || fail(error, "the recording's timeline is damaged");
}
