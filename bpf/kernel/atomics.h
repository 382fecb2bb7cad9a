/* Atomic operations on words in maps. Before Linux 5.12 there is only an addition that returns nothing. */
#pragma once

#include "bpf/kernel/features.h"

/* For the verifier, only the distance between two pointers is a number. */
static __always_inline __u64 address_as_number(const void *pointer)
{
    __u64 distance = (__u64)pointer - (__u64)&missing_features;
    barrier_var(distance);
    return distance;
}

/* Spelt out, since a compiler may choose the newer instruction that also returns the old value. */
static __always_inline void add_atomically(void *word, __s64 addend)
{
    asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(word), "r"(addend) : "memory");
}

/* Adds one. True for whoever takes the count past the level, and perhaps for others who count just then. */
static __always_inline bool count_past(__u64 *count, __u64 level)
{
    __u64 before = *count;
    add_atomically(count, 1);
    return before <= level && *count > level;
}

#ifndef BASIC_BUILD

static __always_inline bool try_claim(__u64 *busy)
{
    return !__sync_lock_test_and_set(busy, 1);
}

static __always_inline void release_claim(__u64 *busy)
{
    barrier();
    *busy = 0;
}

/* Returns the old value. */
static __always_inline __u64 exchange_word(void *word, __u64 value)
{
    return __sync_lock_test_and_set((__u64 *)word, value);
}

/* False if the word held something else. */
static __always_inline bool replace_word(__u64 *word, __u64 expected, __u64 value)
{
    return __sync_val_compare_and_swap(word, expected, value) == expected;
}

#else

static __always_inline void release_claim(__u64 *busy)
{
    add_atomically(busy, -1);
}

/* Two who try at once may both fail, but never both succeed. */
static __always_inline bool try_claim(__u64 *busy)
{
    add_atomically(busy, 1);
    if (*busy == 1)
        return true;
    release_claim(busy);
    return false;
}

#define WORD_LOCKS 256
#define LOCK_ATTEMPTS 128

/* One on each cache line. A word has the one that its address leads to. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, WORD_LOCKS);
    __type(key, __u32);
    __type(value, __u64[8]);
} word_locks SEC(".maps");

/* Returns the lock, or WORD_LOCKS. Its holder needs five instructions, so one that does not let go has been
 * interrupted, perhaps by the caller. The caller then goes ahead without it, which matters only if both mean
 * the same word. */
__noinline __u32 lock_word(__u64 address)
{
    __u32 lock = (address * 0x9e3779b97f4a7c15ULL >> 40) % WORD_LOCKS;
    __u64 *busy = bpf_map_lookup_elem(&word_locks, &lock);
    for (__u32 attempt = 0; busy && attempt < LOCK_ATTEMPTS; attempt++) {
        if (try_claim(busy))
            return lock;
    }
    return WORD_LOCKS;
}

__noinline int unlock_word(__u32 lock)
{
    __u64 *busy = bpf_map_lookup_elem(&word_locks, &lock);
    if (busy)
        release_claim(busy);
    return 0;
}

static __always_inline __u64 exchange_word(void *word, __u64 value)
{
    __u32 lock = lock_word(address_as_number(word));
    __u64 old = *(volatile __u64 *)word;
    *(volatile __u64 *)word = value;
    unlock_word(lock);
    return old;
}

static __always_inline bool replace_word(__u64 *word, __u64 expected, __u64 value)
{
    __u32 lock = lock_word(address_as_number(word));
    bool matches = *(volatile __u64 *)word == expected;
    if (matches)
        *(volatile __u64 *)word = value;
    unlock_word(lock);
    return matches;
}

#endif
