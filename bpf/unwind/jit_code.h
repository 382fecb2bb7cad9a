/* Leaves the frame of an interpreter's generated code. See include/runtime/jit_code.h. */
#pragma once

#include "bpf/unwind/first_frame.h"
#include "bpf/unwind/loops.h"

/* Whether the frame ends where walk->jit's rule says, with so many words more. If so, leaves it. */
WALK_FUNCTION(int, leave_shifted_frame, struct walk *walk, __u64 shift)
{
    if (!walk || !(walk->jit.shifts >> (shift & 63) & 1))
        return false;
    const struct unwind_rule *rule = &walk->jit.rule;
    __u64 cfa = register_value(walk, rule->cfa_register) + rule->cfa_offset + 8 * shift;
    __u64 slot = cfa + rule->ra_offset, caller = arch_code_address(walk_stack_word(walk, slot));
    if (cfa <= walk->sp || caller <= walk->jit.callers_start || caller > walk->jit.callers_end ||
        read_code_before(walk, caller) != CODE_IS_CALL)
        return false;
    /* Some options make the code keep a frame pointer. */
    if (walk->fp == slot - 8)
        walk->fp = walk_stack_word(walk, walk->fp);
    else if (rule->fp_offset)
        walk->fp = walk_stack_word(walk, cfa + rule->fp_offset);
    note_saved_registers(walk, rule, cfa);
    walk->exact_frames = 0;
    walk->stop_reason = STOP_WRONG_RULE;
    walk_enter_caller(walk, caller, cfa);
    return true;
}

WALK_FUNCTION(int, leave_jit_frame, struct walk *walk)
{
    if (walk && walk->jit.rule.flags & UNWIND_INTERPRETER_LOOP)
        note_loop_registers(walk);
    for (__u64 shift = 0; walk && shift < 64; shift++) {
        if (leave_shifted_frame(walk, shift))
            return true;
    }
    return false;
}

/* False, with the frame as it was, if the address is not in such code. */
WALK_INLINE bool leave_jit_code(struct walk *walk, __u64 address)
{
    const struct code_layout *layout = walk_find_layout(walk);
    if (!layout || layout->walker != WALKER_NATIVE)
        return false;
    WALK_UNROLL
    for (__u32 i = 0; i < JIT_CODES; i++) {
        if (address < layout->jit_codes[i].start || address >= layout->jit_codes[i].end)
            continue;
        walk->jit = layout->jit_codes[i];
        if (leave_jit_frame(walk))
            return true;
    }
    return false;
}
