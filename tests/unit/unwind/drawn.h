/* Stacks drawn by hand, for one file in which function N has the Nth rule and lies at CODE(N). */
#pragma once

#include "tests/unit/unwind/surroundings.h"

#define CODE(function) (0x400000 + 0x100 * (uint64_t)(function))
/* Where a call that the function made returns to. */
#define RETURN(function) (CODE(function) + 0x20)
#define STACK 0x7f000000

static inline struct surroundings *draw(void **state, struct unwind_rule *rules, size_t count)
{
    struct surroundings *around = *state;
    g_autofree struct unwind_row *rows = g_new(struct unwind_row, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = (struct unwind_row){CODE(i) - CODE(0), i};
    surroundings_add(around, (struct code_region){.start = CODE(0), .end = CODE(count), .kind = REGION_FILE},
                     &(struct unwind_table){rows, count, rules, count});
    around->saved_address = STACK;
    around->saved_size = SAVED_BYTES;
    around->walk.registers.general[REGISTER_SP] = STACK;
    return around;
}

static inline void put(struct surroundings *around, uint64_t offset, uint64_t value)
{
    memcpy(around->saved + offset, &value, sizeof(value));
}

/* `expected` has a digit for the function of each frame, innermost first. */
static inline void assert_walk(struct surroundings *around, uint64_t pc, enum walk_end end,
                               const char *expected)
{
    struct user_registers registers = around->walk.registers;
    around->walk.registers.pc = pc;
    enum walk_end reached = surroundings_walk(around);
    around->walk.registers = registers;
    g_autoptr(GString) functions = g_string_new(NULL);
    for (size_t depth = 0; depth < around->walk.depth; depth++)
        g_string_append_printf(functions, "%u",
                               (unsigned)((surroundings_frame(around, depth) - CODE(0)) >> 8));
    assert_string_equal(functions->str, expected);
    assert_int_equal(reached, end);
}

#define DRAWN_TEST(name) cmocka_unit_test_setup_teardown(name, surroundings_create, surroundings_destroy)
