/* The policy against made-up machines whose cost at each level is known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/thinning_policy.h"

#define CEILING 0.02

/* Thinning divides the cost of stacks; the cost of an event's hooks goes only when it is shed. */
struct machine {
    double stacks;
    double hooks[2];
};

/* Returns how many of the reviews found the cost over the ceiling. */
static int review(struct thinning_policy *thinning_policy, struct machine machine, int reviews)
{
    int over = 0;
    while (reviews-- > 0) {
        double cost = machine.stacks / thinning_policy_thinning(thinning_policy);
        for (unsigned event = thinning_policy_shed_events(thinning_policy); event < 2; event++)
            cost += machine.hooks[event];
        over += cost > CEILING;
        thinning_policy_review(thinning_policy, cost);
    }
    return over;
}

static void one_costly_stretch_changes_nothing(void **state)
{
    (void)state;
    struct thinning_policy thinning_policy = {.cpu_limit = CEILING, .sheddable_events = 2};
    for (int round = 0; round < 5; round++) {
        review(&thinning_policy, (struct machine){.stacks = 0.5}, 1);
        review(&thinning_policy, (struct machine){.stacks = 0.015}, 1);
        assert_int_equal(thinning_policy.level, 0);
    }
}

static void it_thins_no_more_than_it_must(void **state)
{
    (void)state;
    struct thinning_policy thinning_policy = {.cpu_limit = CEILING, .sheddable_events = 2};
    assert_int_equal(review(&thinning_policy, (struct machine){.stacks = 0.06}, 100), 2);
    assert_int_equal(thinning_policy_thinning(&thinning_policy), 4);
    assert_int_equal(thinning_policy_shed_events(&thinning_policy), 0);
}

static void it_sheds_after_thinning_and_recovers(void **state)
{
    (void)state;
    struct thinning_policy thinning_policy = {.cpu_limit = CEILING, .sheddable_events = 2};
    review(&thinning_policy, (struct machine){0.04, {0.2, 0.01}}, 10);
    assert_int_equal(thinning_policy_thinning(&thinning_policy), 8);
    assert_int_equal(thinning_policy_shed_events(&thinning_policy), 1);
    review(&thinning_policy, (struct machine){.stacks = 0.001}, 12);
    assert_int_equal(thinning_policy.level, 0);
}

static void a_lasting_overload_is_tried_again_only_rarely(void **state)
{
    (void)state;
    struct thinning_policy thinning_policy = {.cpu_limit = CEILING, .sheddable_events = 2};
    assert_in_range(review(&thinning_policy, (struct machine){0.001, {0.2, 0}}, 1000), 4, 55);
}

static void it_sheds_only_what_it_may(void **state)
{
    (void)state;
    struct thinning_policy thinning_policy = {.cpu_limit = CEILING, .sheddable_events = 2};
    review(&thinning_policy, (struct machine){.stacks = 1}, 50);
    assert_int_equal(thinning_policy_shed_events(&thinning_policy), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_costly_stretch_changes_nothing),
        cmocka_unit_test(it_thins_no_more_than_it_must),
        cmocka_unit_test(it_sheds_after_thinning_and_recovers),
        cmocka_unit_test(a_lasting_overload_is_tried_again_only_rarely),
        cmocka_unit_test(it_sheds_only_what_it_may),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
