/* malloc and inuse, from probes on the allocator's functions.
 *
 * Those call one another, and the outermost call counts. A thread is known to be within one because its
 * return is awaited. That costs a second trap, which plain malloc is spared unless its block is to be
 * remembered. */
#include "bpf/kernel/task_storage.h"
#include "bpf/record/placed.h"
#include "bpf/unwind/walk.h"
#include "include/allocator.h"

/* A larger request fails, and would swamp all others. */
#define LARGEST_BLOCK_BYTES (1ULL << 40)
/* After so many, the awaited call is taken to have been left by a longjmp. */
#define MOST_NESTED_CALLS 16
/* How far below its entry an allocator may call mmap. */
#define ALLOCATOR_STACK_BYTES (64 << 10)
#define ALLOCATOR_FRAMES 32

#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MAP_NORESERVE 0x4000

struct allocating_thread {
    __u64 awaited_sp; /* at the entry of the call whose return is awaited, or 0 */
    __u64 nested_calls;
    __u64 result_at; /* where posix_memalign leaves it; else 0 */
    /* Of the latest malloc or new, whose return may have gone unseen. */
    __u64 latest_sp, latest_return_address;
    __u64 new_sp, new_bytes; /* of a new that has called none of the others so far */
    __u64 ran_ns;
    struct new_block block; /* of the awaited call, if its weight is not WEIGHT_PASSED_OVER */
};

TASK_MAP(allocating_threads, struct allocating_thread);

/* The sampled blocks that have not been freed, with the times of their tallies. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, struct block_key);
    __type(value, __u64);
} live_blocks SEC(".maps");

/* Whatever the agent switches off: a level needs every free. */
static __always_inline bool remembers_blocks(void)
{
    return settings.events & EVENT_BIT(EVENT_INUSE);
}

static __always_inline struct allocating_thread *get_allocating_thread(struct task_struct *task)
{
    struct allocating_thread *thread = task_map_get(&allocating_threads, task);
    if (!thread) {
        count_as_lost(remembers_blocks() ? EVENT_INUSE : EVENT_MALLOC, LOST_NO_ROOM, 1, 0, 0);
        return NULL;
    }
    __u64 ran_ns = TASK_READ(task, se.sum_exec_runtime);
    if (ran_ns != thread->ran_ns) {
        add_atomically(&gauges.probed_cpu_ns, thread->ran_ns ? ran_ns - thread->ran_ns : 0);
        thread->ran_ns = ran_ns;
    }
    return thread;
}

static __always_inline bool send_freed(__u64 process, __u64 address, __u64 unmapped_bytes)
{
    struct {
        struct record_header header;
        struct freed_memory freed;
    } *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
    if (!record)
        return false;
    record->header =
        (struct record_header){.time_ns = bpf_ktime_get_ns(), .process = process, .kind = RECORD_FREED};
    record->freed = (struct freed_memory){address, unmapped_bytes};
    bpf_ringbuf_submit(record, wake_policy());
    return true;
}

/* Before the allocator has it back, and can give it to another thread. */
__noinline int forget_block(__u64 address)
{
    if (!remembers_blocks() || !address)
        return 0;
    struct block_key key = {identify_process(current_task()), address};
    if (bpf_map_lookup_elem(&live_blocks, &key) && bpf_map_delete_elem(&live_blocks, &key) == 0 &&
        !send_freed(key.process, address, 0))
        add_atomically(&gauges.unsent_frees, 1);
    return 0;
}

__noinline int forget_mappings(__u64 address, __u64 bytes)
{
    if (remembers_blocks() && bytes && !send_freed(identify_process(current_task()), address, bytes))
        count_as_unmeasured(EVENT_INUSE, LOST_NO_ROOM, 1);
    return 0;
}

static __always_inline bool send_block(const struct new_block *block)
{
    struct {
        struct record_header header;
        struct new_block block;
    } *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
    if (!record)
        return false;
    record->header = (struct record_header){
        .time_ns = bpf_ktime_get_ns(), .process = block->tally.key.thread.process, .kind = RECORD_BLOCK};
    record->block = *block;
    bpf_ringbuf_submit(record, wake_policy());
    return true;
}

