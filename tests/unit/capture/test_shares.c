/* Totals are shared out exactly, and only among their own stacks. */
#include "tests/unit/checks.h"

#include <glib.h>

#include "capture/assemble/shares.h"

enum {
    STACKS = 32
};

static void add(struct shares *shares, enum tally_basis basis, uint64_t process, uint64_t stack,
                struct count_value value)
{
    struct count_key key = {.thread = {.process = process, .tid = (uint32_t)stack}, stack, .basis = basis};
    shares_add(shares, &(struct tally){.key = key, .value = value}, 0);
}

static void sum_by_stack(const struct tally *tally, void *sums)
{
    struct count_value *sum = (struct count_value *)sums + tally->key.user_stack;
    sum->count += tally->value.count;
    sum->bytes += tally->value.bytes;
}

static void each_measure_has_its_own_shares_and_none_is_rounded_away(void **state G_GNUC_UNUSED)
{
    struct count_value sums[STACKS] = {0};
    struct shares *shares = shares_create(false);
    add(shares, BASIS_TOTAL, 1, STACK_NOT_SAMPLED, (struct count_value){.count = 60, .bytes = 300});
    for (uint64_t stack = 20; stack < 23; stack++)
        add(shares, BASIS_ESTIMATE, 1, stack, (struct count_value){.count = 7, .bytes = (stack - 20) * 5});
    add(shares, BASIS_TOTAL, 1, STACK_NOT_SAMPLED, (struct count_value){.count = 40, .bytes = 600});
    shares_settle(shares, sum_by_stack, sums);
    assert_int_equal(sums[20].count + sums[21].count + sums[22].count, 100);
    assert_in_range(sums[20].count, 33, 34);
    assert_true(sums[20].bytes == 0 && sums[21].bytes == 300 && sums[22].bytes == 600);
    assert_int_equal(sums[STACK_NOT_SAMPLED].count, 0);
    shares_destroy(shares);
}

static void what_no_stack_stands_for_goes_to_no_other(void **state G_GNUC_UNUSED)
{
    struct count_value sums[STACKS] = {0};
    struct shares *shares = shares_create(false);
    add(shares, BASIS_TOTAL, 1, STACK_NOT_SAMPLED, (struct count_value){.count = 5, .bytes = 50});
    add(shares, BASIS_ESTIMATE, 1, 20, (struct count_value){.count = 900});
    add(shares, BASIS_TOTAL, 2, STACK_NOT_SAMPLED, (struct count_value){.count = 3});
    shares_settle(shares, sum_by_stack, sums);
    shares_settle(shares, sum_by_stack, sums);
    assert_true(sums[20].count == 5 && sums[20].bytes == 0);
    assert_true(sums[STACK_NOT_SAMPLED].count == 3 && sums[STACK_NOT_SAMPLED].bytes == 50);
    shares_destroy(shares);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_measure_has_its_own_shares_and_none_is_rounded_away),
        cmocka_unit_test(what_no_stack_stands_for_goes_to_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
