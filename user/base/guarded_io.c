#include "base/guarded_io.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

/* The kernel asks for another try when a rename or a mount anywhere raced with a ".." in the path. */
#define RESOLVE_ATTEMPTS 16

static struct call_memory text_in(int argument, const char *text)
{
    return (struct call_memory){argument, .input = text, .size = MIN(strlen(text), PATH_MAX) + 1};
}

static long call_on_file(int fd, struct guarded_call call)
{
    call.kind = SUBJECT_FILE;
    call.fd = fd;
    return guard_call(&call);
}

static bool needs_deputy(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && flags & (O_NONBLOCK | O_PATH);
}

int guarded_open_path(int root_fd, const char *path, int flags)
{
    int from = root_fd < 0 ? AT_FDCWD : root_fd;
    struct open_how how = {.flags = (unsigned)(O_PATH | O_CLOEXEC | flags),
                           .resolve = root_fd < 0 ? 0 : RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    struct guarded_call call = {{SYS_openat2, {from, [3] = sizeof(how)}},
                                {{2, .input = &how, .size = sizeof(how)}, text_in(1, path)},
                                .kind = SUBJECT_DIRECTORY,
                                .fd = root_fd,
                                .path = path};
    int fd = -1;
    for (int attempt = 0; attempt < RESOLVE_ATTEMPTS; attempt++) {
        fd = (int)guard_call(&call);
        if (fd >= 0 || errno != EAGAIN)
            break;
    }
    return fd;
}

static bool is_on_local_disk(int fd)
{
    static const unsigned long types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                          F2FS_SUPER_MAGIC, TMPFS_MAGIC};
    unsigned long type = guarded_filesystem_type(fd);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (types[i] == type)
            return true;
    }
    return false;
}

int guarded_reopen_file(int fd)
{
    struct stat status;
    if (guarded_fstat(fd, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    char link[sizeof("/proc/self/fd/-2147483648")];
    g_snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    /* O_NONBLOCK also keeps the holder of a lease from stalling the open. */
    int opened = (int)call_on_file(
        fd, (struct guarded_call){{SYS_openat, {AT_FDCWD, [2] = O_RDONLY | O_CLOEXEC | O_NONBLOCK}},
                                  .memory = {text_in(1, link)}});
    if (opened >= 0 && (!needs_deputy(fd) || is_on_local_disk(opened)))
        fcntl(opened, F_SETFL, 0);
    return opened;
}

int guarded_open_file(int root_fd, const char *path, int flags)
{
    AUTO_FD path_fd = guarded_open_path(root_fd, path, flags);
    return path_fd < 0 ? -1 : guarded_reopen_file(path_fd);
}

int guarded_dup(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        guard_note_failure();
    return copy;
}

int guarded_open_folder(int parent_fd, const char *path, int flags)
{
    /* If it stalls, the subject is the folder itself, so its neighbours are still tried. */
    g_autofree char *inside = g_strconcat(path, "/.", NULL);
    int fd = (int)guard_call(&(struct guarded_call){
        {SYS_openat, {parent_fd, [2] = O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NONBLOCK | flags}},
        {text_in(1, path)},
        SUBJECT_DIRECTORY,
        .fd = parent_fd,
        .path = inside});
    if (fd >= 0 && is_on_local_disk(fd))
        fcntl(fd, F_SETFL, 0);
    return fd;
}

ssize_t guarded_list_folder(int fd, void *entries, size_t size)
{
    if (!needs_deputy(fd))
        return getdents64(fd, entries, size);
    return call_on_file(fd, (struct guarded_call){{SYS_getdents64, {fd, [2] = (long)size}},
                                                  .memory = {{1, .output = entries, size}}});
}

void guarded_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0 && needs_deputy(*fd))
        guard_close(fd_steal(fd));
    fd_close(fd);
    errno = saved;
}

int guarded_fstat(int fd, struct stat *status)
{
    if (!needs_deputy(fd))
        return fstat(fd, status);
    return (int)call_on_file(
        fd, (struct guarded_call){{SYS_fstat, {fd}}, .memory = {{1, .output = status, sizeof(*status)}}});
}

int guarded_lstat_at(int directory_fd, const char *name, struct stat *status)
{
    return (int)call_on_file(
        directory_fd,
        (struct guarded_call){{SYS_newfstatat, {directory_fd, [3] = AT_SYMLINK_NOFOLLOW}},
                              .memory = {{2, .output = status, sizeof(*status)}, text_in(1, name)}});
}

int guarded_statx(int fd, unsigned mask, struct statx *status)
{
    return (int)call_on_file(
        fd, (struct guarded_call){{SYS_statx, {fd, [2] = AT_EMPTY_PATH | AT_STATX_DONT_SYNC, mask}},
                                  .memory = {{4, .output = status, sizeof(*status)}, text_in(1, "")}});
}

unsigned long guarded_filesystem_type(int fd)
{
    struct statfs filesystem;
    struct guarded_call call = {{SYS_fstatfs, {fd}},
                                .memory = {{1, .output = &filesystem, sizeof(filesystem)}}};
    long result = needs_deputy(fd) ? call_on_file(fd, call) : fstatfs(fd, &filesystem);
    return result == 0 ? (unsigned long)filesystem.f_type : 0;
}

static struct guarded_call pread_call(int fd, void *buffer, size_t size, uint64_t offset)
{
    size = MIN(size, DEPUTY_BUFFER_BYTES);
    return (struct guarded_call){{SYS_pread64, {fd, [2] = (long)size, (long)offset}},
                                 .memory = {{1, .output = buffer, size}}};
}

ssize_t guarded_pread(int fd, void *buffer, size_t size, uint64_t offset)
{
    bool tries_cache = guard_is_on() && !needs_deputy(fd);
    size_t done = 0;
    while (done < size) {
        struct iovec rest = {(char *)buffer + done, size - done};
        ssize_t count = tries_cache ? preadv2(fd, &rest, 1, (off_t)(offset + done), RWF_NOWAIT) : -1;
        if (count < 0)
            count = call_on_file(fd, pread_call(fd, rest.iov_base, rest.iov_len, offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return done ? (ssize_t)done : count;
    }
    return (ssize_t)done;
}

int guarded_open_in_proc(pid_t pid, const char *path, int flags)
{
    return (int)guard_call(&(struct guarded_call){
        {SYS_openat, {AT_FDCWD, [2] = flags | O_CLOEXEC}}, {text_in(1, path)}, SUBJECT_PROCESS, .pid = pid});
}

ssize_t guarded_pread_in_proc(pid_t pid, enum subject_kind kind, int fd, void *buffer, size_t size,
                              uint64_t offset)
{
    struct guarded_call call = pread_call(fd, buffer, size, offset);
    call.kind = kind;
    call.pid = pid;
    return guard_call(&call);
}

const char *guarded_strerror(int error)
{
    if (error == ETIME)
        return "its file system does not answer";
    if (error == ENOMEM)
        return "hearth has no memory left for it (see --max-memory)";
    return error == EMFILE ? "hearth has run out of descriptors (see ulimit -n)" : g_strerror(error);
}
