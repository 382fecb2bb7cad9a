/* From an offset in a script's source to its line. V8 makes a table of lines only when it needs one itself,
 * so they are counted here. The count at every milestone is noted, and so is each answer. */
#pragma once

#include "bpf/runtime/v8/strings.h"
#include "include/runtime/v8/line_ends.h"

#define V8_MILESTONE_BYTES 8192ULL
#define V8_MOST_MILESTONES 16384
/* What one walk in the kernel may count. Later ones go on from its last milestone. */
#define V8_MOST_COUNTED_BYTES (WALK_IS_IN_KERNEL ? 256ULL << 10 : V8_MILESTONE_BYTES * V8_MOST_MILESTONES)

WALK_INLINE __u64 v8_milestone_key(const struct walk *walk, __u64 bytes)
{
    return hash_word(v8_state(walk)->function.script_key, ~bytes);
}

/* Moves scan_next back to a milestone whose line is known. */
WALK_FUNCTION(int, v8_try_milestone, struct walk *walk)
{
    if (!walk)
        return true;
    struct v8_state *state = v8_state(walk);
    state->scan_result = state->scan_next ? walk_recall(walk, v8_milestone_key(walk, state->scan_next)) : 1;
    if (state->scan_result)
        return true;
    state->scan_next -= V8_MILESTONE_BYTES;
    return false;
}
V8_LOOP(v8_find_milestone, v8_try_milestone, V8_MOST_MILESTONES)

/* In so many bytes of the chunk. */
WALK_FUNCTION(__u32, v8_count_in_chunk, struct walk *walk, __u64 bytes)
{
    if (!walk)
        return 0;
    const __u64 *chunk = v8_state(walk)->chunk;
    const struct v8_lanes lanes = v8_lanes_of(v8_state(walk)->string.is_utf16 & 1);
    __u64 count = 0;
    for (__u64 i = 0; i < V8_CHUNK_BYTES / 8; i++) {
        /* With no branch, the verifier sees one path. */
        __u64 is_whole = (__u64)((__s64)(i - bytes / 8) >> 63),
              is_begun = (__u64)((__s64)(8 * i - bytes) >> 63);
        OPAQUE(is_whole);
        OPAQUE(is_begun);
        __u64 mask = is_whole | (is_begun & ((1ULL << bytes % 8 * 8) - 1));
        count += v8_count_line_ends(&lanes, chunk[i], chunk[i + 1], mask);
    }
    return (__u32)count;
}

WALK_FUNCTION(int, v8_count_on, struct walk *walk)
{
    if (!walk || v8_state(walk)->scan_next == v8_state(walk)->scan_end ||
        v8_state(walk)->counted_bytes >= V8_MOST_COUNTED_BYTES)
        return true;
    struct v8_state *state = v8_state(walk);
    __u64 bytes = state->scan_end - state->scan_next;
    bytes = bytes < V8_CHUNK_BYTES ? bytes : V8_CHUNK_BYTES;
    /* And the next character, which may be the LF after a CR. */
    __u64 size = bytes + 1 + state->string.is_utf16;
    OPAQUE(size);
    if (size > sizeof(state->chunk) ||
        !walk_read(walk, state->string.characters + state->scan_next, state->chunk, (__u32)size))
        return true;
    state->scan_result += v8_count_in_chunk(walk, bytes);
    state->scan_next += bytes;
    state->counted_bytes += bytes;
    if (state->scan_next % V8_MILESTONE_BYTES == 0)
        walk_remember(walk, v8_milestone_key(walk, state->scan_next), state->scan_result);
    return false;
}
V8_LOOP(v8_count_lines, v8_count_on, V8_MOST_COUNTED_BYTES / V8_CHUNK_BYTES + 1)

/* A v8_position's place in the state's function, from one more than the offset in its source. */
WALK_FUNCTION(__u32, v8_find_place, struct walk *walk, __u64 after_offset)
{
    if (!walk || !after_offset)
        return 0;
    struct v8_state *state = v8_state(walk);
    if (state->function.traits.has_source_in_file)
        return after_offset < V8_PLACE_LIMIT ? (__u32)after_offset : 0;
    __u64 key = hash_word(state->function.script_key, after_offset), line = walk_recall(walk, key);
    if (!line) {
        if (!v8_open_string(walk, state->function.source) || !state->string.characters ||
            after_offset - 1 > state->string.length)
            return 0;
        state->scan_end = (after_offset - 1) << (state->string.is_utf16 & 1);
        state->scan_next = state->scan_end & ~(V8_MILESTONE_BYTES - 1);
        v8_find_milestone(walk);
        if (!state->scan_result)
            return 0;
        v8_count_lines(walk);
        if (state->scan_next != state->scan_end)
            return 0;
        line = state->scan_result;
        walk_remember(walk, key, line);
    }
    line += (__u64)state->function.line_offset;
    return line < V8_PLACE_LIMIT ? (__u32)line : 0;
}
