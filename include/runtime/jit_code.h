/* Code that an interpreter generates. It has no unwind rows, and the interpreter's own frames say what it is
 * running, so a walk only has to get past it. Its native frames all have one shape, but for a few words that
 * the code may push. */
#pragma once

#include "include/unwind_row.h"

#define JIT_CODES 4

struct jit_code {
    __u64 start, end; /* where it may lie; other generated code may lie there too */
    /* The code that calls it. A frame is left only where that finds a return address into this. */
    __u64 callers_start, callers_end;
    /* Bit n is set if the frame may end n words further up than the rule says. The lowest is tried first. */
    __u64 shifts;
    /* An UNWIND_REGISTER on sp, fp or base. With UNWIND_INTERPRETER_LOOP the code has taken over
     * the frame of a loop, and stands for it. Otherwise it leaves no word. */
    struct unwind_rule rule;
};
