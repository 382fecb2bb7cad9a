/* What runtimes say of their own locks. */
#pragma once

#include "include/lock_sighting.h"
#include "runtime/runtimes.h"

/* As runtime_find_lock in BPF, for a thread that is asleep now. `tid` is in hearth's namespace. `owner_tid`
 * is in the process's own, and 0 if the lock does not say. */
bool runtimes_find_lock(struct runtimes *runtimes, struct process *process, pid_t tid,
                        const struct futex_wait *futex, struct lock_sighting *lock, pid_t *owner_tid);

/* The marker of a LOCK_OF_RUNTIME, such as "[monitor of Ledger]"; or NULL if it turns out to be no lock. */
char *runtimes_name_lock(struct runtimes *runtimes, struct process *process,
                         const struct lock_sighting *lock);

/* Whether a waiter's frames, outermost first, show that the lock is not the program's: it is one of a
 * runtime's own, or the runtime has built a condition from it. */
bool runtimes_deny_lock(const struct lock_sighting *lock, const struct profile *dictionary,
                        const frame_id *frames, size_t count);
