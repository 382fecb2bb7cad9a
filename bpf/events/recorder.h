/* The stack recorder that every event source calls: it names the current thread, walks its stacks, and gives
 * each an ID. */
#pragma once

#include "bpf/events/cgroups.h"
#include "bpf/events/counts.h"
#include "bpf/events/go_windows.h"
#include "bpf/events/registers.h"
#include "bpf/events/target.h"
#include "bpf/events/thread_names.h"
#include "bpf/unwind/in_kernel.h"
#include "bpf/unwind/walk.h"

/* Programs interrupt and preempt one another, so each CPU has several. */
#define SCRATCH_SLOTS 6
/* How often a CPU may copy all of a large stack: on average, and at once. */
#define MIDDLE_INTERVAL_NS 500000ULL
#define MIDDLE_BURST 8
/* A thread asks for the place of its name once in 2^28 ns, a quarter of a second. */
#define NAME_REQUEST_SHIFT 28

struct scratch {
    __u64 busy;
    struct tally tally;
    __u64 stack_limit;     /* the main thread's stack ends here */
    __u64 middles_paid_ns; /* by then the copies of large stacks will have been within their rate */
    struct go_windows go_windows;
    struct walk walk;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_SLOTS);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* Apart from the other ring, so that a burst of raw stacks cannot crowd out the small records. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* set by the loader */
} raw_stacks SEC(".maps");

struct raw_record {
    struct record_header header;
    struct raw_stack stack;
};

__noinline __u32 claim_scratch_slot(void)
{
    for (__u32 slot = 0; slot < SCRATCH_SLOTS; slot++) {
        __u32 key = slot;
        struct scratch *scratch = bpf_map_lookup_elem(&scratches, &key);
        if (scratch && !__sync_lock_test_and_set(&scratch->busy, 1))
            return slot;
    }
    return SCRATCH_SLOTS;
}

/* Its tally names the task and the present moment, and no stacks yet. NULL when all are in use. */
static __always_inline struct scratch *scratch_acquire(struct task_struct *task)
{
    __u32 slot = claim_scratch_slot();
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (!scratch)
        return NULL;
    identify_thread(&scratch->tally.key.thread, task);
    _Static_assert(sizeof(struct cgroup_paths) <= sizeof(scratch->walk.words), "they are written there");
    if (settings.names_cgroups)
        scratch->tally.key.thread.cgroups =
            name_cgroups((struct cgroup_paths *)scratch->walk.words, (__u64)BPF_CORE_READ(task, cgroups));
    scratch->tally.key.user_stack = STACK_NONE;
    scratch->tally.key.kernel_stack = STACK_NONE;
    scratch->tally.value.first_ns = bpf_ktime_get_ns();
    return scratch;
}

static __always_inline void scratch_release(struct scratch *scratch)
{
    barrier();
    scratch->busy = 0;
}

static __always_inline void fill_header(struct record_header *header, const struct tally *tally,
                                        enum record_kind kind, __u64 hash)
{
    header->id = id_from_hash(hash_word(hash, kind));
    header->time_ns = tally->value.first_ns;
    header->process = tally->key.thread.process;
    header->pid = tally->key.thread.pid;
    header->tid = tally->key.thread.tid;
    header->kind = kind;
}

/* Sends the walk's first `depth` words as a record, and returns its ID. */
__noinline __u64 send_words(struct scratch *scratch, __u32 kind, __u64 hash, __u64 depth)
{
    if (!scratch || depth > STACK_MAX_WORDS)
        return STACK_LOST_WALK_FAILED;
    struct record_header *header = &scratch->walk.header;
    fill_header(header, &scratch->tally, kind, hash);
    return send_once(header, sizeof(*header) + depth * 8) ? header->id : STACK_LOST_RING_FULL;
}

__noinline __u64 hash_short_record(struct scratch *scratch, __u64 depth)
{
    if (!scratch)
        return 0;
    __u64 hash = 0;
    for (__u64 i = 0; i < KERNEL_STACK_MAX_WORDS && i < depth; i++)
        hash = hash_word(hash, scratch->walk.words[i]);
    return hash;
}

/* The same for words that have no hash yet. */
static __always_inline __u64 send_short_record(struct scratch *scratch, __u32 kind, __u64 depth)
{
    return send_words(scratch, kind, hash_short_record(scratch, depth), depth);
}

/* An enum stack_thread_name or an ID. */
__noinline __u64 take_thread_name(struct scratch *scratch)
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

