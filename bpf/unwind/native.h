/* Leaves a native frame, by its file's table or by the frame pointer. */
#pragma once

#if defined(__TARGET_ARCH_arm64) || (!defined(__bpf__) && defined(__aarch64__))
#include "bpf/unwind/arch_arm64.h"
#else
#include "bpf/unwind/arch_x86.h"
#endif

/* No frame is this large, so a frame pointer further away than this is some other value. */
#define LARGEST_FRAME_BYTES (8 << 20)

/* Makes walk->registers the current frame. */
WALK_INLINE void walk_enter_registers(struct walk *walk)
{
    walk->pc = walk->registers.pc;
    walk->sp = walk->registers.general[REGISTER_SP];
    walk->fp = walk->registers.general[REGISTER_FP];
    walk->base = walk->registers.general[REGISTER_BASE];
    walk->guessed_sp = 0;
    walk->interrupted = true;
}

WALK_INLINE void walk_return_to(struct walk *walk, __u64 return_address, __u64 sp)
{
    walk->pc = arch_code_address(return_address);
    walk->sp = sp;
    walk->interrupted = false;
    if (!walk->pc)
        walk_stop(walk, WALK_INCOMPLETE);
}

/* 0 when the register's value in this frame is not known. */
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

WALK_FUNCTION int frame_pointer_step(struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 frame = walk->fp;
    if (frame < walk->sp || frame - walk->sp > LARGEST_FRAME_BYTES) {
        walk_stop(walk, WALK_INCOMPLETE);
        return 0;
    }
    walk->fp = walk_stack_word(walk, frame);
    walk_return_to(walk, walk_stack_word(walk, frame + 8), frame + 16);
    if (!FRAME_RECORD_IS_ON_TOP)
        walk->guessed_sp = walk->sp;
    return 0;
}

#define NO_NODE 0xffffffffU

/* What the node's last row at or before the word's offset holds, or NO_NODE. There are no branches in the
 * search, so the verifier sees one path and not 512. */
WALK_FUNCTION __u32 search_node(struct walk *walk, __u64 word, __u32 number)
{
    const struct unwind_node *node = walk ? walk_find_node(walk, word_file(word), number) : NULL;
    if (!node)
        return NO_NODE;
    __u64 low = 0;
    for (__u64 half = 256; half > 0; half /= 2) {
        __u64 step = half == 256 ? UNWIND_NODE_ROWS - 256 : half;
        __s64 before = (__s64)node->rows[low + step].file_offset - 1 - (__u32)word;
        OPAQUE(before);
        __u64 advance = (__u64)(before >> 63);
        OPAQUE(advance);
        low += advance & step;
    }
    return node->rows[low].rule;
}

WALK_FUNCTION __u32 find_rule_number(struct walk *walk, __u64 word)
{
    if (!walk)
        return 0;
    __u64 slot = word * 0x9e3779b97f4a7c15ULL >> 40;
    OPAQUE(slot);
    slot &= WALK_RULE_CACHE - 1;
    if (walk->cached_words[slot] == word)
        return walk->cached_rules[slot];

    __u32 found = 0;
    for (__u32 level = 0; level < UNWIND_TREE_MAX_LEVELS && level < walk->region.table.levels; level++) {
        found = search_node(walk, word, found);
        if (found == NO_NODE)
            return UNWIND_RULE_UNSUPPORTED;
    }
    walk->cached_words[slot] = word;
    walk->cached_rules[slot] = (__u16)found;
    return found;
}

/* 0 when it cannot be computed. */
WALK_INLINE __u64 frame_address(struct walk *walk, const struct unwind_rule *rule)
{
    __u64 from = register_value(walk, rule->kind == UNWIND_PLT ? REGISTER_SP : rule->cfa_register);
    if (!from)
        return 0;
    __u64 address = from + (__u64)(__s64)rule->cfa_offset;
    /* A function that saves the two side by side keeps its frame pointer at them. */
    if (!FRAME_RECORD_IS_ON_TOP && from == walk->guessed_sp && rule->ra_offset == rule->fp_offset + 8 &&
        walk->fp - rule->fp_offset >= address)
        return walk->fp - rule->fp_offset;
    if (rule->kind == UNWIND_PLT)
        return address + ((walk->pc & 15) >= (__u64)rule->addend ? 8 : 0);
    if (rule->kind != UNWIND_DEREFERENCE)
        return address;
    address = walk_stack_word(walk, address);
    return address ? address + (__u64)(__s64)rule->addend : 0;
}

