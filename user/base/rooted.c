#include "base/rooted.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

/* The kernel asks for another try when a rename or a mount anywhere raced with a ".." in the path. */
#define RESOLVE_ATTEMPTS 16

int rooted_open_path(int root_fd, const char *path, int flags)
{
    if (root_fd < 0)
        return open(path, O_PATH | O_CLOEXEC | flags);

    struct open_how how = {
        .flags = (unsigned)(O_PATH | O_CLOEXEC | flags),
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int fd = -1;
    for (int attempt = 0; attempt < RESOLVE_ATTEMPTS; attempt++) {
        fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
        if (fd >= 0 || errno != EAGAIN)
            break;
    }
    return fd;
}

int rooted_reopen_file(int path_fd)
{
    struct stat status;
    if (fstat(path_fd, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    char link[sizeof("/proc/self/fd/-2147483648")];
    g_snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
    /* O_NONBLOCK keeps the holder of a lease from stalling the open. */
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int rooted_open_file(int root_fd, const char *path, int flags)
{
    AUTO_FD path_fd = rooted_open_path(root_fd, path, flags);
    return path_fd < 0 ? -1 : rooted_reopen_file(path_fd);
}
