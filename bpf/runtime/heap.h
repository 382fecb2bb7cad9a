/* Reading a runtime's own structures, outside any stack. */
#pragma once

#include "bpf/unwind/state.h"

/* The surroundings define these two, as they do walk_read. */

/* A cache of one word for each key, which may forget it or be out of date. 0 if it has none. */
WALK_INLINE __u64 walk_recall(struct walk *walk, __u64 key);
WALK_INLINE void walk_remember(struct walk *walk, __u64 key, __u64 value);

/* Defines `void name(struct walk *)`, which calls a WALK_FUNCTION until that returns true. */
#ifdef __bpf__
#define DEFINE_WALK_LOOP(name, step, most) DEFINE_SCRATCH_LOOP(name, walk, step, most)
#else
#define DEFINE_WALK_LOOP(name, step, most)                                                                   \
    static void name(struct walk *walk)                                                                      \
    {                                                                                                        \
        for (unsigned round = 0; round < (most) && !step(walk); round++)                                     \
            continue;                                                                                        \
    }
#endif

/* Whether the words begin with these bytes, which are a constant. BPF has no memcmp. */
WALK_INLINE bool words_begin_with(const __u64 *words, const char *text, __u32 bytes)
{
    __u64 difference = 0;
    WALK_UNROLL
    for (__u32 at = 0; at < bytes; at += 8) {
        __u64 expected = 0, length = bytes - at < 8 ? bytes - at : 8;
        WALK_UNROLL
        for (__u32 i = 0; i < length; i++)
            expected |= (__u64)(__u8)text[at + i] << 8 * i;
        difference |= (words[at / 8] ^ expected) << (64 - 8 * length);
    }
    return !difference;
}
#define WORDS_BEGIN_WITH(words, text) words_begin_with(words, text, sizeof(text) - 1)
#define WORDS_ARE(words, text) words_begin_with(words, text, sizeof(text))

/* 0 if it cannot be read. */
WALK_INLINE __u64 heap_word(struct walk *walk, __u64 address)
{
    __u64 word = 0;
    return walk_read(walk, address, &word, sizeof(word)) ? word : 0;
}

WALK_INLINE __u32 heap_int(struct walk *walk, __u64 address)
{
    __u32 number = 0;
    return walk_read(walk, address, &number, sizeof(number)) ? number : 0;
}

WALK_INLINE bool copy_object(struct walk *walk, __u64 address, __u64 bytes)
{
    OPAQUE(bytes);
    return bytes <= HEAP_COPY_BYTES && walk_read(walk, address, walk->heap.copy, (__u32)bytes);
}

/* A member of the object that was copied last. The caller cuts off what follows a short one. */
WALK_INLINE __u64 copied(const struct walk *walk, __u64 offset)
{
    __u64 index = offset / 8;
    OPAQUE(index);
    return walk->heap.copy[index & (HEAP_COPY_BYTES / 8 - 1)] >> offset % 8 * 8;
}
