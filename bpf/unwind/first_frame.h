/* Tells the first frame of a stack that a program made itself, as for a coroutine. No table marks it. But no
 * call entered its function, so the slot for the return address holds whatever the stack's maker put there:
 * the address of code that ends the coroutine, or no address at all. A walk that has lost its way finds odd
 * words too, so each of the two needs evidence that such a walk lacks. */
#pragma once

#include "bpf/unwind/frame.h"

#define WORDS_SEARCHED_FOR_CALLERS 64

/* A stack is made of whole pages. Its maker may keep a little at the top, and malloc shifts it by a header.
 */
#define STACK_PAGE_BYTES 4096
#define MOST_BYTES_KEPT_AT_TOP 256
#define MALLOC_HEADER_BYTES 16

enum code_before {
    CODE_UNREADABLE,
    CODE_IS_CALL,
    CODE_IS_NO_CALL,
};

WALK_FUNCTION(int, read_code_before, struct walk *walk, __u64 address)
{
    if (!walk || !walk_read(walk, address - 8, &walk->code_before, sizeof(walk->code_before)))
        return CODE_UNREADABLE;
    return arch_ends_in_call(walk->code_before) ? CODE_IS_CALL : CODE_IS_NO_CALL;
}

/* Whether the code is what makecontext or Boost.Context has a coroutine return to. */
WALK_FUNCTION(int, is_coroutine_exit, struct walk *walk, __u64 address)
{
    if (!walk || read_code_before(walk, address + 8) == CODE_UNREADABLE)
        return 0;
    if (arch_is_landing_pad((__u32)walk->code_before) &&
        read_code_before(walk, address + 12) == CODE_UNREADABLE)
        return 0;
    return arch_begins_coroutine_exit(walk->code_before);
}

/* Whether the frame just left, which ends at `cfa`, was itself known exactly and is aligned as a function may
 * expect. */
WALK_INLINE bool was_left_exactly(const struct walk *walk, __u64 cfa)
{
    return walk->exact_frames >= 2 && cfa % 16 == 0;
}

/* BPF cannot read a page that the process has not touched, as may be that of a trampoline. User space can.
 * Before a function's start lies padding, or the end of another function. */
WALK_INLINE bool is_worth_asking_about(const struct walk *walk, const struct unwind_rule *rule)
{
    return WALK_IS_IN_KERNEL && walk->sp % 16 == 0 &&
           (rule->kind == UNWIND_NONE ||
            (rule->cfa_register == REGISTER_SP && rule->cfa_offset == BARE_FRAME_BYTES));
}

/* Ends the walk if a rule led to the current frame, `word`, and yet no call returns there. */
WALK_INLINE bool stop_if_planted(struct walk *walk, const struct unwind_rule *rule, __u64 word)
{
    __u64 slot = walk_cache_slot(word);
    bool is_cached = walk->cached_words[slot] == word;
    if (walk->interrupted || !walk->exact_frames || (is_cached && walk->cached_calls[slot]) ||
        rule->kind == UNWIND_SIGNAL || rule->kind == UNWIND_OUTERMOST)
        return false;
    enum code_before before = read_code_before(walk, walk->pc);
    if (before == CODE_IS_CALL) {
        walk->cached_calls[slot] |= is_cached;
    } else if (before == CODE_IS_NO_CALL && was_left_exactly(walk, walk->sp) &&
               is_coroutine_exit(walk, walk->pc)) {
        walk_push(walk, word + 1);
        walk_stop(walk, WALK_WHOLE);
    } else if (before == CODE_IS_NO_CALL) {
        walk_stop(walk, WALK_INCOMPLETE);
    } else if (is_worth_asking_about(walk, rule)) {
        walk_stop(walk, WALK_NEEDS_HELP);
    }
    return walk->end != WALK_RUNNING;
}

/* Zero, or a filler such as 0xdeaddeaddeaddead. */
WALK_INLINE bool is_no_address(__u64 word)
{
    return word == 0 || (word >> 56 && word >> 32 == (__u32)word);
}

WALK_FUNCTION(int, is_in_recent_region, struct walk *walk, __u64 address)
{
    for (__u32 i = 0; walk && i < WALK_REGIONS; i++)
        if (address >= walk->recent_regions[i].start && address < walk->recent_regions[i].end)
            return 1;
    return 0;
}

/* Few walks ask, so BPF looks it up only then. */
WALK_INLINE __u64 own_stack_start(struct walk *walk)
{
#ifdef __bpf__
    return find_mapping_start(walk, walk->registers.own_stack_end);
#else
    return walk->registers.own_stack_start;
#endif
}

WALK_INLINE bool may_top_a_made_stack(struct walk *walk, __u64 cfa)
{
    if ((cfa + MOST_BYTES_KEPT_AT_TOP) % STACK_PAGE_BYTES > MOST_BYTES_KEPT_AT_TOP + MALLOC_HEADER_BYTES)
        return false;
    return cfa > walk->registers.own_stack_end || cfa < own_stack_start(walk);
}

/* For a frame whose `slot` holds no address. One that was overwritten differs from one that was never called
 * in where it lies, and in that its callers' frames are still above it. */
WALK_FUNCTION(int, was_never_called, struct walk *walk, __u64 cfa, __u64 slot)
{
    if (!walk || !was_left_exactly(walk, cfa) || !may_top_a_made_stack(walk, cfa))
        return 0;
    walk_stack_word(walk, slot);
    if (slot - walk->window_start >= WALK_WINDOW_BYTES)
        return 0;
    /* A description that is wrong in an epilogue overshoots the return address, which is then near `sp`. */
    __u64 from = walk->interrupted ? walk->sp : cfa;
    for (__u64 i = 0; i < WORDS_SEARCHED_FOR_CALLERS; i++) {
        __u64 address = arch_code_address(walk_stack_word(walk, from + 8 * i));
        if (is_in_recent_region(walk, address) && read_code_before(walk, address) != CODE_IS_NO_CALL)
            return 0;
    }
    return 1;
}
