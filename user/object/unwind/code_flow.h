/* Rows for code that has no call frame information, found by following its instructions. */
#pragma once

#include "object/unwind/row_list.h"

/* `code` lies at `address`, and may have data among its functions. A function gets rows only if all paths to
 * an instruction agree on the frame, and something proves that its start was rightly chosen. */
void code_flow_add_rows(struct row_list *rows, uint64_t address, struct reader code);

/* Whether these instructions move the stack pointer before their first branch. */
bool code_flow_opens_frame(uint16_t machine, struct reader code);
