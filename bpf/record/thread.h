/* What is remembered of each profiled thread, and the budgets that bound its cost. */
#pragma once

#include "bpf/record/sampler.h"
#include "bpf/record/target.h"

/* How the wait that a thread is in will be charged. */
enum wait_mode {
    WAIT_IGNORED,
    WAIT_HAS_STACK,
    WAIT_SAMPLED,  /* its stack is taken when it ends, if a sampler picks it */
    WAIT_DEFERRED, /* its stack is taken when it ends */
};

enum wait_phase {
    PHASE_RUNNING,
    PHASE_BLOCKED,
    PHASE_RUNNABLE,
};
#define PHASE_MASK 3ULL

struct wait {
    /* The time up to which the thread is charged, with its phase in the low bits. The scheduler's programs
     * and the sleeper scan may run at once; whichever swaps this value owns the time since. */
    __u64 mark;
    __u64 blocked_ns; /* over, but not yet charged */
    __u64 started_ns;
    __u64 woken_ns;
    __u64 ran_ns; /* the kernel's total of the thread's CPU time, as the wait began */
    __u64 user_stack;
    __u64 kernel_stack;
    __u64 waker;
    __u64 run_queue; /* the cfs_rq that it waits on, and that queue's throttled time at the start */
    __u64 throttled_ns;
    __u32 mode; /* enum wait_mode */
    __u32 weight;
    __u8 blocks;
    __u8 state;       /* enum wait_state */
    __u8 runq;        /* enum runq_detail */
    __u8 woken_early; /* before it had left the CPU */
};

struct fault {
    __u64 accounted; /* the kernel's total of the thread's faults, as far as it is explained */
    __u64 runs;      /* how often it had been given a CPU by then */
    __s64 pages;
    __u32 weight; /* 0 outside a fault that counts */
    __u32 chosen; /* the weight is that of the fault under way */
};

struct thread_state {
    struct wait wait;
    __u64 spent_until_ns[BUDGET_KINDS];
    struct sampler occurrences[EVENT_FIRST_TRACEPOINT];
    struct sampler blocked_time;
    struct sampler runq_time;
    struct fault fault;
    __u64 remapped_bio;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_state);
} threads SEC(".maps");

static __always_inline struct thread_state *find_thread(struct task_struct *task)
{
    return may_be_target(task) ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;
}

/* Never under the run queue's lock: before Linux 6.4 the allocation may wake kswapd, which takes that lock.
 * So a thread that the scheduler's programs may meet gets its state beforehand, in lifecycle.bpf.c. */
static __always_inline struct thread_state *get_thread(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* One more than the kernel's total, so that 0 can mean a thread not met before. */
static __always_inline __u64 faults_so_far(const struct task_struct *task)
{
    return 1 + task->min_flt + task->maj_flt;
}

/* Takes a stack's cost from the thread's budget, if that much is left. */
static __always_inline bool budget_allows(struct thread_state *thread, enum budget_kind kind, __u64 now_ns)
{
    __u64 spent_ns = thread->spent_until_ns[kind] > now_ns ? thread->spent_until_ns[kind] : now_ns;
    if (spent_ns - now_ns > controls.budgets[kind].burst_ns)
        return false;
    thread->spent_until_ns[kind] = spent_ns + controls.budgets[kind].cost_ns;
    return true;
}

/* How many occurrences this one stands for: 1 within the budget, and past it 0 or the budget's stride. */
static __always_inline __u64 budget_weight(struct thread_state *thread, enum budget_kind kind,
                                           enum event_code event)
{
    if (!thread || !controls.budgets[kind].cost_ns || budget_allows(thread, kind, bpf_ktime_get_ns()))
        return 1;
    return sampler_pass(&thread->occurrences[event], 1, controls.budgets[kind].stride);
}

static __always_inline __u64 task_weight(struct task_struct *task, enum budget_kind kind,
                                         enum event_code event)
{
    return controls.budgets[kind].cost_ns ? budget_weight(get_thread(task), kind, event) : 1;
}
