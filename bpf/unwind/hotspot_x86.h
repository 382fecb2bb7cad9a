/* HotSpot's frames on x86-64 when they are not in their settled shape: the innermost one of a running thread,
 * and stubs. Each function moves to the caller and returns nonzero, or returns 0 if it cannot be sure.
 *
 * Compiled code keeps rsp a multiple of 16 and uses rbp for anything, so rbp often still points at an older
 * interpreted frame. Believing it then would skip frames. */
#pragma once

#include "bpf/unwind/hotspot_code.h"

#define RAX 0
#define RDX 1
#define RBX 3
#define RDI 5
#define R11 11
#define R13 13
#define REGISTER_BYTECODE R13

/* Instructions, or their first bytes, as little-endian words. */
#define PUSH_RAX 0x50
#define PUSH_RBP 0x55
#define POP_RAX 0x58
#define POP_RDX 0x5a
#define POP_RBP 0x5d
#define POP_RDI 0x5f
#define POP_MEMORY 0x8f
#define RET 0xc3
#define CALL_RELATIVE 0xe8
#define REX_B 0x41
#define POP_MEMORY_WIDE 0x8f48
#define POP_R13 0x5d41
#define JMP_RAX 0xe0ff
#define JMP_RDI 0xe7ff
#define MOV_R10_IMMEDIATE 0xba49
#define CALL_R10 0xd2ff41
#define MOV_RBP_RSP 0xec8b48
#define MOV_RBP_RSP_BY_C2 0xe58948
#define MOV_R13_RSP 0xec8b4c
#define LEA_R13_RSP 0x246c8d4c
#define MOV_RSP_R13 0xe58b49
#define STORE_THREAD_BYTE 0x87c641
#define MOV_RSP_RBX 0xe38b48
#define MOV_RSP_R11 0xe38b49
#define MOV_RSP_THREAD_FIELD 0xa78b49
#define LOAD_LAST_SP 0xf0658b48       /* mov rsp, [rbp - 16] */
#define LOAD_LAST_SP_INDEX 0xf04d8b48 /* mov rcx, [rbp - 16] */
#define LEA_RSP_INDEXED 0xcd648d48    /* lea rsp, [rbp + rcx * 8] */
#define SUB_RSP_BYTE 0xec8348
#define SUB_RSP_WORD 0xec8148
#define AND_RSP 0xe48348
#define ADD_RSP_8 0x08c48348
#define STORE_RAX_AT_RSP 0x24048948
#define STORE_RBP_AT_RSP 0x242c8948
#define STORE_RBP_NEAR 0x246c8948
#define STORE_RBP_FAR 0x24ac8948

WALK_INLINE bool starts(__u64 code, __u64 instruction)
{
    __u64 mask = instruction >> 24   ? 0xffffffff
                 : instruction >> 16 ? 0xffffff
                 : instruction >> 8  ? 0xffff
                                     : 0xff;
    return (code & mask) == instruction;
}

WALK_INLINE bool arch_is_return_barrier(__u64 instructions)
{
    return starts(instructions, MOV_RSP_THREAD_FIELD);
}

/* What the instruction takes from rsp, or 0 if it is another. */
WALK_INLINE __u64 rsp_decrement(__u64 code)
{
    return starts(code, SUB_RSP_BYTE)   ? (__u8)(code >> 24)
           : starts(code, SUB_RSP_WORD) ? (__u32)(code >> 24)
                                        : 0;
}

WALK_INLINE bool sets_rbp_to_rsp(__u64 code)
{
    return starts(code, MOV_RBP_RSP) || starts(code, MOV_RBP_RSP_BY_C2);
}

WALK_INLINE __u64 live(const struct walk *walk, __u64 number)
{
    return walk->registers.general[number];
}

/* Whether rsp is where the interpreter left it for a call, or is about to be, so that no other frame lies
 * in between. */
WALK_INLINE bool arch_is_at_last_sp(struct walk *walk, __u64 last_sp)
{
    /* From JDK 22 the slot counts words from fp. */
    if (walk->sp + 8 >= ((__s64)last_sp < 0 ? walk->fp + last_sp * 8 : last_sp))
        return true;
    __u64 code = jvm_word(walk, walk->pc);
    return starts(code, LOAD_LAST_SP) || starts(code, LOAD_LAST_SP_INDEX) || starts(code, LEA_RSP_INDEXED);
}

