/* Optimized code has a table of safepoints after its instructions, with an entry for each call. When the code
 * is deoptimized during a call, V8 replaces the return address on the stack with that of the call's exit, at
 * the end of the code. An entry has both addresses, and the exit's number. */
#pragma once

#include "bpf/runtime/v8/heap.h"

/* The count of entries and their widths. Maglev's table has more before the entries, and a byte more in each.
 */
#define V8_SAFEPOINTS_HEAD_BYTES 8
#define V8_MAGLEV_HEAD_BYTES 4

WALK_INLINE __u64 v8_narrow_field(struct walk *walk, __u64 address, __u64 width)
{
    return heap_word(walk, address) & ((1ULL << 8 * (width & 7)) - 1);
}

/* An entry has its return address, and one more than each of its exit's number and address. */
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
    __u64 return_offset = v8_narrow_field(walk, entry, pc_width);
    cursor->has_found = return_offset == sought ||
                        v8_narrow_field(walk, entry + pc_width + number_width, pc_width) == sought + 1;
    if (cursor->has_found) {
        cursor->offset = (__s64)return_offset;
        cursor->position = v8_narrow_field(walk, entry + pc_width, number_width);
    }
    cursor->next += cursor->entry_bytes;
    return cursor->has_found != 0;
}
V8_LOOP(v8_pass_safepoints, v8_pass_safepoint, V8_MOST_TABLE_ENTRIES)

/* Seeks the call in the state's code that returns to that offset, or has its exit there. The cursor's
 * `offset` is then where the call ends, and its `position` one more than the exit's number; both are 0 if
 * there is no such call. False if the table cannot be read. */
WALK_INLINE bool v8_find_safepoint(struct walk *walk, __u64 return_offset)
{
    const struct v8_layout *layout = &v8_state(walk)->layout;
    const struct v8_code *code = &v8_state(walk)->code;
    struct v8_cursor *cursor = &v8_state(walk)->cursor;
    __u64 table = code->start + code->size + layout->code.safepoint_count, head = 0;
    if (!walk_read(walk, table, &head, sizeof(head)))
        return false;
    /* Whether there are exits, and then three bits each for the widths of registers, addresses and numbers.
     */
    __u64 widths = head >> 32, is_maglev = code->kind == layout->maglev.kind;
    *cursor = (struct v8_cursor){.sought_offset = (__s64)return_offset, .widths = widths};
    if (!(widths & 1))
        return true;
    cursor->next = table + V8_SAFEPOINTS_HEAD_BYTES + is_maglev * V8_MAGLEV_HEAD_BYTES;
    cursor->entry_bytes = 2 * (widths >> 4 & 7) + (widths >> 7 & 7) + (widths >> 1 & 7) + is_maglev;
    cursor->end = cursor->next + (__u32)head * cursor->entry_bytes;
    v8_pass_safepoints(walk);
    return cursor->has_found != 0;
}
