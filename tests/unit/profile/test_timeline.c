#include "tests/unit/checks.h"

#include <inttypes.h>

#include "base/clock.h"
#include "export/pprof.h"
#include "import/import.h"
#include "profile/model/merge.h"
#include "profile/model/timeline_stretch.h"
#include "profile/views/filter.h"

#define START_NS (INT64_C(1700000000) * NS_PER_S)

static stack_id stack_named(struct profile *profile, const char *name)
{
    frame_id frame = profile_add_named_frame(profile, name, FRAME_NATIVE);
    return profile_add_stack(profile, &frame, 1);
}

static const char *name_of(const struct profile *profile, stack_id stack)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, stack, &depth);
    return depth ? profile_string(profile, profile_frame(profile, frames[depth - 1])->name) : "";
}

static lane_id add_thread(struct profile *profile, unsigned tid)
{
    g_autofree char *text = g_strdup_printf("%u", tid);
    return timeline_add_lane(profile_edit_timeline(profile), profile_with_label(profile, 0, LABEL_TID, text));
}

/* At the end of its lane. */
static void append(struct profile *profile, lane_id lane, struct slice slice)
{
    size_t count;
    const struct slice *slices = timeline_slices(profile_timeline(profile), lane, &count);
    slice.start_unix_ns = count ? slice_end_ns(&slices[count - 1]) : START_NS;
    timeline_add_slice(profile_edit_timeline(profile), lane, slice);
}

static void append_wait(struct profile *profile, lane_id lane, const char *place, int64_t duration_ns)
{
    append(profile, lane, (struct slice){.duration_ns = 10 * NS_PER_US, .state = SLICE_RUNNING});
    append(profile, lane,
           (struct slice){.duration_ns = duration_ns,
                          .state = SLICE_INTERRUPTIBLE,
                          .stack = stack_named(profile, place),
                          .waker = NO_WAKER});
}

static struct profile *empty_profile(void)
{
    struct profile *profile = profile_create();
    struct event event = event_describe("offcpu");
    profile_add_event(profile, &event);
    profile_add_window(profile, (struct window){START_NS, NS_PER_S});
    return profile;
}

/* Lengths are from a nanosecond to a thirtieth of a second, and few are long. Wakers are all threads, or
 * none is, so that no wait has several parts. */
static struct profile *random_profile(GRand *chance)
{
    static const char *const places[] = {"read", "park", "poll"};
    struct profile *profile = empty_profile();
    int lanes = g_rand_int_range(chance, 1, 6);
    bool has_timers = g_rand_boolean(chance);
    for (int lane = 0; lane < lanes; lane++) {
        add_thread(profile, 100 + (unsigned)lane);
        for (int left = g_rand_int_range(chance, 1, 400); left; left--) {
            int64_t duration_ns = g_rand_int_range(chance, 1, 2 << g_rand_int_range(chance, 0, 25));
            struct slice slice = {
                .duration_ns = duration_ns,
                .times = {duration_ns / 2, duration_ns / 8, duration_ns / 4},
                .count = 7,
                .state = (uint32_t)g_rand_int_range(chance, 0, SLICE_PAUSE),
                .stack = stack_named(profile, places[g_rand_int_range(chance, 0, 3)]),
                .waker_stack = stack_named(profile, "wake"),
                .waker = (lane_id)g_rand_int_range(chance, has_timers ? -2 : 0, has_timers ? 0 : lanes)};
            append(profile, (lane_id)lane, slice);
            timeline_add_tick(profile_edit_timeline(profile), (lane_id)lane,
                              (struct tick){START_NS + (400 - left) * NS_PER_MS, slice.stack, 1});
        }
    }
    return profile;
}

static void describe_slice(GString *text, const struct profile *profile, const struct slice *slice)
{
    const struct timeline *timeline = profile_timeline(profile);
    g_string_append_printf(text, "\n%" PRId64 "+%" PRId64 " %s %u %" PRId64 " %" PRId64 " %" PRId64 " %s %s ",
                           slice->start_unix_ns, slice->duration_ns, slice_state_name(slice->state),
                           slice->count, slice->times.running_ns, slice->times.runnable_ns,
                           slice->times.blocked_ns, name_of(profile, slice->stack),
                           name_of(profile, slice->waker_stack));
    if (slice->waker < timeline_lane_count(timeline))
        g_string_append(text, profile_label(profile, timeline_labels(timeline, slice->waker), LABEL_TID));
    else
        g_string_append_printf(text, "%x", slice->waker);
}