/* After `leave`, the return address is popped into a register, and another holds the caller's sp. */
WALK_INLINE bool leave_interpreter_exit(struct walk *walk, __u64 top)
{
    __u64 code = jvm_word(walk, walk->pc);
    if (starts(code, STORE_THREAD_BYTE)) /* JDK 25 clears a flag on the way */
        code = jvm_word(walk, walk->pc + 8);
    if (starts(code, POP_R13) || starts(code, POP_RDX) || starts(code, POP_RDI))
        return try_return(walk, top, live(walk, starts(code, POP_RDI) ? R11 : RBX));
    if (starts(code, MOV_RSP_R11) || starts(code, JMP_RDI))
        return try_return(walk, live(walk, RDI), live(walk, R11));
    __u64 rbx = live(walk, RBX);
    bool restores_rsp = starts(code, MOV_RSP_RBX) || walk->sp == rbx;
    return try_return(walk, live(walk, R13), rbx) || (restores_rsp && try_return(walk, live(walk, RDX), rbx));
}

/* Until a method's frame is built, r13 holds the caller's sp, and the return address is on top or in rax. */
WALK_INLINE bool leave_interpreter_entry(struct walk *walk, __u64 top)
{
    __u64 r13 = live(walk, R13), fp = walk->fp;
    /* A small compiled caller's rbp can be as close, but then the caller's sp lies below it. */
    if (within(walk, fp, walk->hotspot.layout.bytecode_slot * 8ULL) && !within(walk, r13, fp - walk->sp)) {
        __u64 sender_sp = fp == walk->sp ? r13 : walk_stack_word(walk, fp - SLOT_SENDER_SP);
        __u64 return_address = walk_stack_word(walk, fp + 8);
        if (hotspot_try_caller(walk, return_address, sender_sp, walk_stack_word(walk, fp)))
            return true;
    }
    return (walk->sp < r13 && try_return(walk, top, r13)) || try_return(walk, live(walk, RAX), r13);
}

/* In the interpreter, but between two frames. */
WALK_FUNCTION int arch_leave_interpreter_gap(struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 sp = walk->sp, top = walk_stack_word(walk, sp);
    if (walk->interrupted && (leave_interpreter_exit(walk, top) || leave_interpreter_entry(walk, top)))
        return true;
    /* An exception has left a frame, and it and the return address are pushed while the handler is sought. */
    return try_return(walk, top, sp + 16) || try_return(walk, walk_stack_word(walk, sp + 8), sp + 24);
}

/* An adapter that has the caller's call patched saves all registers, with the return address's place in r13.
 */
WALK_INLINE bool leave_saved_registers(struct walk *walk)
{
    const __u64 most_saved_bytes = 3072, above_r13 = 288;
    for (__u64 offset = 0; offset < most_saved_bytes; offset += 8) {
        __u64 slot = walk->sp + offset, r13 = walk_stack_word(walk, slot);
        if (r13 - slot < above_r13 && r13 % 16 == 8 && try_return(walk, walk_stack_word(walk, r13), r13 + 8))
            return true;
    }
    return false;
}

/* Whether the adapter's code up to the PC has copied rsp to r13. Before that, r13 may be left from an earlier
 * call and look just as good. */
WALK_FUNCTION int adapter_has_set_r13(struct walk *walk)
{
    const __u64 longest_shuffle = 384;
    for (__u64 back = 3; walk && back < longest_shuffle && walk->pc - back >= walk->hotspot.blob.code;
         back++) {
        __u64 code = jvm_word(walk, walk->pc - back);
        if (starts(code, MOV_R13_RSP) || starts(code, LEA_R13_RSP))
            return 1;
        if (starts(code, MOV_RSP_R13))
            break;
    }
    return 0;
}

/* For code that has pushed at most a few words over the return address. */
WALK_INLINE bool leave_few_pushes(struct walk *walk)
{
    for (__u64 slot = walk->sp, i = 0; i < 4; i++, slot += 8) {
        if (try_return(walk, walk_stack_word(walk, slot), slot + 8))
            return true;
    }
    return false;
}

/* Adapters move arguments between the two calling conventions, and hold the return address in rax while they
 * make room. */
