/* x86-64: register numbers, call instructions and the signal frame. */
#pragma once

#include "bpf/unwind/state.h"

#define REGISTER_BASE 3
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_GOROUTINE 14
#define REGISTER_LAST_PRESERVED 15
#define REGISTER_COUNT 16
#define PRESERVED_COUNT 5
#define arch_preserved_index unwind_preserved_index_x86_64

/* The size of a frame that holds only what the call put there. */
#define BARE_FRAME_BYTES 8

/* Where Go's asmcgocall keeps the depth of the stack that it left, from where it keeps the goroutine; and
 * where in its frame cgocallback keeps the place of the callback before it. */
#define GO_DEPTH_FROM_GOROUTINE (-8)
#define GO_OUTER_CALLBACK 0

/* A call pushes the return address, so a frame ends just above its frame pointer. */
#define FRAME_RECORD_IS_ON_TOP true

WALK_INLINE __u64 arch_code_address(__u64 return_address)
{
    return return_address;
}

/* What a debugger or a uprobe writes over an instruction's first byte. */
#define BREAKPOINT 0xcc

/* Of `ff /2`, a call through a register or memory, at the low end of `code`; 0 for anything else. */
WALK_INLINE __u64 indirect_call_length(__u64 code)
{
    if ((code & 0x38ff) != 0x10ff && (code & 0x38ff) != (0x1000 | BREAKPOINT))
        return 0;
    __u64 mode = code >> 14 & 3;
    bool has_index = mode != 3 && (code >> 8 & 7) == 4;
    __u64 base = code >> (has_index ? 16 : 8) & 7;
    return 2 + has_index + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

/* Whether a call may end with the last of these eight bytes. */
WALK_INLINE bool arch_ends_in_call(__u64 code)
{
    for (__u64 length = 2; length < 8; length++)
        if (indirect_call_length(code >> (64 - 8 * length)) == length)
            return true;
    /* Linkers pad with breakpoints too, but a call that reaches less than 16 MiB ends in 00 or ff. */
    __u8 opcode = code >> 24, last = code >> 56;
    return opcode == 0xe8 || (opcode == BREAKPOINT && (last == 0 || last == 0xff));
}

/* endbr64 */
WALK_INLINE bool arch_is_landing_pad(__u32 code)
{
    return code == 0xfa1e0ff3;
}

/* `add $8, %rsp; ret` */
WALK_INLINE bool arch_ends_bare_stub(__u64 code)
{
    return (code & 0xffffffffff) == 0xc308c48348;
}

/* glibc's is `mov %rbx, %rsp; mov (%rsp), %rdi`, and Boost's `xor %rdi, %rdi; call`. */
WALK_INLINE bool arch_begins_coroutine_exit(__u64 code)
{
    return code << 8 == 0x243c8b48dc894800 || (__u32)code == 0xe8ff3148;
}

/* Where Go keeps the running goroutine besides its register, in a program with no other thread-local data. */
WALK_INLINE __u64 arch_thread_local_goroutine(struct walk *walk)
{
    return walk_stack_word(walk, walk->registers.thread_pointer - 8);
}

/* The handler has returned into the restorer, so `sp` points at the ucontext. */
WALK_INLINE void arch_read_signal_frame(struct walk *walk)
{
    /* The DWARF numbers of the registers in struct sigcontext, a digit each, from the right. */
    const __u64 order = 0x72013645fedcba98ULL;
    __u64 context = walk->sp + 40;
    for (__u64 i = 0; i < REGISTER_COUNT; i++)
        walk->registers.general[order >> (4 * i) & 15] = walk_stack_word(walk, context + 8 * i);
    walk->registers.pc = walk_stack_word(walk, context + 8ULL * REGISTER_COUNT);
}
