/* Rows for the code that has no call frame information: entry points, PLTs, _init and _fini, the C runtime's
 * constructors, the end of clone, signal trampolines, hand-written assembly and all of musl. */
#pragma once

#include "object/unwind/row_list.h"

/* Fills gaps only. */
void inferred_rows_fill(struct row_list *rows);

/* Makes the entry point's first instruction outermost, whatever rule it has. */
void inferred_rows_mark_entry(struct row_list *rows);
