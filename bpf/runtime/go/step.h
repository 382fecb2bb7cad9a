/* Crosses between a goroutine's stack and its thread's, on which run C and parts of Go's runtime. A frame
 * pointer does not serve: before Go 1.21 it is not kept, and one that C has saved goes stale when a callback
 * makes the goroutine's stack move. */
#pragma once

#include "bpf/unwind/frame.h"

/* Offsets in the runtime's g and m. */
enum {
    GO_STACK_LOW = 0,
    GO_STACK_HIGH = 8,
    GO_THREAD = 48,
    GO_SAVED_SP = 56,
    GO_SAVED_PC = 64,
    GO_THREAD_SYSTEM_GOROUTINE = 0,
    /* These two lie a word lower in later versions, whose record of saved registers is that much shorter. */
    GO_SAVED_LINK = 96,
    GO_THREAD_GOROUTINE = 192,
};

/* 0 if this is no goroutine that has a thread. */
WALK_FUNCTION(__u64, go_thread_of, struct walk *walk, __u64 goroutine)
{
    __u64 thread = walk_stack_word(walk, goroutine + GO_THREAD);
    __u64 system_goroutine = walk_stack_word(walk, thread + GO_THREAD_SYSTEM_GOROUTINE);
    return walk_stack_word(walk, system_goroutine + GO_THREAD) == thread ? thread : 0;
}

/* Assembly may use the goroutine's register for other things. */
WALK_INLINE __u64 go_thread(struct walk *walk)
{
    __u64 thread = go_thread_of(walk, rule_register(walk, REGISTER_GOROUTINE, 0));
    return thread ? thread : go_thread_of(walk, arch_thread_local_goroutine(walk));
}

/* By how many bytes this version's later fields lie lower. */
WALK_FUNCTION(__u64, go_shortening, struct walk *walk, __u64 thread)
{
    return walk_stack_word(walk, walk_stack_word(walk, thread + GO_THREAD_GOROUTINE) + GO_THREAD) == thread
               ? 0
               : 8;
}

/* The goroutine that the thread is running, or working for; 0 if there is none. */
WALK_INLINE __u64 go_present_goroutine(struct walk *walk, __u64 thread)
{
    __u64 goroutine = walk_stack_word(walk, thread + GO_THREAD_GOROUTINE - go_shortening(walk, thread));
    return thread && walk_stack_word(walk, goroutine + GO_THREAD) == thread ? goroutine : 0;
}

/* Where the goroutine left its stack, or 0. */
WALK_FUNCTION(__u64, go_saved_sp, struct walk *walk, __u64 goroutine)
{
    __u64 sp = walk_stack_word(walk, goroutine + GO_SAVED_SP);
    return sp > walk_stack_word(walk, goroutine + GO_STACK_LOW) &&
                   sp < walk_stack_word(walk, goroutine + GO_STACK_HIGH)
               ? sp
               : 0;
}

/* asmcgocall keeps the goroutine at `slot`, and beside it the frame's distance from the top of that stack.
 * When it was on the thread's stack already, it keeps 0 and the frame's address. */
WALK_FUNCTION(__u64, go_c_call_frame, struct walk *walk, __u64 slot)
{
    if (!walk)
        return 0;
    walk->go.call_sp = walk->sp;
    __u64 goroutine = walk_stack_word(walk, slot);
    __u64 depth = walk_stack_word(walk, slot + GO_DEPTH_FROM_GOROUTINE);
    if (!goroutine)
        return depth;
    __u64 top = walk_stack_word(walk, goroutine + GO_STACK_HIGH);
    return top > depth ? top - depth : 0;
}

/* The frames of cgocallback form a list on the thread's stack, headed by the innermost. */
WALK_FUNCTION(__u64, go_callback_frame, struct walk *walk, __u64 thread)
{
    if (!walk)
        return 0;
    __u64 sp = walk->go.callback_sp;
    if (!sp)
        sp = walk_stack_word(walk, walk_stack_word(walk, thread + GO_THREAD_SYSTEM_GOROUTINE) + GO_SAVED_SP);
    /* The head is a callback that has not changed stacks yet, and which the walk has passed. */
    if (sp < walk->go.call_sp)
        sp = walk_stack_word(walk, sp + GO_OUTER_CALLBACK);
    walk->go.callback_sp = walk_stack_word(walk, sp + GO_OUTER_CALLBACK);
    return sp;
}

/* Moves `sp` to the frame that the rule's function left behind on another stack. */
WALK_INLINE bool go_return_to_frame(struct walk *walk, const struct unwind_rule *rule)
{
    if (rule->flags & UNWIND_GO_CALLS_C) {
        walk->sp = go_c_call_frame(walk, walk->sp + (__u64)(__s64)rule->addend);
    } else {
        __u64 thread = go_thread(walk);
        walk->sp = rule->flags & UNWIND_GO_CALLED_BY_C
                       ? go_callback_frame(walk, thread)
                       : go_saved_sp(walk, go_present_goroutine(walk, thread));
    }
    return walk->sp != 0;
}

/* Moves from morestack to the function that needs a larger stack. That has no frame yet, so it is taken as
 * interrupted: on arm64 its return address is still in a register. */
WALK_INLINE void go_enter_growing_function(struct walk *walk)
{
    __u64 thread = go_thread(walk);
    __u64 goroutine = go_present_goroutine(walk, thread);
    __u64 sp = go_saved_sp(walk, goroutine);
    if (!sp) {
        walk_stop(walk, WALK_INCOMPLETE);
        return;
    }
    walk->registers.general[REGISTER_SP] = sp;
    walk->registers.general[REGISTER_FP] = 0;
    walk->registers.general[REGISTER_GOROUTINE] = goroutine;
#ifdef REGISTER_LINK
    walk->registers.general[REGISTER_LINK] =
        walk_stack_word(walk, goroutine + GO_SAVED_LINK - go_shortening(walk, thread));
#endif
    walk->registers.pc = walk_stack_word(walk, goroutine + GO_SAVED_PC);
    walk_enter_registers(walk);
}

/* The walk has just left a function whose call a signal handler put in, so the caller stands at any
 * instruction, and may have no frame. On arm64 the handler has moved its link register to the stack. */
WALK_FUNCTION(int, go_enter_interrupted_function, struct walk *walk)
{
    if (!walk)
        return 0;
    walk->registers.general[REGISTER_GOROUTINE] = rule_register(walk, REGISTER_GOROUTINE, 0);
#ifdef REGISTER_LINK
    walk->registers.general[REGISTER_LINK] = walk_stack_word(walk, walk->sp);
    walk->sp += 16;
#endif
    walk->interrupted = true;
    return 0;
}

WALK_FUNCTION(int, go_note_first_frame, struct walk *walk, __u64 flags)
{
    if (!walk || walk->go.label_form)
        return 0;
    walk->go.label_form = flags & UNWIND_GO_LABEL_FORM;
    walk->go.goroutine = rule_register(walk, REGISTER_GOROUTINE, 0);
    return 0;
}

/* For the frame that is about to be left by a rule with these flags. */
WALK_INLINE void go_note_frame(struct walk *walk, __u64 flags)
{
    if (flags & UNWIND_GO_LABELS_PLACE)
        go_note_first_frame(walk, flags);
}
