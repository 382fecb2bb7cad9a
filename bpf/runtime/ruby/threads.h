/* Finds the Ruby thread whose running fiber has the sampled stack. Ruby keeps that in thread-local storage,
 * whose form depends on the C library and the linker, and which runs ahead of the stack while fibers switch.
 * Its lists of ractors and their threads have neither fault. */
#pragma once

#include "bpf/runtime/ruby/state.h"

/* No two stacks lie as close together as this. */
#define RUBY_STACK_NOTE_SHIFT 17
#define RUBY_USUAL_STACK_BYTES 8192
#define RUBY_MOST_RACTOR_BYTES 2048
#define DURING_GC_FLAG 32

WALK_INLINE __u64 ruby_note_key(const struct walk *walk, __u64 stack_address)
{
    return hash_word(hash_word(walk->process, INTERPRETER_RUBY), stack_address >> RUBY_STACK_NOTE_SHIFT);
}

/* Begins with the thread's frames, if it is the one. A thread that has ended has none. */
WALK_FUNCTION(int, ruby_try_thread, struct walk *walk, __u64 thread)
{
    if (!walk)
        return false;
    const struct ruby_layout *layout = ruby_layout(walk);
    struct ruby_state *state = ruby_state(walk);
    if (!copy_object(walk, thread, layout->thread.ec + 8ULL) || copied(walk, RB_THREAD_VM) != state->vm ||
        !copy_object(walk, copied(walk, layout->thread.ec),
                     layout->stack_start + MACHINE_STACK_MAXSIZE + 8ULL) ||
        copied(walk, EC_THREAD_PTR) != thread || !copied(walk, EC_CFP))
        return false;
    __u64 stack_start = copied(walk, layout->stack_start);
    if (stack_start - walk->loops.first_sp > copied(walk, layout->stack_start + MACHINE_STACK_MAXSIZE)) {
        /* Noting the others too makes one search serve a whole pool. */
        walk_remember(walk, ruby_note_key(walk, stack_start - RUBY_USUAL_STACK_BYTES), thread);
        return false;
    }
    state->thread = thread;
    state->frame = copied(walk, EC_CFP);
    state->frames_end = copied(walk, EC_VM_STACK) + 8 * copied(walk, EC_VM_STACK_SIZE);
    state->stage = RUBY_FIRST_FRAME;
    return true;
}

/* A ractor's structure depends on the C library. But the main ractor and its main thread are the first of
 * their lists, which shows where the links lie. False if there is no VM. */
WALK_FUNCTION(int, ruby_begin_search, struct walk *walk)
{
    if (!walk)
        return false;
    const struct ruby_layout *layout = ruby_layout(walk);
    struct ruby_state *state = ruby_state(walk);
    state->vm = heap_word(walk, layout->vm_pointer + walk->heap.bias);
    if (layout->vm_pointer_is_indirect)
        state->vm = heap_word(walk, state->vm);
    if (!copy_object(walk, state->vm, VM_MAIN_THREAD + 8))
        return false;
    state->thread = copied(walk, VM_MAIN_THREAD);
    state->ractor_link = copied(walk, VM_RACTORS + LIST_NEXT);
    __u64 head = heap_word(walk, state->thread + LIST_PREV);
    state->threads_in_ractor = (__u32)(head - copied(walk, VM_MAIN_RACTOR));
    state->threads_from_link = (__s32)(head - state->ractor_link);
    state->stage = RUBY_SEARCH;
    __u64 noted = walk_recall(walk, ruby_note_key(walk, walk->loops.first_sp));
    if (noted)
        ruby_try_thread(walk, noted);
    return true;
}

/* Looks at one ractor or one thread. False when there are no more. */
WALK_FUNCTION(int, ruby_search_on, struct walk *walk)
{
    if (!walk)
        return false;
    struct ruby_state *state = ruby_state(walk);
    __u64 thread = state->thread;
    if (thread == state->ractor_link + state->threads_from_link) {
        state->ractor_link = heap_word(walk, state->ractor_link + LIST_NEXT);
        if (state->ractor_link == state->vm + VM_RACTORS)
            return false;
        thread = state->ractor_link + state->threads_from_link;
    } else if (ruby_try_thread(walk, thread)) {
        walk_remember(walk, ruby_note_key(walk, walk->loops.first_sp), thread);
        return true;
    }
    state->thread = heap_word(walk, thread + LIST_NEXT);
    return state->thread != 0;
}

/* Whether the thread has its ractor's GVL. A mutex has 40 bytes, or 48 with glibc on arm64. */
WALK_INLINE bool ruby_has_gvl(struct walk *walk, __u64 ractor)
{
    const struct ruby_state *state = ruby_state(walk);
    if (!copy_object(walk, ractor + state->threads_in_ractor + THREADS_HOLDER, 56))
        return false;
    return ruby_is_before(walk, 3, 3)
               ? copied(walk, 0) == state->thread
               : copied(walk, 40) == state->thread || copied(walk, 48) == state->thread;
}

/* Before 3.3 the same link serves the list of threads that are being interrupted, whose head is in no ractor.
 */
WALK_INLINE bool ruby_is_queued(struct walk *walk, __u64 ractor)
{
    __u64 link = ruby_state(walk)->thread + ruby_layout(walk)->thread.ready_node;
    if (!copy_object(walk, link, LIST_PREV + 8))
        return false;
    __u64 next = copied(walk, LIST_NEXT);
    return next && next != link &&
           (next != copied(walk, LIST_PREV) || next - ractor < RUBY_MOST_RACTOR_BYTES);
}

/* RUBY_WAITS_FOR_GVL, RUBY_COLLECTS or 0, for the thread that has been found. */
WALK_FUNCTION(int, ruby_find_activity, struct walk *walk)
{
    if (!walk)
        return 0;
    const struct ruby_layout *layout = ruby_layout(walk);
    const struct ruby_state *state = ruby_state(walk);
    __u64 ractor = heap_word(walk, state->thread + RB_THREAD_RACTOR);
    if (!ruby_has_gvl(walk, ractor))
        return ruby_is_queued(walk, ractor) ? RUBY_WAITS_FOR_GVL : 0;
    __u64 objspace = layout->vm.objspace ? heap_word(walk, state->vm + layout->vm.objspace) : 0;
    return objspace && heap_word(walk, objspace + layout->gc_flags) & DURING_GC_FLAG ? RUBY_COLLECTS : 0;
}
