/* Looks ahead through compiled arm64 code to see how much it will pop before its epilogue. Barriers and calls
 * of the runtime push registers below the frame, and the words that a frame's size alone would then point at
 * may be the return addresses of finished calls. */
#pragma once

#include "bpf/runtime/hotspot/code.h"

#define PUSH_FRAME_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define POP_FRAME_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define MOV_FP_SP 0x910003fd
#define MOV_SP_FP 0x910003bf

/* In instructions: enough to save and restore every register. */
#define LONGEST_LOOK 96

WALK_INLINE __u32 instruction_at(struct walk *walk, __u64 address)
{
    return (__u32)jvm_word(walk, address);
}

WALK_INLINE bool is_jump(__u32 instruction)
{
    return instruction >> 26 == 0x05 || instruction >> 25 == 0x6b; /* b; br, blr, ret */
}

WALK_INLINE bool loads_frame_record(__u32 instruction)
{
    return (instruction & 0xffc07fff) == 0xa9407bfd; /* ldp x29, x30, [sp, #N] */
}

/* The N of `add sp, sp, #N` or `sub sp, sp, #N`, or 0. */
WALK_INLINE __u64 sp_immediate(__u32 instruction, bool subtracts)
{
    if ((instruction & 0xff8003ff) != (subtracts ? 0xd10003ff : 0x910003ff))
        return 0;
    return (__u64)(instruction >> 10 & 0xfff) << (instruction >> 22 & 1) * 12;
}

WALK_INLINE __u64 signed_field(__u32 instruction, __u32 lowest_bit, __u32 bits)
{
    return (__u64)((__s64)((__u64)instruction << (64 - lowest_bit - bits)) >> (64 - bits));
}

/* ld1 or st1 of several vectors. HotSpot steps by a register only to go down by as much as it stores. */
WALK_INLINE __u64 vectors_step(__u32 instruction)
{
    __u32 form = instruction >> 12 & 15;
    __u64 count = form == 2 ? 4 : form == 6 ? 3 : form == 10 ? 2 : 1;
    __u64 bytes = count << (3 + (instruction >> 30 & 1));
    return (instruction >> 16 & 31) == 31 ? bytes : -bytes;
}

/* What the instruction adds to sp. */
WALK_INLINE __u64 sp_change(__u32 instruction)
{
    __u32 size = instruction >> 30;
    if ((instruction & 0x3a8003e0) == 0x288003e0) /* a pair, indexed before or after */
        return signed_field(instruction, 15, 7) << (2 + (instruction >> 26 & 1 ? size : size / 2));
    if ((instruction & 0x3b2007e0) == 0x380007e0) /* one register, likewise */
        return signed_field(instruction, 12, 9);
    if ((instruction & 0xbfa003e0) == 0x0c8003e0)
        return vectors_step(instruction);
    return sp_immediate(instruction, false) - sp_immediate(instruction, true);
}

WALK_INLINE bool frees_frame(struct walk *walk, __u32 instruction)
{
    const struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    if (instruction == MOV_SP_FP)
        return ahead->fp + 16 == ahead->highest_sp + walk->hotspot.blob.frame_bytes;
    return sp_immediate(instruction, false) && (loads_frame_record(instruction_at(walk, ahead->pc - 4)) ||
                                                instruction_at(walk, ahead->pc + 4) == POP_FRAME_RECORD);
}

/* Goes one instruction further, past calls and conditional jumps; nonzero if there is another to go. */
WALK_FUNCTION(int, ahead_step, struct walk *walk)
{
    if (!walk)
        return 0;
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u32 instruction = in_method_body(walk, ahead->pc) ? instruction_at(walk, ahead->pc) : 0;
    bool is_branch = instruction >> 26 == 0x05, calls = (instruction & 0xfffffc1f) == 0xd63f0000;
    bool adds_register = (instruction & 0xbfe003ff) == 0x8b2003ff; /* add or sub sp, sp, xN */
    if (!instruction || adds_register || (is_jump(instruction) && !is_branch && !calls) ||
        frees_frame(walk, instruction))
        return 0;
    if (instruction == MOV_FP_SP)
        ahead->fp = ahead->sp;
    ahead->sp = instruction == MOV_SP_FP ? ahead->fp : ahead->sp + sp_change(instruction);
    ahead->pc += is_branch ? signed_field(instruction, 0, 26) * 4 : 4;
    if (ahead->sp - ahead->highest_sp < LARGEST_JAVA_FRAME_BYTES)
        ahead->highest_sp = ahead->sp;
    return 1;
}

/* Where the frame of hotspot.blob begins, above anything that its code has pushed. */
WALK_INLINE __u64 compiled_frame_start(struct walk *walk)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    ahead->pc = walk->pc;
    ahead->sp = ahead->highest_sp = walk->sp;
    ahead->fp = walk->fp;
    for (__u32 i = 0; i < LONGEST_LOOK && ahead_step(walk); i++)
        continue;
    return ahead->highest_sp;
}
