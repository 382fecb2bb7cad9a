/* Copies of stacks that only user space can walk, since the kernel lacks some table, layout or walker. */
#pragma once

#include "bpf/kernel/reservation.h"
#include "bpf/record/stack_start.h"

/* How often a CPU may copy all of a large stack: on average, and at once. */
#define MIDDLE_INTERVAL_NS 500000ULL
#define MIDDLE_BURST 8

/* Apart from the other ring, so that a burst of raw stacks cannot crowd out the small records. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* set by the loader */
} raw_stacks SEC(".maps");

struct raw_record {
    struct record_header header;
    struct raw_stack stack;
};

/* A page that fails to be read is left as zeroes: the pages beyond it may well be there. */
static __always_inline void copy_raw_chunks(const struct reservation *record, __u64 start, __u64 middle_bytes)
{
    for (__u32 offset = 0; offset < RAW_STACK_MAX_BYTES; offset += RAW_STACK_CHUNK_BYTES) {
        void *chunk = reserved_part(record, sizeof(struct raw_record) + offset, RAW_STACK_CHUNK_BYTES);
        if (!chunk)
            break;
        if (offset == RAW_STACK_INNER_BYTES)
            start += middle_bytes;
        bpf_probe_read_user(chunk, RAW_STACK_CHUNK_BYTES, (const void *)(start + offset));
    }
}

static __always_inline void copy_raw_middle(const struct reservation *record, __u64 start)
{
    for (__u32 offset = 0; offset < RAW_STACK_MAX_MIDDLE_BYTES; offset += RAW_STACK_MIDDLE_CHUNK_BYTES) {
        void *chunk = reserved_part(record, sizeof(struct raw_record) + RAW_STACK_MAX_BYTES + offset,
                                    RAW_STACK_MIDDLE_CHUNK_BYTES);
        if (!chunk)
            break;
        bpf_probe_read_user(chunk, RAW_STACK_MIDDLE_CHUNK_BYTES,
                            (const void *)(start + RAW_STACK_INNER_BYTES + offset));
    }
}

/* The room to give a large stack's middle, or 0. Half of the ring stays for ordinary stacks, and a storm of
 * events is not slowed by a large copy for each. */
SCRATCH_FUNCTION(scratch, __u64, afford_middle, struct scratch *scratch, __u64 bytes)
{
    __u64 ring_bytes = bpf_ringbuf_query(&raw_stacks, BPF_RB_RING_SIZE);
    if (!scratch || !bytes || bytes > RAW_STACK_MAX_MIDDLE_BYTES ||
        bpf_ringbuf_query(&raw_stacks, BPF_RB_AVAIL_DATA) + ring_bytes_for(bytes) > ring_bytes / 2)
        return 0;
    __u64 now_ns = scratch->tally.value.first_ns, paid_ns = scratch->middles_paid_ns;
    if (paid_ns > now_ns + MIDDLE_BURST * MIDDLE_INTERVAL_NS)
        return 0;
    scratch->middles_paid_ns = (paid_ns > now_ns ? paid_ns : now_ns) + MIDDLE_INTERVAL_NS;
    return (bytes + RAW_STACK_MIDDLE_CHUNK_BYTES - 1) & ~(RAW_STACK_MIDDLE_CHUNK_BYTES - 1);
}

/* A function apart, so that the verifier goes through its loops once. */
SCRATCH_FUNCTION(scratch, __u64, send_raw_record, struct scratch *scratch, __u64 start, __u64 size,
                 __u64 middle_bytes, __u64 far_window_count)
{
    if (!scratch)
        return 0;
    /* Only the first of a burst wakes the reader. */
    __u64 unread_bytes = bpf_ringbuf_query(&raw_stacks, BPF_RB_AVAIL_DATA);
    struct bpf_dynptr dynptr;
    const struct reservation reserved =
        reserve(&raw_stacks, sizeof(struct raw_record) + size + far_window_count * sizeof(struct far_window),
                &dynptr);
    struct raw_record *record = reserved_part(&reserved, 0, sizeof(*record));
    if (!record) {
        discard_reserved(&reserved);
        return 0;
    }
    fill_header(&record->header, &scratch->tally, RECORD_RAW_STACK,
                hash_word(scratch->tally.value.first_ns,
                          (__u64)bpf_get_prandom_u32() << 32 | bpf_get_smp_processor_id()));
    export_registers(&record->stack.registers, &scratch->walk);
    record->header.thread_name = scratch->walk.header.thread_name;
    record->stack.start = start;
    record->stack.stack_bytes = size;
    record->stack.middle_bytes = middle_bytes;
    record->stack.far_window_count = far_window_count;
    record->stack.heap_frames = scratch->heap_frames;
    record->stack.missing_address = scratch->walk.pc - !scratch->walk.interrupted;
    record->stack.missing = scratch->walk.missing;
    if (scratch->walk.region.kind != REGION_UNLOADED)
        record->stack.missing.kind = MISSING_LAYOUT;
    __u64 id = record->header.id;
    copy_raw_chunks(&reserved, start, middle_bytes);
    copy_raw_middle(&reserved, start);
    copy_go_windows(&reserved, sizeof(struct raw_record) + size, &scratch->go_windows);
    submit_reserved(&reserved, unread_bytes ? 0 : BPF_RB_FORCE_WAKEUP);
    return id;
}

/* Hands the stack to user space to walk, under an ID of its own; 0 if the ring has no room. */
SCRATCH_FUNCTION(scratch, __u64, send_raw_stack, struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 start =
        (scratch->walk.registers.general[REGISTER_SP] - RED_ZONE_BYTES) & ~(RAW_STACK_CHUNK_BYTES - 1ULL);
    __u64 size =
        (find_stack_top(scratch) - start + RAW_STACK_CHUNK_BYTES - 1) & ~(RAW_STACK_CHUNK_BYTES - 1ULL);
    __u64 middle_bytes = size > RAW_STACK_MAX_BYTES ? size - RAW_STACK_MAX_BYTES : 0;
    size += afford_middle(scratch, middle_bytes) - middle_bytes;
    __u64 far_window_count = find_go_windows(&scratch->walk, &scratch->go_windows) ? GO_WINDOWS : 0;
    return send_raw_record(scratch, start, size, middle_bytes, far_window_count);
}