static __always_inline void remember_block(struct new_block *block, __u64 address)
{
    struct block_key key = {block->tally.key.thread.process, address};
    __u64 time_ns = block->tally.value.first_ns;
    block->address = address;
    if (!block->is_mapping && bpf_map_update_elem(&live_blocks, &key, &time_ns, BPF_ANY) != 0) {
        count_as_unmeasured(EVENT_INUSE, LOST_NO_ROOM, 1);
    } else if (!send_block(block)) {
        bpf_map_delete_elem(&live_blocks, &key);
        count_as_unmeasured(EVENT_INUSE, LOST_NO_ROOM, 1);
    }
}

/* Blocks of like size from one caller share an account, so a slow leak is not sampled as thinly as the churn
 * beside it. Returns a weight. */
__noinline __u64 weigh_block(__u64 bytes, __u64 caller)
{
    __u64 size_class = (bytes >= 64) + (bytes >= 512) + (bytes >= 4096) + (bytes >= 65536);
    __u8 group = (caller * 0x9e3779b97f4a7c15ULL >> 61) + 8 * size_class;
    struct account *account = find_account(
        current_task(), (struct account_name){BUDGET_MALLOC, ROLE_WHOLE, EVENT_MALLOC, .group = group});
    struct sizes sizes = {{[SIZE_COUNT] = 1, [SIZE_BYTES] = bytes}};
    __u64 weight = account_choose(account, BUDGET_MALLOC, sizes);
    if (!account || weight == WEIGHT_SURE || !counts(EVENT_MALLOC))
        return weight;
    if (settings.accounts_by_thread)
        account_add_alone(account, sizes);
    else
        account_add(account, sizes);
    return weight;
}

/* Counts it, and leaves it in the thread's `block`. True if that is to be remembered. */
static __always_inline bool count_block(struct hook hook, struct task_struct *task,
                                        struct allocating_thread *thread, __u64 bytes, __u64 caller)
{
    thread->block.tally.weight = WEIGHT_PASSED_OVER;
    __u64 weight = bytes < LARGEST_BLOCK_BYTES ? weigh_block(bytes, caller) : WEIGHT_PASSED_OVER;
    if (weight == WEIGHT_PASSED_OVER)
        return false;
    struct amount amount = {.count = 1, .bytes = bytes, .event = EVENT_MALLOC};
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_amount(with_weight(amount, weight));
        count_as_unmeasured(EVENT_INUSE, LOST_NO_SCRATCH, 1);
        return false;
    }
    take_user_stack(hook, scratch);
    if (counts(EVENT_MALLOC))
        add_amount(&scratch->tally, with_weight(amount, weight));
    if (remembers_blocks()) {
        amount.event = EVENT_INUSE;
        set_amount(&scratch->tally, amount);
        thread->block.tally = scratch->tally;
        thread->block.tally.weight = weight;
        thread->block.is_mapping = false;
    }
    add_atomically(&gauges.probed_stack_ns, bpf_ktime_get_ns() - scratch->tally.value.first_ns);
    scratch_release(scratch);
    return remembers_blocks();
}

/* A tail call has the stack pointer of the call that made it. */
static __always_inline bool is_nested(struct allocating_thread *thread, __u64 sp)
{
    if (thread->awaited_sp - sp < ALLOCATOR_STACK_BYTES && thread->nested_calls++ < MOST_NESTED_CALLS)
        return true;
    thread->awaited_sp = 0;
    thread->nested_calls = 0;
    return false;
}

