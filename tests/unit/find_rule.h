/* Looks up in a table what the walker would look up in its tree. */
#pragma once

#include "object/unwind/row_list.h"
#include "object/unwind_table.h"

/* Never NULL: a table's first rule is UNWIND_NONE. */
static inline const struct unwind_rule *unwind_table_find(const struct unwind_table *table,
                                                          uint64_t file_offset)
{
    size_t count = rows_up_to(table->rows, table->row_count, file_offset);
    return &table->rules[count ? table->rows[count - 1].rule : 0];
}
