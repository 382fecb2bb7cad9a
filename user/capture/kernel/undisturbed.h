/* While a thread is inside a system call on a BPF map, the kernel skips perf events' programs on that CPU,
 * and goes on skipping them for whatever preempts that thread. `UNDISTURBED;` lifts the thread to real-time
 * priority until the end of the block, so that no profiled thread can run there meanwhile. Where that is not
 * allowed, what is skipped is still counted as lost. */
#pragma once

#include <errno.h>
#include <sched.h>

/* The policy to return to, or -1. */
static inline int undisturbed_begin(void)
{
    int policy = sched_getscheduler(0);
    if (policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE)
        return -1;
    return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0 ? policy : -1;
}

static inline void undisturbed_end(const int *policy)
{
    int saved = errno;
    if (*policy >= 0)
        sched_setscheduler(0, *policy, &(struct sched_param){0});
    errno = saved;
}

#define UNDISTURBED                                                                                          \
    __attribute__((cleanup(undisturbed_end), unused)) const int undisturbed_policy = undisturbed_begin()
