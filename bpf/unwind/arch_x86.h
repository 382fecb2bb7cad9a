/* x86-64: register numbers and the signal frame. */
#pragma once

#include "bpf/unwind/state.h"

#define REGISTER_BASE 3
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_GOROUTINE 14
#define REGISTER_COUNT 16

/* A call pushes the return address, so a frame ends just above its frame pointer. */
#define FRAME_RECORD_IS_ON_TOP true

WALK_INLINE __u64 arch_code_address(__u64 return_address)
{
    return return_address;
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
