/* Finds a JavaThread in the JVM's list of them. Thread-local storage has it too, but where depends on the C
 * library, and on symbols that may be stripped. */
#pragma once

#include "bpf/runtime/heap.h"

#define JVM_MOST_THREADS 16384

WALK_INLINE const struct jvm_lock_layout *jvm_locks(const struct walk *walk)
{
    return &walk->jvm_locks.layouts.locks;
}

WALK_FUNCTION(__u64, jvm_object_in_field, struct walk *walk, __u64 field)
{
    if (!walk)
        return 0;
    const struct jvm_layout *layout = &walk->jvm_locks.layouts.code;
    return jvm_decode_reference(layout, layout->reference == JVM_REFERENCE_COMPRESSED
                                            ? heap_int(walk, field)
                                            : heap_word(walk, field));
}

/* The JVM's own references are never compressed. */
WALK_FUNCTION(__u64, jvm_object_in_root, struct walk *walk, __u64 root, __u64 is_handle)
{
    if (!walk)
        return 0;
    const struct jvm_layout *layout = &walk->jvm_locks.layouts.code;
    __u64 object = heap_word(walk, is_handle ? heap_word(walk, root) : root);
    return layout->reference == JVM_REFERENCE_COLORED ? jvm_decode_reference(layout, object) : object;
}

/* Its java.lang.Thread. 0 once it has ended, or if a collector has left the reference out of date. */
WALK_INLINE __u64 jvm_thread_object(struct walk *walk, __u64 thread)
{
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    __u64 object = jvm_object_in_root(walk, thread + layout->thread.object, layout->object_is_handle);
    return heap_word(walk, object + layout->java_thread) == thread ? object : 0;
}

WALK_FUNCTION(int, jvm_stack_holds, struct walk *walk, __u64 thread, __u64 address)
{
    return walk && heap_word(walk, thread + jvm_locks(walk)->thread.stack_base) - address <
                       heap_word(walk, thread + jvm_locks(walk)->thread.stack_size);
}

/* Newest first, since those are the ones that have not been noted. */
WALK_FUNCTION(int, jvm_search_step, struct walk *walk)
{
    if (!walk)
        return true;
    struct jvm_lock_state *state = &walk->jvm_locks;
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    if (!layout->list_array)
        state->thread =
            heap_word(walk, state->thread ? state->thread + layout->thread.next : layout->threads);
    else
        state->thread = state->left ? heap_word(walk, state->array + 8 * --state->left) : 0;
    if (!state->thread)
        return true;
    __u64 stack_base = heap_word(walk, state->thread + layout->thread.stack_base);
    state->has_met_unstarted |= !stack_base;
    return stack_base - state->stack_address < heap_word(walk, state->thread + layout->thread.stack_size);
}

DEFINE_WALK_LOOP(search_java_threads, jvm_search_step, JVM_MOST_THREADS)

/* Returns an odd number that changes when a thread joins the list. */
WALK_INLINE __u64 begin_thread_search(struct walk *walk)
{
    struct jvm_lock_state *state = &walk->jvm_locks;
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    __u64 list = heap_word(walk, layout->threads);
    state->thread = state->has_met_unstarted = 0;
    if (!layout->list_array)
        return list | 1;
    state->array = heap_word(walk, list + layout->list_array);
    state->left = heap_int(walk, list + layout->list_length);
    return hash_word(heap_word(walk, state->array + 8 * (state->left - 1)), state->left) | 1;
}

/* The one whose stack holds that address, or 0. The answer is noted, and checked at its next use. A thread
 * that runs no Java is not sought again until the list has changed. But JDK 8 lists a thread before that has
 * recorded its stack, and it may sleep in between. */
WALK_FUNCTION(__u64, jvm_find_thread, struct walk *walk, __u64 stack_address, __u64 thread_pointer)
{
    if (!walk)
        return 0;
    struct jvm_lock_state *state = &walk->jvm_locks;
    __u64 key = hash_word(walk->process, thread_pointer), noted = walk_recall(walk, key);
    if (noted && !(noted & 1) && jvm_stack_holds(walk, noted, stack_address) &&
        jvm_thread_object(walk, noted))
        return noted;
    __u64 list_version = begin_thread_search(walk);
    if (noted == list_version)
        return 0;
    state->stack_address = stack_address;
    search_java_threads(walk);
    __u64 found = state->thread && jvm_stack_holds(walk, state->thread, stack_address) ? state->thread : 0;
    walk_remember(walk, key, found || state->has_met_unstarted ? found : list_version);
    return found;
}
