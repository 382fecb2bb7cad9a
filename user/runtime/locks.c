#include "runtime/locks.h"

#include "runtime/interpreters.h"

static bool ask_runtimes(struct runtimes *runtimes, struct process *process, struct lock_sleeper *sleeper)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        struct attachment *attachment = runtimes_attachment(runtimes, process, row);
        if (attachment && runtime_table[row]->find_lock && runtime_table[row]->find_lock(attachment, sleeper))
            return true;
    }
    return interpreters_find_lock(runtimes_host(runtimes), process, sleeper);
}

bool runtimes_find_lock(struct runtimes *runtimes, struct process *process, pid_t tid,
                        const struct futex_wait *futex, struct lock_sighting *lock, pid_t *owner_tid)
{
    struct lock_sleeper sleeper = {.pid = process->pid, .tid = tid, .query.futex = *futex};
    if (!ask_runtimes(runtimes, process, &sleeper))
        return false;
    *lock = sighting_of(&sleeper.query);
    *owner_tid = sleeper.owner_tid;
    return true;
}

char *runtimes_name_lock(struct runtimes *runtimes, struct process *process, const struct lock_sighting *lock)
{
    char *marker = NULL;
    for (enum runtime_row row = 0; !marker && row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->name_lock)
            marker = runtime_table[row]->name_lock(runtimes_attachment(runtimes, process, row), lock);
    }
    return marker;
}

bool runtimes_deny_lock(const struct lock_sighting *lock, const struct profile *dictionary,
                        const frame_id *frames, size_t count)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->denies_lock &&
            runtime_table[row]->denies_lock(lock, dictionary, frames, count))
            return true;
    }
    return false;
}
