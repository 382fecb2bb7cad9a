/* A file's unwind table: for each instruction, how to find its caller. It is made from .eh_frame and
 * .debug_frame, from Go's table of stack depths, and from what is known of the code that linkers add. */
#pragma once

#include "include/unwind_row.h"
#include "object/object_file.h"

/* Rows are sorted by file offset and no two neighbours share a rule. Unless there are no rows at all, the
 * first is at offset 0 and the last is UNWIND_NONE. Rules are distinct, and rule 0 is UNWIND_NONE. */
struct unwind_table {
    struct unwind_row *rows;
    size_t row_count;
    struct unwind_rule *rules;
    size_t rule_count;
};

/* Fails for a machine other than x86-64 and arm64. Damage costs only the rows that it touches, with the
 * object's one notice. */
struct unwind_table *unwind_table_build(struct object_file *object, GError **error);
void unwind_table_destroy(struct unwind_table *table);
DEFINE_AUTO(unwind_table, unwind_table_destroy)
