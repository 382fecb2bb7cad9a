/* Adds a goroutine's pprof labels to a stack, as include/task_labels.h describes. */
#pragma once

#include "bpf/kernel/loops.h"
#include "bpf/runtime/interpreter.h"
#include "include/runtime/go/labels.h"

struct go_label_state {
    struct go_label_cursor cursor;
    __u64 count;
    __u64 hash; /* a sum, since equal maps differ in their order */
    __u64 is_unreadable;
    __u64 absent_address;
};
_Static_assert(sizeof(struct go_label_state) <= HEAP_STATE_BYTES, "it is kept there");
_Static_assert(TASK_LABEL_KEY_BYTES + TASK_LABEL_VALUE_BYTES <= HEAP_COPY_BYTES, "a label is copied there");

GO_LABELS_INLINE bool go_labels_copy(void *walk, __u64 address, void *buffer, __u32 size)
{
    return walk_read(walk, address, buffer, size);
}

WALK_INLINE struct go_label_state *go_label_state(struct walk *walk)
{
    return (struct go_label_state *)walk->heap.state;
}

/* The key is the first piece, and the value the second. */
WALK_INLINE bool go_copy_piece(struct walk *walk, __u32 piece, struct go_string text, __u64 most_bytes)
{
    struct heap_walk *heap = &walk->heap;
    __u64 size = text.size;
    OPAQUE(size);
    if (size > most_bytes) {
        size = most_bytes;
        heap->description.facts |= piece ? LABEL_VALUE_IS_CUT : LABEL_KEY_IS_CUT;
    }
    heap->description.sizes[piece] = (__u32)size;
    heap->piece_addresses[piece] = text.address;
    go_label_state(walk)->absent_address = text.address;
    return walk_read(walk, text.address, heap->copy + piece * TASK_LABEL_KEY_BYTES / 8, (__u32)size);
}

/* The ID of the label in the cursor, or 0. It goes by the text alone, since Go reuses the memory at once. */
WALK_FUNCTION(__u64, go_describe_label, struct walk *walk)
{
    if (!walk)
        return 0;
    struct heap_walk *heap = &walk->heap;
    const struct go_label_cursor *cursor = &go_label_state(walk)->cursor;
    heap->description = (struct description){0};
    __builtin_memset(heap->copy, 0, TASK_LABEL_KEY_BYTES + TASK_LABEL_VALUE_BYTES);
    if (!go_copy_piece(walk, PIECE_NAME, cursor->key, TASK_LABEL_KEY_BYTES) ||
        !go_copy_piece(walk, PIECE_FILE, cursor->value, TASK_LABEL_VALUE_BYTES))
        return 0;
    __u64 hash =
        hash_word(hash_word(WORD_LABEL, heap->description.facts),
                  (__u64)heap->description.sizes[PIECE_NAME] << 32 | heap->description.sizes[PIECE_FILE]);
    WALK_UNROLL
    for (__u32 i = 0; i < (TASK_LABEL_KEY_BYTES + TASK_LABEL_VALUE_BYTES) / 8; i++)
        hash = hash_word(hash, heap->copy[i]);
    return (hash & WORD_PAYLOAD_MASK) | STACK_FIRST_HASH;
}

WALK_FUNCTION(int, go_label_step, struct walk *walk)
{
    if (!walk)
        return 1;
    struct go_label_state *state = go_label_state(walk);
    enum go_label_step step = go_labels_next(&state->cursor, walk);
    state->is_unreadable |= step == GO_LABELS_UNREADABLE;
    if (step != GO_LABEL_FOUND)
        return step != GO_LABEL_NOT_YET;
    __u64 id = go_describe_label(walk);
    if (!id) {
        state->is_unreadable = true;
        return 1;
    }
    walk_describe(walk, id);
    __u64 hash = walk->hash;
    walk_push(walk, word_make(WORD_LABEL, id));
    walk->hash = hash;
    state->hash += id;
    state->absent_address = 0;
    return ++state->count == TASK_MAX_LABELS;
}

DEFINE_SCRATCH_LOOP(take_go_label_steps, walk, go_label_step, GO_LABEL_STEPS)

/* For a walk that has all its other words, and has found where the labels are. */
WALK_INLINE void walk_go_heap(struct walk *walk)
{
    const __u32 most_frame_words = STACK_MAX_WORDS - TASK_MAX_LABELS - 1;
    __u64 labels = walk->go.labels;
    walk->go.labels = 0;
    if (walk->depth > most_frame_words) {
        walk->depth = most_frame_words;
        walk->end = WALK_TRUNCATED;
    }
    struct go_label_state *state = go_label_state(walk);
    *state = (struct go_label_state){0};
    if (go_labels_begin(&state->cursor, walk, labels, walk->go.label_form & UNWIND_GO_LABELS_ARE_SLICE))
        take_go_label_steps(walk);
    else
        state->is_unreadable = true;
    walk->hash = hash_word(walk->hash, state->hash);
    /* Each process has a bound of its own on its labels' values. */
    walk->is_private = true;
    if (state->is_unreadable || state->cursor.left)
        walk_push(walk, word_label_loss(state->is_unreadable ? LABELS_UNREAD : LABELS_TOO_MANY,
                                        state->absent_address));
}
