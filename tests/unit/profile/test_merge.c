#include "tests/unit/checks.h"

#include "profile/model/merge.h"

/* One sample, of one frame, with 5 of every measure that the event has. */
static struct profile *profile_of(struct event event, const char *frame_name)
{
    struct profile *profile = profile_create();
    frame_id frame = profile_add_named_frame(profile, frame_name, FRAME_NATIVE);
    struct sample sample = {.event = profile_add_event(profile, &event),
                            .stack = profile_add_stack(profile, &frame, 1)};
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
        sample.values[measure] = event.measures & MEASURE_BIT(measure) ? 5 : 0;
    profile_add_sample(profile, &sample);
    return profile;
}

static void like_events_add_up_with_their_losses(G_GNUC_UNUSED void **state)
{
    struct event event = event_describe("cpu");
    event.lost[LOSS_RING_FULL] = 2;
    event.period = 100;
    AUTO(profile) into = profile_of(event, "main");
    event.period = 200;
    event.weighted = true;
    AUTO(profile) from = profile_of(event, "main");
    assert_true(profile_merge(into, from, NULL));
    size_t count;
    assert_int_equal(profile_samples(into, &count)->values[MEASURE_TIME], 10);
    assert_int_equal(count, 1);
    assert_int_equal(profile_event(into, 0)->lost[LOSS_RING_FULL], 4);
    assert_int_equal(profile_event(into, 0)->period, 0);
    assert_true(profile_event(into, 0)->weighted);
}

static void decimals_and_measures_are_brought_into_line(G_GNUC_UNUSED void **state)
{
    struct event fractional = event_describe("cpu");
    fractional.measures = MEASURE_BIT(MEASURE_COUNT);
    fractional.count_decimals = 2;
    const struct event events[] = {event_describe("cpu"), fractional};
    for (int first = 0; first < 2; first++) {
        AUTO(profile) into = profile_of(events[first], "a");
        AUTO(profile) from = profile_of(events[!first], "b");
        assert_true(profile_merge(into, from, NULL));
        assert_int_equal(profile_event(into, 0)->count_decimals, 2);
        assert_int_equal(profile_event(into, 0)->measures, MEASURE_BIT(MEASURE_COUNT));
        assert_int_equal(profile_total(into, 0, MEASURE_COUNT), 505);
        assert_int_equal(profile_total(into, 0, MEASURE_TIME), 0);
    }
}

static void unlike_units_change_nothing(G_GNUC_UNUSED void **state)
{
    struct event sampled = event_describe("cycles");
    sampled.count_unit = "samples";
    AUTO(profile) into = profile_of(event_describe("cycles"), "a");
    AUTO(profile) from = profile_of(sampled, "a");
    g_autoptr(GError) error = NULL;
    assert_false(profile_merge(into, from, &error));
    assert_string_equal(error->message, "cycles in cycles cannot be added to cycles in samples");
    assert_int_equal(profile_total(into, 0, MEASURE_COUNT), 5);
}

static void samples_keep_their_windows_and_facts_are_listed(G_GNUC_UNUSED void **state)
{
    AUTO(profile) into = profile_of(event_describe("cpu"), "timeless");
    AUTO(profile) from = profile_of(event_describe("offcpu"), "timed");
    profile_add_window(from, (struct window){1000, 50});
    profile_set_fact(into, "host", "a");
    profile_set_fact(from, "host", "b");
    assert_true(profile_merge(into, from, NULL));
    assert_true(profile_merge(into, from, NULL));
    size_t count;
    const struct sample *samples = profile_samples(into, &count);
    assert_int_equal(count, 2);
    assert_int_equal(profile_window(into, samples[0].window).duration_ns, 0);
    assert_int_equal(profile_window(into, samples[1].window).duration_ns, 50);
    assert_int_equal(profile_time_range(into).start_unix_ns, 1000);
    assert_string_equal(profile_label(into, profile_facts(into), "host"), "a, b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_events_add_up_with_their_losses),
        cmocka_unit_test(decimals_and_measures_are_brought_into_line),
        cmocka_unit_test(unlike_units_change_nothing),
        cmocka_unit_test(samples_keep_their_windows_and_facts_are_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
