/* The name that Java knows the current thread by. The kernel's own has 15 bytes, and is set only when a
 * thread renames itself, from JDK 9 on. */
#pragma once

#include "bpf/record/scratch.h"
#include "bpf/unwind/in_kernel.h"
#include "include/runtime/hotspot/name_reader.h"

/* A thread asks for the place of its name once in 2^28 ns, a quarter of a second. */
#define NAME_REQUEST_SHIFT 28

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, struct jvm_name_key);
    __type(value, struct jvm_name_place);
} name_places SEC(".maps");

NAME_INLINE bool jvm_name_read(const void *memory, __u64 address, void *buffer, __u32 size)
{
    return walk_read(NULL, address, buffer, size);
}

struct thread_name {
    __u64 first_hash;
    __u64 word_count; /* 0 if it could not be read */
};

/* Writes it to the words of a walk that has just begun. False outside a JVM. */
POINTER_FUNCTION int read_thread_name(struct walk *walk, __u32 tid, struct thread_name *name)
{
    if (!walk || !name)
        return false;
    const struct code_layout *layout = walk_find_layout(walk);
    if (walker_of(layout) != WALKER_HOTSPOT)
        return false;
    struct jvm_name_key key = {walk->pid, tid};
    const struct jvm_name_place *place = bpf_map_lookup_elem(&name_places, &key);
    if (place)
        *name = (struct thread_name){place->first_hash,
                                     jvm_name_words(NULL, jvm_layout_in(layout), place, walk->words)};
    return true;
}

/* An enum stack_thread_name or an ID. */
SCRATCH_FUNCTION(scratch, __u64, hotspot_thread_name, struct scratch *scratch)
{
    struct thread_name name = {0};
    if (!scratch || !read_thread_name(&scratch->walk, scratch->tally.key.thread.tid, &name))
        return THREAD_NAME_UNREAD;
    if (!name.word_count) {
        __u64 moment = scratch->tally.value.first_ns >> NAME_REQUEST_SHIFT;
        send_words(scratch, RECORD_NAME_WANTED, hash_word(moment << 32, scratch->tally.key.thread.tid), 0);
        return THREAD_NAME_UNREAD;
    }
    __u64 hash = hash_short_record(scratch, name.word_count);
    if (hash == name.first_hash)
        return THREAD_NAME_FIRST;
    __u64 id = send_words(scratch, RECORD_THREAD_NAME, hash, name.word_count);
    return id >= STACK_FIRST_HASH ? id : THREAD_NAME_UNREAD;
}
