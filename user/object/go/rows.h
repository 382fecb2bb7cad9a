/* Rows from the stack depths in Go's table. Go keeps frame pointers, but a walk by those alone loses the
 * caller of a function that has no frame, or has not made it yet. */
#pragma once

#include "object/go/table.h"
#include "object/unwind/row_list.h"

void go_add_rows(struct row_list *rows, const struct go_table *table);
