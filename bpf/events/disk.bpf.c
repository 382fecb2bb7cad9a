/* disk: a block I/O is counted where it is submitted, and its time is added when it completes. */
#include "bpf/record/accounts.h"
#include "bpf/record/thread.h"

#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1
#define REQ_OP_FLUSH 2
#define REQ_OP_DISCARD 3
#define MAX_BIOS_IN_REQUEST 4096

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct block_device {
    __u32 bd_dev;
};

struct bvec_iter {
    unsigned int bi_size;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    __u32 bi_opf;
    struct bvec_iter bi_iter;
};

struct request {
    struct bio *bio;
};
#pragma clang attribute pop

/* By the address of the struct bio. The tally has the I/O's own count and bytes, which were added when it was
 * submitted. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, struct tally);
} disk_in_flight SEC(".maps");

static __always_inline enum disk_operation classify_bio(const struct bio *bio, __u64 bytes)
{
    switch (BPF_CORE_READ(bio, bi_opf) & REQ_OP_MASK) {
    case REQ_OP_READ:
        return DISK_READ;
    case REQ_OP_WRITE:
        /* A flush is asked for as an empty write. */
        return bytes ? DISK_WRITE : DISK_FLUSH;
    case REQ_OP_FLUSH:
        return DISK_FLUSH;
    case REQ_OP_DISCARD:
        return DISK_DISCARD;
    default:
        return DISK_OTHER;
    }
}

/* A driver such as dm-crypt or RAID passes an I/O down from a worker of its own, and announces it here first.
 */
SEC("tp_btf/block_bio_remap")
int on_bio_remap(__u64 *ctx)
{
    const struct bio *bio = TRACEPOINT_ARGUMENT(const struct bio *, 0);
    struct task_struct *task = bpf_get_current_task_btf();
    bool within_device = bio->bi_bdev->bd_dev == (__u32)ctx[1];
    struct thread_state *thread =
        within_device || task->bio_list || !is_target(task) ? NULL : get_thread(task);
    if (thread)
        thread->remapped_bio = (__u64)bio;
    return 0;
}

/* A bio is queued once in its life. So an entry at its address is of an earlier one whose end went unseen,
 * and must not be given this one's. */
static __always_inline void drop_earlier_bio(__u64 address)
{
    if (bpf_map_lookup_elem(&disk_in_flight, &address) && bpf_map_delete_elem(&disk_in_flight, &address) == 0)
        count_as_unmeasured(EVENT_DISK, LOST_SKIPPED, 1);
}

static __always_inline struct amount measure_bio(const struct bio *bio)
{
    __u64 bytes = BPF_CORE_READ(bio, bi_iter.bi_size);
    enum disk_operation operation = classify_bio(bio, bytes);
    return (struct amount){
        .event = EVENT_DISK,
        .detail = (__u64)BPF_CORE_READ(bio, bi_bdev, bd_dev) << DISK_DEVICE_SHIFT | operation,
        .count = 1,
        .bytes = operation == DISK_READ || operation == DISK_WRITE ? bytes : 0,
    };
}

SEC("raw_tp/block_bio_queue")
int on_bio_queue(__u64 *ctx)
{
    const struct bio *bio = TRACEPOINT_ARGUMENT(const struct bio *, 0);
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 address = (__u64)bio;
    drop_earlier_bio(address);
    /* With a list, the task is inside a driver that is passing down an I/O already counted. */
    if (!counts(EVENT_DISK) || task->bio_list || !is_target(task))
        return 0;
    struct thread_state *thread = find_thread(task);
    if (thread && thread->remapped_bio == address) {
        thread->remapped_bio = 0;
        return 0;
    }
    struct amount amount = measure_bio(bio);
    __u64 weight = weigh_amount(task, BUDGET_DISK, amount);
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_amount(with_weight(amount, weight));
        return count_as_unmeasured(EVENT_DISK, LOST_NO_SCRATCH, weight == WEIGHT_PASSED_OVER);
    }
    take_early_stacks(HOOK(raw), scratch, weight);
    if (weight != WEIGHT_PASSED_OVER)
        add_amount(&scratch->tally, with_weight(amount, weight));
    set_amount(&scratch->tally, amount);
    scratch->tally.started_ns = bpf_ktime_get_ns();
    if (bpf_map_update_elem(&disk_in_flight, &address, &scratch->tally, BPF_ANY))
        count_as_unmeasured(EVENT_DISK, LOST_NO_ROOM, 1);
    scratch_release(scratch);
    return 0;
}

__noinline int complete_bio(__u64 address)
{
    const struct tally *submitted = bpf_map_lookup_elem(&disk_in_flight, &address);
    if (!submitted)
        return 0;
    struct tally tally = *submitted;
    if (bpf_map_delete_elem(&disk_in_flight, &address))
        return 0;
    tally.value.time_ns = bpf_ktime_get_ns() - tally.started_ns;
    tally.value.count = tally.value.bytes = 0;
    return add_late(&tally, BUDGET_DISK, tally.key.detail);
}

struct request_cursor {
    const struct bio *bio;
    __u64 bytes_left;
};

static long complete_next_bio(__u64 index, void *context)
{
    struct request_cursor *cursor = context;
    const struct bio *bio = cursor->bio;
    __u64 bytes = BPF_CORE_READ(bio, bi_iter.bi_size);
    if (!bio || bytes > cursor->bytes_left)
        return 1;
    complete_bio((__u64)bio);
    cursor->bytes_left -= bytes;
    cursor->bio = BPF_CORE_READ(bio, bi_next);
    return 0;
}

/* A request holds all the I/Os that were merged into it. */
SEC("tp_btf/block_rq_complete")
int on_request_complete(__u64 *ctx)
{
    const struct request *request = TRACEPOINT_ARGUMENT(const struct request *, 0);
    struct request_cursor cursor = {BPF_CORE_READ(request, bio), (__u32)ctx[2]};
    bpf_loop(MAX_BIOS_IN_REQUEST, complete_next_bio, &cursor, 0);
    return 0;
}

/* For devices that have no requests, such as LVM's. */
SEC("tp_btf/block_bio_complete")
int on_bio_complete(__u64 *ctx)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &ctx[1]);
    complete_bio(address);
    return 0;
}

/* The kernel takes off a bio's size what has been done of it. */
static long drop_if_done(void *map, const __u64 *address, const struct tally *submitted, void *context)
{
    const struct bio *bio = (const void *)*address;
    if (submitted->value.bytes && !BPF_CORE_READ(bio, bi_iter.bi_size))
        drop_earlier_bio(*address);
    return 0;
}

/* Before the I/Os under way are given their time so far, drops those whose end went unseen. A task iterator,
 * as the loader runs those, which has work only at its end. */
SEC("iter/task")
int drop_done_bios(struct bpf_iter__task *ctx)
{
    if (!ctx->task)
        bpf_for_each_map_elem(&disk_in_flight, drop_if_done, NULL, 0);
    return 0;
}
