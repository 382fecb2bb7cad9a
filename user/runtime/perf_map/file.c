#include "runtime/perf_map/file.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/guarded_io.h"
#include "base/notice.h"
#include "process/procfs.h"

#define MAP_NAME "perf-%d.map"
/* File times come from a clock that lags by up to a timer tick. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

/* A process may change its root or its user after it was first seen. The directory is held rather than the
 * root, because a mount on /tmp is detached from the root when the container ends. */
static void follow_process(struct perf_map_file *file)
{
    struct procfs_status status;
    int64_t start_boot_ns = 0;
    AUTO_FD root_fd = procfs_open_root(file->pid, NULL);
    if (root_fd < 0 || !procfs_read_status(file->pid, &status, NULL) ||
        !procfs_read_start_time(file->pid, &start_boot_ns, NULL) || start_boot_ns != file->start_boot_ns)
        return;
    file->namespace_pid = status.namespace_pid;
    file->uid = status.uid;
    int directory_fd = guarded_open_path(root_fd, "/tmp", O_DIRECTORY);
    if (directory_fd >= 0) {
        fd_close(&file->directory_fd);
        file->directory_fd = directory_fd;
    }
}

void perf_map_file_init(struct perf_map_file *file, pid_t pid)
{
    *file = (struct perf_map_file){.pid = pid, .directory_fd = -1};
    if (!procfs_read_start_time(pid, &file->start_boot_ns, NULL))
        return;
    file->start_unix_ns = file->start_boot_ns + clock_unix_ns() - clock_read_ns(CLOCK_BOOTTIME);
    follow_process(file);
    file->first_uid = file->uid;
}

void perf_map_file_clear(struct perf_map_file *file)
{
    fd_close(&file->directory_fd);
    file->is_cleared = true;
}

void perf_map_file_refuse(struct perf_map_file *file, const char *reason)
{
    if (!file->has_had_notice)
        notice("/tmp/perf-%d.map of process %d is not read, because %s", file->namespace_pid, file->pid,
               reason);
    file->has_had_notice = true;
}

static const char *reason_to_refuse(const struct perf_map_file *file, const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return "it is a symbolic link";
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (status->st_uid == file->uid || status->st_uid == file->first_uid)
        return NULL;
    if (status->st_uid != 0)
        return "it belongs to another user";
    return status->st_nlink > 1 ? "it is a hard link to a file of root's" : NULL;
}

int perf_map_file_open(struct perf_map_file *file, struct stat *status)
{
    if (!file->is_cleared)
        follow_process(file);
    if (file->directory_fd < 0)
        return -1;
    g_autofree char *name = g_strdup_printf(MAP_NAME, file->namespace_pid);
    AUTO_FD path_fd = guarded_open_path(file->directory_fd, name, O_NOFOLLOW);
    /* Descriptors are given out in order, so one this high shows that they are running out. */
    if ((unsigned)file->directory_fd > descriptors_to_spare())
        fd_close(&file->directory_fd);
    if (path_fd < 0 || guarded_fstat(path_fd, status) != 0)
        return -1;
    const char *reason = reason_to_refuse(file, status);
    int fd = reason ? -1 : guarded_reopen_file(path_fd);
    if (fd < 0) {
        g_autofree char *failure = g_strdup_printf("it cannot be opened: %s", guarded_strerror(errno));
        perf_map_file_refuse(file, reason ? reason : failure);
    }
    return fd;
}

bool perf_map_file_glimpse(const struct perf_map_file *file, struct stat *status)
{
    g_autofree char *name = g_strdup_printf(MAP_NAME, file->namespace_pid);
    return file->directory_fd >= 0 && guarded_lstat_at(file->directory_fd, name, status) == 0;
}

bool perf_map_file_is_stale(const struct perf_map_file *file, const struct stat *status)
{
    int64_t limit_ns = file->start_unix_ns - FILE_TIME_LAG_NS;
    if (status->st_mtim.tv_sec != limit_ns / NS_PER_S)
        return status->st_mtim.tv_sec < limit_ns / NS_PER_S;
    return status->st_mtim.tv_nsec < limit_ns % NS_PER_S;
}
