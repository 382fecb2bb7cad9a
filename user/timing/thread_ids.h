/* A JVM in a container knows its threads by the container's numbers. This learns hearth's numbers for them
 * while they live, so one that lives only between two looks is not known. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"

struct thread_ids;

struct thread_ids *thread_ids_create(void);
void thread_ids_destroy(struct thread_ids *ids);
DEFINE_AUTO(thread_ids, thread_ids_destroy)

/* Does nothing for a process in hearth's own PID namespace. */
void thread_ids_look(struct thread_ids *ids, pid_t pid);

/* The thread that had the number `own_tid` in the namespace with that inode, at that monotonic time; or 0. */
pid_t thread_ids_find(const struct thread_ids *ids, uint64_t namespace, uint64_t own_tid, int64_t time_ns);
