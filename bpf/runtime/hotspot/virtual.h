/* Virtual threads. When one resumes, the JVM copies only its innermost frames to the carrier's stack, and
 * makes the last of them return to a barrier. The others stay in a chain of StackChunk objects, laid out as
 * on a stack but with pointers to frames turned into counts of words. Above them all on the stack lies a
 * ContinuationEntry, and then the carrier's frames. */
#pragma once

#include "bpf/runtime/hotspot/code.h"

/* The tables do not describe a ContinuationEntry. Its first or second word is its parent, which a virtual
 * thread's lacks, and the next is its Continuation. What is found through it is checked. */
#define ENTRY_FRAME_BYTES 80
#define MOST_STACK_ARGUMENT_BYTES 512
#define MOST_EMPTY_CHUNKS 4

WALK_INLINE __u64 jvm_reference(struct walk *walk, __u64 field)
{
    return jvm_decode_reference(&walk->hotspot.layout, jvm_word(walk, field));
}

/* A saved pointer to a frame, which in a chunk counts words from `from`. */
WALK_INLINE __u64 frame_link(struct walk *walk, __u64 slot, __u64 from)
{
    __u64 link = walk_stack_word(walk, slot);
    return walk->hotspot.chunk ? from + link * 8 : link;
}

/* Moves to the innermost frame of this chunk or its parents, or else to the carrier's frames. */
WALK_FUNCTION(int, hotspot_enter_chunk, struct walk *walk, __u64 chunk)
{
    if (!walk)
        return 0;
    struct hotspot_state *state = &walk->hotspot;
    const struct jvm_layout *layout = &state->layout;
    for (__u32 i = 0; chunk && i < MOST_EMPTY_CHUNKS; i++) {
        __u64 end_words = (__u32)jvm_word(walk, chunk + layout->chunk_end);
        if (layout->chunk_argument_words)
            end_words -= (__u32)jvm_word(walk, chunk + layout->chunk_argument_words);
        __u64 sp = chunk + layout->chunk_stack + 8ULL * (__u32)jvm_word(walk, chunk + layout->chunk_sp);
        state->chunk = chunk;
        state->chunk_end = chunk + layout->chunk_stack + 8 * end_words;
        if (sp < state->chunk_end) {
            return_from_java(walk, walk_stack_word(walk, sp - 8), sp, frame_link(walk, sp - 16, sp - 16));
            return 1;
        }
        chunk = jvm_reference(walk, chunk + layout->chunk_parent);
    }
    state->chunk = 0;
    walk->sp = state->continuation_entry;
    return !chunk && try_frame_ending(walk, state->continuation_entry + ENTRY_FRAME_BYTES);
}

WALK_INLINE bool leave_chunk(struct walk *walk)
{
    return hotspot_enter_chunk(walk,
                               jvm_reference(walk, walk->hotspot.chunk + walk->hotspot.layout.chunk_parent));
}

/* The innermost chunk of the ContinuationEntry whose parent is in this slot; 0 if there is no entry. */
WALK_INLINE __u64 chunk_of_entry(struct walk *walk, __u64 parent_slot)
{
    const struct jvm_layout *layout = &walk->hotspot.layout;
    __u64 continuation = walk_stack_word(walk, parent_slot + 8);
    if (!continuation || walk_stack_word(walk, parent_slot))
        return 0;
    __u64 chunk = jvm_reference(walk, continuation + layout->continuation_tail);
    return chunk && jvm_reference(walk, chunk + layout->chunk_continuation) == continuation ? chunk : 0;
}

/* Only the last frame's arguments lie between it and the entry. Returns the entry's chunk, or 0. */
WALK_FUNCTION(__u64, hotspot_find_entry, struct walk *walk)
{
    for (__u64 offset = 0; walk && offset < MOST_STACK_ARGUMENT_BYTES; offset += 8) {
        walk->hotspot.continuation_entry = (walk->sp + offset) & ~15ULL;
        __u64 chunk = chunk_of_entry(walk, walk->sp + offset);
        if (chunk)
            return chunk;
    }
    return 0;
}
