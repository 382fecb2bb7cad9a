/* The processes that belong to a target, found by looking at /proc from time to time. One that lives only
 * between two looks is not seen. hearth itself and kernel threads are never members. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"

struct members;

enum family {
    FAMILY_FROM_NOW, /* the children that they start from now on */
    FAMILY_WHOLE,    /* also the descendants that they have already */
    /* They are hearth's own. It becomes the parent of their orphans, which keeps a server that its start
     * script leaves behind. */
    FAMILY_LAUNCHED,
};

struct members *members_of_processes(const pid_t *pids, size_t count, enum family family);
/* A cgroup's directory, with those below it; or with NULL, the whole machine. */
struct members *members_of_cgroup(const char *path);
void members_destroy(struct members *members);
DEFINE_AUTO(members, members_destroy)

/* Looks again. The PIDs of those alive, in order; the array lasts until the next call. */
const GArray *members_list(struct members *members);
bool members_has(const struct members *members, pid_t pid);

/* Every PID of a cgroup and those below it, or with NULL of the machine: unsorted, and with none left out. */
GArray *members_list_all(const char *cgroup_path);

/* The PIDs of the living descendants of these processes, without themselves, in order. */
GArray *members_descendants(const pid_t *pids, size_t count);

/* False too for one that has exited and waits to be reaped. */
bool process_is_alive(pid_t pid);
