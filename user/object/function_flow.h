/* Follows a function from its entry through its branches and tail calls, with no need for symbols beyond. */
#pragma once

#include "object/object_file.h"

/* Addresses are the linker's. */
typedef struct function_flow {
    GArray *returns;    /* uint64_t: its return instructions */
    GArray *reached;    /* uint64_t: the `others` that it jumps to or calls */
    GPtrArray *imports; /* the names of other files' functions that it jumps to or calls */
    bool calls_unseen;  /* through a pointer */
    bool leaves_unseen; /* by a way that could not be followed, or a return that takes no probe */
} FunctionFlow;

/* `size` may be 0. `others` is a set of entries (as pointers) that are not followed into. */
struct function_flow function_flow_follow(struct object_file *object, uint64_t entry, uint64_t size,
                                          GHashTable *others);
void function_flow_clear(struct function_flow *flow);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FunctionFlow, function_flow_clear)

#define FUNCTION_MOST_ARGUMENTS 4

struct function_entry {
    uint64_t address;
    bool is_shifted; /* each argument has moved to the next one's register */
};

/* The best place for a probe on a function's entry: one that costs less, if such a one comes while the first
 * arguments are at hand, and before the stack pointer or the return address has changed. */
struct function_entry function_cheapest_entry(const struct object_file *object, uint64_t entry,
                                              unsigned argument_count);
