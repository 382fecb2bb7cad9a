/* Finds the ways out of a function in its machine code. A probe on each return instruction leaves the stack
 * as it is, whereas the kernel's return probes replace the return address, which breaks whatever reads the
 * stack: C++ exceptions, Rust's panics, and Go when it moves a stack. */
#pragma once

#include <glib.h>

#include "object/decode/instruction.h"

/* Places are offsets in the file. */
struct code_scan {
    GArray *returns;    /* uint64_t */
    GArray *jumps;      /* uint64_t: the targets of direct jumps, within the function or not */
    bool leaves_unseen; /* by an indirect jump that is no switch's, or a return that takes no probe */
    bool entry_unprobeable;
};

/* Adds to the arrays. False, adding nothing, when the bytes are not all instructions, since a breakpoint
 * in data would corrupt it. */
bool code_scan_function(uint16_t machine, struct reader code, uint64_t file_offset, struct code_scan *scan);
