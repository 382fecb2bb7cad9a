/* The registers of the frame that a walk is at. */
#pragma once

#if defined(__TARGET_ARCH_arm64) || (!defined(__bpf__) && defined(__aarch64__))
#include "bpf/unwind/arch_arm64.h"
#else
#include "bpf/unwind/arch_x86.h"
#endif

/* The surroundings define these too. */
#ifndef __bpf__
/* Fills walk->region with the executable mapping that holds the address; nonzero if there is one. */
WALK_FUNCTION(int, walk_find_region, struct walk *walk, __u64 address);
#endif
/* Each of these may be NULL. */
WALK_INLINE const struct unwind_node *walk_find_node(struct walk *walk, __u32 file, __u32 node);
WALK_INLINE const struct unwind_rule *walk_find_rule(struct walk *walk, __u32 rule);

#define ALL_PRESERVED ((1U << PRESERVED_COUNT) - 1)

/* Makes walk->registers the current frame. */
WALK_INLINE void walk_enter_registers(struct walk *walk)
{
    walk->pc = walk->registers.pc;
    walk->sp = walk->registers.general[REGISTER_SP];
    walk->fp = walk->registers.general[REGISTER_FP];
    walk->base = walk->registers.general[REGISTER_BASE];
    walk->guessed_sp = 0;
    walk->saved = walk->lost = 0;
    walk->exact_frames = 1;
    walk->go = (struct go_state){0};
    walk->interrupted = true;
}

WALK_INLINE void walk_enter_caller(struct walk *walk, __u64 return_address, __u64 sp)
{
    walk->pc = arch_code_address(return_address);
    walk->sp = sp;
    walk->interrupted = false;
    if (!walk->pc)
        walk_stop(walk, WALK_INCOMPLETE);
}

/* For a frame that is left with no rule, and so with no word of the registers that it saved. */
WALK_INLINE void walk_return_to(struct walk *walk, __u64 return_address, __u64 sp)
{
    walk->lost = ALL_PRESERVED;
    walk->exact_frames = 0;
    walk_enter_caller(walk, return_address, sp);
}

/* 0 unless it is sp, fp or base, or the frame was interrupted. */
WALK_INLINE __u64 register_value(const struct walk *walk, __u64 number)
{
    if (number == REGISTER_SP)
        return walk->sp;
    if (number == REGISTER_FP)
        return walk->fp;
    if (number == REGISTER_BASE)
        return walk->base;
    OPAQUE(number);
    return walk->interrupted && number < REGISTER_COUNT ? walk->registers.general[number] : 0;
}

/* The same with the preserved registers, and with all others where the rule's flags vouch for them. */
WALK_FUNCTION(__u64, rule_register, struct walk *walk, __u64 number, __u32 flags)
{
    if (!walk)
        return 0;
    if (walk->interrupted || number == REGISTER_SP || number == REGISTER_FP || number == REGISTER_BASE)
        return register_value(walk, number);
    __u64 index = arch_preserved_index(number);
    OPAQUE(index);
    if (index >= PRESERVED_COUNT ? !(flags & UNWIND_CALLS_SPARE_REGISTERS) : walk->lost >> index & 1)
        return 0;
    if (index < PRESERVED_COUNT && walk->saved >> index & 1)
        return walk_stack_word(walk, walk->saved_at[index]);
    OPAQUE(number);
    return number < REGISTER_COUNT ? walk->registers.general[number] : 0;
}

/* Notes where the rule's frame, whose slots count from `origin`, has its caller's preserved registers. Few
 * are ever needed, so only `base` is read now. */
POINTER_FUNCTION int note_saved_registers(struct walk *walk, const struct unwind_rule *rule, __u64 origin)
{
    if (!walk || !rule)
        return 0;
    __u32 saved = origin ? rule->saved : 0;
    __u32 lost = rule->lost | (rule->saved ^ saved);
    if (rule->flags & UNWIND_GO)
        lost = ALL_PRESERVED & ~(1U << arch_preserved_index(REGISTER_GOROUTINE));
    walk->saved |= saved;
    walk->lost = (walk->lost & ~saved) | lost;
    for (__u32 i = 1; i < PRESERVED_COUNT; i++) {
        /* With no branch, the verifier sees one path. */
        __u64 is_saved = -(__u64)(saved >> i & 1);
        OPAQUE(is_saved);
        walk->saved_at[i] ^= (walk->saved_at[i] ^ (origin + 8 * (__s64)rule->saved_words[i])) & is_saved;
    }
    if ((saved | lost) & 1)
        walk->base = saved & 1 ? walk_stack_word(walk, origin + 8 * (__s64)rule->saved_words[0]) : 0;
    return 0;
}
