#include "runtime/locks.h"

bool runtimes_find_lock(struct runtimes *runtimes G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED,
                        pid_t tid G_GNUC_UNUSED, const struct futex_wait *futex G_GNUC_UNUSED,
                        struct lock_sighting *lock G_GNUC_UNUSED, pid_t *owner_tid G_GNUC_UNUSED)
{
    return false;
}

char *runtimes_name_lock(struct runtimes *runtimes G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED,
                         const struct lock_sighting *lock G_GNUC_UNUSED)
{
    return NULL;
}
