/* HotSpot's frames on arm64 when they are not in their settled shape: the innermost one of a running thread,
 * and stubs. Each function moves to the caller and returns nonzero, or returns 0 if it cannot be sure.
 *
 * While there is no frame the return address is in the link register. Compiled code uses x29 for anything, so
 * it often still points at an older interpreted frame. Believing it then would skip frames. */
#pragma once

#include "bpf/runtime/hotspot/ahead_arm64.h"

#define REGISTER_BYTECODE 22
#define INTERPRETER_SP 20 /* the operand stack's top; the caller's sp on the way out, until JDK 19 */
#define SECOND_SCRATCH 9  /* the caller's sp on the way out, from JDK 20 */

#define SUB_SP_SCRATCH 0xcb2863ff /* sub sp, sp, x8 */
#define MOV_SP_SCRATCH 0x9100011f /* mov sp, x8 */
#define RET 0xd65f03c0
#define BR_X19 0xd61f0260
#define BR_X23 0xd61f02e0

/* A prologue has a class check, stack probes and an entry barrier; an epilogue only a safepoint poll. */
#define LONGEST_PROLOGUE 32
#define LONGEST_EPILOGUE 6
#define OSR_PROLOGUE_BYTES 48
#define MOST_ROUTINE_BYTES 768

WALK_INLINE bool stores_frame_record(__u32 instruction)
{
    return (instruction & 0xffc07fff) == 0xa9007bfd; /* stp x29, x30, [sp, #N] */
}

WALK_INLINE bool arch_is_return_barrier(__u64 instructions)
{
    return ((__u32)instructions & 0xffc003ff) == 0xf9400388 /* ldr x8, [x28, #N] */ &&
           instructions >> 32 == MOV_SP_SCRATCH;
}

WALK_INLINE __u64 link_register(const struct walk *walk)
{
    return walk->interrupted ? arch_code_address(walk->registers.general[REGISTER_LINK]) : 0;
}

/* The operand stack has a register of its own here, so sp says nothing of it. */
WALK_INLINE bool arch_is_at_last_sp(struct walk *walk, __u64 last_sp)
{
    (void)walk;
    (void)last_sp;
    return false;
}

/* Whether the frame has been taken down by one of the last few instructions. */
WALK_FUNCTION(int, follows_epilogue, struct walk *walk, __u64 frame_bytes)
{
    for (__u64 back = 1; walk && back <= LONGEST_EPILOGUE; back++) {
        __u32 instruction = instruction_at(walk, walk->pc - 4 * back);
        if (instruction == POP_FRAME_RECORD ||
            (frame_bytes && sp_immediate(instruction, false) == frame_bytes))
            return 1;
        if (is_jump(instruction))
            break;
    }
    return 0;
}

/* In the interpreter, but between two frames. */
WALK_FUNCTION(int, arch_leave_interpreter_gap, struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 sp = walk->sp, link = link_register(walk);
    /* An entry such as that of Math.sin builds no frame, and keeps its return address in a register that the
     * routine which it calls preserves. If that is using it, the value is no caller's. */
    __u32 instruction = instruction_at(walk, walk->pc);
    if (instruction == BR_X19 || instruction == BR_X23)
        return try_return(walk, instruction == BR_X19 ? walk->base : preserved_register(walk, 23), sp);
    /* An exception has left a frame, and it and the return address are pushed while the handler is sought. */
    if (!walk->interrupted)
        return try_return(walk, walk_stack_word(walk, sp + 24), sp + 32);
    __u64 sender = walk->hotspot.layout.sender_register;
    if (follows_epilogue(walk, 0))
        sender = sender == 13 ? INTERPRETER_SP : SECOND_SCRATCH;
    return try_return(walk, link, register_value(walk, sender));
}

/* The adapter into the interpreter copies sp to the sender register, and then makes room for arguments. */
WALK_FUNCTION(int, arch_leave_adapter, struct walk *walk)
{
    const __u64 longest_shuffle = 48;
    if (!walk)
        return 0;
    /* To have the caller's call patched, it makes a frame and saves all registers. */
    if (!walk->interrupted)
        return try_frame_ending(walk, walk->fp + 16);
    __u64 sender = walk->hotspot.layout.sender_register;
    for (__u64 back = 1; back <= longest_shuffle; back++) {
        __u32 instruction = instruction_at(walk, walk->pc - 4 * back);
        if (instruction == (0x910003e0 | sender)) /* mov xN, sp */
            return try_return(walk, link_register(walk), register_value(walk, sender));
        if (instruction == PUSH_FRAME_RECORD)
            return 0;
        if (is_jump(instruction) || instruction == POP_FRAME_RECORD)
            break;
    }
    return try_return(walk, link_register(walk), walk->sp);
}

/* Replays the prologue, from `entry` up to the PC. */
WALK_INLINE bool leave_prologue(struct walk *walk, __u64 entry, __u64 frame_bytes)
{
    __u64 made = 0, saved = 0;
    for (__u64 back = 1; back <= LONGEST_PROLOGUE && walk->pc - 4 * back >= entry; back++) {
        __u32 instruction = instruction_at(walk, walk->pc - 4 * back);
        made += instruction == PUSH_FRAME_RECORD ? 16
                : instruction == SUB_SP_SCRATCH  ? frame_bytes - 16
                                                 : sp_immediate(instruction, true);
        saved |= instruction == PUSH_FRAME_RECORD || stores_frame_record(instruction);
        OPAQUE(made);
        OPAQUE(saved);
    }
    return saved ? try_frame_ending(walk, walk->sp + made)
                 : try_return(walk, link_register(walk), walk->sp + made);
}