/* In a form that does not depend on the profile's numbering. */
static char *describe(const struct profile *profile)
{
    const struct timeline *timeline = profile_timeline(profile);
    GString *text = g_string_new(NULL);
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++) {
        size_t count;
        const struct slice *slices = timeline_slices(timeline, lane, &count);
        if (count)
            g_string_append_printf(text, "\n%s",
                                   profile_label(profile, timeline_labels(timeline, lane), LABEL_TID));
        for (size_t i = 0; i < count; i++)
            describe_slice(text, profile, &slices[i]);
        const struct tick *ticks = timeline_ticks(timeline, lane, &count);
        for (size_t i = 0; i < count; i++)
            g_string_append_printf(text, "\n%" PRId64 " %s %u", ticks[i].time_unix_ns,
                                   name_of(profile, ticks[i].stack), ticks[i].count);
    }
    return g_string_free(text, FALSE);
}

struct sums {
    int64_t duration_ns, running_ns, runnable_ns, blocked_ns, slices, samples;
};

static struct sums add_up(const struct timeline *timeline, lane_id lane, struct window stretch)
{
    struct sums sums = {0};
    size_t count;
    const struct slice *slices = timeline_slices_in(timeline, lane, stretch, &count);
    for (size_t i = 0; i < count; i++) {
        struct slice slice = slice_cut(slices[i], stretch);
        sums.duration_ns += slice.duration_ns;
        sums.running_ns += slice.times.running_ns;
        sums.runnable_ns += slice.times.runnable_ns;
        sums.blocked_ns += slice.times.blocked_ns;
        sums.slices += slice.count;
    }
    const struct tick *ticks = timeline_ticks_in(timeline, lane, stretch, &count);
    for (size_t i = 0; i < count; i++)
        sums.samples += ticks[i].count;
    return sums;
}

static size_t count_slices(const struct timeline *timeline, int64_t shortest_ns)
{
    size_t found = 0, count;
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++) {
        const struct slice *slices = timeline_slices(timeline, lane, &count);
        for (size_t i = 0; i < count; i++)
            found +=
                slices[i].duration_ns >= shortest_ns && (!shortest_ns || slices[i].state != SLICE_MERGED);
    }
    return found;
}

/* Each slice is one of the old ones, or stands for just those of its time. Only a slice that had no neighbour
 * to merge with may be shorter than one that was merged. */
static void check_merged_lane(const struct timeline *old, const struct timeline *merged, lane_id lane)
{
    size_t count, part_count;
    const struct slice *slices = timeline_slices(merged, lane, &count);
    const struct slice *all = timeline_slices(old, lane, &part_count);
    assert_int_equal(slices[0].start_unix_ns, all[0].start_unix_ns);
    assert_int_equal(slice_end_ns(&slices[count - 1]), slice_end_ns(&all[part_count - 1]));
    int64_t longest_merged_ns = 0, shortest_kept_ns = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        struct window own = {slices[i].start_unix_ns, slices[i].duration_ns};
        struct sums expected = add_up(old, lane, own), found = add_up(merged, lane, own);
        assert_memory_equal(&found, &expected, offsetof(struct sums, samples));
        assert_true(!i || slice_end_ns(&slices[i - 1]) == own.start_unix_ns);
        const struct slice *parts = timeline_slices_in(old, lane, own, &part_count);
        if (part_count == 1)
            assert_memory_equal(&slices[i], parts, offsetof(struct slice, waker) + sizeof(lane_id));
        else
            assert_int_equal(slices[i].state, SLICE_MERGED);
        for (size_t k = 0; part_count > 1 && k < part_count; k++)
            longest_merged_ns =
                MAX(longest_merged_ns, parts[k].state == SLICE_MERGED ? 0 : parts[k].duration_ns);
        if (i && slices[i].state != SLICE_MERGED && slices[i - 1].state == SLICE_MERGED)
            shortest_kept_ns = MIN(shortest_kept_ns, slices[i].duration_ns);
    }
    assert_true(MIN(longest_merged_ns, TIMELINE_LONG_SLICE_NS) <= shortest_kept_ns);
}

