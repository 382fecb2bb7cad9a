/* Finds the thread's PyThreadState. CPython keeps it in thread-local storage, whose form depends on the C
 * library, the linker and the version. Its list of all states does not: each has its thread's pthread_t. */
#pragma once

#include "bpf/runtime/cpython/state.h"
#include "bpf/runtime/interpreter.h"

#define THREAD_NOTE_SHIFT 14

WALK_INLINE __u64 note_key(const struct walk *walk, __u64 thread_id)
{
    return hash_word(walk->process, thread_id >> THREAD_NOTE_SHIFT);
}

WALK_INLINE bool copy_thread_state(struct walk *walk, __u64 thread)
{
    return copy_object(walk, thread, cpython_layout(walk)->thread.thread_id + 8ULL);
}

/* One thread may run a subinterpreter with the state that another has made. A _PyCFrame shows which does. */
WALK_INLINE bool is_own_thread_state(struct walk *walk)
{
    if (cpython_state(walk)->has_subinterpreters && cpython_layout(walk)->frames == FRAMES_BY_CFRAME)
        return place_on_stack(walk, copied(walk, cpython_layout(walk)->thread.cframe)) <
               place_on_stack(walk, walk->end == WALK_WHOLE ? walk->sp : walk->registers.own_stack_end);
    __u64 thread_id = copied(walk, cpython_layout(walk)->thread.thread_id);
    return (walk->registers.thread_pointer - thread_id) >> THREAD_ID_REACH_SHIFT == 0;
}

WALK_FUNCTION(int, enter_cframe, struct walk *walk, __u64 cframe)
{
    if (!walk)
        return 0;
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    state->cframe = cframe;
    state->frame = heap_word(walk, cframe + layout->thread.frame);
    state->may_be_stale = false;
    state->outer_cframe = heap_word(walk, cframe + layout->thread.previous_cframe);
    state->run_end = state->outer_cframe ? heap_word(walk, state->outer_cframe + layout->thread.frame) : 0;
    return 0;
}

/* Begins with the frames of the state that was copied last. False if it has none: one that is made for a new
 * thread bears its maker's ID at first. */
WALK_FUNCTION(int, enter_thread_state, struct walk *walk)
{
    if (!walk)
        return false;
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    state->has_found_thread = true;
    if (layout->frames == FRAMES_BY_CFRAME)
        enter_cframe(walk, copied(walk, layout->thread.cframe));
    else
        state->frame = copied(walk, layout->thread.frame);
    if (!state->frame && !state->run_end)
        return false;
    /* A loop links its _PyCFrame in a few instructions before it fills that in. */
    state->may_be_stale = state->outer_cframe && word_kind(walk->words[0]) == WORD_INTERPRETER;
    state->states_with_frames++;
    state->stage = STAGE_FRAMES;
    return true;
}

/* A state that has been freed may look as it did, but the list no longer leads to it. */
WALK_INLINE bool is_listed(struct walk *walk, __u64 thread, __u64 interpreter)
{
    __u64 before = copied(walk, THREAD_PREV);
    return thread == heap_word(walk, before ? before + THREAD_NEXT
                                            : interpreter + cpython_layout(walk)->interpreter.threads_head);
}

/* With several interpreters a thread may have frames in each, so all are searched every time. */
WALK_FUNCTION(int, begin_search, struct walk *walk)
{
    if (!walk)
        return 0;
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    __u64 interpreter = heap_word(walk, layout->interpreters_head + walk->heap.bias);
    state->stage = STAGE_SEARCH;
    state->first_depth = walk->depth;
    state->interpreter = interpreter;
    state->has_subinterpreters = heap_word(walk, interpreter + layout->interpreter.next) != 0;
    __u64 thread =
        state->has_subinterpreters ? 0 : walk_recall(walk, note_key(walk, walk->registers.thread_pointer));
    if (thread && copy_thread_state(walk, thread) && is_own_thread_state(walk) &&
        is_listed(walk, thread, interpreter))
        enter_thread_state(walk);
    return 0;
}

/* Looks at one interpreter or one state. False when there are no more. */
WALK_FUNCTION(int, search_on, struct walk *walk)
{
    if (!walk)
        return false;
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    __u64 thread = state->thread, interpreter = state->interpreter;
    if (!thread) {
        state->thread = heap_word(walk, interpreter + layout->interpreter.threads_head);
        state->interpreter = heap_word(walk, interpreter + layout->interpreter.next);
        return interpreter != 0;
    }
    if (!copy_thread_state(walk, thread))
        return false;
    state->thread = copied(walk, THREAD_NEXT);
    /* Noting the others too makes one search serve a whole pool. */
    __u64 thread_id = copied(walk, layout->thread.thread_id);
    if (!is_own_thread_state(walk))
        walk_remember(walk, note_key(walk, thread_id), thread);
    else if (enter_thread_state(walk))
        walk_remember(walk, note_key(walk, walk->registers.thread_pointer), thread);
    return true;
}
