/* Maglev's code has no table of source positions. But a call in it has a safepoint, which gives the number of
 * the way out should the code be deoptimized meanwhile; and the relocations give the position of each of
 * those. Its other instructions have no position. */
#pragma once

#include "bpf/runtime/v8/positions.h"

/* The table of safepoints follows the instructions. */
enum {
    V8_SAFEPOINT_COUNT = 4,
    V8_SAFEPOINT_WIDTHS = 8,
    V8_SAFEPOINT_ENTRIES = 16,
};

/* Modes of relocations, counted from the first that has data. */
enum {
    V8_MODE_SCRIPT_OFFSET = 2,
    V8_MODE_INLINING,
    V8_MODE_REASON,
    V8_MODE_EXIT_NUMBER,
    V8_MODE_NODE,
    V8_MODE_LONG_JUMP,
};

WALK_INLINE __u64 v8_narrow_field(struct walk *walk, __u64 address, __u64 width)
{
    return heap_word(walk, address) & ((1ULL << 8 * (width & 7)) - 1);
}

/* An entry has its return address, and one more than each of its exit's number and address. Deoptimization
 * puts the last in place of the first on the stack. Leaves one more than the number in `position`. */
WALK_FUNCTION(int, v8_pass_safepoint, struct walk *walk)
{
    if (!walk)
        return true;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    __u64 entry = cursor->next, sought = (__u64)cursor->sought_offset;
    __u64 pc_width = cursor->widths >> 4 & 7, number_width = cursor->widths >> 7 & 7;
    cursor->has_found = entry >= cursor->end;
    if (cursor->has_found)
        return true;
    cursor->has_found = v8_narrow_field(walk, entry, pc_width) == sought ||
                        v8_narrow_field(walk, entry + pc_width + number_width, pc_width) == sought + 1;
    if (cursor->has_found)
        cursor->position = v8_narrow_field(walk, entry + pc_width, number_width);
    cursor->next += cursor->entry_bytes;
    return cursor->has_found != 0;
}
V8_LOOP(v8_pass_safepoints, v8_pass_safepoint, V8_MOST_TABLE_ENTRIES)

/* Relocations are read from the end backwards. Most are one byte; the others have their mode in that, and
 * then a byte of distance, and data. */
WALK_FUNCTION(int, v8_pass_relocation, struct walk *walk)
{
    if (!walk)
        return true;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    __u64 word = 0;
    cursor->has_found = cursor->end <= cursor->next;
    if (cursor->has_found)
        cursor->position = 0;
    if (cursor->has_found || !walk_read(walk, cursor->end - 8, &word, sizeof(word)))
        return true;
    word = __builtin_bswap64(word);
    __u64 mode = (word >> 2 & 63) - v8_state(walk)->layout.maglev.first_mode_with_data;
    __u64 data = (__u32)(word >> 16), after_data = (__u32)(data + 1);
    if ((word & 3) != 3) {
        cursor->end -= 1;
    } else if (mode == V8_MODE_LONG_JUMP) {
        cursor->end -= !(word & 0x8000) ? 2 : !(word & 0x800000) ? 3 : !(word & 0x80000000) ? 4 : 5;
    } else {
        cursor->end -= mode > V8_MODE_NODE ? 2 : mode == V8_MODE_REASON ? 3 : 6;
        if (mode == V8_MODE_SCRIPT_OFFSET)
            cursor->position = (after_data & ((1 << 30) - 1)) << 1;
        if (mode == V8_MODE_INLINING)
            cursor->position |= (after_data & 0xffff) << 31;
        cursor->has_found = mode == V8_MODE_EXIT_NUMBER && data == (__u64)cursor->sought_offset;
    }
    return cursor->has_found != 0;
}
V8_LOOP(v8_pass_relocations, v8_pass_relocation, 4 * V8_MOST_TABLE_ENTRIES)

/* As v8_search_positions, for the state's code. */
WALK_INLINE __u64 v8_search_maglev(struct walk *walk, __u64 return_offset)
{
    const struct v8_code *code = &v8_state(walk)->code;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    __u64 table = code->start + code->size, counts = 0;
    if (!walk_read(walk, table + V8_SAFEPOINT_COUNT, &counts, sizeof(counts)))
        return 0;
    /* Whether there are exits, and then three bits each for the widths of registers, addresses and numbers.
     */
    __u64 widths = counts >> 8 * (V8_SAFEPOINT_WIDTHS - V8_SAFEPOINT_COUNT);
    if (!(widths & 1))
        return V8_POSITION_IS_READ;
    *cursor = (struct v8_cursor){.next = table + V8_SAFEPOINT_ENTRIES, .sought_offset = (__s64)return_offset};
    cursor->widths = widths;
    cursor->entry_bytes = 2 * (widths >> 4 & 7) + (widths >> 7 & 7) + 1 + (widths >> 1 & 7);
    cursor->end = cursor->next + (__u32)counts * cursor->entry_bytes;
    v8_pass_safepoints(walk);
    if (!cursor->has_found || !cursor->position)
        return cursor->has_found ? V8_POSITION_IS_READ : 0;
    if (!v8_open_table(walk, code->relocations, (__s64)cursor->position - 1))
        return 0;
    v8_pass_relocations(walk);
    return cursor->has_found ? cursor->position | V8_POSITION_IS_READ : 0;
}

/* As v8_find_optimized_position, for the last byte of a call. */
WALK_FUNCTION(int, v8_find_maglev_position, struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    struct v8_state *state = v8_state(walk);
    __u64 key = v8_code_key(state, address);
    state->listed_position = walk_recall(walk, key);
    if (state->listed_position)
        return 0;
    state->listed_position = v8_search_maglev(walk, address + 1 - state->code.start);
    walk_remember(walk, key, state->listed_position);
    return 0;
}
