/* Adding up in the kernel, and the ring that carries to user space what is said only once. */
#pragma once

#include "bpf/settings.h"

struct count_map {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, struct count_key);
    __type(value, struct count_value);
} counts_a SEC(".maps"), counts_b SEC(".maps");

/* Replacing the map in this slot waits for running programs, so the other can then be drained with no race.
 */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct count_map);
} counts_in_use SEC(".maps") = {.values = {&counts_a}};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* set by the loader */
} records SEC(".maps");

/* The IDs whose records have been sent. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, __u8);
} sent_ids SEC(".maps");

/* Whether a program on this CPU is adding to a hash map. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} adding_to_hash SEC(".maps");

/* A hardware counter's program runs in an NMI, and would wait for ever for a lock that the program under it
 * holds: an LRU list's, or before Linux 5.11 a bucket's. False if the entry was not added. */
static __always_inline bool add_to_hash(void *map, const void *key, const void *value)
{
    if (!(settings.events & COUNTER_EVENTS))
        return bpf_map_update_elem(map, key, value, BPF_NOEXIST) == 0;
    const __u32 zero = 0;
    __u64 *busy = bpf_map_lookup_elem(&adding_to_hash, &zero);
    if (!busy || !try_claim(busy))
        return false;
    long failure = bpf_map_update_elem(map, key, value, BPF_NOEXIST);
    release_claim(busy);
    return failure == 0;
}

struct tally_record {
    struct record_header header;
    struct tally tally;
};

/* Waking the reader for every record would cost more than the record. It polls, unless the ring fills. */
static __always_inline __u64 wake_policy(void)
{
    return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >= settings.record_wake_bytes ? BPF_RB_FORCE_WAKEUP
                                                                                        : BPF_RB_NO_WAKEUP;
}

static __always_inline __u64 id_from_hash(__u64 hash)
{
    return (hash & ~ID_SPARE_BITS) | STACK_FIRST_HASH;
}

/* Sends a record unless its ID is known. The ID is marked only once the record is on its way. */
static __always_inline bool send_once(struct record_header *header, __u64 size)
{
    const __u8 mark = 1;
    __u64 id = header->id;
    if (bpf_map_lookup_elem(&sent_ids, &id))
        return true;
    if (bpf_ringbuf_output(&records, header, size, wake_policy()))
        return false;
    /* Without its mark, it is only sent again. */
    add_to_hash(&sent_ids, &id, &mark);
    return true;
}

static __always_inline bool send_tally(const struct tally *tally, enum record_kind kind)
{
    struct tally_record *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
    if (!record)
        return false;
    record->header = (struct record_header){.kind = kind};
    record->tally = *tally;
    bpf_ringbuf_submit(record, wake_policy());
    return true;
}

static __always_inline void add_values(struct count_value *sum, __u64 count, __u64 time_ns, __u64 bytes)
{
    add_atomically(&sum->count, count);
    if (time_ns)
        add_atomically(&sum->time_ns, time_ns);
    if (bytes)
        add_atomically(&sum->bytes, bytes);
}

__noinline int count_as_lost(__u64 event, __u64 place, __u64 count, __u64 time_ns, __u64 bytes)
{
    if (event < EVENT_CODES && place < LOST_PLACES)
        add_values(&gauges.lost[event][place], count, time_ns, bytes);
    return 0;
}

__noinline int count_as_unmeasured(__u64 event, __u64 place, __u64 count)
{
    if (event < EVENT_CODES && place < LOST_PLACES)
        add_atomically(&gauges.unmeasured[event][place], count);
    return 0;
}

/* What one occurrence adds. */
struct amount {
    __u64 detail;
    __u64 count;
    __u64 time_ns;
    __u64 bytes;
    __u32 event;
    __u32 basis; /* enum tally_basis */
};

static __always_inline struct amount with_weight(struct amount amount, __u64 weight)
{
    amount.count *= weight;
    amount.time_ns *= weight;
    amount.bytes *= weight;
    amount.basis = weight == WEIGHT_SURE ? amount.basis : BASIS_ESTIMATE;
    return amount;
}

/* An estimate's values are in its account's total, so only its stack is lost. */
static __always_inline void lose_amount_at(enum lost_place place, struct amount amount)
{
    if (amount.basis == BASIS_ESTIMATE)
        count_as_unmeasured(amount.event, place, amount.count != 0);
    else
        count_as_lost(amount.event, place, amount.count, amount.time_ns, amount.bytes);
}

/* If the request finds no room, the ring is full, and that wakes the reader too. */
static __always_inline void ask_for_drain(void)
{
    struct record_header *request = bpf_ringbuf_reserve(&records, sizeof(*request), 0);
    if (!request)
        return;
    *request = (struct record_header){.kind = RECORD_MAP_FILLING};
    bpf_ringbuf_submit(request, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void note_new_entry(void)
{
    if (count_past(&gauges.counts_added, settings.count_drain_level))
        ask_for_drain();
}

/* If the map is full or busy, or another CPU has just added the same key, the tally takes the ring. */
POINTER_FUNCTION int add_tally(const struct tally *tally)
{
    const __u32 slot = 0;
    void *map = bpf_map_lookup_elem(&counts_in_use, &slot);
    if (!tally || !map)
        return 0;
    /* Linux 6.1 takes no key or value from memory that a global function was passed. */
    struct tally copy = *tally;
    const struct count_value *value = &copy.value;
    struct count_value *sum = bpf_map_lookup_elem(map, &copy.key);
    if (sum)
        add_values(sum, value->count, value->time_ns, value->bytes);
    else if (add_to_hash(map, &copy.key, value))
        note_new_entry();
    else if (!send_tally(tally, RECORD_TALLY))
        lose_amount_at(LOST_NO_ROOM, (struct amount){0, value->count, value->time_ns, value->bytes,
                                                     copy.key.event, copy.key.basis});
    return 0;
}

static __always_inline void set_amount(struct tally *tally, struct amount amount)
{
    tally->key.event = amount.event;
    tally->key.detail = amount.detail;
    tally->key.basis = amount.basis;
    tally->value.count = amount.count;
    tally->value.time_ns = amount.time_ns;
    tally->value.bytes = amount.bytes;
}

/* Adds under the thread and stacks that the tally already names. */
static __always_inline void add_amount(struct tally *tally, struct amount amount)
{
    set_amount(tally, amount);
    add_tally(tally);
}
