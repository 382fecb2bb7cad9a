/* The locks of runtimes, whose waiters each sleep on a futex of their own. */
#pragma once

#include "bpf/record/target.h"
#include "include/lock_sighting.h"

/* Whether the task's wait is for a lock of its runtime's. The task need not be the current one, but has the
 * same memory. It runs under the run queue's lock, for every sleep on a futex. */
static __always_inline bool runtime_find_lock(struct task_struct *task, const struct futex_wait *futex,
                                              struct lock_sighting *lock)
{
    return false;
}
