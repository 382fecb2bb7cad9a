/* arm64: register numbers, pointer authentication, call instructions and the signal frame. */
#pragma once

#include "bpf/unwind/state.h"

#define REGISTER_BASE 19
#define REGISTER_GOROUTINE 28
#define REGISTER_LAST_PRESERVED 28
#define REGISTER_FP 29
#define REGISTER_LINK 30
#define REGISTER_SP 31
#define REGISTER_COUNT 32
#define PRESERVED_COUNT 10
#define arch_preserved_index unwind_preserved_index_arm64

/* The size of a frame that holds only what the call put there. */
#define BARE_FRAME_BYTES 0

/* Where Go's asmcgocall keeps the depth of the stack that it left, from where it keeps the goroutine; and
 * where in its frame cgocallback keeps the place of the callback before it. */
#define GO_DEPTH_FROM_GOROUTINE 8
#define GO_OUTER_CALLBACK 16

/* The saved frame pointer and link register may lie anywhere in a frame. */
#define FRAME_RECORD_IS_ON_TOP false

/* A signed return address has its signature above the 48 bits of address. */
WALK_INLINE __u64 arch_code_address(__u64 return_address)
{
    return return_address & ((1ULL << 48) - 1);
}

/* Whether the later of these two instructions is bl, blr with or without authentication, or a brk that may
 * hide either. */
WALK_INLINE bool arch_ends_in_call(__u64 code)
{
    __u32 last = code >> 32;
    return (last & 0xfc000000) == 0x94000000 || (last & 0xfefff000) == 0xd63f0000 ||
           (last & 0xffe0001f) == 0xd4200000;
}

/* bti, or the nop that stands in for it. */
WALK_INLINE bool arch_is_landing_pad(__u32 code)
{
    return (code & 0xffffff3f) == 0xd503241f || code == 0xd503201f;
}

/* A stub that calls must save the link register, and so has a frame record. */
WALK_INLINE bool arch_ends_bare_stub(__u64 code)
{
    (void)code;
    return false;
}

/* glibc's is `mov x0, x19` and a cbz or cbnz of x0, and Boost's `mov x0, #0; bl`. */
WALK_INLINE bool arch_begins_coroutine_exit(__u64 code)
{
    return (code & 0xfe00001fffffffff) == 0xb4000000aa1303e0 ||
           (code & 0xfc000000ffffffff) == 0x94000000d2800000;
}

/* Go's code never takes the goroutine out of its register here. */
WALK_INLINE __u64 arch_thread_local_goroutine(struct walk *walk __attribute__((unused)))
{
    return 0;
}

/* At `sp` lie a siginfo of 128 bytes and the ucontext, whose sigcontext opens with the fault's address. */
WALK_INLINE void arch_read_signal_frame(struct walk *walk)
{
    __u64 context = walk->sp + 128 + 176 + 8;
    for (__u64 i = 0; i < REGISTER_COUNT; i++)
        walk->registers.general[i] = walk_stack_word(walk, context + 8 * i);
    walk->registers.pc = walk_stack_word(walk, context + 8ULL * REGISTER_COUNT);
}
