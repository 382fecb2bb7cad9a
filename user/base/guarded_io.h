/* System calls on a target's files and memory, none of which waits for long: see base/guard.h. They mirror
 * their namesakes in libc and base/rooted.h, and fail with ETIME where the target does not answer.
 *
 * A file of a local disk needs no deputy, except to open it and to read what is not cached. Other files are
 * known by O_NONBLOCK on their descriptors. */
#pragma once

#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/guard.h"

int guarded_open_path(int root_fd, const char *path, int flags);
int guarded_open_file(int root_fd, const char *path, int flags);
int guarded_reopen_file(int fd);
int guarded_dup(int fd);
/* For guarded_list_folder. `path` is as for openat, and `flags` may add O_NOFOLLOW. */
int guarded_open_folder(int parent_fd, const char *path, int flags);
/* As getdents64. `size` is at most DEPUTY_BUFFER_BYTES. */
ssize_t guarded_list_folder(int fd, void *entries, size_t size);

/* Like fd_close. An O_PATH descriptor needs only that. */
void guarded_close(int *fd);
#define AUTO_GUARDED_FD __attribute__((cleanup(guarded_close))) int

int guarded_fstat(int fd, struct stat *status);
/* Of a name in that directory, and never through a symbolic link. */
int guarded_lstat_at(int directory_fd, const char *name, struct stat *status);
int guarded_statx(int fd, unsigned mask, struct statx *status);
/* As statfs's f_type, or 0. */
unsigned long guarded_filesystem_type(int fd);

/* Short only at the end of the file, or before a part that cannot be read. */
ssize_t guarded_pread(int fd, void *buffer, size_t size, uint64_t offset);

/* For what /proc gives only under one of the process's locks. `kind` is SUBJECT_PROCESS or SUBJECT_MEMORY. */
int guarded_open_in_proc(pid_t pid, const char *path, int flags);
ssize_t guarded_pread_in_proc(pid_t pid, enum subject_kind kind, int fd, void *buffer, size_t size,
                              uint64_t offset);

/* Like strerror, but true to what ETIME, EMFILE and ENOMEM mean here. */
const char *guarded_strerror(int error);
