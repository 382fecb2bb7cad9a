/* Leaves a native frame, by its file's table or by the frame pointer. */
#pragma once

#include "bpf/runtime/go/step.h"
#include "bpf/unwind/first_frame.h"
#include "bpf/unwind/loops.h"

/* No frame is this large, so a frame pointer further away than this is some other value. */
#define LARGEST_FRAME_BYTES (8 << 20)

WALK_FUNCTION(int, frame_pointer_step, struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 frame = walk->fp;
    if (frame < walk->sp || frame - walk->sp > LARGEST_FRAME_BYTES) {
        walk_stop(walk, WALK_INCOMPLETE);
        return 0;
    }
    walk->fp = walk_stack_word(walk, frame);
    walk->base = 0;
    walk_return_to(walk, walk_stack_word(walk, frame + 8), frame + 16);
    if (!FRAME_RECORD_IS_ON_TOP)
        walk->guessed_sp = walk->sp;
    return 0;
}

#define NO_NODE 0xffffffffU

/* What the node's last row at or before the word's offset holds, or NO_NODE. There are no branches in the
 * search, so the verifier sees one path and not 512. */
WALK_FUNCTION(__u32, search_node, struct walk *walk, __u64 word, __u32 number)
{
    const struct unwind_node *node = walk ? walk_find_node(walk, word_file(word), number) : NULL;
    if (!node)
        return NO_NODE;
    __u64 low = 0;
    WALK_UNROLL
    for (__u64 half = 256; half > 0; half /= 2) {
        __u64 step = half == 256 ? UNWIND_NODE_ROWS - 256 : half;
        __s64 before = (__s64)node->rows[low + step].file_offset - 1 - (__u32)word;
        OPAQUE(before);
        __u64 advance = (__u64)before >> 63;
        OPAQUE(advance);
        low += advance * step;
        OPAQUE(low);
    }
    return node->rows[low].rule;
}

WALK_FUNCTION(__u32, find_rule_number, struct walk *walk, __u64 word)
{
    if (!walk)
        return 0;
    __u64 slot = walk_cache_slot(word);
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
    walk->cached_calls[slot] = false;
    return found;
}

/* 0 when it cannot be computed. */
WALK_INLINE __u64 frame_address(struct walk *walk, const struct unwind_rule *rule)
{
    __u64 from =
        rule->cfa_register == REGISTER_SP ? walk->sp : rule_register(walk, rule->cfa_register, rule->flags);
    if (!from)
        return 0;
    __u64 address = from + (__u64)(__s64)rule->cfa_offset;
    /* A function that saves the two side by side keeps its frame pointer at them. */
    if (!FRAME_RECORD_IS_ON_TOP && from == walk->guessed_sp && rule->ra_offset == rule->fp_offset + 8 &&
        walk->fp - rule->fp_offset >= address)
        return walk->fp - rule->fp_offset;
    if (rule->kind == UNWIND_PLT)
        return address + ((walk->pc & 15) >= (__u64)rule->addend ? 8 : 0);
    if (rule->kind == UNWIND_REGISTER)
        return address;
    if (rule->kind == UNWIND_INDEXED) {
        __u64 index = rule_register(walk, rule->index_register, rule->flags);
        address = index ? address + 8 * index : 0;
    }
    address = walk_stack_word(walk, address);
    return address ? address + (__u64)(__s64)rule->addend : 0;
}

WALK_INLINE __u64 caller_frame_pointer(struct walk *walk, const struct unwind_rule *rule, __u64 cfa)
{
    if (rule->flags & UNWIND_FP_IN_REGISTER)
        return rule_register(walk, (__u32)rule->fp_offset, rule->flags);
    if (rule->flags & (UNWIND_FP_FROM_FP | UNWIND_FP_FROM_SP))
        return walk_stack_word(walk,
                               (rule->flags & UNWIND_FP_FROM_FP ? walk->fp : walk->sp) + rule->fp_offset);
    return rule->fp_offset ? walk_stack_word(walk, cfa + rule->fp_offset) : walk->fp;
}

