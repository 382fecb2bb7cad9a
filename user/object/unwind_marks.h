/* Sets flags in the unwind rules of chosen functions, so that a walk knows them at no cost to other frames.
 */
#pragma once

#include "object/unwind_table.h"

struct function_mark {
    uint64_t address; /* the linker's */
    uint64_t size;
    uint32_t flags; /* enum unwind_flag */
};

/* `marks` holds struct function_mark. Each covers the parts that the compiler has moved out of its function
 * too, which have no symbol in a stripped file. */
void unwind_table_mark(struct unwind_table *table, struct object_file *object, const GArray *marks);

/* Of the rules with that flag, the one that covers the most code; UNWIND_NONE if there is none. */
struct unwind_rule unwind_table_commonest_rule(const struct unwind_table *table, uint32_t flag);

/* For an engine's built-ins, which are by far the longest stretch of code with no rules. The first mark is
 * for all of that, and has the least size that it may have; the others are for parts of it. False if there is
 * none.
 */
bool unwind_table_mark_gap(struct unwind_table *table, struct object_file *object, const GArray *marks);