/* Whether the walk has passed through that return address, or ended too soon to tell. */
SCRATCH_FUNCTION(scratch, int, walk_may_hold_return, struct scratch *scratch, __u64 address)
{
    if (!scratch)
        return true;
    struct walk *walk = &scratch->walk;
    __u64 in_file = walk_locate(walk, address - 1) ? word_in_region(walk, address - 1) : 0;
    for (__u32 i = 0; i < ALLOCATOR_FRAMES && i < walk->depth; i++) {
        if (walk->words[i] == in_file || walk->words[i] == word_make(WORD_ADDRESS, address - 1))
            return true;
    }
    return walk->end != WALK_WHOLE && walk->depth < ALLOCATOR_FRAMES / 2;
}

SCRATCH_FUNCTION(scratch, int, is_anonymous, struct scratch *scratch, __u64 address)
{
    const struct vm_area_struct *mapping = scratch ? mapping_at(&scratch->walk, address) : NULL;
    return mapping && !BPF_CORE_READ(mapping, vm_file);
}

/* What an allocator maps is counted as it is handed out. Only the stack tells whether the latest malloc is
 * still under way. `remapped` is the address that mremap was given, or 0. */
static __always_inline bool is_programs_mapping(struct hook hook, struct task_struct *task,
                                                const struct allocating_thread *thread, __u64 sp,
                                                __u64 remapped)
{
    bool may_be_within = thread->latest_sp - sp - 1 < ALLOCATOR_STACK_BYTES;
    struct scratch *scratch = may_be_within || remapped ? scratch_acquire_unlabelled(task) : NULL;
    if (!scratch)
        return !may_be_within && !remapped;
    take_user_stack(hook, scratch);
    bool is_own = !(may_be_within && walk_may_hold_return(scratch, thread->latest_return_address)) &&
                  (!remapped || is_anonymous(scratch, remapped));
    scratch_release(scratch);
    return is_own;
}

/* Both are read, since the verifier takes no choice of places in the context. */
static __always_inline __u64 argument(const struct pt_regs *ctx, __u32 value, int number)
{
    __u64 usual = call_argument(ctx, number), shifted = call_argument(ctx, number + 1);
    OPAQUE(usual);
    OPAQUE(shifted);
    return value & ARGUMENTS_SHIFTED ? shifted : usual;
}

/* One with no access or no swap behind it only reserves addresses. */
static __always_inline __u64 bytes_mapped(const struct pt_regs *ctx, __u32 value)
{
    __u32 protection = argument(ctx, value, 2), flags = argument(ctx, value, 3);
    return protection && (flags & (MAP_ANONYMOUS | MAP_NORESERVE)) == MAP_ANONYMOUS ? argument(ctx, value, 1)
                                                                                    : 0;
}

/* A product that overflows is refused by the allocator. */
static __always_inline __u64 product(__u64 a, __u64 b)
{
    return (a >> 32 && b >> 24) || (b >> 32 && a >> 24) || (a | b) >> 40 ? LARGEST_BLOCK_BYTES : a * b;
}

/* Forgets what the call gives back, and returns how much it asks for. */
static __always_inline __u64 read_request(const struct pt_regs *ctx, __u32 value)
{
    enum allocator_call call = value & ~ARGUMENTS_SHIFTED;
    __u64 first = argument(ctx, value, 0), second = argument(ctx, value, 1), third = argument(ctx, value, 2);
    if (call == LIKE_REALLOC || call == LIKE_REALLOCARRAY)
        forget_block(first);
    if (call == LIKE_MREMAP || (call == LIKE_MMAP && argument(ctx, value, 3) & MAP_FIXED))
        forget_mappings(first, second);
    switch (call) {
    case LIKE_CALLOC:
        return product(first, second);
    case LIKE_REALLOCARRAY:
        return product(second, third);
    case LIKE_REALLOC:
    case LIKE_MEMALIGN:
        return second;
    case LIKE_POSIX_MEMALIGN:
    case LIKE_MREMAP:
        return third;
    case LIKE_MMAP:
        return bytes_mapped(ctx, value);
    default:
        return first;
    }
}

static __always_inline void note_latest(struct allocating_thread *thread, const struct pt_regs *ctx)
{
    thread->latest_sp = ctx->sp;
    thread->latest_return_address = call_return_address(ctx);
}

