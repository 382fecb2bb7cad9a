/* HotSpot's frames on x86-64 when they are not in their settled shape: the innermost one of a running thread,
 * and stubs. Each function moves to the caller and returns nonzero, or returns 0 if it cannot be sure.
 *
 * Compiled code keeps rsp a multiple of 16 and uses rbp for anything, so rbp often still points at an older
 * interpreted frame. Believing it then would skip frames. Frames are not cleared, so they hold the return
 * addresses of finished calls, and a word that looks like one proves nothing: the code has to say where it
 * is. */
#pragma once

#include "bpf/runtime/hotspot/ahead_x86.h"

#define REGISTER_BYTECODE R13
#define REGISTER_THREAD 15

/* Instructions, or their first bytes, as little-endian words. */
#define PUSH_RAX 0x50
#define PUSH_RBX 0x53
#define PUSH_RBP 0x55
#define MOV_R10_IMMEDIATE 0xba49
#define CALL_R10 0xd2ff41
#define MOV_RBP_RSP 0xec8b48
#define MOV_RBP_RSP_BY_C2 0xe58948
#define MOV_R13_RSP 0xec8b4c
#define LEA_R13_RSP 0x246c8d4c
#define MOV_RSP_R13 0xe58b49
#define MOV_RSP_THREAD_FIELD 0xa78b49
#define LOAD_LAST_SP 0xf0658b48       /* mov rsp, [rbp - 16] */
#define LOAD_LAST_SP_INDEX 0xf04d8b48 /* mov rcx, [rbp - 16] */
#define LEA_RSP_INDEXED 0xcd648d48    /* lea rsp, [rbp + rcx * 8] */
#define SUB_RSP_BYTE 0xec8348
#define SUB_RSP_WORD 0xec8148
#define AND_RSP 0xe48348
#define STORE_RAX_AT_RSP 0x24048948
#define STORE_RBP_AT_RSP 0x242c8948
#define STORE_RBP_NEAR 0x246c8948
#define STORE_RBP_FAR 0x24ac8948

/* In instructions. The longest stretch with words below a compiled frame saves and restores every register.
 */
#define LONGEST_LOOK 192
#define LONGEST_EPILOGUE 16

#define MOST_ROUTINE_BYTES 2048
/* From the sp of an interpreter's entry that builds no frame to its caller's. */
#define MOST_ENTRY_BYTES 96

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

/* A stub that passes an exception on jumps to the handler with the return address in rdx, and any other jumps
 * with it on top. */
WALK_INLINE bool leave_after_jump(struct walk *walk)
{
    const __u64 *registers = walk->hotspot.ahead.registers;
    __u64 sp = registers[REGISTER_SP], fp = registers[REGISTER_FP];
    if (sp % 16 == 0 && hotspot_try_caller(walk, registers[RDX], sp, fp))
        return true;
    __u64 top = ahead_stack_word(walk, sp);
    return hotspot_try_caller(walk, top, sp + 8, fp) || hotspot_try_caller(walk, registers[RDX], sp, fp);
}

/* The interpreter returns by a jump, from a method's frame and from the entries that compute a result with
 * none, as that of Math.sin does. */
WALK_INLINE bool leave_interpreter_exit(struct walk *walk)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    ahead_begin(walk, walk->hotspot.layout.interpreter_low, walk->hotspot.layout.interpreter_high);
    __u64 r13 = walk->interrupted ? 0 : preserved_register(walk, R13);
    if (within(walk, r13, MOST_ENTRY_BYTES))
        ahead->registers[R13] = r13;
    ahead_run(walk, LONGEST_LOOK);
    if (ahead->end != AHEAD_RETURNED && ahead->end != AHEAD_JUMPED)
        return false;
    __u64 sp = ahead->registers[REGISTER_SP];
    if (!sp && in_interpreter(walk, ahead->pc))
        sp = ahead->highest_sp;
    return hotspot_try_caller(walk, ahead->pc, sp, ahead->registers[REGISTER_FP]) ||
           (ahead->end == AHEAD_JUMPED && leave_after_jump(walk));
}

