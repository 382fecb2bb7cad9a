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
    GHashTable *all;
    backing_file_test *is_backed_by;
    void *data;
};

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static guint hash_file(const void *key)
{
    const struct mapped_file *file = key;
    return (guint)(file->reference.inode * 31 + file->reference.device +
                   (file->is_namesake ? file->status.st_dev : 0));
}

static gboolean same_file(const void *first, const void *second)
{
    const struct mapped_file *a = first, *b = second;
    return a->reference.device == b->reference.device && a->reference.inode == b->reference.inode &&
           strcmp(a->reference.path, b->reference.path) == 0 && a->is_namesake == b->is_namesake &&
           (!a->is_namesake || is_same_inode(&a->status, &b->status));
}

struct mapped_files *mapped_files_create(backing_file_test *is_backed_by, void *data)
{
    struct mapped_files *files = g_new(struct mapped_files, 1);
    *files = (struct mapped_files){g_hash_table_new(hash_file, same_file), is_backed_by, data};
    return files;
}

void mapped_files_destroy(struct mapped_files *files)
{
    if (!files)
        return;
    g_hash_table_unref(files->all);
    g_free(files);
}

static int64_t unix_ns_of(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

static bool was_changed(const struct mapped_file *file)
{
    struct stat now;
    return file->fd >= 0 && fstat(file->fd, &now) == 0 &&
           (now.st_size != file->status.st_size ||
            unix_ns_of(now.st_mtim) != unix_ns_of(file->status.st_mtim) ||
            unix_ns_of(now.st_ctim) != unix_ns_of(file->status.st_ctim));
}

static struct mapped_file *create(struct mapped_files *files, const struct file_reference *reference)
{
    struct mapped_file *file = g_new(struct mapped_file, 1);
    *file = (struct mapped_file){.reference = *reference, .fd = -1, .users = 1, .owner = files};
    file->reference.path = g_strdup(reference->path);
    return file;
}

static struct mapped_file *acquire(struct mapped_files *files, const struct mapped_file *wanted)
{
    struct mapped_file *earlier = g_hash_table_lookup(files->all, wanted);
    if (earlier && !was_changed(earlier))
        return mapped_file_share(earlier);
    struct mapped_file *file = create(files, &wanted->reference);
    file->is_namesake = wanted->is_namesake;
    file->status = wanted->status;
    /* The change may have been its deletion, after which there is no other way to it. */
    file->fd = earlier ? rooted_reopen_file(earlier->fd) : -1;
    if (file->fd >= 0 && fstat(file->fd, &file->status) != 0)
        fd_close(&file->fd);
    g_hash_table_add(files->all, file);
    return file;
}

struct mapped_file *mapped_files_acquire(struct mapped_files *files, const struct file_reference *reference)
{
    size_t length = strlen(reference->path);
    g_autofree char *path =
        g_strndup(reference->path,
                  length - (g_str_has_suffix(reference->path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0));
    return acquire(files, &(struct mapped_file){.reference = {reference->device, reference->inode, path}});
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
    if (g_hash_table_lookup(file->owner->all, file) == file)
        g_hash_table_remove(file->owner->all, file);
    fd_close(&file->fd);
    g_free((char *)file->reference.path);
    g_free(file);
}

static void exchange(struct mapped_file **file, struct mapped_file *other)
{
    mapped_file_release(*file);
    *file = other;
}

void mapped_file_disown(struct mapped_file **file)
{
    exchange(file, create((*file)->owner, &(*file)->reference));
    (*file)->error = ESTALE;
}

bool mapped_file_is_certain(const struct mapped_file *file)
{
    return file->fd >= 0 && file->status.st_dev == file->reference.device;
}

static bool is_on(int fd, unsigned long filesystem_type)
{
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 && (unsigned long)filesystem.f_type == filesystem_type;
}

bool mapped_file_may_be_newer(const struct mapped_file *file, int64_t started_unix_ns)
{
    return file->fd >= 0 && unix_ns_of(file->status.st_ctim) >= started_unix_ns &&
           is_on(file->fd, OVERLAYFS_SUPER_MAGIC);
}

/* When an overlay copies up a file with several links, stat gives the copy's number from then on. The
 * overlay's own inode, which newer kernels report for a mapping, keeps the old one. */
static uint64_t own_inode_number(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", fd), *text = NULL;
    const char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, "\nino:") : NULL;
    return line ? g_ascii_strtoull(line + strlen("\nino:"), NULL, 10) : 0;
}

/* On these two file systems, stat gives another device than the mapping does. An overlay may also put its
 * layer's number in the inode's upper bits, and keeps the lower inode's number for a file that was copied up.
 */
static bool is_referenced_file(const struct mapped_file *file, int fd, const struct stat *status)
{
    const struct file_reference *reference = &file->reference;
    if (status->st_dev == reference->device && status->st_ino == reference->inode)
        return true;
    if ((uint32_t)status->st_ino == (uint32_t)reference->inode &&
        (is_on(fd, OVERLAYFS_SUPER_MAGIC) || is_on(fd, BTRFS_SUPER_MAGIC)))
        return true;
    if (is_on(fd, OVERLAYFS_SUPER_MAGIC) && (uint32_t)own_inode_number(fd) == (uint32_t)reference->inode)
        return true;
    return file->owner->is_backed_by && file->owner->is_backed_by(fd, reference, file->owner->data);
}

/* A file that is copied up after it was mapped may have no number left that the mapping knows it by. */
static bool is_overlays_copy(const struct mapped_file *file, int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && g_str_has_suffix(path, file->reference.path) && is_on(fd, OVERLAYFS_SUPER_MAGIC);
}

/* A file that is deleted and made again often gets the same inode number. */
static bool was_written_since(const struct stat *status, int64_t time_ns)
{
    int64_t now_unix_ns = clock_unix_ns(), written_unix_ns = unix_ns_of(status->st_mtim);
    return time_ns && written_unix_ns <= now_unix_ns &&
           written_unix_ns > now_unix_ns - (clock_monotonic_ns() - time_ns);
}

static bool note_error(struct mapped_file *file, int error)
{
    file->error = error;
    return false;
}

/* `found` is an O_PATH descriptor, since the file may be a device; or -1 with errno set. */
static bool adopt(struct mapped_file **file, int found, bool is_the_mapping, int64_t mapped_ns)
{
    struct mapped_file wanted = {.reference = (*file)->reference, .is_namesake = true};
    if (found < 0 || fstat(found, &wanted.status) != 0)
        return note_error(*file, errno);
    if ((*file)->fd >= 0 && is_same_inode(&(*file)->status, &wanted.status))
        return true;
    AUTO_FD fd = -1;
    if ((*file)->fd < 0 || !g_hash_table_contains((*file)->owner->all, &wanted)) {
        fd = rooted_reopen_file(found);
        if (fd < 0)
            return note_error(*file, errno);
        if (was_written_since(&wanted.status, mapped_ns) ||
            !(is_referenced_file(*file, fd, &wanted.status) ||
              (is_the_mapping && is_overlays_copy(*file, fd))))
            return note_error(*file, ESTALE);
    }
    if ((*file)->fd >= 0)
        exchange(file, acquire((*file)->owner, &wanted));
    if ((*file)->fd < 0) {
        (*file)->fd = fd_steal(&fd);
        (*file)->status = wanted.status;
    }
    return (*file)->fd >= 0;
}

bool mapped_file_open_path(struct mapped_file **file, pid_t pid, int64_t mapped_ns)
{
    AUTO_FD root = pid ? procfs_open_root(pid, NULL) : -1;
    if (pid && root < 0)
        return note_error(*file, errno == ENOENT ? ESRCH : errno);
    AUTO_FD found = rooted_open_path(root, (*file)->reference.path, 0);
    return adopt(file, found, false, mapped_ns);
}

bool mapped_file_open(struct mapped_file **file, pid_t pid, uint64_t start, uint64_t end, int64_t mapped_ns)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
    AUTO_FD found = open(link, O_PATH | O_CLOEXEC);
    return adopt(file, found, true, 0) || mapped_file_open_path(file, pid, mapped_ns);
}

struct mapped_file *mapped_files_acquire_program(struct mapped_files *files, pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *path = g_file_read_link(link, NULL);
    AUTO_FD found = open(link, O_PATH | O_CLOEXEC);
    struct stat status;
    if (!path || found < 0 || fstat(found, &status) != 0)
        return NULL;
    struct mapped_file *file =
        mapped_files_acquire(files, &(struct file_reference){status.st_dev, status.st_ino, path});
    if (!adopt(&file, found, true, 0))
        exchange(&file, NULL);
    return file;
}

const char *mapped_file_trouble(const struct mapped_file *file)
{
    if (file->fd >= 0)
        return "its file system does not let hearth map it";
    switch (file->error) {
    case ENOENT:
        return "it has been deleted";
    case ESRCH:
        return "its process had gone, and the file cannot be found without it";
    case ESTALE:
        return "it has been changed or replaced since it was mapped";
    case EINVAL:
        return "it is not a regular file";
    default:
        return g_strerror(file->error);
    }
}
