/* Lists a thread's Python frames, one in each step. A position counts instructions of two bytes; before 3.11
 * it is the frame's f_lasti. */
#pragma once

#include "bpf/runtime/cpython/code.h"
#include "bpf/runtime/cpython/threads.h"

WALK_INLINE void push_tag(struct walk *walk, enum interpreter_tag tag, __u64 value)
{
    walk_push(walk, word_tagged(INTERPRETER_CPYTHON, tag, value));
}

/* Where the bytecode lies that a frame runs. With no GIL, each thread specializes a copy of its own. */
WALK_INLINE __u64 find_bytecode(struct walk *walk, __u64 copy_index)
{
    const struct cpython_state *state = cpython_state(walk);
    return copy_index ? heap_word(walk, state->bytecode_copies + CODE_ARRAY_ENTRIES + 8 * copy_index)
                      : state->code + cpython_layout(walk)->code.bytes;
}

/* For the frame that was copied last. False if it has no code. */
WALK_INLINE bool push_python_frame(struct walk *walk)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    /* From 3.14 the lowest bits say whether the reference is counted. */
    __u64 code = copied(walk, layout->frame.code) & ~7ULL, position = copied(walk, layout->frame.position);
    __u64 copy_index = layout->frame.tlbc_index ? (__u32)copied(walk, layout->frame.tlbc_index) : 0;
    bool is_generator = (__u8)copied(walk, layout->frame.owner) == OWNED_BY_GENERATOR;
    if (!code || (code != state->code && !read_code_object(walk, code)))
        return false;
    enum interpreter_tag tag = TAG_LAST_POSITION;
    if (layout->frames != FRAMES_ARE_OBJECTS) {
        tag = TAG_POSITION;
        position = (__u64)((__s64)(position - find_bytecode(walk, copy_index)) >> 1);
        /* Python's own backtraces leave out a frame that has not begun, and its helpers never do begin. */
        if (!is_generator && (__s64)position < (__s64)state->first_traceable)
            return true;
    }
    walk_push(walk, word_make(WORD_FUNCTION, state->code_id));
    push_tag(walk, tag, (__u32)position);
    return true;
}

/* Whether the frame that was copied last is a suspended generator's. While throw() passes through one, 3.9
 * and 3.10 link it in though no loop runs it, and 3.9 gives it no caller. */
WALK_INLINE bool is_suspended(const struct walk *walk)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    __u64 top = copied(walk, layout->frame.stacktop);
    return layout->frame.gen && copied(walk, layout->frame.gen) &&
           (layout->minor_version == 9 ? top != 0 : (__s32)top >= 0);
}

/* False if the chain is broken. */
WALK_INLINE bool leave_python_frame(struct walk *walk)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    __u64 frame = state->frame;
    if (state->outer_cframe && frame == state->run_end) {
        push_tag(walk, TAG_ANCHOR, place_on_stack(walk, state->cframe));
        enter_cframe(walk, state->outer_cframe);
        return true;
    }
    if (!copy_object(walk, frame, layout->frame.bytes))
        return false;
    state->frame = copied(walk, layout->frame.previous);
    if (layout->frames == FRAMES_ARE_OBJECTS || (__u8)copied(walk, layout->frame.owner) < OWNED_BY_LOOP) {
        /* An innermost one that has a caller is being resumed. */
        bool is_last = is_suspended(walk) && (!state->frame || walk->depth != state->first_depth);
        return push_python_frame(walk) && !is_last;
    }
    if (layout->frames == FRAMES_BY_CFRAME)
        return state->frame == state->run_end;
    push_tag(walk, TAG_ANCHOR, place_on_stack(walk, frame));
    return true;
}

/* If the thread was stopped in the loop itself, an innermost run that is broken from its start is one that
 * has not been set up yet. One that breaks later may just lie in a page that cannot be read. */
WALK_INLINE bool skip_stale_run(struct walk *walk)
{
    const struct cpython_state *state = cpython_state(walk);
    if (!state->may_be_stale || walk->depth != state->first_depth)
        return false;
    enter_cframe(walk, state->outer_cframe);
    return true;
}

WALK_FUNCTION(int, cpython_step, struct walk *walk)
{
    if (!walk || !has_room_for_frame(walk))
        return true;
    struct cpython_state *state = cpython_state(walk);
    if (state->stage == STAGE_BEGIN) {
        begin_search(walk);
        return false;
    }
    /* With no anchors, nothing says which interpreter has called which. */
    if (state->states_with_frames > 1 && cpython_layout(walk)->frames == FRAMES_ARE_OBJECTS) {
        walk->depth = state->first_depth;
        return true;
    }
    if (state->stage == STAGE_FRAMES && (state->frame || state->outer_cframe))
        return !leave_python_frame(walk) && !skip_stale_run(walk);
    if (state->stage == STAGE_SEARCH || state->has_subinterpreters) {
        state->stage = STAGE_SEARCH;
        if (search_on(walk))
            return false;
    }
    if (state->has_found_thread)
        push_tag(walk, TAG_END, 0);
    return true;
}