/* The outermost byte that can belong to the stack: glibc keeps a thread's own data just above it. */
__noinline __u64 find_stack_top(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 sp = scratch->walk.registers.general[REGISTER_SP];
    __u64 thread_pointer = scratch->walk.registers.thread_pointer;
    __u64 top = find_mapping_end(&scratch->walk, sp);
    if (thread_pointer > sp && thread_pointer < top)
        top = thread_pointer;
    if (scratch->stack_limit >= sp && scratch->stack_limit < top)
        top = scratch->stack_limit + 8;
    return top;
}

/* A page that fails to be read is left as zeroes: the pages beyond it may well be there. */
static __always_inline void copy_raw_chunks(struct bpf_dynptr *record, __u64 start, __u64 middle_bytes)
{
    for (__u32 offset = 0; offset < RAW_STACK_MAX_BYTES; offset += RAW_STACK_CHUNK_BYTES) {
        void *chunk = bpf_dynptr_data(record, sizeof(struct raw_record) + offset, RAW_STACK_CHUNK_BYTES);
        if (!chunk)
            break;
        if (offset == RAW_STACK_INNER_BYTES)
            start += middle_bytes;
        bpf_probe_read_user(chunk, RAW_STACK_CHUNK_BYTES, (const void *)(start + offset));
    }
}

static __always_inline void copy_raw_middle(struct bpf_dynptr *record, __u64 start)
{
    for (__u32 offset = 0; offset < RAW_STACK_MAX_MIDDLE_BYTES; offset += RAW_STACK_MIDDLE_CHUNK_BYTES) {
        void *chunk = bpf_dynptr_data(record, sizeof(struct raw_record) + RAW_STACK_MAX_BYTES + offset,
                                      RAW_STACK_MIDDLE_CHUNK_BYTES);
        if (!chunk)
            break;
        bpf_probe_read_user(chunk, RAW_STACK_MIDDLE_CHUNK_BYTES,
                            (const void *)(start + RAW_STACK_INNER_BYTES + offset));
    }
}

/* The room to give a large stack's middle, or 0. Half of the ring stays for ordinary stacks, and a storm of
 * events is not slowed by a large copy for each. */
__noinline __u64 afford_middle(struct scratch *scratch, __u64 bytes)
{
    __u64 ring_bytes = bpf_ringbuf_query(&raw_stacks, BPF_RB_RING_SIZE);
    if (!scratch || !bytes || bytes > RAW_STACK_MAX_MIDDLE_BYTES ||
        bpf_ringbuf_query(&raw_stacks, BPF_RB_AVAIL_DATA) + bytes > ring_bytes / 2)
        return 0;
    __u64 now_ns = scratch->tally.value.first_ns, paid_ns = scratch->middles_paid_ns;
    if (paid_ns > now_ns + MIDDLE_BURST * MIDDLE_INTERVAL_NS)
        return 0;
    scratch->middles_paid_ns = (paid_ns > now_ns ? paid_ns : now_ns) + MIDDLE_INTERVAL_NS;
    return (bytes + RAW_STACK_MIDDLE_CHUNK_BYTES - 1) & ~(RAW_STACK_MIDDLE_CHUNK_BYTES - 1);
}

/* Hands the stack to user space to walk, under an ID of its own; 0 if the ring has no room. */
__noinline __u64 send_raw_stack(struct scratch *scratch, __u64 missing_address, bool missing_file)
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
    /* Only the first of a burst wakes the reader. */
    __u64 wake = bpf_ringbuf_query(&raw_stacks, BPF_RB_AVAIL_DATA) ? 0 : BPF_RB_FORCE_WAKEUP;
    struct bpf_dynptr reserved;
    bpf_ringbuf_reserve_dynptr(
        &raw_stacks, sizeof(struct raw_record) + size + far_window_count * sizeof(struct far_window), 0,
        &reserved);
    struct raw_record *record = bpf_dynptr_data(&reserved, 0, sizeof(*record));
    if (!record) {
        bpf_ringbuf_discard_dynptr(&reserved, BPF_RB_NO_WAKEUP);
        return 0;
    }
    fill_header(&record->header, &scratch->tally, RECORD_RAW_STACK,
                hash_word(scratch->tally.value.first_ns,
                          (__u64)bpf_get_prandom_u32() << 32 | bpf_get_smp_processor_id()));
    bpf_probe_read_kernel(&record->stack.registers, sizeof(record->stack.registers),
                          &scratch->walk.registers);
    record->header.thread_name = scratch->walk.header.thread_name;
    record->stack.start = start;
    record->stack.middle_bytes = middle_bytes;
    record->stack.far_window_count = far_window_count;
    record->stack.missing_address = missing_address;
    record->stack.missing = scratch->walk.missing;
    if (!missing_file)
        record->stack.missing.kind = MISSING_LAYOUT;
    __u64 id = record->header.id;
    copy_raw_chunks(&reserved, start, middle_bytes);
    copy_raw_middle(&reserved, start);
    copy_go_windows(&reserved, sizeof(struct raw_record) + size, &scratch->go_windows);
    bpf_ringbuf_submit_dynptr(&reserved, wake);
    return id;
}