static void merging_keeps_all_time_and_the_longest_slices(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        g_autoptr(GRand) same_chance = g_rand_copy(chance);
        AUTO(profile) before = random_profile(chance);
        AUTO(profile) after = random_profile(same_chance);
        const struct timeline *old = profile_timeline(before);
        struct timeline *merged = profile_edit_timeline(after);
        size_t lanes = timeline_lane_count(old), old_count = count_slices(old, 0), tick_count = 0, count;
        size_t bound = lanes + (size_t)g_rand_int_range(chance, 0, (int)old_count);
        if (seed % 2)
            timeline_bound(merged, 2 * bound, 2 * bound);
        timeline_bound(merged, bound, bound);
        for (lane_id lane = 0; lane < lanes; lane++) {
            struct window all = {0, INT64_MAX};
            check_merged_lane(old, merged, lane);
            assert_int_equal(add_up(merged, lane, all).samples, add_up(old, lane, all).samples);
            timeline_ticks(merged, lane, &count);
            tick_count += count;
        }
        assert_in_range(tick_count, lanes, bound);
        assert_in_range(count_slices(merged, 0), lanes, bound);
        size_t long_count = count_slices(old, TIMELINE_LONG_SLICE_NS);
        if (2 * long_count + lanes > bound)
            continue;
        assert_int_equal(count_slices(merged, TIMELINE_LONG_SLICE_NS), long_count);
        assert_true(count_slices(merged, 0) + 2 * lanes >= MIN(bound, old_count));
    }
}

static size_t count_waits_in(const struct profile *profile, lane_id lane, const char *place)
{
    size_t found = 0, count;
    const struct slice *slices = timeline_slices(profile_timeline(profile), lane, &count);
    for (size_t i = 0; i < count; i++)
        found += strcmp(name_of(profile, slices[i].stack), place) == 0;
    return found;
}

static void a_storm_stays_within_the_bound_and_spares_its_stall_and_its_neighbour(G_GNUC_UNUSED void **state)
{
    AUTO(profile) profile = empty_profile();
    lane_id stormy = add_thread(profile, 1), quiet = add_thread(profile, 2);
    for (int i = 0; i < 100; i++)
        append_wait(profile, quiet, "tiny", NS_PER_US);
    for (int i = 0; i < TIMELINE_MAX_SLICES + 1000; i++)
        append_wait(profile, stormy, i == 77 ? "stall" : "short",
                    (i == 77 ? 5000 : 50 + i % 100) * NS_PER_US);
    assert_in_range(count_slices(profile_timeline(profile), 0), TIMELINE_MAX_SLICES - 10,
                    TIMELINE_MAX_SLICES + 3000);
    assert_int_equal(count_waits_in(profile, stormy, "stall"), 1);
    assert_int_equal(count_waits_in(profile, quiet, "tiny"), 100);
}

static void a_stall_outlasts_longer_waits_for_work(G_GNUC_UNUSED void **state)
{
    AUTO(profile) profile = empty_profile();
    lane_id lane = add_thread(profile, 1);
    for (int i = 0; i < 1000; i++)
        append_wait(profile, lane, i == 500 ? "stall" : "idle", (i == 500 ? 80 : 200) * NS_PER_MS);
    timeline_bound(profile_edit_timeline(profile), 20, 0);
    assert_int_equal(count_waits_in(profile, lane, "stall"), 1);
}

