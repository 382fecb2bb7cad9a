#include "process/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "process/procfs.h"

struct mapped_files {
    GHashTable *by_reference;
};

static guint hash_reference(const void *key)
{
    const struct file_reference *reference = key;
    return (guint)(reference->inode * 31 + reference->device);
}

/* The path is compared too, since the subvolumes of a btrfs share a device and repeat inode numbers. */
static gboolean same_reference(const void *first, const void *second)
{
    const struct file_reference *a = first, *b = second;
    return a->device == b->device && a->inode == b->inode && strcmp(a->path, b->path) == 0;
}

struct mapped_files *mapped_files_create(void)
{
    struct mapped_files *files = g_new(struct mapped_files, 1);
    files->by_reference = g_hash_table_new(hash_reference, same_reference);
    return files;
}

void mapped_files_destroy(struct mapped_files *files)
{
    if (!files)
        return;
    g_hash_table_unref(files->by_reference);
    g_free(files);
}

static int64_t modified_unix_ns(const struct stat *status)
{
    return (int64_t)((uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec);
}

static bool was_rewritten(const struct mapped_file *file)
{
    struct stat now;
    return file->fd >= 0 && fstat(file->fd, &now) == 0 &&
           (now.st_size != file->status.st_size || modified_unix_ns(&now) != modified_unix_ns(&file->status));
}

struct mapped_file *mapped_files_acquire(struct mapped_files *files, const struct file_reference *reference)
{
    struct mapped_file *file = g_hash_table_lookup(files->by_reference, reference);
    if (file && !was_rewritten(file))
        return mapped_file_share(file);
    file = g_new(struct mapped_file, 1);
    *file = (struct mapped_file){.reference = *reference, .fd = -1, .users = 1, .owner = files};
    file->reference.path = g_strdup(reference->path);
    g_hash_table_replace(files->by_reference, &file->reference, file);
    return file;
}

struct mapped_file *mapped_file_share(struct mapped_file *file)
{
    if (file)
        file->users++;
    return file;
}

void mapped_file_release(struct mapped_file *file)
{
    if (!file || --file->users > 0)
        return;
    if (g_hash_table_lookup(file->owner->by_reference, &file->reference) == file)
        g_hash_table_remove(file->owner->by_reference, &file->reference);
    fd_close(&file->fd);
    g_free((char *)file->reference.path);
    g_free(file);
}

/* On these two file systems, stat gives another device than the mapping does; an overlay may also put its
 * layer's number in the inode's upper bits. */
static bool is_referenced_file(const struct file_reference *reference, int fd, const struct stat *status)
{
    struct statfs filesystem;
    if (status->st_dev == reference->device)
        return status->st_ino == reference->inode;
    return (uint32_t)status->st_ino == (uint32_t)reference->inode && fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == OVERLAYFS_SUPER_MAGIC || filesystem.f_type == BTRFS_SUPER_MAGIC);
}

bool mapped_file_open_mapping(struct mapped_file *file, pid_t pid, uint64_t start, uint64_t end)
{
    char path[96];
    snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
    AUTO_FD link = open(path, O_PATH | O_CLOEXEC);
    AUTO_FD fd = link < 0 ? -1 : rooted_reopen_file(link);
    if (fd < 0 || fstat(fd, &file->status) != 0 || !is_referenced_file(&file->reference, fd, &file->status))
        return false;
    file->fd = fd_steal(&fd);
    return true;
}

bool mapped_file_open_path(struct mapped_file *file, pid_t pid, int64_t mapped_ns)
{
    AUTO_FD root = pid ? procfs_open_root(pid, NULL) : -1;
    AUTO_FD fd = pid && root < 0 ? -1 : rooted_open_file(root, file->reference.path, 0);
    if (fd < 0 || fstat(fd, &file->status) != 0 || !is_referenced_file(&file->reference, fd, &file->status))
        return false;
    /* A file that is deleted and made again often gets the same inode number. */
    int64_t now_unix_ns = clock_unix_ns(), written_unix_ns = modified_unix_ns(&file->status);
    if (mapped_ns && written_unix_ns <= now_unix_ns &&
        written_unix_ns > now_unix_ns - (clock_monotonic_ns() - mapped_ns))
        return false;
    file->fd = fd_steal(&fd);
    return true;
}
