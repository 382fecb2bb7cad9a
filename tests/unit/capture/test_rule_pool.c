/* Rules are shared between files, and their places are used again once no file holds them. */
#include "tests/unit/checks.h"

#include <string.h>

#include "capture/tables/rule_pool.h"
#include "tests/unit/notices.h"

#define RULES_OF_A_FILE 5000

/* Holds rules told apart by their offsets, from `first` on, and returns how many found a place. */
static size_t hold(struct rule_pool *pool, const struct unwind_rule *places, uint32_t file, int first,
                   size_t count)
{
    g_autofree struct unwind_rule *rules = g_new0(struct unwind_rule, count);
    for (size_t i = 0; i < count; i++) {
        rules[i].kind = UNWIND_PLT;
        rules[i].cfa_offset = first + (int)i;
    }
    const uint32_t *numbers =
        rule_pool_hold(pool, file, "lib.so", &(struct unwind_table){.rules = rules, .rule_count = count});
    size_t placed = 0;
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == UNWIND_RULE_UNSUPPORTED)
            continue;
        assert_memory_equal(&places[numbers[i]], &rules[i], sizeof(*rules));
        placed++;
    }
    return placed;
}

static void test_files_come_and_go_for_ever_beside_one_that_stays(void **state G_GNUC_UNUSED)
{
    g_autofree struct unwind_rule *places = g_new0(struct unwind_rule, UNWIND_MAX_RULES);
    AUTO(rule_pool) pool = rule_pool_create(places);
    hold(pool, places, 1, 0, RULES_OF_A_FILE);
    g_autofree struct unwind_rule *kept = g_memdup2(places, (2 + RULES_OF_A_FILE) * sizeof(*places));
    /* The first of these shares half of its rules with the one that stays. */
    for (uint32_t file = 2; file < 40; file++) {
        assert_int_equal(
            hold(pool, places, file, (int)file * RULES_OF_A_FILE - 3 * RULES_OF_A_FILE / 2, RULES_OF_A_FILE),
            RULES_OF_A_FILE);
        rule_pool_release(pool, file);
    }
    assert_memory_equal(places, kept, (2 + RULES_OF_A_FILE) * sizeof(*places));
}

static void test_one_file_cannot_take_all_places(void **state G_GNUC_UNUSED)
{
    g_autofree struct unwind_rule *places = g_new0(struct unwind_rule, UNWIND_MAX_RULES);
    AUTO(rule_pool) pool = rule_pool_create(places);
    struct notices notices = notices_catch();
    size_t placed = hold(pool, places, 1, 0, UNWIND_MAX_RULES);
    g_autofree char *text = notices_release(notices);
    assert_int_equal(placed, UNWIND_MAX_RULES / 4);
    assert_non_null(strstr(text, "lib.so"));
    assert_int_equal(hold(pool, places, 2, UNWIND_MAX_RULES, RULES_OF_A_FILE), RULES_OF_A_FILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_come_and_go_for_ever_beside_one_that_stays),
        cmocka_unit_test(test_one_file_cannot_take_all_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
