/* What the scheduler's programs and the sleeper scan both need to know about a wait. */
#pragma once

#include "bpf/kernel/task_state.h"
#include "bpf/record/accounts.h"
#include "bpf/record/thread.h"

static __always_inline __u64 elapsed_ns(__u64 from_ns, __u64 to_ns)
{
    return to_ns > from_ns ? to_ns - from_ns : 0;
}

static __always_inline bool slice_has_ended(void)
{
    return controls.waits_until_ns != (__u64)-1;
}

static __always_inline __u64 wait_clock_ns(void)
{
    __u64 now_ns = bpf_ktime_get_ns(), until_ns = controls.waits_until_ns;
    return (now_ns < until_ns ? now_ns : until_ns) & ~PHASE_MASK;
}

/* The kernel does not always run a tracepoint's program, and may not count what it skips. So a thread can be
 * found on a CPU with its last wait still open. Its CPU time tells when that ended. */
static __always_inline __u64 unseen_end_ns(const struct wait *wait, const struct task_struct *task,
                                           __u64 now_ns)
{
    __u64 open_ns = elapsed_ns(wait->mark & ~PHASE_MASK, now_ns);
    __u64 ran_ns = elapsed_ns(wait->ran_ns, TASK_READ(task, se.sum_exec_runtime));
    return now_ns - (ran_ns < open_ns ? ran_ns : open_ns);
}

static __always_inline bool follows_locks(void)
{
    return settings.events & EVENT_BIT(EVENT_LOCK);
}

static __always_inline bool awaits_lock(const struct wait *wait)
{
    return follows_locks() && wait->lock != AWAITS_NO_LOCK;
}

static __always_inline bool blocking_counts(const struct wait *wait, __u64 length_ns)
{
    bool is_wanted = (settings.events & WAIT_EVENTS) != EVENT_BIT(EVENT_LOCK) || awaits_lock(wait);
    return is_wanted && wait->blocks && settings.wait_states >> wait->state & 1 &&
           length_ns >= settings.min_wait_ns;
}

static __always_inline struct account *find_wait_account(struct task_struct *task, enum budget_kind kind,
                                                         enum account_role role, const struct wait *wait,
                                                         bool blocked, bool runnable)
{
    __u64 detail = (blocked ? WAIT_ACCOUNT_BLOCKED | wait->state : 0) | (runnable ? WAIT_ACCOUNT_RUNQ : 0);
    if (follows_locks() && blocked && wait->lock == AWAITS_LOCK)
        detail |= WAIT_ACCOUNT_LOCK;
    /* A busy process waits in a few system calls, and in each from much the same place. */
    bool is_grouped = kind == BUDGET_WAITS && blocked && !settings.accounts_by_thread;
    __u8 group = is_grouped ? (__u8)system_call_number(task_registers(task)) : 0;
    return find_account(task, (struct account_name){kind, role, EVENT_OFFCPU, detail, group});
}

static __always_inline bool knows_throttling(void)
{
    return (settings.keeps_timeline || counts(EVENT_RUNQ)) &&
           bpf_core_field_exists(struct cfs_rq, throttle_count);
}

static __always_inline void note_run_queue(struct wait *wait, struct task_struct *task)
{
    if (!knows_throttling())
        return;
    const struct cfs_rq *queue = TASK_READ(task, se.cfs_rq);
    wait->run_queue = (__u64)queue;
    wait->throttled_ns = THROTTLED_NS(TASK_READ, queue);
    wait->runq = TASK_READ(queue, throttle_count) ? RUNQ_THROTTLED : 0;
}

/* The limit may also have been reached after the thread began to wait. */
static __always_inline __u32 runq_detail(const struct wait *wait)
{
    const struct cfs_rq *queue = (const void *)wait->run_queue;
    if (!knows_throttling() || !queue || wait->runq)
        return wait->runq;
    return BPF_CORE_READ(queue, throttle_count) || THROTTLED_NS(BPF_CORE_READ, queue) != wait->throttled_ns
               ? RUNQ_THROTTLED
               : 0;
}

/* Before Linux 6.16 the only hook in a thread that has just woken is the end of its system call. */
static __always_inline bool can_defer(struct task_struct *task)
{
    return settings.has_sched_exit || (!(TASK_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) &&
                                       system_call_number(task_registers(task)) >= 0);
}
