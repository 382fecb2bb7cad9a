/* Opens paths that another process controls. A path is resolved as if `root_fd` were "/", so neither ".." nor
 * a symbolic link leads outside, and no open has a side effect or waits, as it would on a device or a FIFO.
 * A negative `root_fd` is hearth's own root. These mirror open(2): failure is -1 with errno set, since for
 * most callers a missing file is no error. */
#pragma once

/* An O_PATH descriptor. `flags` may add O_DIRECTORY or O_NOFOLLOW. */
int rooted_open_path(int root_fd, const char *path, int flags);

/* A regular file, for reading. Anything else fails with EINVAL. `flags` may add O_NOFOLLOW. */
int rooted_open_file(int root_fd, const char *path, int flags);

/* The same for the file behind an O_PATH descriptor, which stays open. */
int rooted_reopen_file(int path_fd);
