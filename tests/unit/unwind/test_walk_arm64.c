/* The walker's arm64 rules, on stacks drawn by hand. They run on any machine. */
#define __TARGET_ARCH_arm64 /* NOLINT(*-reserved-identifier,cert-dcl*): the name that BPF builds use */
#include "tests/unit/unwind/drawn.h"

#define LEAF                                                                                                 \
    .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .ra_offset = REGISTER_LINK,                        \
    .flags = UNWIND_RA_IN_REGISTER
/* As gcc lays a frame out, with the frame pointer and link register at the bottom. */
#define FRAME(size)                                                                                          \
    .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = (size), .ra_offset = 8 - (size),     \
    .fp_offset = -(size)
#define SIGNATURE 0x002a000000000000ULL

static void test_a_leaf_a_large_frame_and_signed_return_addresses(void **state)
{
    struct unwind_rule rules[] = {{LEAF}, {FRAME(70000)}, {FRAME(16)}, {.kind = UNWIND_OUTERMOST}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    around->walk.registers.general[REGISTER_LINK] = RETURN(1) | SIGNATURE;
    put(around, 8, RETURN(2) | SIGNATURE);
    put(around, 70008, RETURN(3));
    assert_walk(around, CODE(0), WALK_WHOLE, "0123");

    put(around, 8, RETURN(0));
    assert_walk(around, CODE(0), WALK_INCOMPLETE, "010");
}

static void test_a_frame_pointer_does_not_say_where_its_frame_ends(void **state)
{
    struct unwind_rule rules[] = {{.kind = UNWIND_NONE}, {FRAME(32)}, {.kind = UNWIND_OUTERMOST}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    around->walk.registers.general[REGISTER_FP] = STACK;
    put(around, 0, STACK + 96);
    put(around, 8, RETURN(1));
    put(around, 24, RETURN(0)); /* a local variable, where a frame of 16 bytes would have ended */
    put(around, 104, RETURN(2));
    assert_walk(around, CODE(0), WALK_WHOLE, "012");
}

static void test_a_signal_that_interrupted_a_leaf(void **state)
{
    enum {
        REGISTERS = 16 + 312
    };
    struct unwind_rule rules[] = {
        {FRAME(16)}, {.kind = UNWIND_SIGNAL}, {LEAF}, {FRAME(16)}, {.kind = UNWIND_OUTERMOST}};
    struct surroundings *around = draw(state, rules, G_N_ELEMENTS(rules));
    put(around, 8, CODE(1) + 4);
    put(around, REGISTERS + 8 * REGISTER_LINK, RETURN(3));
    put(around, REGISTERS + 8 * REGISTER_SP, STACK + 8192);
    put(around, REGISTERS + 8 * REGISTER_COUNT, CODE(2));
    put(around, 8192 + 8, RETURN(4));
    assert_walk(around, CODE(0), WALK_WHOLE, "01234");
}

/* How far above sp the frame of a compiled method begins, when it is about to run these instructions. */
static uint64_t pushed_before(void **state, const uint32_t *code, size_t bytes)
{
    struct surroundings *around = draw(state, &(struct unwind_rule){LEAF}, 1);
    struct walk *walk = &around->walk;
    memcpy(around->saved, code, bytes);
    walk->environment = around;
    walk->hotspot.blob = (struct hotspot_blob){.code = STACK, .stubs = STACK + bytes - 4, .frame_bytes = 48};
    walk->pc = STACK;
    walk->sp = STACK + 4096;
    walk->fp = walk->sp + 32;
    return compiled_frame_start(walk) - walk->sp;
}

#define PUSHED_BEFORE(...) pushed_before(state, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

static void test_words_below_a_compiled_frame_are_told_by_the_code_that_pops_them(void **state)
{
    const uint32_t push_pair = 0xa9bf33e8, pop_pair = 0xa8c133e8, call = 0xd63f0100, skip_one = 0x14000002;
    const uint32_t pop_one = 0xf84107e0, pop_four_vectors = 0x4cdf2fe0, push_four_doubles = 0x0c882fe0;
    const uint32_t load_record = 0xa9427bfd, add_48 = 0x9100c3ff, add_32 = 0x910083ff;
    assert_int_equal(PUSHED_BEFORE(pop_pair, load_record, add_48, RET), 16);
    assert_int_equal(PUSHED_BEFORE(push_pair, call, pop_pair, load_record, add_48, RET), 0);
    assert_int_equal(PUSHED_BEFORE(call, pop_four_vectors, skip_one, pop_pair, pop_one, RET), 80);
    assert_int_equal(PUSHED_BEFORE(push_four_doubles, call, add_48, RET), 16);
    assert_int_equal(PUSHED_BEFORE(add_32, POP_FRAME_RECORD, RET), 0);
    assert_int_equal(PUSHED_BEFORE(MOV_SP_FP, POP_FRAME_RECORD, RET), 0);
    assert_int_equal(PUSHED_BEFORE(MOV_FP_SP, push_pair, call, MOV_SP_FP, POP_FRAME_RECORD, RET), 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAWN_TEST(test_a_leaf_a_large_frame_and_signed_return_addresses),
        DRAWN_TEST(test_a_frame_pointer_does_not_say_where_its_frame_ends),
        DRAWN_TEST(test_a_signal_that_interrupted_a_leaf),
        DRAWN_TEST(test_words_below_a_compiled_frame_are_told_by_the_code_that_pops_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
