/* Keeps the set of target processes, and gives their threads a state. */
#include "bpf/events/scheduler/locks.h"
#include "bpf/events/scheduler/timeline.h"

/* By PID in hearth's namespace. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u32);
    __type(value, struct wanted_process);
} wanted SEC(".maps");

static __always_inline void note_exit_if_over(struct task_struct *task)
{
    struct target_process *process = task->signal->live.counter == 0 ? find_target_process(task) : NULL;
    if (process && !exchange_word(&process->exited, 1))
        add_atomically(&gauges.live_processes, -1);
}

/* False if it was not added. The iterator may meet a child just before its fork's program does. */
static __always_inline bool add_target(struct task_struct *leader, __u64 first_exec_id)
{
    const long already_there = -17; /* EEXIST */
    __u32 pid = leader->tgid;
    ever_targets[pid % PID_FILTER_SIZE] = true;
    struct target_process process = {.start_time = leader->start_time, .first_exec_id = first_exec_id};
    long failure = bpf_map_update_elem(&targets, &pid, &process, BPF_NOEXIST);
    if (failure == already_there && find_target_process(leader))
        return false;
    if (failure == already_there)
        failure = bpf_map_update_elem(&targets, &pid, &process, BPF_ANY);
    if (failure)
        add_atomically(&gauges.untracked_processes, 1);
    else
        add_atomically(&gauges.live_processes, 1);
    return !failure;
}

/* The iterator runs in hearth, which may be a child of its own target. */
static __always_inline bool is_wanted_child(struct task_struct *task)
{
    return settings.with_children && task->tgid != (int)(bpf_get_current_pid_tgid() >> 32) &&
           find_target_process(task->real_parent);
}

/* Writes the PID of each process that it adds. That cannot fail: it is read before half the buffer fills. */
SEC("iter/task")
int adopt_targets(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || task->pid != task->tgid || find_target_process(task))
        return 0;
    __u32 pid = visible_id(task);
    struct wanted_process *process = bpf_map_lookup_elem(&wanted, &pid);
    if (!process && !is_wanted_child(task))
        return 0;
    if (!add_target(task, process && process->after_exec ? task->self_exec_id + 1 : 0))
        return 0;
    note_exit_if_over(task);
    bpf_seq_write(ctx->meta->seq, &pid, sizeof(pid));
    return 0;
}

/* Any task may be moved into a cgroup, and a launched command becomes a target at its exec. */
static __always_inline bool needs_state(struct task_struct *task)
{
    if (!(settings.events & SCHEDULER_EVENTS))
        return counts(EVENT_FAULTS) && is_target(task);
    return may_be_target(task) && (settings.scope != SCOPE_PROCESSES || find_target_process(task));
}

/* For the threads that are older than on_new_task. One that gets none has its switches counted as lost. */
SEC("iter/task")
int make_thread_states(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (task && needs_state(task) && get_thread(task)) {
        make_lane(task);
        make_lock_state(task);
    }
    return 0;
}

SEC("tp_btf/task_newtask")
int on_new_task(__u64 *ctx)
{
    struct task_struct *child = TRACEPOINT_ARGUMENT(struct task_struct *, 0);
    forget_thread(child);
    forget_lane(child);
    forget_lock_state(child);
    if (settings.scope == SCOPE_PROCESSES && !(ctx[1] & CLONE_THREAD) && is_target(current_task()))
        add_target(child, 0);
    struct thread_state *thread = needs_state(child) ? get_thread(child) : NULL;
    if (thread) {
        make_lane(child);
        make_lock_state(child);
    }
    if (!thread || !is_target(child))
        return 0;
    thread->fault.accounted = faults_so_far(child);
    if (!counts_any(WAIT_EVENTS))
        return 0;
    __u64 now_ns = wait_clock_ns();
    thread->wait.mode = WAIT_HAS_STACK;
    thread->wait.weight = WEIGHT_SURE;
    const struct thread_state *parent = find_thread(current_task());
    thread->wait.is_past_budget = parent && parent->wait.is_past_budget;
    thread->wait.runq = RUNQ_NEW_THREAD;
    thread->wait.started_ns = thread->wait.woken_ns = now_ns;
    thread->wait.mark = now_ns | PHASE_RUNNABLE;
    return 0;
}

/* The process stays a target until it is freed, since tearing down its memory is its work too. */
SEC("tp_btf/sched_process_exit")
int on_task_exit(__u64 *ctx)
{
    note_exit_if_over(TRACEPOINT_ARGUMENT(struct task_struct *, 0));
    return 0;
}

SEC("tp_btf/sched_process_free")
int on_task_free(__u64 *ctx)
{
    struct task_struct *task = TRACEPOINT_ARGUMENT(struct task_struct *, 0);
    forget_thread(task);
    forget_lane(task);
    forget_lock_state(task);
    __u32 pid = task->pid;
    struct target_process *process = bpf_map_lookup_elem(&targets, &pid);
    if (process && process->exited && process->start_time == task->start_time)
        bpf_map_delete_elem(&targets, &pid);
    return 0;
}
