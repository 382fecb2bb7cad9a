/* disk: a block I/O is counted where it is submitted, and its time is added when it completes. */
#include "bpf/kernel/block.h"
#include "bpf/kernel/loops.h"
#include "bpf/record/accounts.h"
#include "bpf/record/thread.h"

#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1
#define REQ_OP_FLUSH 2
#define REQ_OP_DISCARD 3
#define MAX_BIOS_IN_REQUEST 4096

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
SEC("raw_tp/block_bio_remap")
int on_bio_remap(__u64 *ctx)
{
    const struct bio *bio = (const void *)bio_argument(ctx, 0);
    struct task_struct *task = current_task();
    bool within_device = bio_device((__u64)bio) == (__u32)bio_argument(ctx, 1);
    struct thread_state *thread =
        within_device || TASK_READ(task, bio_list) || !is_target(task) ? NULL : get_thread(task);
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
        .detail = (__u64)bio_device((__u64)bio) << DISK_DEVICE_SHIFT | operation,
        .count = 1,
        .bytes = operation == DISK_READ || operation == DISK_WRITE ? bytes : 0,
    };
}

SEC("raw_tp/block_bio_queue")
int on_bio_queue(__u64 *ctx)
{
    const struct bio *bio = (const void *)bio_argument(ctx, 0);
    struct task_struct *task = current_task();
    __u64 address = (__u64)bio;
    drop_earlier_bio(address);
    /* With a list, the task is inside a driver that is passing down an I/O already counted. */
    if (!counts(EVENT_DISK) || TASK_READ(task, bio_list) || !is_target(task))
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

static __always_inline bool complete_next_bio(struct request_cursor *cursor)
{
    const struct bio *bio = cursor->bio;
    __u64 bytes = BPF_CORE_READ(bio, bi_iter.bi_size);
    if (!bio || bytes > cursor->bytes_left)
        return true;
    complete_bio((__u64)bio);
    cursor->bytes_left -= bytes;
    cursor->bio = BPF_CORE_READ(bio, bi_next);
    return false;
}

DEFINE_LOOP(complete_bios, request_cursor, complete_next_bio, MAX_BIOS_IN_REQUEST)

/* A request holds all the I/Os that were merged into it. */
SEC("tp_btf/block_rq_complete")
int on_request_complete(__u64 *ctx)
{
    const struct request *request = TRACEPOINT_ARGUMENT(const struct request *, 0);
    struct request_cursor cursor = {BPF_CORE_READ(request, bio), (__u32)ctx[2]};
    complete_bios(&cursor);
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

/* The loader runs this for each I/O under way before it gives them their time so far, to drop those whose end
 * went unseen. The kernel takes off a bio's size what has been done of it. */
SEC("raw_tp")
int drop_bio_if_done(__u64 *ctx)
{
    __u64 address = ctx[0];
    const struct bio *bio = (const void *)address;
    const struct tally *submitted = bpf_map_lookup_elem(&disk_in_flight, &address);
    if (submitted && submitted->value.bytes && !BPF_CORE_READ(bio, bi_iter.bi_size))
        drop_earlier_bio(address);
    return 0;
}
