/* What is remembered of each profiled thread. */
#pragma once

#include "bpf/kernel/task_storage.h"
#include "bpf/record/target.h"

/* How the wait that a thread is in will be charged. */
enum wait_mode {
    WAIT_IGNORED, /* it is timed only if there is a timeline */
    WAIT_HAS_STACK,
    WAIT_SAMPLED,     /* its stack is taken when it ends, if a sampler picks it */
    WAIT_DEFERRED,    /* its stack is taken when it ends */
    WAIT_PASSED_OVER, /* it is only timed: its stack could not have been taken at its end */
};

enum wait_for_lock {
    AWAITS_NO_LOCK,
    AWAITS_LOCK,
    AWAITS_UNREAD_FUTEX, /* it began before recording, and user space will tell */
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
    __u64 weight;       /* as chosen when it began; WEIGHT_SURE if the choice is made at its end */
    __u64 waker_weight; /* as chosen when it was woken, or WEIGHT_UNCHOSEN */
    __u32 mode;         /* enum wait_mode */
    __u8 blocks;
    __u8 state;       /* enum wait_state */
    __u8 runq;        /* enum runq_detail */
    __u8 woken_early; /* before it had left the CPU */
    __u8 lock;        /* enum wait_for_lock */
    __u8 passed_over_by_scan;
    __u8 is_past_budget; /* as the last one ended */
};
#define WEIGHT_UNCHOSEN ((__u64)-1)

struct fault {
    __u64 accounted; /* the kernel's total of the thread's faults, as far as it is explained */
    __u64 runs;      /* how often it had been given a CPU by then */
    __s64 pages;
    __u64 is_under_way;
};

struct thread_state {
    struct wait wait;
    struct fault fault;
    __u64 remapped_bio;
};

TASK_MAP(threads, struct thread_state);

static __always_inline struct thread_state *find_thread(struct task_struct *task)
{
    return may_be_target(task) ? task_map_find(&threads, task) : NULL;
}

/* Never under the run queue's lock: before Linux 6.4 the allocation may wake kswapd, which takes that lock.
 * So a thread that the scheduler's programs may meet gets its state beforehand, in lifecycle.bpf.c. */
static __always_inline struct thread_state *get_thread(struct task_struct *task)
{
    return task_map_get(&threads, task);
}

static __always_inline void forget_thread(struct task_struct *task)
{
    task_map_forget(&threads, task);
}

/* One more than the kernel's total, so that 0 can mean a thread not met before. */
static __always_inline __u64 faults_so_far(const struct task_struct *task)
{
    return 1 + TASK_READ(task, min_flt) + TASK_READ(task, maj_flt);
}