WALK_INLINE void apply_rule(struct walk *walk, const struct unwind_rule *rule)
{
    __u64 cfa = frame_address(walk, rule);
    if (!cfa || (cfa == walk->sp && !walk->interrupted)) {
        if (!cfa && walk->stop_reason == STOP_WRONG_RULE)
            walk->stop_reason = STOP_UNSUPPORTED_RULE;
        walk_stop(walk, WALK_INCOMPLETE);
        return;
    }
    __u64 return_address = rule->flags & UNWIND_RA_IN_REGISTER
                               ? rule_register(walk, (__u32)rule->ra_offset, rule->flags)
                               : walk_stack_word(walk, cfa + rule->ra_offset);
    __u64 fp = caller_frame_pointer(walk, rule, cfa);
    go_note_frame(walk, rule->flags);
    if (rule->saved || rule->lost || rule->flags & UNWIND_GO)
        note_saved_registers(walk, rule,
                             rule->flags & UNWIND_SAVED_FROM_BASE ? rule_register(walk, rule->saved_base, 0)
                                                                  : cfa);
    walk->fp = fp;
    walk->go.copies_stack |= rule->flags & UNWIND_GO_COPIES_STACK;
    walk->exact_frames = rule->flags & UNWIND_GO ? 0 : walk->exact_frames + 1;
    /* What holds at every function's entry is also what assembly with a forgotten description says. */
    if (is_no_address(return_address) && cfa - walk->sp > BARE_FRAME_BYTES &&
        !(rule->flags & UNWIND_RA_IN_REGISTER) && was_never_called(walk, cfa, cfa + rule->ra_offset))
        walk_stop(walk, WALK_WHOLE);
    walk_enter_caller(walk, return_address, cfa);
}

WALK_FUNCTION(int, signal_step, struct walk *walk)
{
    if (!walk)
        return 0;
    arch_read_signal_frame(walk);
    walk->registers.in_system_call = false;
    walk_enter_registers(walk);
    return 0;
}

WALK_INLINE bool is_first_frame(const struct walk *walk, const struct unwind_rule *rule)
{
    return rule->kind == UNWIND_OUTERMOST ||
           (rule->flags & UNWIND_AFTER_CLONE && walk->interrupted && walk->registers.general[0] == 0);
}

WALK_INLINE enum stop_reason reason_for_failing(const struct unwind_rule *rule)
{
    if (!rule || rule->kind == UNWIND_UNSUPPORTED)
        return STOP_UNSUPPORTED_RULE;
    if (rule->flags & (UNWIND_GO_SWITCHES | UNWIND_GO_GROWS_STACK))
        return STOP_RUNTIME_FRAME;
    return rule->kind == UNWIND_NONE ? STOP_NO_RULE : STOP_WRONG_RULE;
}

/* Whether the frame is a loop's, or has only passed a call on to one. */
WALK_INLINE bool gives_way(const struct walk *walk, const struct unwind_rule *rule)
{
    return rule->flags & (UNWIND_INTERPRETER_LOOP | UNWIND_WITHIN_LOOP) ||
           (rule->flags & UNWIND_PASSES_CALL && has_called_loop(walk));
}

WALK_INLINE __u64 word_in_region(const struct walk *walk, __u64 address)
{
    return word_native(walk->region.table.file,
                       (__u32)(address - walk->region.start + walk->region.file_offset));
}

/* Pushes the frame at `address`, which lies in walk->region, and moves to its caller. */
WALK_FUNCTION(int, native_step, struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    __u64 word = word_in_region(walk, address);
    const struct unwind_rule *rule = walk_find_rule(walk, find_rule_number(walk, word));
    if (rule && rule->flags & UNWIND_ENGINE_CODE) {
        walk->handed_to = ENGINE_WALKER(rule->flags >> UNWIND_INTERPRETER_SHIFT);
        walk->stop_reason = STOP_RUNTIME_FRAME;
        return 0;
    }
    if (rule && stop_if_planted(walk, rule, word))
        return 0;
    if (rule && rule->flags & UNWIND_CALLS_BUILTINS && !has_called_loop(walk))
        walk_push(walk, word_tagged(rule->flags >> UNWIND_INTERPRETER_SHIFT, TAG_BUILTIN_CALL, 0));
    /* No call precedes a signal trampoline: the return address is its first instruction. */
    if (!rule || !gives_way(walk, rule))
        walk_push(walk, word + (rule && rule->kind == UNWIND_SIGNAL && !walk->interrupted));
    if (rule && rule->flags & UNWIND_INTERPRETER_LOOP)
        note_loop_registers(walk);
    walk->stop_reason = reason_for_failing(rule);
    if (!rule || rule->kind == UNWIND_UNSUPPORTED ||
        (rule->flags & UNWIND_GO_SWITCHES && !go_return_to_frame(walk, rule)))
        walk_stop(walk, WALK_INCOMPLETE);
    else if (rule->flags & UNWIND_GO_GROWS_STACK && walk->go.copies_stack)
        go_enter_growing_function(walk);
    else if (is_first_frame(walk, rule))
        walk_stop(walk, WALK_WHOLE);
    else if (rule->kind == UNWIND_SIGNAL)
        signal_step(walk);
    else if (rule->kind == UNWIND_NONE)
        frame_pointer_step(walk);
    else
        apply_rule(walk, rule);
    if (rule && rule->flags & UNWIND_GO_INJECTED)
        go_enter_interrupted_function(walk);
    if (rule && rule->flags & UNWIND_INTERPRETER_LOOP)
        push_loop(walk, rule->flags >> UNWIND_INTERPRETER_SHIFT, word, address);
    return 0;
}