static void a_wait_that_times_out_and_goes_on_keeps_its_waker(G_GNUC_UNUSED void **state)
{
    AUTO(profile) profile = empty_profile();
    lane_id lane = add_thread(profile, 1), holder = add_thread(profile, 2);
    const int64_t parts_ms[] = {1, 8, 64, 2};
    const lane_id wakers[] = {INTERRUPT_WAKER, INTERRUPT_WAKER, NO_WAKER, holder};
    for (size_t i = 0; i < G_N_ELEMENTS(parts_ms); i++) {
        append(profile, lane,
               (struct slice){.duration_ns = parts_ms[i] * NS_PER_MS,
                              .state = SLICE_INTERRUPTIBLE,
                              .stack = stack_named(profile, "lock"),
                              .waker = wakers[i]});
        append(profile, lane, (struct slice){.duration_ns = NS_PER_US, .state = SLICE_RUNNING});
    }
    for (int i = 0; i < 1000; i++)
        append_wait(profile, lane, "idle", 5 * NS_PER_MS);
    timeline_bound(profile_edit_timeline(profile), 20, 0);
    assert_int_equal(count_waits_in(profile, lane, "lock"), G_N_ELEMENTS(parts_ms));
}

static void a_recording_gives_back_the_same_timeline(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        AUTO(profile) written = random_profile(chance);
        struct timeline_losses losses = {1, 2, 3};
        timeline_add_losses(profile_edit_timeline(written), losses);
        g_autoptr(GBytes) bytes = pprof_encode(written, NULL);
        AUTO(source)
        source = source_over("recording", g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
        AUTO(profile) read = import_source(source, NULL, NULL);
        assert_non_null(read);
        g_autofree char *expected = describe(written), *found = describe(read);
        assert_string_equal(found, expected);
        struct timeline_losses read_losses = timeline_losses(profile_timeline(read));
        assert_memory_equal(&read_losses, &losses, sizeof(losses));
        g_autoptr(GBytes) again = pprof_encode(read, NULL);
        assert_true(g_bytes_equal(again, bytes));
    }
}

static void halves_merge_into_the_whole_and_a_copy_gets_lanes_of_its_own(G_GNUC_UNUSED void **state)
{
    AUTO(profile) whole = empty_profile();
    lane_id lane = add_thread(whole, 1);
    append_wait(whole, lane, "first", NS_PER_MS - 10 * NS_PER_US);
    append_wait(whole, lane, "second", NS_PER_MS);
    AUTO(profile) early = filter_apply(&(struct filter){.to_ns = NS_PER_MS}, whole, &(struct naming){0});
    AUTO(profile) late = filter_apply(&(struct filter){.from_ns = NS_PER_MS}, whole, &(struct naming){0});
    assert_int_equal(count_slices(profile_timeline(late), 0), 2);
    assert_true(profile_merge(early, late, NULL));
    g_autofree char *expected = describe(whole), *found = describe(early);
    assert_string_equal(found, expected);
    assert_true(profile_merge(early, whole, NULL));
    g_autofree char *twice = g_strconcat(expected, expected, NULL), *found_twice = describe(early);
    assert_string_equal(found_twice, twice);
}

static void a_stretchs_profile_has_all_of_its_time(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < 50; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        AUTO(profile) profile = random_profile(chance);
        struct window stretch = {START_NS + g_rand_int_range(chance, 0, 100000000),
                                 g_rand_int_range(chance, 1, 300000000)};
        struct sums sums = add_up(profile_timeline(profile), 0, stretch);
        lane_id lane = 0;
        assert_int_equal(timeline_find_thread(profile, 100, stretch, &lane), sums.duration_ns > 0);
        AUTO(profile) part = timeline_stretch(profile, stretch, &(lane_id){0}, 1);
        const int64_t expected_ns[] = {sums.running_ns, sums.duration_ns - sums.running_ns - sums.runnable_ns,
                                       sums.runnable_ns};
        const char *const events[] = {"cpu", "offcpu", "runq"};
        for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
            event_id event;
            assert_true(profile_find_event(part, events[i], &event));
            assert_int_equal(profile_total(part, event, MEASURE_TIME), expected_ns[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_keeps_all_time_and_the_longest_slices),
        cmocka_unit_test(a_storm_stays_within_the_bound_and_spares_its_stall_and_its_neighbour),
        cmocka_unit_test(a_stall_outlasts_longer_waits_for_work),
        cmocka_unit_test(a_wait_that_times_out_and_goes_on_keeps_its_waker),
        cmocka_unit_test(a_recording_gives_back_the_same_timeline),
        cmocka_unit_test(halves_merge_into_the_whole_and_a_copy_gets_lanes_of_its_own),
        cmocka_unit_test(a_stretchs_profile_has_all_of_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
