/* From how far a function has run to its SourcePosition: a word that holds one more than the offset in the
 * source, and one more than the number of the inlining that the code came from. */
#pragma once

#include "bpf/runtime/v8/safepoints.h"

/* Set in every answer that could be had, even if that is "nowhere". */
#define V8_POSITION_IS_READ (1ULL << 63)

WALK_INLINE __u64 v8_after_offset(__u64 position)
{
    /* With the lowest bit, it is in the source of a built-in. */
    return position & 1 ? 0 : position >> 1 & ((1 << 30) - 1);
}

WALK_INLINE __u64 v8_after_inlining(__u64 position)
{
    return position >> 31 & 0xffff;
}

/* False unless `table` is an array. */
WALK_INLINE bool v8_open_table(struct walk *walk, __u64 table, __s64 sought_offset)
{
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    __u64 length = 0;
    if (!v8_is_object(table) || !walk_read(walk, table - 1 + V8_ARRAY_LENGTH, &length, sizeof(length)) ||
        (__u32)length)
        return false;
    cursor->next = table - 1 + V8_ARRAY_DATA;
    cursor->end = cursor->next + (length >> 32);
    cursor->sought_offset = sought_offset;
    cursor->position = 0;
    cursor->has_found = false;
    return true;
}

/* Leaves the next varint in scan_result. None that V8 writes has more than eight bytes. */
WALK_FUNCTION(int, v8_read_varint, struct walk *walk)
{
    if (!walk || v8_state(walk)->cursor.next >= v8_state(walk)->cursor.end)
        return false;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    __u64 from = cursor->end - cursor->next < 8 ? cursor->end - 8 : cursor->next, word = 0, value = 0;
    if (!walk_read(walk, from, &word, sizeof(word)))
        return false;
    word >>= 8 * (cursor->next - from) & 63;
    WALK_UNROLL
    for (__u32 i = 0; i < 8; i++) {
        value |= (word >> 8 * i & 127) << 7 * i;
        if (!(word >> 8 * i & 128)) {
            cursor->next += i + 1;
            v8_state(walk)->scan_result = value;
            return cursor->next <= cursor->end;
        }
    }
    return false;
}

WALK_INLINE __s64 v8_unzigzag(__u64 value)
{
    return (__s64)(value >> 1 ^ -(value & 1));
}

/* An entry holds two differences. The sign of the first only says whether a statement begins there. */
WALK_FUNCTION(int, v8_pass_position, struct walk *walk)
{
    if (!walk)
        return true;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    cursor->has_found = cursor->next == cursor->end;
    if (!v8_read_varint(walk))
        return true;
    cursor->offset += (__s64)(v8_state(walk)->scan_result >> 1);
    cursor->has_found = cursor->offset > cursor->sought_offset;
    if (cursor->has_found || !v8_read_varint(walk))
        return true;
    cursor->position += (__u64)v8_unzigzag(v8_state(walk)->scan_result);
    return false;
}
V8_LOOP(v8_pass_positions, v8_pass_position, V8_MOST_TABLE_ENTRIES)

/* The position of the last entry at or before the offset, or 0 if the table cannot be read. */
WALK_INLINE __u64 v8_search_positions(struct walk *walk, __u64 table, __s64 offset)
{
    if (!v8_open_table(walk, table, offset))
        return 0;
    v8_state(walk)->cursor.offset = -1;
    v8_pass_positions(walk);
    return v8_state(walk)->cursor.has_found ? v8_state(walk)->cursor.position | V8_POSITION_IS_READ : 0;
}

/* Bytecodes 0 and 1 are prefixes, which double and quadruple the width of the next one's operands. */
WALK_INLINE __u64 v8_bytecode_size(struct walk *walk, __u64 address)
{
    const struct v8_layout *layout = &v8_state(walk)->layout;
    __u8 code[2] = {0}, size = 0;
    if (!walk_read(walk, address, code, sizeof(code)))
        return 0;
    __u64 scale = code[0] < 2 ? code[0] + 1ULL : 0, bytecode = scale ? code[1] : code[0];
    __u64 entry = v8_state(walk)->bias + layout->bytecode_sizes + scale * layout->bytecode_count + bytecode;
    return bytecode < layout->bytecode_count && walk_read(walk, entry, &size, 1) && size
               ? size + (scale != 0ULL)
               : 0;
}

