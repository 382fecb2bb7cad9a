/* Reads V8's objects. A pointer to one ends in the bits 01, and a small integer fills a word's upper half. */
#pragma once

#include "bpf/runtime/v8/state.h"

#define V8_NO_TYPE 0xffff
#define V8_PAGE_BYTES 4096
#define V8_MOST_TABLE_ENTRIES 16384

#ifdef __bpf__
#define V8_LOOP(name, step, most) DEFINE_SCRATCH_LOOP(name, walk, step, most)
#else
#define V8_LOOP(name, step, most)                                                                            \
    WALK_INLINE void name(struct walk *walk)                                                                 \
    {                                                                                                        \
        for (unsigned round = 0; round < (most) && !step(walk); round++)                                     \
            continue;                                                                                        \
    }
#endif

WALK_INLINE bool v8_is_object(__u64 word)
{
    return (word & 0xffff000000000007ULL) == 1 && word >> 16;
}

WALK_INLINE __s64 v8_integer(__u64 word)
{
    return (__s64)word >> 32;
}

WALK_INLINE __u64 v8_field(struct walk *walk, __u64 object, __u64 offset)
{
    return heap_word(walk, object - 1 + offset);
}

WALK_INLINE __u16 v8_type_in_map(struct walk *walk, __u64 map)
{
    __u16 type = V8_NO_TYPE;
    return walk_read(walk, map - 1 + V8_MAP_INSTANCE_TYPE, &type, sizeof(type)) ? type : V8_NO_TYPE;
}

/* Copies the start of an object, and returns its type. */
WALK_FUNCTION(__u32, v8_copy, struct walk *walk, __u64 object)
{
    if (!walk || !v8_is_object(object))
        return V8_NO_TYPE;
    __u64 *copy = v8_state(walk)->copy, left_in_page = V8_PAGE_BYTES - (object - 1) % V8_PAGE_BYTES;
    OPAQUE(left_in_page);
    /* A short object may end just before memory that cannot be read. */
    if (!walk_read(walk, object - 1, copy, sizeof(v8_state(walk)->copy)) &&
        !(left_in_page < sizeof(v8_state(walk)->copy) &&
          walk_read(walk, object - 1, copy, (__u32)left_in_page)))
        return V8_NO_TYPE;
    /* The collector leaves an object that it has moved as it was, but with its new address for a map. */
    return v8_type_in_map(walk, copy[0] & 1 ? copy[0] : heap_word(walk, copy[0]));
}

/* A member of the object that was copied last. The caller cuts off what follows a short one. */
WALK_INLINE __u64 v8_copied(const struct walk *walk, __u64 offset)
{
    __u64 index = offset / 8;
    OPAQUE(index);
    return v8_state(walk)->copy[index & (V8_COPY_WORDS - 1)] >> offset % 8 * 8;
}

WALK_INLINE __u64 v8_copied_element(const struct walk *walk, __u64 index)
{
    return v8_copied(walk, V8_ARRAY_DATA + 8 * index);
}

/* An element of an array that may hold it weakly. */
WALK_INLINE __u64 v8_literal(struct walk *walk, __u64 array, __u64 index)
{
    return v8_field(walk, array, V8_ARRAY_DATA + 8 * index) & ~2ULL;
}
