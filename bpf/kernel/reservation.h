/* Room in a ring for a record whose size is known only as the program runs. Before Linux 5.19 the verifier
 * must know the size, so the room is one of a few sizes, and the record leaves its end unused. */
#pragma once

#include "bpf/kernel/features.h"

/* The sizes are powers of two between these, and this much more for the record's head. */
#define LEAST_ROOM_BYTES (16ULL << 10)
#define MOST_ROOM_BYTES (4ULL << 20)
#define ROOM_HEAD_BYTES 1024

struct reservation {
    struct bpf_dynptr *dynptr;
    char *room;
    __u64 room_bytes; /* 0 with no room. The verifier follows this, but forgets that a pointer is not NULL. */
    __u64 used_bytes;
};

/* The most of a ring that so many bytes take. */
static __always_inline __u64 ring_bytes_for(__u64 bytes)
{
    return kernel_has(FEATURE_DYNPTRS) ? bytes : 2 * bytes;
}

/* `dynptr` is the caller's, for as long as the reservation. If there is no room, that has no parts. */
static __always_inline struct reservation reserve(void *ring, __u64 bytes, struct bpf_dynptr *dynptr)
{
    if (kernel_has(FEATURE_DYNPTRS)) {
        bpf_ringbuf_reserve_dynptr(ring, bytes, 0, dynptr);
        return (struct reservation){.dynptr = dynptr};
    }
    __u64 body_bytes = LEAST_ROOM_BYTES;
    while (body_bytes < MOST_ROOM_BYTES && ROOM_HEAD_BYTES + body_bytes < bytes) {
        body_bytes *= 2;
        barrier_var(body_bytes);
    }
    __u64 room_bytes = ROOM_HEAD_BYTES + body_bytes;
    char *room = bpf_ringbuf_reserve(ring, room_bytes, 0);
    if (!room)
        room_bytes = 0;
    barrier_var(room_bytes);
    return (struct reservation){dynptr, room, room_bytes, bytes};
}

/* NULL past the end. `bytes` is a constant. */
static __always_inline void *reserved_part(const struct reservation *reserved, __u64 offset, __u32 bytes)
{
    if (kernel_has(FEATURE_DYNPTRS))
        return bpf_dynptr_data(reserved->dynptr, offset, bytes);
    /* A comparison of used_bytes itself would teach the verifier something new in each round of a loop. */
    __s64 spare_bytes = (__s64)(reserved->used_bytes - offset - bytes);
    barrier_var(spare_bytes);
    barrier_var(offset);
    if (spare_bytes < 0 || reserved->room_bytes < bytes || offset > reserved->room_bytes - bytes)
        return NULL;
    return reserved->room + offset;
}

static __always_inline void submit_reserved(const struct reservation *reserved, __u64 flags)
{
    if (kernel_has(FEATURE_DYNPTRS))
        bpf_ringbuf_submit_dynptr(reserved->dynptr, flags);
    else if (reserved->room_bytes)
        bpf_ringbuf_submit(reserved->room, flags);
}

static __always_inline void discard_reserved(const struct reservation *reserved)
{
    if (kernel_has(FEATURE_DYNPTRS))
        bpf_ringbuf_discard_dynptr(reserved->dynptr, BPF_RB_NO_WAKEUP);
    else if (reserved->room_bytes)
        bpf_ringbuf_discard(reserved->room, BPF_RB_NO_WAKEUP);
}
