/* arm64: register numbers, pointer authentication and the signal frame. */
#pragma once

#include "bpf/unwind/state.h"

#define REGISTER_BASE 19
#define REGISTER_GOROUTINE 28
#define REGISTER_FP 29
#define REGISTER_LINK 30
#define REGISTER_SP 31
#define REGISTER_COUNT 32

/* The saved frame pointer and link register may lie anywhere in a frame. */
#define FRAME_RECORD_IS_ON_TOP false

/* A signed return address has its signature above the 48 bits of address. */
WALK_INLINE __u64 arch_code_address(__u64 return_address)
{
    return return_address & ((1ULL << 48) - 1);
}

/* At `sp` lie a siginfo of 128 bytes and the ucontext, whose sigcontext opens with the fault's address. */
WALK_INLINE void arch_read_signal_frame(struct walk *walk)
{
    __u64 context = walk->sp + 128 + 176 + 8;
    for (__u64 i = 0; i < REGISTER_COUNT; i++)
        walk->registers.general[i] = walk_stack_word(walk, context + 8 * i);
    walk->registers.pc = walk_stack_word(walk, context + 8ULL * REGISTER_COUNT);
}
