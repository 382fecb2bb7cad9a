/* Assembly may keep its frame's address in a register that any call is free to overwrite, and then call
 * helpers that it knows to leave that register alone. The walker can use the register only if that is true.
 */
#pragma once

#include "object/unwind/row_list.h"

/* Sets UNWIND_CALLS_SPARE_REGISTERS in the rows for which the instructions of all that they call show it. */
void spared_registers_mark(struct row_list *rows);
