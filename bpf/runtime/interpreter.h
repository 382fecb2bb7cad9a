/* What an interpreter's step has to work with. Its NAME_step is called once the native walk has ended, with
 * walk->heap zeroed but for the layout and the bias, and again until it returns nonzero. It pushes the list
 * that include/runtime/interpreter.h describes.
 *
 * Calls nest at most 8 deep, and the step is the third. */
#pragma once

#include "bpf/runtime/heap.h"
#include "bpf/unwind/loops.h"
#include "include/runtime/built_description.h"

/* The surroundings define these: bpf/record/interpreters.h, or the walker in user space. */

/* NULL unless the file holds an interpreter. */
WALK_INLINE const struct interpreter_layout *walk_find_interpreter(struct walk *walk, __u32 file);
/* Sees to it that user space has walk->heap.description, and its pieces, under that ID. */
WALK_INLINE void walk_describe(struct walk *walk, __u64 id);
/* For one whose pieces must be put together first. */
WALK_INLINE bool walk_is_described(struct walk *walk, __u64 id);
WALK_INLINE void walk_describe_built(struct walk *walk, __u64 id, struct built_description *built);
/* False for a copy of a stack whose thread has run on, so that the heap is no longer that of the sample. */
WALK_INLINE bool walk_has_fresh_heap(struct walk *walk);

/* The ID of the function with this fingerprint, which must change whenever its description would. */
WALK_INLINE __u64 function_id(__u64 fingerprint)
{
    return (hash_word(fingerprint, WORD_FUNCTION) & WORD_PAYLOAD_MASK) | STACK_FIRST_HASH;
}

/* The same, once user space has walk->heap.description under it. */
WALK_INLINE __u64 describe_function(struct walk *walk, __u64 fingerprint)
{
    __u64 id = function_id(fingerprint);
    walk_describe(walk, id);
    return id;
}

/* False once the stack has no room for more. */
WALK_INLINE bool has_room_for_frame(struct walk *walk)
{
    if (walk->depth + 3 <= STACK_MAX_WORDS)
        return true;
    if (walk->end == WALK_WHOLE)
        walk->end = WALK_TRUNCATED;
    return false;
}
