/* The walker's x86-64 rules, on stacks drawn by hand. */
#include "tests/unit/unwind/drawn.h"

#ifdef __x86_64__
#define ON_SP(offset)                                                                                        \
    .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = (offset), .ra_offset = -8

static void test_tables_and_frame_pointers_in_one_stack(void **state)
{
    struct unwind_rule rules[] = {
        {ON_SP(32), .fp_offset = -16}, {.kind = UNWIND_NONE}, {ON_SP(16)}, {.kind = UNWIND_OUTERMOST}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    put(around, 16, STACK + 64);
    put(around, 24, RETURN(1));
    put(around, 72, CODE(3)); /* the call is the last instruction of function 2 */
    put(around, 88, RETURN(3));
    assert_walk(around, CODE(0), WALK_WHOLE, "0123");

    put(around, 16, STACK - 64);
    assert_walk(around, CODE(0), WALK_INCOMPLETE, "01");
    put(around, 24, 0x1234);
    assert_walk(around, CODE(0), WALK_INCOMPLETE, "0");
}

static void test_a_plt_stub_before_and_after_its_push(void **state)
{
    struct unwind_rule rules[] = {
        {.kind = UNWIND_PLT, .cfa_register = REGISTER_SP, .cfa_offset = 8, .ra_offset = -8, .addend = 11},
        {.kind = UNWIND_OUTERMOST},
        {.kind = UNWIND_OUTERMOST}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    put(around, 0, RETURN(1));
    put(around, 8, RETURN(2));
    assert_walk(around, CODE(0) + 16 + 10, WALK_WHOLE, "01");
    assert_walk(around, CODE(0) + 16 + 11, WALK_WHOLE, "02");
}

static void test_a_register_that_only_an_interrupted_frame_knows(void **state)
{
    struct unwind_rule rules[] = {{ON_SP(8)},
                                  {.kind = UNWIND_REGISTER, .cfa_register = 10, .ra_offset = -8},
                                  {.kind = UNWIND_OUTERMOST},
                                  {.kind = UNWIND_UNSUPPORTED}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    around->walk.registers.general[10] = STACK + 64;
    put(around, 0, RETURN(1));
    put(around, 56, RETURN(2));
    assert_walk(around, CODE(1), WALK_WHOLE, "12");
    assert_walk(around, CODE(0), WALK_INCOMPLETE, "01");
    assert_walk(around, CODE(3), WALK_INCOMPLETE, "3");
}

static void test_both_sides_of_clone(void **state)
{
    struct unwind_rule rules[] = {{ON_SP(8), .flags = UNWIND_AFTER_CLONE}, {.kind = UNWIND_OUTERMOST}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    put(around, 0, RETURN(1));
    assert_walk(around, CODE(0), WALK_WHOLE, "0");
    around->walk.registers.general[0] = 4711;
    assert_walk(around, CODE(0), WALK_WHOLE, "01");
}

static void test_an_endless_stack_is_truncated(void **state)
{
    struct unwind_rule rules[] = {{ON_SP(8)}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    for (size_t offset = 0; offset < SAVED_BYTES; offset += 8)
        put(around, offset, RETURN(0));
    g_autofree char *expected = g_strnfill(STACK_MAX_WORDS, '0');
    assert_walk(around, CODE(0), WALK_TRUNCATED, expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAWN_TEST(test_tables_and_frame_pointers_in_one_stack),
        DRAWN_TEST(test_a_plt_stub_before_and_after_its_push),
        DRAWN_TEST(test_a_register_that_only_an_interrupted_frame_knows),
        DRAWN_TEST(test_both_sides_of_clone),
        DRAWN_TEST(test_an_endless_stack_is_truncated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    print_message("skipped: the walker compiles for x86-64 only on x86-64\n");
    return 0;
}
#endif