/* In the interpreter, but between two frames. */
WALK_FUNCTION(int, arch_leave_interpreter_gap, struct walk *walk)
{
    if (!walk)
        return 0;
    if (in_interpreter(walk, walk->pc) && leave_interpreter_exit(walk))
        return 1;
    return walk->interrupted && leave_interpreter_entry(walk, walk_stack_word(walk, walk->sp));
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
WALK_FUNCTION(int, adapter_has_set_r13, struct walk *walk)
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
WALK_FUNCTION(int, arch_leave_adapter, struct walk *walk)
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

/* In a prologue, with only the saved rbp and the return address on the stack. */
WALK_INLINE bool is_frame_edge(struct walk *walk, __u64 code, __u64 frame_bytes)
{
    if (sets_rbp_to_rsp(code))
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

/* A method calls the interpreter through a trampoline of its own, which is no second frame of that method. */
WALK_INLINE bool arch_leave_trampoline(struct walk *walk)
{
    __u64 top = walk_stack_word(walk, walk->sp);
    return walk->interrupted && walk->sp % 16 && in_method_body(walk, top) &&
           try_return(walk, top, walk->sp + 8);
}

/* Where the call that returns to the address went, if it names a place in the blob that hotspot.blob
 * describes; otherwise 0. */
WALK_FUNCTION(__u64, entry_called_before, struct walk *walk, __u64 address)
{
    if (!walk || !in_code_cache(walk, address))
        return 0;
    __u64 call = jvm_word(walk, address - 5), target = 0;
    if (starts(call >> 16, CALL_R10) && starts(jvm_word(walk, address - 13), MOV_R10_IMMEDIATE))
        target = jvm_word(walk, address - 11);
    else if (starts(call, X86_CALL))
        target = address + (__u64)(__s32)(call >> 8);
    return target >= walk->hotspot.blob.code && target < walk->hotspot.blob.end ? target : 0;
}

/* The code ahead pops nothing, so the frame is whole or is still being built. */
WALK_INLINE int leave_compiled_as_it_is(struct walk *walk, __u64 frame_bytes)
{
    __u64 code = jvm_word(walk, walk->pc), sp = walk->sp;
    bool left;
    if (sp % 16)
        left = try_return(walk, walk_stack_word(walk, sp), sp + 8);
    else if (walk->interrupted && is_frame_edge(walk, code, frame_bytes))
        left = try_frame_ending(walk, sp + 16);
    else if (walk->interrupted && is_saving_rbp(code, frame_bytes))
        left = try_return(walk, walk_stack_word(walk, sp + frame_bytes - 8), sp + frame_bytes);
    else
        return frame_bytes && try_frame_ending(walk, sp + frame_bytes) ? LEFT_BODY : 0;
    return left ? LEFT_OUTSIDE_BODY : 0;
}

/* Intrinsics and the collectors' barriers push words below a compiled frame, so its size alone does not tell
 * where it ends. */
WALK_FUNCTION(int, arch_leave_compiled, struct walk *walk, __u64 frame_bytes)
{
    if (!walk)
        return 0;
    const struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u64 sp = walk->sp;
    if (!frame_bytes || walk->pc < walk->hotspot.blob.body)
        return leave_compiled_as_it_is(walk, frame_bytes);
    ahead_begin(walk, walk->hotspot.blob.code, walk->hotspot.blob.stubs);
    ahead_run(walk, LONGEST_LOOK);
    __u64 frame_start = ahead->highest_sp;
    ahead_run(walk, LONGEST_EPILOGUE);

    __u64 end = ahead->registers[REGISTER_SP], return_address = ahead->pc;
    bool jumped_frameless = ahead->end == AHEAD_JUMPED && end % 16 && end >= sp;
    if (jumped_frameless) {
        return_address = ahead_stack_word(walk, end);
        end += 8;
    }
    if (jumped_frameless || (ahead->end == AHEAD_RETURNED && end)) {
        int left = end - sp < frame_bytes ? LEFT_OUTSIDE_BODY : LEFT_BODY;
        return hotspot_try_caller(walk, return_address, end, ahead->registers[REGISTER_FP]) ? left : 0;
    }
    if (frame_start == sp)
        return leave_compiled_as_it_is(walk, frame_bytes);
    return try_frame_ending(walk, frame_start + frame_bytes) ? LEFT_BODY : 0;
}

/* The first slot from this one up that holds the return address of a call to hotspot.blob, or 0. */
WALK_FUNCTION(__u64, find_call_to_blob, struct walk *walk, __u64 slot)
{
    for (__u32 i = 0; walk && i < MOST_ROUTINE_BYTES / 8; i++) {
        if (entry_called_before(walk, walk_stack_word(walk, slot + 8ULL * i)))
            return slot + 8ULL * i;
    }
    return 0;
}

/* For a long routine that uses rbp for its data, as SHA-512's does. Its caller is the one whose call,
 * followed through the routine's prologue, brings rsp to where it is. */
WALK_FUNCTION(int, leave_routine_by_prologue, struct walk *walk)
{
    const __u32 most_calls = 4, longest_prologue = 32;
    if (!walk)
        return 0;
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u64 slot = walk->sp - 8;
    for (__u32 i = 0; i < most_calls && (slot = find_call_to_blob(walk, slot + 8)); i++) {
        __u64 return_address = walk_stack_word(walk, slot);
        ahead_begin(walk, walk->hotspot.blob.code, walk->hotspot.blob.end);
        ahead->pc = entry_called_before(walk, return_address);
        ahead->registers[REGISTER_SP] = slot;
        bool saves_rbp = starts(jvm_word(walk, ahead->pc), PUSH_RBP), is_before = ahead->pc <= walk->pc;
        ahead_run(walk, longest_prologue);
        if (is_before && ahead->end == AHEAD_RUNNING && ahead->registers[REGISTER_SP] == walk->sp)
            return saves_rbp ? leave_frame_ending(walk, slot + 8)
                             : leave_frameless(walk, return_address, slot + 8);
    }
    return 0;
}

/* A stub that has called the runtime. A caller that has pushed arguments leaves sp where no compiled frame
 * ends, so only its PC is checked. */
WALK_INLINE bool leave_calling_stub(struct walk *walk, __u64 frame_bytes)
{
    __u64 end = within(walk, walk->fp, frame_bytes - 16) ? walk->fp + 16 : walk->sp + frame_bytes;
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

WALK_INLINE bool leave_stub_ahead(struct walk *walk, __u64 return_address, __u64 sp, __u64 fp)
{
    walk->fp = fp;
    walk->base = walk->hotspot.ahead.end == AHEAD_RETURNED ? walk->hotspot.ahead.registers[REGISTER_BASE] : 0;
    return leave_frameless(walk, return_address, sp);
}

WALK_INLINE bool leave_by_frame_record(struct walk *walk, __u64 fp, __u64 frame_bytes)
{
    if (fp - (walk->sp - 8) > MOST_ROUTINE_BYTES)
        return false;
    __u64 return_address = ahead_stack_word(walk, fp + 8);
    bool fits_frame = fp + 16 <= walk->sp + frame_bytes && in_code_cache(walk, return_address);
    return (fits_frame || entry_called_before(walk, return_address)) &&
           leave_stub_ahead(walk, return_address, fp + 16, ahead_stack_word(walk, fp));
}

WALK_FUNCTION(int, leave_stub_by_its_code, struct walk *walk, __u64 frame_bytes)
{
    if (!walk)
        return 0;
    const struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    ahead_begin(walk, walk->hotspot.blob.code, walk->hotspot.blob.end);
    ahead_run(walk, LONGEST_LOOK);
    if (ahead->end == AHEAD_RETURNED && ahead->pc)
        return leave_stub_ahead(walk, ahead->pc, ahead->registers[REGISTER_SP],
                                ahead->registers[REGISTER_FP]);
    /* C1's stubs pass an exception on with their frame in place. */
    bool keeps_frame = ahead->registers[REGISTER_SP] + frame_bytes == ahead->registers[REGISTER_FP] + 16;
    if (ahead->end == AHEAD_JUMPED && !(frame_bytes && keeps_frame))
        return leave_after_jump(walk);
    /* The end is too far ahead to see, but rbp may be set up on the way there, or be so now. */
    return leave_by_frame_record(walk, ahead->frame_record, frame_bytes) ||
           leave_by_frame_record(walk, walk->fp, frame_bytes);
}

/* A signal handler sends a thread here from a loop's poll. The stub begins with a push of any value in place
 * of a return address, and the true one is in the JavaThread. */
WALK_INLINE bool is_in_loops_safepoint(struct walk *walk)
{
    return walk->interrupted && jvm_word(walk, walk->hotspot.blob.name) == NAME_SAFEPOINT &&
           starts(jvm_word(walk, walk->hotspot.blob.code), PUSH_RBX);
}

/* The stub copies the true address over that value before its call, and may later move it past the poll. */
WALK_INLINE bool leave_loops_safepoint(struct walk *walk, __u64 frame_bytes)
{
    const __u64 longest_poll_bytes = 8;
    __u64 offset = walk->hotspot.layout.thread_poll_pc;
    __u64 poll = offset ? jvm_word(walk, live(walk, REGISTER_THREAD) + offset) : 0;
    if (walk->pc == walk->hotspot.blob.code)
        return try_return(walk, poll, walk->sp);
    return leave_stub_by_its_code(walk, frame_bytes) && walk->pc - poll <= longest_poll_bytes;
}

WALK_INLINE bool arch_leave_stub(struct walk *walk, __u64 frame_bytes)
{
    if (is_in_loops_safepoint(walk))
        return leave_loops_safepoint(walk, frame_bytes);
    if (!walk->interrupted && frame_bytes >= 16 && leave_calling_stub(walk, frame_bytes))
        return true;
    return leave_stub_by_its_code(walk, frame_bytes) ||
           (hotspot_find_blob(walk, walk->pc) && leave_routine_by_prologue(walk));
}
