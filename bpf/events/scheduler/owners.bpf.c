/* Finds the threads that locks name as their owners, for the holds whose ends have not been seen. */
#include "bpf/events/scheduler/locks.h"
#include "bpf/events/scheduler/outside_walk.h"

/* Only the worker reads the iterator. */
struct sleeper owner_asleep;

/* By owner_key. User space fills it before each run. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, __u8);
} wanted_owners SEC(".maps");

/* Of a thread that is off the CPU, user space walks the stack as it does a sleeper's. */
static __always_inline void ask_for_owners_walk(struct bpf_iter__task *ctx, struct scratch *scratch,
                                                struct task_struct *task)
{
    owner_asleep.tally = scratch->tally;
    ask_for_walk(&owner_asleep, scratch, task, scratch->tally.value.first_ns);
    scratch->tally.key.user_stack = owner_asleep.tally.key.user_stack;
    const struct thread_state *thread = find_thread(task);
    owner_asleep.blocked_ns = owner_asleep.whole_blocked_ns =
        thread ? elapsed_ns(thread->wait.started_ns, scratch->tally.value.first_ns) : 0;
    if (owner_asleep.needs_walk)
        bpf_seq_write(ctx->meta->seq, &owner_asleep, sizeof(owner_asleep));
}

SEC("iter/task")
int describe_owners(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || task_state(task) & TASK_DEAD)
        return 0;
    __u64 key = own_owner_key((__u64)BPF_CORE_READ(task, thread_pid));
    bool is_known_thread = true;
    if (!bpf_map_lookup_elem(&wanted_owners, &key)) {
        /* A file's lock names only a process. */
        key = owner_key(0, task->pid);
        is_known_thread = task->signal->live.counter == 1;
    }
    struct scratch *scratch =
        bpf_map_lookup_elem(&wanted_owners, &key) ? scratch_acquire_unlabelled(task) : NULL;
    if (!scratch)
        return 0;
    if (is_known_thread && !task->on_cpu && is_target(task))
        ask_for_owners_walk(ctx, scratch, task);
    struct hold_record *record = describe_holder(scratch, task);
    record->has_history &= is_known_thread;
    record->span = (struct hold_span){.key = key, .end_ns = scratch->tally.value.first_ns};
    send_holder(scratch, RECORD_OWNER);
    scratch_release(scratch);
    return 0;
}
