#include "base/private_directory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/cleanup.h"

static bool is_empty(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GDir) directory = g_dir_open(link, 0, NULL);
    return directory && !g_dir_read_name(directory);
}

int private_directory_make(int parent_fd, const char *name)
{
    if (mkdirat(parent_fd, name, 0700) != 0)
        return -1;
    AUTO_FD fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct statx info;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_UID | STATX_MODE, &info) != 0)
        return -1;
    /* The right owner and mode are not enough: whoever owns the parent can rename one of root's own
     * directories to this name, and whoever owns the mount namespace can mount one on it. */
    if (info.stx_uid == geteuid() && !(info.stx_mode & 0077) &&
        !(info.stx_attributes & STATX_ATTR_MOUNT_ROOT) && is_empty(fd))
        return fd_steal(&fd);
    errno = EPERM;
    return -1;
}
