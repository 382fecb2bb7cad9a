/* Which waits are reported singly: the longest of all, and the longest of each stack in each thread, so that
 * a filter still finds some when other threads' waits are all longer. */
#pragma once

#include "bpf/record/counts.h"

struct longest_waits {
    __u64 shortest_ns; /* of those below */
    __u64 lengths_ns[LISTED_WAITS_BY_STACK];
};

/* By a hash of thread and stacks. Where an entry is pushed out, more waits are reported than need be. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, struct longest_waits);
} longest_waits SEC(".maps");

static __always_inline __u64 wait_place(__u32 tid, __u64 user_stack, __u64 kernel_stack)
{
    return hash_word(hash_word(tid, user_stack), kernel_stack);
}

static __always_inline bool may_be_listed(__u64 length_ns)
{
    return settings.lists_waits && length_ns >= SHORTEST_LISTED_WAIT_NS;
}

static __always_inline bool is_among_longest(__u64 place, __u64 length_ns)
{
    if (length_ns >= controls.long_wait_ns)
        return true;
    const struct longest_waits *longest = bpf_map_lookup_elem(&longest_waits, &place);
    return !longest || length_ns > longest->shortest_ns;
}

/* A thread ends one wait at a time, so its entries need no lock. */
__noinline int note_long_wait(__u64 place, __u64 length_ns)
{
    struct longest_waits *longest = bpf_map_lookup_elem(&longest_waits, &place);
    if (!longest) {
        const struct longest_waits first = {.lengths_ns = {length_ns}};
        return (int)bpf_map_update_elem(&longest_waits, &place, &first, BPF_NOEXIST);
    }
    /* They are kept longest first. */
    for (__u32 i = 0; i < LISTED_WAITS_BY_STACK; i++) {
        __u64 kept_ns = longest->lengths_ns[i];
        if (length_ns > kept_ns) {
            longest->lengths_ns[i] = length_ns;
            length_ns = kept_ns;
        }
    }
    longest->shortest_ns = longest->lengths_ns[LISTED_WAITS_BY_STACK - 1];
    return 0;
}
