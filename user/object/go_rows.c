#include "object/go_rows.h"

#include <string.h>

enum go_role {
    GO_ORDINARY,
    GO_OUTERMOST,
    GO_SWITCHES_STACK,
    GO_SYSTEM_STACK,
    GO_RETURNS_FROM_SIGNAL,
};

static enum go_role role_of(const struct go_function *function)
{
    static const struct {
        const char *name;
        enum go_role role;
    } known[] = {
        {"runtime.goexit", GO_OUTERMOST},
        {"runtime.mstart", GO_OUTERMOST},
        {"runtime.rt0_go", GO_OUTERMOST},
        /* Below these two runs the scheduler, and the goroutine that called them may be running elsewhere. */
        {"runtime.mcall", GO_OUTERMOST},
        {"runtime.morestack", GO_OUTERMOST},
        {"runtime.systemstack", GO_SYSTEM_STACK},
        /* Go 1.16 has no flags. */
        {"runtime.asmcgocall", GO_SWITCHES_STACK},
        /* Go's own tracebacks end here, but the kernel's frame leads on to the interrupted code. */
        {"runtime.sigtramp", GO_ORDINARY},
        {"runtime.sigreturn", GO_RETURNS_FROM_SIGNAL},
        {"runtime.sigreturn__sigaction", GO_RETURNS_FROM_SIGNAL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (strcmp(function->name, known[i].name) == 0)
            return known[i].role;
    if ((function->flags & GO_TOP_FRAME) || g_str_has_prefix(function->name, "_rt0_"))
        return GO_OUTERMOST;
    return function->flags & GO_WRITES_STACK ? GO_SWITCHES_STACK : GO_ORDINARY;
}

/* On x86-64 the frame pointer is saved under the return address. On arm64 the link register is saved at the
 * bottom of the frame and the frame pointer just below that. */
static struct frame_layout layout_at_depth(uint16_t machine, int64_t depth)
{
    if (machine == EM_X86_64)
        return (struct frame_layout){.cfa_register = X86_64_RSP,
                                     .cfa_offset = depth + 8,
                                     .ra_offset = -8,
                                     .fp_offset = depth ? -16 : 0};
    return (struct frame_layout){.cfa_register = ARM64_SP,
                                 .cfa_offset = depth,
                                 .ra_offset = -depth,
                                 .fp_offset = depth ? -depth - 8 : 0};
}

static struct unwind_rule rule_at_depth(const struct go_table *table, uint16_t machine, enum go_role role,
                                        int64_t depth)
{
    struct frame_layout layout = layout_at_depth(machine, depth);
    struct unwind_rule rule = rule_from_layout(&layout);
    if (role == GO_ORDINARY)
        return rule;
    /* Go 1.21 gave systemstack a frame on x86-64, and made it keep the frame pointer on arm64. */
    if (role == GO_SYSTEM_STACK && (machine == EM_X86_64 ? depth == 0 : go_table_predates_1_20(table))) {
        rule.flags |= UNWIND_ON_GOROUTINE;
        return rule;
    }
    if (depth == 0)
        return (struct unwind_rule){.kind = UNWIND_NONE};
    /* The frame pointer still points into the stack that was left. */
    layout.cfa_register = machine == EM_X86_64 ? X86_64_RBP : ARM64_FP;
    layout.cfa_offset = -layout.fp_offset;
    return rule_from_layout(&layout);
}

static void add_depth_rows(struct row_list *rows, const struct go_table *table,
                           const struct go_function *function, enum go_role role, size_t *steps_left)
{
    struct go_values depths = go_table_values(table, function, function->depth_table);
    while (go_values_next(&depths) && depths.value >= 0 && depths.end <= function->end) {
        if (*steps_left == 0) {
            rows->overflowed = true;
            return;
        }
        --*steps_left;
        row_list_add(rows, depths.start, depths.end,
                     rule_at_depth(table, rows->image->machine, role, depths.value));
    }
}

void go_add_rows(struct row_list *rows, const struct go_table *table)
{
    /* Each step of a sound table covers code of its own. A forged one can give all functions one long list.
     */
    size_t steps_left = MIN(rows->image->size, ROW_LIST_MAX_ROWS);
    for (size_t i = 0; i < go_table_function_count(table) && !rows->overflowed; i++) {
        struct go_function function;
        if (!go_table_function(table, i, &function))
            continue;
        enum go_role role = role_of(&function);
        /* A signal handler returns to the very start of its trampoline, and is looked up one byte before. */
        if (role == GO_RETURNS_FROM_SIGNAL)
            row_list_add(rows, function.start - 1, function.end, (struct unwind_rule){.kind = UNWIND_SIGNAL});
        else if (role == GO_OUTERMOST)
            row_list_add(rows, function.start, function.end, (struct unwind_rule){.kind = UNWIND_OUTERMOST});
        else
            add_depth_rows(rows, table, &function, role, &steps_left);
    }
}