WALK_INLINE void apply_rule(struct walk *walk, const struct unwind_rule *rule)
{
    __u64 cfa = frame_address(walk, rule);
    if (!cfa || (cfa == walk->sp && !walk->interrupted)) {
        walk_stop(walk, WALK_INCOMPLETE);
        return;
    }
    __u64 return_address = rule->flags & UNWIND_RA_IN_REGISTER ? register_value(walk, (__u16)rule->ra_offset)
                                                               : walk_stack_word(walk, cfa + rule->ra_offset);
    if (rule->base_offset)
        walk->base = walk_stack_word(walk, cfa + rule->base_offset);
    if (rule->flags & UNWIND_FP_FROM_FP)
        walk->fp = walk_stack_word(walk, walk->fp + rule->fp_offset);
    else if (rule->fp_offset)
        walk->fp = walk_stack_word(walk, cfa + rule->fp_offset);
    walk_return_to(walk, return_address, cfa);
}

WALK_FUNCTION int signal_step(struct walk *walk)
{
    if (!walk)
        return 0;
    arch_read_signal_frame(walk);
    walk->registers.in_system_call = false;
    walk_enter_registers(walk);
    return 0;
}

/* Before Go 1.21, systemstack leaves no frame pointer behind on the goroutine's stack. Its place there is in
 * g.m.curg.sched.sp, at offsets that held through all those versions. Nonzero if `sp` was moved there. */
WALK_FUNCTION int enter_goroutine_stack(struct walk *walk)
{
    enum {
        G_STACK_LOW = 0,
        G_STACK_HIGH = 8,
        G_THREAD = 48,
        G_SAVED_SP = 56,
        THREAD_GOROUTINE = 192
    };
    if (!walk || walk->interrupted)
        return 0;
    __u64 thread = walk_stack_word(walk, walk->registers.general[REGISTER_GOROUTINE] + G_THREAD);
    __u64 goroutine = walk_stack_word(walk, thread + THREAD_GOROUTINE);
    __u64 sp = walk_stack_word(walk, goroutine + G_SAVED_SP);
    if (!thread || walk_stack_word(walk, goroutine + G_THREAD) != thread ||
        sp <= walk_stack_word(walk, goroutine + G_STACK_LOW) ||
        sp >= walk_stack_word(walk, goroutine + G_STACK_HIGH))
        return 0;
    walk->sp = sp;
    return 1;
}

WALK_INLINE bool is_first_frame(const struct walk *walk, const struct unwind_rule *rule)
{
    return rule->kind == UNWIND_OUTERMOST ||
           (rule->flags & UNWIND_AFTER_CLONE && walk->interrupted && walk->registers.general[0] == 0);
}

/* Pushes the frame at `address`, which lies in walk->region, and moves to its caller. */
WALK_FUNCTION int native_step(struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    __u64 word = word_native(walk->region.table.file,
                             (__u32)(address - walk->region.start + walk->region.file_offset));
    const struct unwind_rule *rule = walk_find_rule(walk, find_rule_number(walk, word));
    /* No call precedes a signal trampoline: the return address is its first instruction. */
    walk_push(walk, word + (rule && rule->kind == UNWIND_SIGNAL && !walk->interrupted));
    if (!rule || rule->kind == UNWIND_UNSUPPORTED)
        walk_stop(walk, WALK_INCOMPLETE);
    else if (is_first_frame(walk, rule))
        walk_stop(walk, WALK_WHOLE);
    else if (rule->kind == UNWIND_SIGNAL)
        signal_step(walk);
    else if (rule->kind == UNWIND_NONE || (rule->flags & UNWIND_ON_GOROUTINE && !enter_goroutine_stack(walk)))
        frame_pointer_step(walk);
    else
        apply_rule(walk, rule);
    return 0;
}
