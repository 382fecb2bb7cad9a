#include "object/go/rows.h"

#include <string.h>

#include "object/go/release.h"
#include "object/go/switches.h"

/* A sound program has a few dozen. */
#define MAX_SWITCHING_FUNCTIONS 256

enum go_role {
    GO_ORDINARY,
    GO_OUTERMOST,
    GO_GROWS_STACK,
    GO_COPIES_STACK,
    GO_INJECTED,
    GO_SWITCHES_STACK,
    GO_SYSTEM_STACK,
    GO_CALLS_C,
    GO_CALLED_BY_C,
    GO_KEEPS_C_CONVENTION,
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
        {"runtime.morestack", GO_GROWS_STACK},
        {"runtime.copystack", GO_COPIES_STACK},
        {"runtime.asyncPreempt", GO_INJECTED},
        {"runtime.sigpanic", GO_INJECTED},
        {"runtime.sigpanic0", GO_INJECTED},
        {"runtime.systemstack", GO_SYSTEM_STACK},
        {"runtime.asmcgocall", GO_CALLS_C},
        {"runtime.cgocallback", GO_CALLED_BY_C},
        /* It saves registers as C does, and not where Go would. So it is left to be followed as C is. */
        {"crosscall2", GO_KEEPS_C_CONVENTION},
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

static struct unwind_rule go_rule(struct frame_layout layout, uint32_t flags)
{
    struct unwind_rule rule = rule_from_layout(&layout);
    rule.flags |= UNWIND_GO | flags;
    return rule;
}

/* The frame pointer still points into the stack that was left. */
static struct unwind_rule rule_by_frame_pointer(uint16_t machine, int64_t depth)
{
    if (depth == 0)
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    struct frame_layout layout = layout_at_depth(machine, depth);
    layout.cfa_register = frame_pointer_of(machine);
    layout.cfa_offset = -layout.fp_offset;
    return go_rule(layout, 0);
}

static struct unwind_rule rule_in_c_call(uint16_t machine, const struct go_switches *switches,
                                         const struct go_step *step)
{
    struct frame_layout layout = layout_at_depth(machine, step->depth);
    if (step->phase == GO_LEAVING) {
        /* The old stack pointer waits there until it is stored. */
        layout.cfa_register = machine == EM_X86_64 ? X86_64_RDX : ARM64_X2;
        return go_rule(layout, 0);
    }
    struct unwind_rule rule = go_rule(layout, UNWIND_GO_CALLS_C);
    rule.addend = switches->first_store;
    return switches->first_store < 0 ? (struct unwind_rule){.kind = UNWIND_UNSUPPORTED} : rule;
}

static struct unwind_rule rule_of_step(uint16_t machine, enum go_role role,
                                       const struct go_switches *switches, const struct go_step *step)
{
    struct frame_layout layout = layout_at_depth(machine, step->depth);
    if (step->phase == GO_AT_HOME)
        return go_rule(layout, 0);
    if (role == GO_CALLS_C)
        return rule_in_c_call(machine, switches, step);
    if (role == GO_CALLED_BY_C)
        return go_rule(layout, UNWIND_GO_CALLED_BY_C);
    /* Go 1.21 gave systemstack a frame on x86-64, and made it keep the frame pointer on arm64. */
    if (role == GO_SYSTEM_STACK && (step->depth == 0 || !switches->keeps_frame_pointer))
        return go_rule(layout, UNWIND_GO_SYSTEM_STACK);
    return rule_by_frame_pointer(machine, step->depth);
}

static bool add_switching_rows(struct row_list *rows, const struct go_table *table,
                               const struct go_function *function, enum go_role role)
{
    struct go_switches switches;
    if (!go_switches_read(&switches, rows->image, table, function))
        return false;
    for (guint i = 0; i < switches.steps->len; i++) {
        const struct go_step *step = &g_array_index(switches.steps, struct go_step, i);
        row_list_add(rows, step->start, step->end, rule_of_step(rows->image->machine, role, &switches, step));
    }
    g_array_unref(switches.steps);
    return true;
}

/* Whether the table's depths tell all that the function does to the stack pointer. */
static bool stays_on_its_stack(enum go_role role)
{
    return role == GO_ORDINARY || role == GO_COPIES_STACK || role == GO_INJECTED;
}

static void add_depth_rows(struct row_list *rows, const struct go_table *table,
                           const struct go_function *function, enum go_role role, uint32_t flags,
                           size_t *steps_left)
{
    uint16_t machine = rows->image->machine;
    flags |= role == GO_COPIES_STACK ? UNWIND_GO_COPIES_STACK : role == GO_INJECTED ? UNWIND_GO_INJECTED : 0;
    struct go_values depths = go_table_values(table, function, function->depth_table);
    while (go_values_next(&depths) && depths.end <= function->end) {
        if (*steps_left == 0) {
            rows->overflowed = true;
            return;
        }
        --*steps_left;
        row_list_add(rows, depths.start, depths.end,
                     depths.value < 0           ? (struct unwind_rule){.kind = UNWIND_UNSUPPORTED}
                     : stays_on_its_stack(role) ? go_rule(layout_at_depth(machine, depths.value), flags)
                                                : rule_by_frame_pointer(machine, depths.value));
    }
}

void go_add_rows(struct row_list *rows, const struct go_table *table)
{
    /* Each step of a sound table covers code of its own. A forged one can give all functions one long list.
     */
    size_t steps_left = MIN(rows->image->size, ROW_LIST_MAX_ROWS);
    size_t switching = 0;
    uint32_t label_flags = go_label_flags(rows->image, table);
    for (size_t i = 0; i < go_table_function_count(table) && !rows->overflowed; i++) {
        struct go_function function;
        if (!go_table_function(table, i, &function))
            continue;
        enum go_role role = role_of(&function);
        if (role == GO_KEEPS_C_CONVENTION)
            continue;
        /* A signal handler returns to the very start of its trampoline, and is looked up one byte before. */
        if (role == GO_RETURNS_FROM_SIGNAL)
            row_list_add(rows, function.start - 1, function.end, (struct unwind_rule){.kind = UNWIND_SIGNAL});
        else if (role == GO_OUTERMOST)
            row_list_add(rows, function.start, function.end, (struct unwind_rule){.kind = UNWIND_OUTERMOST});
        else if (role == GO_GROWS_STACK)
            row_list_add(rows, function.start, function.end,
                         (struct unwind_rule){.kind = UNWIND_OUTERMOST, .flags = UNWIND_GO_GROWS_STACK});
        else if (stays_on_its_stack(role) || switching++ >= MAX_SWITCHING_FUNCTIONS ||
                 !add_switching_rows(rows, table, &function, role))
            add_depth_rows(rows, table, &function, role, label_flags, &steps_left);
    }
}
