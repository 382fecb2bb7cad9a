/* Rows for small functions that have no call frame information, found by following their instructions. */
#pragma once

#include "object/row_list.h"

#define CODE_FLOW_MAX_BYTES 8192

/* `code`, which lies at `address`, must begin with a function or with padding. Functions are taken in turn up
 * to the first whose instructions are not all known, or whose stack does not balance on every path. */
void code_flow_add_rows(struct row_list *rows, uint64_t address, struct reader code);
