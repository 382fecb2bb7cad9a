/* Finds the characters of V8's strings. */
#pragma once

#include "bpf/runtime/v8/heap.h"

/* In a string's instance type. */
enum {
    V8_STRING_TYPES = 128,
    V8_REPRESENTATION = 7,
    V8_SEQUENTIAL = 0,
    V8_CONS = 1,
    V8_EXTERNAL = 2,
    V8_SLICED = 3,
    V8_ONE_BYTE = 8,
    V8_UNCACHED = 16,
};

/* A slice, of a flattened pair, of a string that has been interned since. */
#define V8_MOST_INDIRECTIONS 4
#define V8_MOST_STRING_PARTS 48

/* Makes it the state's string. False if it is none, or cannot be read. */
WALK_FUNCTION(int, v8_open_string, struct walk *walk, __u64 object)
{
    if (!walk)
        return false;
    struct v8_string *string = &v8_state(walk)->string;
    *string = (struct v8_string){0};
    __u64 skipped = 0;
    for (__u32 i = 0; i < V8_MOST_INDIRECTIONS; i++) {
        __u32 type = v8_copy(walk, object), representation = type & V8_REPRESENTATION;
        if (type >= V8_STRING_TYPES)
            return false;
        if (i == 0)
            string->length = (__u32)v8_copied(walk, V8_STRING_LENGTH);
        __u64 first = v8_copied(walk, V8_STRING_DATA), second = v8_copied(walk, V8_STRING_SECOND);
        if (representation == V8_SEQUENTIAL || representation == V8_EXTERNAL) {
            string->is_utf16 = !(type & V8_ONE_BYTE);
            string->characters = (representation == V8_EXTERNAL ? second : object - 1 + V8_STRING_DATA) +
                                 (skipped << string->is_utf16);
            return representation == V8_SEQUENTIAL || !(type & V8_UNCACHED);
        }
        if (representation == V8_CONS && v8_field(walk, second, V8_STRING_LENGTH - 4) >> 32) {
            string->first = first;
            string->second = second;
            return i == 0;
        }
        if (representation == V8_SLICED)
            skipped += (__u64)v8_integer(second);
        object = first;
    }
    return false;
}

/* Appends the state's flat string to a piece of the description, as far as it has room. */
WALK_INLINE bool v8_append_segment(struct walk *walk, __u64 piece)
{
    const struct v8_string *string = &v8_state(walk)->string;
    struct built_description *built = &v8_state(walk)->built;
    __u32 *used =
        piece == PIECE_NAME ? &built->description.sizes[PIECE_NAME] : &built->description.sizes[PIECE_FILE];
    __u64 room = piece_room(BUILT_ROOM_BYTES, piece == PIECE_NAME ? PIECE_NAME : PIECE_FILE);
    if (!string->length || *used + 4ULL > room)
        return true;
    __u64 size = (__u64)string->length << string->is_utf16, left = (room - *used - 2) & ~1ULL;
    size = size < left ? size : left;
    __u64 at = piece_start(BUILT_ROOM_BYTES, piece == PIECE_NAME ? PIECE_NAME : PIECE_FILE) + *used;
    OPAQUE(at);
    OPAQUE(size);
    if (at > BUILT_ROOM_BYTES / 2 || size > BUILT_ROOM_BYTES / 4)
        return false;
    built->room[at] = (__u8)size;
    built->room[at + 1] = (__u8)((size | string->is_utf16 * V8_SEGMENT_IS_UTF16) >> 8);
    *used += 2 + (__u32)size;
    return walk_read(walk, string->characters, built->room + at + 2, (__u32)size);
}

WALK_INLINE void v8_put_off_string(struct v8_state *state, __u64 string)
{
    __u64 index = state->pending_count++;
    OPAQUE(index);
    state->pending_strings[index % V8_PENDING_STRINGS] = string;
}

/* Puts the state's string into the piece, or else its halves among the pending ones. */
WALK_FUNCTION(int, v8_take_string, struct walk *walk, __u64 piece)
{
    if (!walk)
        return false;
    struct v8_state *state = v8_state(walk);
    if (state->string.characters)
        return v8_append_segment(walk, piece);
    v8_put_off_string(state, state->string.second);
    v8_put_off_string(state, state->string.first);
    return state->pending_count <= V8_PENDING_STRINGS;
}

/* Copies a string of any shape into a piece of the description. False unless all its parts were read. */
WALK_FUNCTION(int, v8_gather_string, struct walk *walk, __u64 piece, __u64 object)
{
    if (!walk)
        return false;
    struct v8_state *state = v8_state(walk);
    state->pending_count = 0;
    v8_put_off_string(state, object);
    for (__u32 i = 0; i < V8_MOST_STRING_PARTS; i++) {
        __u64 index = --state->pending_count;
        OPAQUE(index);
        if (!v8_open_string(walk, state->pending_strings[index % V8_PENDING_STRINGS]) ||
            !v8_take_string(walk, piece))
            return false;
        if (!state->pending_count)
            return true;
    }
    return false;
}