WALK_FUNCTION int arch_leave_adapter(struct walk *walk)
{
    if (!walk)
        return 0;
    if (!walk->interrupted)
        return leave_saved_registers(walk);
    __u64 code = jvm_word(walk, walk->pc), rax = live(walk, RAX), r13 = live(walk, R13);
    bool in_rax = starts(code, PUSH_RAX) || starts(code, AND_RSP) || starts(code, STORE_RAX_AT_RSP) ||
                  starts(code, MOV_R13_RSP) || rsp_decrement(code);
    if (!adapter_has_set_r13(walk))
        return (in_rax && try_return(walk, rax, (walk->sp + 8) & ~15ULL)) || leave_few_pushes(walk);
    if (r13 % 16)
        return try_return(walk, walk_stack_word(walk, r13), r13 + 8);
    return try_return(walk, in_rax ? rax : walk_stack_word(walk, walk->sp), r13);
}

/* Only the saved rbp and the return address are on the stack. */
WALK_INLINE bool is_frame_edge(struct walk *walk, __u64 code, __u64 frame_bytes)
{
    if (starts(code, POP_RBP) || sets_rbp_to_rsp(code))
        return true;
    if (frame_bytes <= 16 || rsp_decrement(code) != frame_bytes - 16)
        return false;
    __u64 before = jvm_word(walk, walk->pc - 3);
    return starts(before >> 16, PUSH_RBP) || sets_rbp_to_rsp(before);
}

/* C2 may make the whole frame first and save rbp next. */
WALK_INLINE bool is_saving_rbp(__u64 code, __u64 frame_bytes)
{
    return (starts(code, STORE_RBP_AT_RSP) && frame_bytes == 16) ||
           (starts(code, STORE_RBP_NEAR) && (__u8)(code >> 32) == frame_bytes - 16) ||
           (starts(code, STORE_RBP_FAR) && code >> 32 == frame_bytes - 16);
}

/* One word lies below the frame, for alignment or on its way from one slot to another. */
WALK_INLINE bool drops_word(__u64 code)
{
    return starts(code, ADD_RSP_8) || starts(code, POP_MEMORY) || starts(code, POP_MEMORY_WIDE);
}

/* How much the next instructions pop, up to two words. */
WALK_INLINE __u64 bytes_to_pop(__u64 code)
{
    if (drops_word(code))
        return 8;
    __u64 bytes = 0;
    for (__u32 i = 0; i < 2; i++) {
        code >>= starts(code, REX_B) ? 8 : 0;
        if ((code & 0xf8) != POP_RAX)
            break;
        code >>= 8;
        bytes += 8;
    }
    return bytes;
}

/* A method calls the interpreter through a trampoline of its own, which is no second frame of that method. */
WALK_INLINE bool arch_leave_trampoline(struct walk *walk)
{
    __u64 top = walk_stack_word(walk, walk->sp);
    return walk->interrupted && walk->sp % 16 && in_method_body(walk, top) &&
           try_return(walk, top, walk->sp + 8);
}

WALK_FUNCTION int arch_leave_compiled(struct walk *walk, __u64 frame_bytes)
{
    if (!walk)
        return 0;
    __u64 code = jvm_word(walk, walk->pc), sp = walk->sp;
    if (walk->interrupted) {
        if (sp % 16 && !drops_word(code) && try_return(walk, walk_stack_word(walk, sp), sp + 8))
            return LEFT_OUTSIDE_BODY;
        if (sp % 16 == 0 && is_frame_edge(walk, code, frame_bytes))
            return try_frame_ending(walk, sp + 16) ? LEFT_OUTSIDE_BODY : 0;
        if (is_saving_rbp(code, frame_bytes))
            return try_return(walk, walk_stack_word(walk, sp + frame_bytes - 8), sp + frame_bytes)
                       ? LEFT_OUTSIDE_BODY
                       : 0;
    }
    if (!frame_bytes)
        return 0;
    return try_frame_ending_from(walk, (sp + bytes_to_pop(code) + frame_bytes + 8) & ~15ULL) ? LEFT_BODY : 0;
}

/* Whether the address follows a call to the blob that hotspot.blob describes. */
WALK_FUNCTION int returns_from_blob(struct walk *walk, __u64 address)
{
    if (!walk || !in_code_cache(walk, address))
        return 0;
    __u64 call = jvm_word(walk, address - 5), target = 0;
    if (starts(call >> 16, CALL_R10) && starts(jvm_word(walk, address - 13), MOV_R10_IMMEDIATE))
        target = jvm_word(walk, address - 11);
    else if (starts(call, CALL_RELATIVE))
        target = address + (__u64)(__s32)(call >> 8);
    return target >= walk->hotspot.blob.code && target < walk->hotspot.blob.end;
}

