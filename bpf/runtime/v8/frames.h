/* Reads a JavaScript frame, and pushes the functions that it stands for. */
#pragma once

#include "bpf/runtime/v8/code.h"
#include "bpf/runtime/v8/function.h"
#include "bpf/runtime/v8/lines.h"
#include "bpf/runtime/v8/maglev.h"

/* Below the frame pointer. In the place of a context, other frames have their type, shifted by a bit. */
enum {
    V8_FRAME_CONTEXT = 8,
    V8_FRAME_FUNCTION = 16,
    V8_FRAME_BYTECODE = 32,
    V8_FRAME_BYTECODE_OFFSET = 40,
};

#define V8_INLINING_POSITION_BYTES 16

/* Where the interpreter keeps the bytecode and its offset, by DWARF number. */
#ifdef REGISTER_LINK
#define V8_BYTECODE_REGISTER 20
#define V8_OFFSET_REGISTER 19
#else
#define V8_BYTECODE_REGISTER 12
#define V8_OFFSET_REGISTER 9
#endif

/* 0 if the frame has not been filled that far. */
WALK_INLINE __u64 v8_frame_slot(struct walk *walk, __u64 depth)
{
    return walk->fp >= walk->sp + depth ? walk_stack_word(walk, walk->fp - depth) : 0;
}

WALK_INLINE void v8_push_missing(struct walk *walk)
{
    __u64 word = word_tagged(INTERPRETER_V8, TAG_OWN_MISSING, 0), last = walk->depth - 1ULL;
    OPAQUE(last);
    if (last >= STACK_MAX_WORDS || walk->words[last] != word)
        walk_push(walk, word);
}

/* Reads the frame that walk->fp points at. False if it is a function's, but that cannot be read. */
WALK_FUNCTION(int, v8_read_frame, struct walk *walk)
{
    if (!walk)
        return false;
    struct v8_state *state = v8_state(walk);
    state->frame_shared = state->frame_bytecode = state->frame_offset = 0;
    __u64 function = v8_frame_slot(walk, V8_FRAME_FUNCTION);
    if (!v8_is_object(v8_frame_slot(walk, V8_FRAME_CONTEXT)) || !v8_is_object(function))
        return true;
    if (!state->has_fresh_heap)
        return false;
    __u64 shared = v8_field(walk, function, state->layout.function_shared);
    if (!v8_open_function(walk, shared))
        return false;
    state->frame_shared = shared;
    state->frame_bytecode = v8_frame_slot(walk, V8_FRAME_BYTECODE);
    state->frame_offset = v8_frame_slot(walk, V8_FRAME_BYTECODE_OFFSET);
    return true;
}

/* An optimized frame may hold any leftovers in the interpreter's slots. The function's data is its bytecode,
 * or leads there. */
WALK_INLINE bool v8_owns_frames_bytecode(struct walk *walk)
{
    const struct v8_state *state = v8_state(walk);
    __u64 data = state->function.data;
    return data == state->frame_bytecode || v8_field(walk, data, 8) == state->frame_bytecode ||
           v8_field(walk, data, state->layout.code.data) == state->frame_bytecode;
}

/* Lists the frame's function when no code of its own is known. If it is being interpreted, returns one more
 * than the offset of its bytecode, and otherwise 0. */
WALK_FUNCTION(__u32, v8_list_frame, struct walk *walk)
{
    if (!walk || !v8_open_function(walk, v8_state(walk)->frame_shared))
        return 0;
    struct v8_state *state = v8_state(walk);
    state->listed_shared = state->frame_shared;
    state->listed_position = 0;
    state->listed_tier = V8_COMPILED;
    if (!state->function.source || !state->frame_offset || (__u32)state->frame_offset ||
        !v8_owns_frames_bytecode(walk))
        return 0;
    state->listed_tier = V8_INTERPRETED;
    __u64 first = state->layout.bytecode.data - 1ULL, offset = (__u64)v8_integer(state->frame_offset) - first;
    /* The slot is written only before calls. */
    __u64 running = walk->registers.general[V8_OFFSET_REGISTER] - first;
    if (walk->interrupted && walk->registers.general[V8_BYTECODE_REGISTER] == state->frame_bytecode &&
        running < (__u64)v8_integer(v8_field(walk, state->frame_bytecode, V8_ARRAY_LENGTH)))
        offset = running;
    return (__u32)offset + 1;
}

