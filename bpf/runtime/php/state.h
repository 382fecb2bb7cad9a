/* What a walk keeps while it follows PHP's structures. */
#pragma once

#include "bpf/runtime/interpreter.h"
#include "include/runtime/php/layout.h"

struct php_state {
    __u64 frame;       /* the next to read */
    __u64 loops_frame; /* the one that gets a TAG_LOOPS_FRAME */
    /* While those that yield from the running generator are listed: the next, from the outermost. */
    __u64 generator;
    __u32 generators;       /* how many have been counted, and then how many have yet to be pushed */
    __u32 generators_depth; /* the walk's, before them */
    __u32 generators_end;   /* and after them; 0 while they are counted */
    __u32 first_depth;      /* the walk's, before this list */
    __u8 has_begun;
    __u8 has_frames;
    __u8 has_shown_frameless; /* for the frame in hand */
    __u8 generators_end_run;
    __u8 awaits_loops_frame; /* the innermost loop's frame must be among these, and has not been met */
    /* Of the function that was read last. */
    __u8 is_internal;
    __u8 is_named;
    __u32 opcode_count;
    __u64 opcodes;
    __u64 function;
    __u64 function_id;
    __u64 string_hashes[PIECES];
};
_Static_assert(sizeof(struct php_state) <= HEAP_STATE_BYTES, "it is kept there");

WALK_INLINE struct php_state *php_state(struct walk *walk)
{
    return (struct php_state *)walk->heap.state;
}

WALK_INLINE const struct php_layout *php_layout(const struct walk *walk)
{
    return (const struct php_layout *)walk->heap.layout;
}
