/* What is known of a function's frame at one instruction, from running the instructions since its entry. */
#pragma once

#include "object/decode/instruction.h"
#include "object/unwind/row_list.h"

/* Masks have a bit for each register. A depth is a distance below the CFA. */
struct frame_state {
    uint16_t machine;
    uint32_t placed; /* those that point into the frame, at depths[number] */
    int32_t depths[INSTRUCTION_REGISTERS];
    int32_t slot_depths[INSTRUCTION_REGISTERS]; /* where the caller's value is saved, or 0 */
    uint32_t changed;                           /* those that no longer hold the caller's value */
    /* After the stack pointer was aligned, a word on the stack, the link, may point into the frame. */
    uint32_t near_link; /* those from which it lies at link_offsets[number] */
    int32_t link_offsets[INSTRUCTION_REGISTERS];
    int32_t link_depth;
};

struct frame_state frame_state_at_entry(uint16_t machine);

/* How far the stack pointer is below its value at the entry. False if that is not known. */
bool frame_state_growth(const struct frame_state *state, int32_t *bytes);
/* Whether a return here would lead to the caller. */
bool frame_state_is_unwound(const struct frame_state *state);

void frame_state_run(struct frame_state *state, const struct instruction *instruction);

/* The registers that the caller counts on, and which were changed without being saved. */
uint32_t frame_state_lost(const struct frame_state *state);

/* UNWIND_UNSUPPORTED when nothing leads to the caller any more. */
struct unwind_rule frame_state_rule(const struct frame_state *state);