/* Baseline code's table has the length of its prologue, and then of each bytecode's instructions. */
WALK_FUNCTION(int, v8_pass_bytecode, struct walk *walk)
{
    if (!walk || !v8_read_varint(walk))
        return true;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    cursor->offset += (__s64)v8_state(walk)->scan_result;
    cursor->has_found = cursor->offset > cursor->sought_offset;
    if (cursor->has_found)
        return true;
    /* `position` is one more than the bytecode's offset, and so 0 for the prologue. */
    __u64 size = cursor->position ? v8_bytecode_size(walk, cursor->bytecode + cursor->position - 1) : 1;
    cursor->position += size;
    return !size;
}
V8_LOOP(v8_pass_bytecodes, v8_pass_bytecode, V8_MOST_TABLE_ENTRIES)

/* The next three leave the position in listed_position, or 0 if it cannot be had. The function that the code
 * is for must be the state's. An offset of -1 is a function's entry. */

WALK_FUNCTION(int, v8_find_bytecode_position, struct walk *walk, __u64 bytecode, __u64 offset)
{
    if (!walk)
        return 0;
    struct v8_state *state = v8_state(walk);
    __u64 key = hash_word(hash_word(state->function.key, bytecode), offset);
    state->listed_position = walk_recall(walk, key);
    if (state->listed_position || v8_copy(walk, bytecode) != state->layout.type.bytecode ||
        (__s64)offset >= v8_integer(v8_copied(walk, V8_ARRAY_LENGTH)))
        return 0;
    state->listed_position =
        v8_search_positions(walk, v8_copied(walk, state->layout.bytecode.positions), (__s64)offset);
    walk_remember(walk, key, state->listed_position);
    return 0;
}

WALK_INLINE __u64 v8_code_key(const struct v8_state *state, __u64 address)
{
    return hash_word(hash_word(hash_word(state->function.key, state->code.positions ^ state->code.data),
                               address - state->code.start),
                     state->code.optimization_id);
}

WALK_FUNCTION(int, v8_find_optimized_position, struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    struct v8_state *state = v8_state(walk);
    __u64 key = v8_code_key(state, address);
    state->listed_position = walk_recall(walk, key);
    if (state->listed_position)
        return 0;
    __u64 offset = address - state->code.start;
    /* The exits have no positions, and would pass for the last code before them. */
    if (state->code.first_exit && offset + 1 >= state->code.first_exit) {
        if (!v8_find_safepoint(walk, offset + 1) || !state->cursor.offset)
            return 0;
        offset = (__u64)state->cursor.offset - 1;
    }
    state->listed_position = v8_search_positions(walk, state->code.positions, (__s64)offset);
    walk_remember(walk, key, state->listed_position);
    return 0;
}

/* Two more than the offset of the bytecode that the state's baseline code has there, or 0. */
WALK_FUNCTION(__u32, v8_find_baseline_bytecode, struct walk *walk, __u64 address)
{
    if (!walk || !v8_state(walk)->layout.bytecode_sizes)
        return 0;
    struct v8_state *state = v8_state(walk);
    __u64 key = v8_code_key(state, address), found = walk_recall(walk, key);
    if (found || !v8_open_table(walk, state->code.positions, (__s64)(address - state->code.start)))
        return (__u32)found;
    state->cursor.offset = 0;
    state->cursor.bytecode = state->code.data - 1 + state->layout.bytecode.data;
    v8_pass_bytecodes(walk);
    found = state->cursor.has_found ? state->cursor.position + 1 : 0;
    walk_remember(walk, key, found);
    return (__u32)found;
}

WALK_INLINE void v8_find_baseline_position(struct walk *walk, __u64 address)
{
    __u32 found = v8_find_baseline_bytecode(walk, address);
    v8_state(walk)->listed_position = 0;
    if (found)
        v8_find_bytecode_position(walk, v8_state(walk)->code.data, found - 2ULL);
}