static __always_inline bool enter_allocator(struct pt_regs *ctx, struct task_struct *task, __u32 value)
{
    enum allocator_call call = value & ~ARGUMENTS_SHIFTED;
    struct allocating_thread *thread = get_allocating_thread(task);
    __u64 sp = ctx->sp, first = argument(ctx, value, 0);
    if (!thread || is_nested(thread, sp))
        return false;
    __u64 bytes = read_request(ctx, value);
    bool is_mapping = call == LIKE_MMAP || call == LIKE_MREMAP;
    if (is_mapping &&
        (!bytes || !is_programs_mapping(HOOK(paired), task, thread, sp, call == LIKE_MREMAP ? first : 0)))
        return false;
    thread->new_sp = 0;
    note_latest(thread, ctx);
    /* With no size, realloc only frees. */
    if (!bytes && call == LIKE_REALLOC && first)
        bytes = LARGEST_BLOCK_BYTES;
    if (!count_block(HOOK(paired), task, thread, bytes, thread->latest_return_address) &&
        call == LIKE_PLAIN_MALLOC)
        return false;
    thread->block.is_mapping = is_mapping;
    thread->result_at = call == LIKE_POSIX_MEMALIGN ? first : 0;
    thread->awaited_sp = sp;
    thread->latest_sp = 0;
    return true;
}

static __always_inline void leave_allocator(struct pt_regs *ctx, struct task_struct *task)
{
    struct allocating_thread *thread = task_map_find(&allocating_threads, task);
    if (!thread)
        return;
    if (thread->latest_sp == call_entry_sp(ctx))
        thread->latest_sp = 0;
    if (thread->awaited_sp != call_entry_sp(ctx))
        return;
    thread->awaited_sp = 0;
    if (!remembers_blocks() || thread->block.tally.weight == WEIGHT_PASSED_OVER)
        return;
    __u64 address = call_result(ctx);
    if (thread->result_at &&
        ((__u32)address || bpf_probe_read_user(&address, sizeof(address), (const void *)thread->result_at)))
        return;
    /* Neither NULL nor MAP_FAILED. */
    if (address + 1 > 1)
        remember_block(&thread->block, address);
}

PAIRED_PROBE(on_allocator_call, enter_allocator, leave_allocator)

/* Most allocators' new is a second malloc, and some call the first. So it counts at its end, unless one of
 * the others has by then. */
PLACED_PROBE(on_allocator_point)
{
    enum allocator_call call = value & ~ARGUMENTS_SHIFTED;
    __u64 first = argument(ctx, value, 0), sp = ctx->sp;
    if (call == LIKE_FREE) {
        forget_block(first);
        return;
    }
    if (call == LIKE_MUNMAP) {
        forget_mappings(first, argument(ctx, value, 1));
        return;
    }
    struct allocating_thread *thread = get_allocating_thread(task);
    if (!thread || (call == END_OF_NEW ? thread->new_sp != sp : is_nested(thread, sp)))
        return;
    if (call != END_OF_NEW)
        note_latest(thread, ctx);
    thread->new_sp = call == LIKE_NEW ? sp : 0;
    if (call == LIKE_NEW) {
        thread->new_bytes = first;
        return;
    }
    __u64 address = call == END_OF_NEW ? call_result(ctx) : 0;
    if (call == END_OF_NEW && !address)
        return;
    __u64 bytes = address ? thread->new_bytes : first;
    if (count_block(HOOK(placed), task, thread, bytes, thread->latest_return_address) && address)
        remember_block(&thread->block, address);
}

SEC("tp_btf/sched_process_free")
int on_allocating_task_free(__u64 *ctx)
{
    task_map_forget(&allocating_threads, TRACEPOINT_ARGUMENT(struct task_struct *, 0));
    return 0;
}

/* For hearth's own code, to time a trap. */
SEC(PLACED_SECTION) int on_trial_point(void *ctx)
{
    return 0;
}

SEC(PAIRED_SECTION) int on_trial_call(void *ctx)
{
    return session_verdict(true);
}