/* A routine such as an array copy, whose frame has no recorded size. Most set up rbp; some only push. */
WALK_INLINE bool leave_routine(struct walk *walk)
{
    const __u64 most_frame_bytes = 4096, most_searched_bytes = 1024;
    __u64 sp = walk->sp, fp = walk->fp, top = walk_stack_word(walk, sp);
    __u64 framed_return = within(walk, fp, most_frame_bytes) ? walk_stack_word(walk, fp + 8) : 0;
    if (returns_from_blob(walk, framed_return) || near_call_stub(walk))
        return leave_frame_ending(walk, fp + 16);
    if (walk->interrupted && sp % 16 && in_libjvm(walk, top))
        return leave_frameless(walk, top, sp + 8);
    if (fp == sp && (in_libjvm(walk, framed_return) || in_code_cache(walk, framed_return)))
        return leave_frame_ending(walk, fp + 16);

    for (__u64 offset = 0; offset < most_searched_bytes; offset += 8) {
        __u64 candidate = walk_stack_word(walk, sp + offset);
        if (returns_from_blob(walk, candidate))
            return leave_frameless(walk, candidate, sp + offset + 8);
    }
    /* Stubs that pass an exception on are jumped to rather than called. */
    if (leave_few_pushes(walk))
        return true;
    return within(walk, fp, 128) && in_libjvm(walk, framed_return) && leave_frame_ending(walk, fp + 16);
}

/* A stub that calls the runtime. Most save registers a few at a time, after setting up rbp. */
WALK_INLINE bool leave_runtime_stub(struct walk *walk, __u64 code, __u64 frame_bytes)
{
    __u64 sp = walk->sp;
    if (walk->interrupted) {
        bool made_room = rsp_decrement(jvm_word(walk, walk->pc - 4)) || drops_word(code);
        if (sp % 16 && !made_room && try_return(walk, walk_stack_word(walk, sp), sp + 8))
            return true;
        if (is_saving_rbp(code, frame_bytes))
            return try_return(walk, walk_stack_word(walk, sp + frame_bytes - 8), sp + frame_bytes);
    }
    /* A caller that has pushed arguments leaves sp where no compiled frame ends, so only its PC is checked.
     */
    if (within(walk, walk->fp, frame_bytes - 16) && in_code_cache(walk, walk_stack_word(walk, walk->fp + 8)))
        return leave_frame_ending(walk, walk->fp + 16);
    __u64 end = sp + frame_bytes + (sp % 16 && drops_word(code) ? 8 : 0);
    return in_code_cache(walk, walk_stack_word(walk, end - 8)) && leave_frame_ending(walk, end);
}

WALK_INLINE bool arch_leave_dispatch_stub(struct walk *walk)
{
    return walk->interrupted && try_return(walk, walk_stack_word(walk, walk->sp), walk->sp + 8);
}

/* JNI libraries call these, and they push nothing. */
WALK_INLINE bool arch_leave_field_getter(struct walk *walk)
{
    return walk->interrupted && leave_frameless(walk, walk_stack_word(walk, walk->sp), walk->sp + 8);
}

WALK_FUNCTION int arch_leave_stub(struct walk *walk, __u64 frame_bytes)
{
    if (!walk)
        return 0;
    __u64 code = jvm_word(walk, walk->pc), top = walk_stack_word(walk, walk->sp);
    if (walk->interrupted) {
        bool is_first = starts(code, PUSH_RBP) && sets_rbp_to_rsp(code >> 8);
        if (starts(code, RET) || (is_first && (in_code_cache(walk, top) || in_libjvm(walk, top))))
            return leave_frameless(walk, top, walk->sp + 8);
        if (sets_rbp_to_rsp(code) && starts(jvm_word(walk, walk->pc - 1), PUSH_RBP))
            return leave_frame_ending(walk, walk->sp + 16);
        if (starts(code, POP_RBP) && try_frame_ending(walk, walk->sp + 16))
            return true;
        /* The frame is gone: the jump is to a callee, or to the caller's exception handler. */
        if (frame_bytes && ((starts(code, REX_B) ? code >> 8 : code) & 0xf8ff) == JMP_RAX)
            return try_return(walk, top, walk->sp + 8) || try_return(walk, live(walk, RDX), walk->sp);
    }
    return frame_bytes >= 16 ? leave_runtime_stub(walk, code, frame_bytes) : leave_routine(walk);
}