/* A method makes far calls through trampolines of its own, which are no second frame of that method. */
WALK_INLINE bool arch_leave_trampoline(struct walk *walk)
{
    return in_method_body(walk, link_register(walk)) && try_return(walk, link_register(walk), walk->sp);
}

WALK_FUNCTION(int, arch_leave_compiled, struct walk *walk, __u64 frame_bytes)
{
    if (!walk)
        return 0;
    const struct hotspot_blob *blob = &walk->hotspot.blob;
    if (walk->interrupted) {
        __u64 link = link_register(walk);
        if (!frame_bytes || follows_epilogue(walk, frame_bytes))
            return try_return(walk, link, walk->sp) ? LEFT_OUTSIDE_BODY : 0;
        if (instruction_at(walk, walk->pc) == POP_FRAME_RECORD)
            return try_frame_ending(walk, walk->sp + 16) ? LEFT_OUTSIDE_BODY : 0;
        bool in_osr_entry = blob->osr_entry != blob->code && walk->pc - blob->osr_entry < OSR_PROLOGUE_BYTES;
        if (in_osr_entry || walk->pc < blob->body)
            return leave_prologue(walk, in_osr_entry ? blob->osr_entry : blob->code, frame_bytes)
                       ? LEFT_OUTSIDE_BODY
                       : 0;
    }
    return frame_bytes && try_frame_ending(walk, compiled_frame_start(walk) + frame_bytes) ? LEFT_BODY : 0;
}

WALK_INLINE bool arch_leave_dispatch_stub(struct walk *walk)
{
    return try_return(walk, link_register(walk), walk->sp);
}

/* A stub that has made no call yet still has its return address in the link register. */
WALK_INLINE bool leave_before_any_call(struct walk *walk, __u64 link)
{
    const __u64 most_frame_bytes = 4096;
    if (within(walk, walk->fp, most_frame_bytes) &&
        arch_code_address(walk_stack_word(walk, walk->fp + 8)) == link)
        return leave_frame_ending(walk, walk->fp + 16);
    if (arch_code_address(walk_stack_word(walk, walk->sp + 8)) == link &&
        instruction_at(walk, walk->pc - 4) == PUSH_FRAME_RECORD)
        return leave_frame_ending(walk, walk->sp + 16);
    return leave_frameless(walk, link, walk->sp + sp_immediate(instruction_at(walk, walk->pc - 4), true));
}

/* JNI libraries call these, and they make a frame only around a call to the JVM. */
WALK_INLINE bool arch_leave_field_getter(struct walk *walk)
{
    if (!walk->interrupted)
        return leave_frame_ending(walk, walk->sp + 16);
    return !in_code_cache(walk, link_register(walk)) && leave_before_any_call(walk, link_register(walk));
}

WALK_INLINE bool near_call_stub(struct walk *walk)
{
    const __u64 reach = 256;
    return walk->pc - (walk->hotspot.layout.call_stub_return - reach) < 2 * reach &&
           in_libjvm(walk, arch_code_address(walk_stack_word(walk, walk->fp + 8)));
}

/* Any library may call it, and it keeps a frame pointer from its second instruction on. */
WALK_INLINE bool leave_upcall_stub(struct walk *walk)
{
    bool has_just_pushed = walk->interrupted && instruction_at(walk, walk->pc - 4) == PUSH_FRAME_RECORD;
    __u64 record = has_just_pushed ? walk->sp : walk->fp;
    walk->base = 0;
    return within(walk, record, LARGEST_JAVA_FRAME_BYTES) && leave_frame_ending(walk, record + 16);
}

WALK_FUNCTION(int, arch_leave_stub, struct walk *walk, __u64 frame_bytes)
{
    if (!walk)
        return 0;
    const struct hotspot_blob *blob = &walk->hotspot.blob;
    __u64 link = link_register(walk), sp = walk->sp;
    if (walk->interrupted) {
        /* A loop's poll comes here by a signal, and the link register is left from some earlier call. */
        if (jvm_word(walk, blob->name) == NAME_SAFEPOINT)
            return 0;
        __u32 instruction = instruction_at(walk, walk->pc);
        if (instruction == RET || instruction == PUSH_FRAME_RECORD)
            return leave_frameless(walk, link, sp);
        if (instruction == POP_FRAME_RECORD)
            return leave_frame_ending(walk, sp + 16);
    }
    if (jvm_word(walk, blob->name) == NAME_UPCALL)
        return leave_upcall_stub(walk);
    bool from_elsewhere = link < blob->code || link >= blob->end;
    if (from_elsewhere && (in_code_cache(walk, link) || in_libjvm(walk, link)))
        return leave_before_any_call(walk, link);
    if (frame_bytes)
        return in_code_cache(walk, arch_code_address(walk_stack_word(walk, sp + frame_bytes - 8))) &&
               leave_frame_ending(walk, sp + frame_bytes);
    /* Without a frame of its own fp is an older frame's, which called Java and not a stub. */
    __u64 caller = arch_code_address(walk_stack_word(walk, walk->fp + 8));
    bool is_own = near_call_stub(walk) ||
                  (within(walk, walk->fp, MOST_ROUTINE_BYTES) &&
                   !within(walk, walk_stack_word(walk, walk->fp - SLOT_LAST_SP), walk->fp - sp) &&
                   (in_code_cache(walk, caller) || in_libjvm(walk, caller)));
    return is_own && leave_frame_ending(walk, walk->fp + 16);
}
