/* Facts about a process from /proc, read with bounds. To open a path as the process sees it, give
 * procfs_open_root's descriptor to base/rooted.h. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/rooted.h"

/* Fails unless /proc is there and is that of hearth's PID namespace. In another's, a PID is another process.
 */
bool procfs_check_mounted(GError **error);

/* The inode number of hearth's PID namespace, or 0 if that is the machine's first or cannot be read. */
uint32_t procfs_own_pid_namespace(void);

/* An O_PATH descriptor of the process's root directory, or -1. */
int procfs_open_root(pid_t pid, GError **error);

/* The first `max_bytes` of /proc/PID/NAME, followed by a NUL. `size` may be NULL. */
char *procfs_read(pid_t pid, const char *name, size_t max_bytes, size_t *size, GError **error);

/* IDs are as hearth's own namespaces see them, `namespace_pid` aside. */
struct procfs_status {
    pid_t tgid;
    pid_t parent_pid;
    pid_t namespace_pid; /* what the process itself gets from getpid */
    uid_t real_uid;
    uid_t uid; /* effective */
    gid_t real_gid;
    gid_t gid;               /* effective */
    uint64_t caught_signals; /* bit N - 1 for signal N */
    uint64_t switches;       /* how often the thread has left a CPU */
    bool has_seccomp;
    char state; /* R, S, D, T, Z... */
};

bool procfs_read_status(pid_t pid, struct procfs_status *status, GError **error);

/* What a thread of the process gets from gettid. 0 if it has gone. */
pid_t procfs_namespace_tid(pid_t pid, pid_t tid);

/* The arguments, for g_strfreev; none for a kernel thread or a zombie. */
char **procfs_read_cmdline(pid_t pid, GError **error);

/* The first `max_bytes` of one variable's value in the environment that the program was started with, or
 * NULL. The others may be secrets: they are skipped, and wiped from the buffer that they pass through.
 * `has_environment` is false if it is empty, as it also is for a moment during an exec. */
char *procfs_read_variable(pid_t pid, const char *name, size_t max_bytes, bool *has_environment);

/* Whether its first thread's exit has begun, and the process is not over yet. Other threads may run on, and
 * the kernel takes seconds to free many gigabytes. */
bool procfs_is_exiting(pid_t pid);

/* When the process was forked, on CLOCK_BOOTTIME, rounded down to a clock tick. */
bool procfs_read_start_time(pid_t pid, int64_t *boot_ns, GError **error);

/* Where the kernel loaded the code of the process's program; both 0 if that cannot be read. */
void procfs_read_code_range(pid_t pid, uint64_t *start, uint64_t *end);

/* A number from /proc/self/fdinfo, such as "ino"; 0 if it is not there. */
uint64_t procfs_read_descriptor_field(int fd, const char *name);
