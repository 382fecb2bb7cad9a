/* Finds the code object that holds an address. A function does not lead to the code that it is running after
 * on-stack replacement, deoptimization or a change of tier, so the object's head is sought before the
 * address.
 */
#pragma once

#include "bpf/runtime/v8/heap.h"

#define V8_REGEXP_KIND 3
#define V8_KIND_MASK 15
#define V8_HEAD_ALIGNMENT 16ULL
#define V8_LARGEST_CODE_BYTES (1ULL << 20)
#define V8_LARGEST_STUB_BYTES (64ULL << 10)
/* WebAssembly has no heads, and nor has the copy that V8 makes of its built-ins where it cannot map them.
 * After a long search in vain, so many are spared in the same block of addresses. */
#define V8_SPARED_SEARCHES 255
#define V8_BLOCK_BYTES (64ULL << 10)

WALK_FUNCTION(int, v8_is_stream_map, struct walk *walk, __u64 word)
{
    return walk && v8_is_object(word) && v8_type_in_map(walk, word) == v8_state(walk)->layout.type.stream;
}

/* Looks at the chunk that holds scan_next, from there backwards. */
WALK_FUNCTION(int, v8_seek_head_in_chunk, struct walk *walk)
{
    if (!walk)
        return true;
    struct v8_state *state = v8_state(walk);
    __u64 start = state->scan_next & ~(V8_CHUNK_BYTES - 1ULL), last = state->scan_next - start;
    if (state->scan_next < state->scan_end || !walk_read(walk, start, state->chunk, V8_CHUNK_BYTES))
        return true;
    WALK_UNROLL
    for (__u64 i = V8_CHUNK_BYTES / V8_HEAD_ALIGNMENT; i-- > 0;) {
        if (i * V8_HEAD_ALIGNMENT <= last &&
            v8_is_stream_map(walk, state->chunk[i * V8_HEAD_ALIGNMENT / 8])) {
            state->scan_result = start + i * V8_HEAD_ALIGNMENT + 1;
            return true;
        }
    }
    state->scan_next = start - 1;
    return false;
}
V8_LOOP(v8_seek_head, v8_seek_head_in_chunk, V8_LARGEST_CODE_BYTES / V8_CHUNK_BYTES + 1)

/* Code that can never be deoptimized has an empty array. */
WALK_INLINE void v8_read_deoptimization_data(struct walk *walk)
{
    const struct v8_layout *layout = &v8_state(walk)->layout;
    struct v8_code *code = &v8_state(walk)->code;
    if (v8_copy(walk, code->data) == V8_NO_TYPE ||
        v8_integer(v8_copied(walk, V8_ARRAY_LENGTH)) <= layout->deoptimization.first_exit)
        return;
    code->literals = v8_copied_element(walk, layout->deoptimization.literals);
    code->inlining_positions = v8_copied_element(walk, layout->deoptimization.inlining_positions);
    code->optimization_id = v8_copied_element(walk, layout->deoptimization.optimization_id);
    code->first_exit = v8_copied_element(walk, layout->deoptimization.first_exit) >> 32;
    code->shared = v8_copied_element(walk, layout->deoptimization.shared);
    if (layout->deoptimization.wraps_shared)
        code->shared = v8_field(walk, code->shared, 8);
}

/* Makes it the state's code, if `stream` is some code's instructions and they hold the address. */
WALK_FUNCTION(int, v8_open_code, struct walk *walk, __u64 stream, __u64 address)
{
    if (!walk)
        return false;
    const struct v8_layout *layout = &v8_state(walk)->layout;
    struct v8_code *code = &v8_state(walk)->code;
    if (v8_copy(walk, stream) != layout->type.stream ||
        (layout->type.stream != layout->type.code &&
         v8_copy(walk, v8_copied(walk, V8_STREAM_CODE)) != layout->type.code))
        return false;
    *code = (struct v8_code){0};
    code->start = stream - 1 + layout->code.instructions;
    code->data = v8_copied(walk, layout->code.data);
    code->positions = v8_copied(walk, layout->code.positions);
    code->kind = v8_copied(walk, layout->code.flags) & V8_KIND_MASK;
    code->size = (__u32)v8_copied(walk, layout->code.instruction_size);
    if (address - code->start >= code->size)
        return false;
    if (code->kind > layout->code.baseline_kind)
        v8_read_deoptimization_data(walk);
    return true;
}

/* Whether the state's code is for the function whose frame walk->fp points at. */
WALK_INLINE bool v8_code_fits_frame(const struct v8_state *state)
{
    if (!state->frame_shared || state->code.kind < state->layout.code.baseline_kind)
        return false;
    if (state->code.kind == state->layout.code.baseline_kind)
        return state->code.data == state->frame_bytecode;
    return !state->code.shared || state->code.shared == state->frame_shared;
}

/* Sets the state's code; false if there is none. The head of code that has been freed may still be there, so
 * a note is believed only if the frame bears it out. */
WALK_FUNCTION(int, v8_find_code, struct walk *walk, __u64 address)
{
    if (!walk)
        return false;
    struct v8_state *state = v8_state(walk);
    __u64 key = hash_word(~walk->process, address / V8_HEAD_ALIGNMENT), noted = walk_recall(walk, key);
    if (noted && v8_open_code(walk, noted, address) && v8_code_fits_frame(state))
        return true;
    __u64 block_key = hash_word(~walk->process, ~(address / V8_BLOCK_BYTES)),
          spared = walk_recall(walk, block_key);
    if (spared) {
        walk_remember(walk, block_key, spared - 1);
        return false;
    }
    state->scan_next = address;
    state->scan_end = address - (state->frame_shared ? V8_LARGEST_CODE_BYTES : V8_LARGEST_STUB_BYTES);
    state->scan_result = 0;
    v8_seek_head(walk);
    if (!state->scan_result && address - state->scan_next >= V8_BLOCK_BYTES)
        walk_remember(walk, block_key, V8_SPARED_SEARCHES);
    if (!v8_open_code(walk, state->scan_result, address))
        return false;
    walk_remember(walk, key, state->scan_result);
    return true;
}
