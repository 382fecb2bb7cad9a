/* Which single waits a recording keeps. */
#include "tests/unit/checks.h"

#include "capture/assemble/longest_waits.h"
#include "include/capture_types.h"

/* Stack N has waits of N * 1000 + 1 to N * 1000 + `each` nanoseconds, in a shuffled order. */
static struct profile *keep(unsigned stacks, unsigned each, int64_t missing)
{
    struct profile *profile = profile_create();
    profile_add_window(profile, (struct window){0, 1});
    struct longest_waits *waits = longest_waits_create();
    for (unsigned i = 0; i < each; i++) {
        for (unsigned stack = 0; stack < stacks; stack++) {
            struct single_wait wait = {.waiting_stack = stack, .start_unix_ns = (int64_t)i * stacks + stack};
            wait.sample.values[MEASURE_COUNT] = 1;
            wait.sample.values[MEASURE_TIME] = stack * 1000L + i * 7 % each + 1;
            longest_waits_add(waits, &wait);
        }
    }
    longest_waits_finish(waits, missing, profile);
    longest_waits_destroy(waits);
    return profile;
}

static size_t count_between(const struct profile *profile, int64_t least_ns, int64_t most_ns)
{
    size_t count, found = 0;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++)
        found += samples[i].values[MEASURE_TIME] >= least_ns && samples[i].values[MEASURE_TIME] <= most_ns;
    return found;
}

static void the_longest_of_all_and_of_each_stack_are_kept(void **state)
{
    (void)state;
    AUTO(profile) profile = keep(50, 900, 0);
    assert_int_equal(count_between(profile, 49801, 49900), LISTED_WAITS_OF_ALL);
    assert_int_equal(count_between(profile, 891, 900), LISTED_WAITS_BY_STACK);
    assert_int_equal(count_between(profile, 0, INT64_MAX), LISTED_WAITS_OF_ALL + 49 * LISTED_WAITS_BY_STACK);
}

static void past_the_bound_every_stack_still_has_its_longest(void **state)
{
    (void)state;
    AUTO(profile) profile = keep(6000, 20, 0);
    assert_int_equal(count_between(profile, 0, INT64_MAX), MOST_LISTED_WAITS);
    assert_int_equal(count_between(profile, 20, 20), 1);
    assert_int_equal(count_between(profile, 0, 19), 0);
}

static void waits_that_never_arrived_are_counted(void **state)
{
    (void)state;
    AUTO(profile) profile = keep(0, 0, 3);
    assert_int_equal(profile_event(profile, 0)->lost[LOSS_RING_FULL], 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_of_all_and_of_each_stack_are_kept),
        cmocka_unit_test(past_the_bound_every_stack_still_has_its_longest),
        cmocka_unit_test(waits_that_never_arrived_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
