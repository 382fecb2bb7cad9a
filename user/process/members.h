/* The processes that belong to a target, found by looking at /proc from time to time. One that lives only
 * between two looks is not seen. hearth itself and kernel threads are never members. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"

struct members;

/* These processes, and the children that they start from now on. With `adopt`, hearth becomes the parent of
 * their orphans, which keeps a server that its start script leaves behind; the processes must be its own. */
struct members *members_of_processes(const pid_t *pids, size_t count, bool adopt);
/* A cgroup's directory, with those below it; or with NULL, the whole machine. */
struct members *members_of_cgroup(const char *path);
void members_destroy(struct members *members);
DEFINE_AUTO(members, members_destroy)

/* Looks again. The PIDs of those alive, in order; the array lasts until the next call. */
const GArray *members_list(struct members *members);
bool members_has(const struct members *members, pid_t pid);

/* False too for one that has exited and waits to be reaped. */
bool process_is_alive(pid_t pid);
