/* The policy against made-up machines whose cost at each level is known. */
#include "tests/unit/checks.h"

#include "agent/thinning_policy.h"

#define CEILING 0.02
#define HIGHEST (POLICY_THINNING_LEVELS + POLICY_SLICING_LEVELS)

enum {
    TIMER,
    SWITCHES,
    FAULTS,
    CIRCUITS
};

/* Thinning divides the cost of stacks, and only slices that of hooks. */
struct machine {
    double stacks[CIRCUITS];
    double hooks[CIRCUITS];
    double other_work;
};

static struct thinning_policy new_policy(void)
{
    return (struct thinning_policy){CEILING, CIRCUITS,
                                    .restraints = {{.highest_level = POLICY_THINNING_LEVELS},
                                                   {.highest_level = HIGHEST},
                                                   {.highest_level = HIGHEST}}};
}

/* Returns how many of the reviews found the cost over the ceiling. */
static int review(struct thinning_policy *policy, struct machine machine, int reviews)
{
    int over = 0;
    while (reviews-- > 0) {
        double costs[CIRCUITS], total = machine.other_work;
        for (int i = 0; i < CIRCUITS; i++) {
            unsigned level = policy->restraints[i].level;
            costs[i] =
                (machine.stacks[i] / restraint_thinning(level) + machine.hooks[i]) / restraint_parts(level);
            total += costs[i];
        }
        over += total > CEILING;
        thinning_policy_review(policy, costs, total);
    }
    return over;
}

static void check_levels(const struct thinning_policy *policy, unsigned timer, unsigned switches,
                         unsigned faults)
{
    assert_int_equal(policy->restraints[TIMER].level, timer);
    assert_int_equal(policy->restraints[SWITCHES].level, switches);
    assert_int_equal(policy->restraints[FAULTS].level, faults);
}

static void one_costly_stretch_changes_nothing(void **state G_GNUC_UNUSED)
{
    struct thinning_policy policy = new_policy();
    for (int round = 0; round < 5; round++) {
        review(&policy, (struct machine){.stacks = {0.5}}, 1);
        review(&policy, (struct machine){.stacks = {0.015}}, 1);
        check_levels(&policy, 0, 0, 0);
    }
}

static void it_thins_what_costs_most_and_no_more_than_it_must(void **state G_GNUC_UNUSED)
{
    struct thinning_policy policy = new_policy();
    assert_int_equal(review(&policy, (struct machine){.stacks = {0.002, 0.06, 0.001}}, 100), 2);
    check_levels(&policy, 0, 2, 0);
}

static void costly_hooks_are_sliced_for_good_and_it_recovers(void **state G_GNUC_UNUSED)
{
    struct thinning_policy policy = new_policy();
    assert_int_equal(
        review(&policy, (struct machine){.stacks = {0.002, 0.001, 0.001}, .hooks = {[SWITCHES] = 0.2}}, 1000),
        3);
    check_levels(&policy, 0, POLICY_THINNING_LEVELS + 4, 0);
    review(&policy, (struct machine){.stacks = {0.001, 0.001}}, 3);
    check_levels(&policy, 0, 0, 0);
}

static void one_recovers_while_another_stays_restrained(void **state G_GNUC_UNUSED)
{
    struct thinning_policy policy = new_policy();
    review(&policy, (struct machine){.hooks = {0, 0.2, 0.2}}, 10);
    review(&policy, (struct machine){.hooks = {0, 0.2, 0.0001}}, 10);
    assert_int_equal(policy.restraints[FAULTS].level, 0);
    assert_true(policy.restraints[SWITCHES].level > POLICY_THINNING_LEVELS);
}

static void a_cost_that_cannot_be_met_spares_the_cheap(void **state G_GNUC_UNUSED)
{
    struct thinning_policy policy = new_policy();
    review(&policy, (struct machine){.stacks = {1, 0, 0.001}, .hooks = {[SWITCHES] = 5}}, 50);
    check_levels(&policy, POLICY_THINNING_LEVELS, HIGHEST, 0);
}

static void other_work_neither_blinds_cheap_events_nor_keeps_them_restrained(void **state G_GNUC_UNUSED)
{
    struct thinning_policy policy = new_policy();
    review(&policy, (struct machine){.hooks = {0, 0.002, 0.2}, .other_work = 0.05}, 30);
    check_levels(&policy, 0, 0, POLICY_THINNING_LEVELS + 5);
    review(&policy, (struct machine){.hooks = {0, 0.002, 0.002}, .other_work = 0.05}, 30);
    check_levels(&policy, 0, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_costly_stretch_changes_nothing),
        cmocka_unit_test(it_thins_what_costs_most_and_no_more_than_it_must),
        cmocka_unit_test(costly_hooks_are_sliced_for_good_and_it_recovers),
        cmocka_unit_test(one_recovers_while_another_stays_restrained),
        cmocka_unit_test(a_cost_that_cannot_be_met_spares_the_cheap),
        cmocka_unit_test(other_work_neither_blinds_cheap_events_nor_keeps_them_restrained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