static long walk_one_frame(__u64 index, void *context)
{
    /* The verifier must see that a callback returns 0 or 1, and knows nothing of a global function's result.
     * The compiler does, and would drop the comparison. */
    long ended = walk_step(*(struct walk **)context);
    OPAQUE(ended);
    return ended != 0;
}

/* False for a task with no user stack: a kernel thread, one that has given up its memory on the way out, and
 * one between the two programs of an exec. */
static __always_inline bool prepare_walk(struct scratch *scratch, struct task_struct *task)
{
    const struct mm_struct *mm = BPF_CORE_READ(task, mm);
    if (!mm || task->flags & (PF_KTHREAD | PF_IO_WORKER) || !BPF_CORE_READ(mm, start_code))
        return false;
    scratch->walk.mm = (__u64)mm;
    scratch->walk.pid = scratch->tally.key.thread.pid;
    scratch->stack_limit = BPF_CORE_READ(mm, start_stack);
    copy_registers(&scratch->walk.registers, task);
    return scratch->walk.registers.pc != 0;
}

/* The ID of the current thread's user stack. */
__noinline __u64 take_user_stack(struct scratch *scratch)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!scratch || !prepare_walk(scratch, task))
        return STACK_NONE;
    struct walk *walk = &scratch->walk;
    walk_begin(walk, scratch->tally.key.thread.process);
    /* As part of the stack, it stays with a wait or an I/O that is counted later. */
    walk->header.thread_name = take_thread_name(scratch);
    if (is_64_bit(task_registers(task))) {
        struct walk *context = walk;
        bpf_loop(WALK_MAX_STEPS, walk_one_frame, &context, 0);
    }
    /* User space cannot look into a process that has no PID in its namespace. */
    if (walk->end == WALK_NEEDS_HELP && scratch->tally.key.thread.pid) {
        /* A signal frame on the way may have replaced the registers. */
        copy_registers(&walk->registers, task);
        __u64 id =
            send_raw_stack(scratch, walk->pc - !walk->interrupted, walk->region.kind == REGION_UNLOADED);
        if (id)
            return id;
    }
    walk->header.end = walk->end == WALK_WHOLE || walk->end == WALK_TRUNCATED ? walk->end : WALK_INCOMPLETE;
    __u64 hash = hash_word(walk->hash, walk->header.end + (walk->is_private ? walk->process : 0));
    return send_words(scratch, RECORD_USER_STACK, hash_word(hash, walk->header.thread_name), walk->depth);
}

/* `size` is what a helper returned that wrote a kernel stack to the walk's words. */
static __always_inline __u64 name_kernel_stack(struct scratch *scratch, long size)
{
    if (size <= 0)
        return size < 0 ? STACK_LOST_WALK_FAILED : STACK_NONE;
    return send_short_record(scratch, RECORD_KERNEL_STACK, (__u64)size / 8);
}

static __always_inline __u64 take_kernel_stack(void *ctx, struct scratch *scratch)
{
    return name_kernel_stack(scratch, bpf_get_stack(ctx, scratch->walk.words, KERNEL_STACK_MAX_WORDS * 8, 0));
}

/* Pass a NULL context to leave the kernel stack out. */
static __always_inline void take_stacks(void *ctx, struct scratch *scratch)
{
    if (ctx)
        scratch->tally.key.kernel_stack = take_kernel_stack(ctx, scratch);
    scratch->tally.key.user_stack = take_user_stack(scratch);
}

static __always_inline void lose_amount(struct amount amount)
{
    count_as_lost(amount.event, LOST_NO_SCRATCH, amount.count, amount.time_ns, amount.bytes);
}

/* Counts one occurrence under the current thread's stacks. */
static __always_inline void record_here(void *ctx, struct task_struct *task, struct amount amount)
{
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_amount(amount);
        return;
    }
    take_stacks(ctx, scratch);
    add_amount(&scratch->tally, amount);
    scratch_release(scratch);
}