WALK_INLINE void v8_list_frame_with_position(struct walk *walk)
{
    __u32 after_offset = v8_list_frame(walk);
    if (after_offset)
        v8_find_bytecode_position(walk, v8_state(walk)->frame_bytecode, after_offset - 1ULL);
}

/* Lists the functions that the state's code has at that address. `shared` is the outermost. */
WALK_INLINE void v8_list_code(struct walk *walk, __u64 shared, __u64 address)
{
    struct v8_state *state = v8_state(walk);
    if (!v8_open_function(walk, shared))
        return;
    state->listed_shared = shared;
    state->listed_tier = V8_COMPILED;
    if (state->code.kind == state->layout.code.baseline_kind) {
        v8_find_baseline_position(walk, address);
        return;
    }
    bool is_read = true;
    state->listed_position = 0;
    if (state->code.kind != state->layout.maglev.kind) {
        v8_find_optimized_position(walk, address);
        is_read = state->listed_position != 0;
    } else if (!walk->interrupted || address != walk->pc) {
        is_read = v8_translate_call(walk, address);
    }
    /* Others may have been inlined here. */
    if (!is_read)
        v8_push_missing(walk);
}

/* Opens the innermost of the listed functions and takes it off the list. Returns one more than its tier, or 0
 * if it cannot be read. */
WALK_FUNCTION(int, v8_take_listed, struct walk *walk)
{
    if (!walk)
        return 0;
    struct v8_state *state = v8_state(walk);
    __u64 shared = state->listed_shared, after_inlining = v8_after_inlining(state->listed_position);
    if (!after_inlining) {
        state->listed_shared = 0;
        return v8_open_function(walk, shared) ? (int)state->listed_tier + 1 : 0;
    }
    /* Each entry has the position of the call, and the index of the function that was called. */
    __u64 table = state->code.inlining_positions, end = after_inlining * V8_INLINING_POSITION_BYTES;
    state->listed_position = 0;
    if (!table || (__s64)end > v8_integer(v8_field(walk, table, V8_ARRAY_LENGTH)))
        return 0;
    __u64 entry = V8_ARRAY_DATA + end - V8_INLINING_POSITION_BYTES, call = v8_field(walk, table, entry);
    __s32 index = (__s32)v8_field(walk, table, entry + 8);
    if (v8_after_inlining(call) < after_inlining)
        state->listed_position = call;
    if (index >= 0)
        shared = v8_literal(walk, state->code.literals, (__u32)index);
    return v8_open_function(walk, shared) ? V8_INLINED + 1 : 0;
}

WALK_INLINE void v8_push_function(struct walk *walk, union v8_position position)
{
    if (walk->depth + 2 > STACK_MAX_WORDS) {
        walk_stop(walk, WALK_TRUNCATED);
        return;
    }
    walk_push(walk, word_make(WORD_FUNCTION, v8_state(walk)->function.id));
    walk_push(walk, word_tagged(INTERPRETER_V8, TAG_POSITION, position.word));
}

WALK_INLINE void v8_push_listed(struct walk *walk)
{
    struct v8_state *state = v8_state(walk);
    const struct v8_function *function = &state->function;
    __u64 after_offset = v8_after_offset(state->listed_position);
    int after_tier = 0;
    if (state->translation.count) {
        if (v8_take_translated(walk))
            after_tier = (state->translation.count ? V8_INLINED : V8_COMPILED) + 1;
        after_offset = v8_after_offset(state->listed_position);
        if (!state->translation.count)
            state->listed_shared = 0;
    } else {
        after_tier = v8_take_listed(walk);
    }
    if (!after_tier) {
        v8_push_missing(walk);
        return;
    }
    v8_identify_function(walk);
    /* A built-in's closure, which has only the name of its code. */
    if (function->traits.is_anonymous && !function->source)
        return;
    union v8_position position = {0};
    position.tier = (after_tier - 1) & 3;
    position.place = v8_find_place(walk, after_offset) % V8_PLACE_LIMIT;
    if (function->traits.is_anonymous)
        position.start = v8_find_place(walk, function->traits.start) % V8_PLACE_LIMIT;
    v8_push_function(walk, position);
}

WALK_FUNCTION(int, v8_push_regexp, struct walk *walk)
{
    if (!walk)
        return 0;
    v8_state(walk)->function.shared = 0;
    v8_clear_description(walk);
    v8_send_description(walk);
    union v8_position position = {0};
    position.tier = V8_REGEXP;
    v8_push_function(walk, position);
    return 0;
}
