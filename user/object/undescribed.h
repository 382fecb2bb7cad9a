/* Rows for the code that toolchains leave without call frame information: entry points, PLTs, _init and
 * _fini, the C runtime's constructors, the end of clone, and arm64's vDSO. It runs for only moments, but its
 * first instruction is where a new process takes many of its page faults. */
#pragma once

#include "object/row_list.h"

/* Fills gaps only. */
void undescribed_fill(struct row_list *rows);

/* Makes the entry point's first instruction outermost, whatever rule it has. */
void undescribed_mark_entry(struct row_list *rows);
