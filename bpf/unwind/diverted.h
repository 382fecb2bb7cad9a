/* A return probe, whoever has set it, replaces a return address on the stack by that of the kernel's
 * trampoline. The kernel keeps the true ones in a list, innermost first. Only BPF can read that. */
#pragma once

#include "bpf/unwind/frame.h"

#ifdef __bpf__
#include "bpf/kernel/types.h"

#define MAX_DIVERTED_RETURNS 64

/* 0 if the frame that ends at `sp` has not had its return diverted. */
__noinline __u64 find_diverted_return(__u64 list, __u64 sp)
{
    const struct return_instance *diverted = (const void *)list;
    __u64 entry_sp = sp - (FRAME_RECORD_IS_ON_TOP ? 8 : 0);
    for (__u32 i = 0; diverted && i < MAX_DIVERTED_RETURNS; i++) {
        if (BPF_CORE_READ(diverted, stack) == entry_sp)
            return BPF_CORE_READ(diverted, orig_ret_vaddr);
        diverted = BPF_CORE_READ(diverted, next);
    }
    return 0;
}

WALK_INLINE void undo_diverted_return(struct walk *walk)
{
    if (!walk->diverted_returns || walk->interrupted || walk->pc != walk->return_trampoline)
        return;
    __u64 original = find_diverted_return(walk->diverted_returns, walk->sp);
    if (original)
        walk->pc = arch_code_address(original);
}
#else
WALK_INLINE void undo_diverted_return(struct walk *walk)
{
    (void)walk;
}
#endif
