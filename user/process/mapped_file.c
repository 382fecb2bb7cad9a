#include "process/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/guarded_io.h"
#include "process/procfs.h"

struct mapped_files {
    GHashTable *all;   /* that new mappings may share */
    GHashTable *found; /* also those that they may not */
    GQueue open;       /* the most recently used first */
    unsigned most_open;
    backing_file_test *is_backed_by;
    void *data;
    struct memory_pool *pool;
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

struct mapped_files *mapped_files_create(backing_file_test *is_backed_by, void *data,
                                         struct memory_pool *pool)
{
    struct mapped_files *files = g_new(struct mapped_files, 1);
    *files = (struct mapped_files){.all = g_hash_table_new(hash_file, same_file),
                                   .found = g_hash_table_new(NULL, NULL),
                                   .most_open = descriptors_to_spare() / 2,
                                   .is_backed_by = is_backed_by,
                                   .data = data,
                                   .pool = pool};
    return files;
}

void mapped_files_destroy(struct mapped_files *files)
{
    if (!files)
        return;
    g_hash_table_unref(files->all);
    g_hash_table_unref(files->found);
    g_free(files);
}

struct memory_pool *mapped_files_pool(const struct mapped_files *files)
{
    return files->pool;
}

/* With its places in the two tables, and malloc's own. */
static size_t memory_bytes_of(const struct mapped_file *file)
{
    return sizeof(*file) + strlen(file->reference.path) + 96;
}

static int64_t unix_ns_of(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

static bool is_unwritten(const struct stat *before, const struct stat *now)
{
    return now->st_size == before->st_size && unix_ns_of(now->st_mtim) == unix_ns_of(before->st_mtim);
}

static void close_descriptor(struct mapped_file *file)
{
    if (file->fd >= 0)
        g_queue_unlink(&file->owner->open, &file->place);
    guarded_close(&file->fd);
}

/* Takes over `fd`. */
static void hold(struct mapped_file *file, int fd, const struct file_user *user)
{
    struct mapped_files *files = file->owner;
    close_descriptor(file);
    file->fd = fd;
    file->error = 0;
    file->user = *user;
    file->is_found = true;
    g_hash_table_add(files->found, file);
    g_queue_push_head_link(&files->open, &file->place);
    if (files->open.length > files->most_open)
        close_descriptor(g_queue_peek_tail(&files->open));
}

void mapped_file_let_go(struct mapped_file *file)
{
    if (g_hash_table_lookup(file->owner->all, file) == file)
        g_hash_table_remove(file->owner->all, file);
    g_hash_table_remove(file->owner->found, file);
    close_descriptor(file);
    file->is_found = false;
    file->error = file->error ? file->error : ESRCH;
}

GPtrArray *mapped_files_list_found(const struct mapped_files *files)
{
    GPtrArray *list = g_ptr_array_sized_new(g_hash_table_size(files->found));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->found);
    for (void *file; g_hash_table_iter_next(&iterator, &file, NULL);)
        g_ptr_array_add(list, file);
    return list;
}

/* These two give an O_PATH descriptor, since the file may be a device; or -1 with errno set. */
static int find_through_mapping(const struct file_user *user)
{
    g_autofree char *link =
        g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, user->pid, user->start, user->end);
    return guarded_open_in_proc(user->pid, link, O_PATH);
}

static int find_by_path(const struct mapped_file *file, pid_t root_pid)
{
    AUTO_FD root = root_pid ? procfs_open_root(root_pid, NULL) : -1;
    if (!root_pid || root >= 0)
        return guarded_open_path(root, file->reference.path, 0);
    errno = errno == ENOENT ? ESRCH : errno;
    return -1;
}

static bool note_error(struct mapped_file *file, int error)
{
    file->error = error;
    return false;
}

/* Takes over `found`. While a file is closed, only a mapping keeps its inode's number from being reused. */
static bool hold_if_same(struct mapped_file *file, int found, bool is_the_mapping,
                         const struct file_user *user)
{
    AUTO_FD path_fd = found;
    struct stat status;
    if (path_fd < 0 || guarded_fstat(path_fd, &status) != 0)
        return note_error(file, errno);
    if (!is_same_inode(&file->status, &status) || !(is_the_mapping || is_unwritten(&file->status, &status)))
        return note_error(file, ESTALE);
    int fd = guarded_reopen_file(path_fd);
    if (fd < 0)
        return note_error(file, errno);
    hold(file, fd, user);
    return true;
}

int mapped_file_fd(struct mapped_file *file)
{
    if (file->fd >= 0) {
        g_queue_unlink(&file->owner->open, &file->place);
        g_queue_push_head_link(&file->owner->open, &file->place);
    }
    if (file->fd >= 0 || !file->is_found)
        return file->fd;
    const struct file_user user = file->user;
    unsigned setbacks = guard_setbacks();
    if (hold_if_same(file, find_through_mapping(&user), true, &user) ||
        hold_if_same(file, find_by_path(file, user.pid), false, &user) ||
        hold_if_same(file, find_by_path(file, 0), false, &user))
        return file->fd;
    if (guard_setbacks() == setbacks)
        mapped_file_let_go(file);
    else
        file->error = guard_last_setback();
    return -1;
}

bool mapped_file_hand_over(struct mapped_file *file, const struct file_user *user)
{
    if (file->fd >= 0 && !hold_if_same(file, find_through_mapping(user), true, user)) {
        /* Without the privilege for that, there is no other way to a deleted file than the one in hand. */
        bool may_be_only_way = file->error == EPERM;
        if (!hold_if_same(file, find_by_path(file, user->pid), false, user) && !may_be_only_way)
            return false;
    }
    file->error = 0;
    file->user = *user;
    return true;
}

static bool was_changed(struct mapped_file *file)
{
    struct stat now;
    if (!file->is_found)
        return false;
    if (mapped_file_fd(file) < 0)
        return !file->is_found;
    return guarded_fstat(file->fd, &now) == 0 &&
           (!is_unwritten(&file->status, &now) ||
            unix_ns_of(now.st_ctim) != unix_ns_of(file->status.st_ctim));
}

static struct mapped_file *create(struct mapped_files *files, const struct file_reference *reference)
{
    struct mapped_file *file = g_new(struct mapped_file, 1);
    *file = (struct mapped_file){
        .reference = *reference, .fd = -1, .shares = 1, .place.data = file, .owner = files};
    file->reference.path = g_strdup(reference->path);
    memory_pool_charge(files->pool, memory_bytes_of(file));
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
    AUTO_GUARDED_FD fd = earlier && earlier->fd >= 0 ? guarded_reopen_file(earlier->fd) : -1;
    if (fd >= 0 && guarded_fstat(fd, &file->status) == 0)
        hold(file, fd_steal(&fd), &earlier->user);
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
        file->shares++;
    return file;
}

void mapped_file_release(struct mapped_file *file)
{
    if (!file || --file->shares > 0)
        return;
    mapped_file_let_go(file);
    memory_pool_give_back(file->owner->pool, memory_bytes_of(file));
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
    (*file)->is_disowned = true;
    (*file)->error = ESTALE;
}

bool mapped_file_is_certain(const struct mapped_file *file)
{
    return file->is_found && file->status.st_dev == file->reference.device;
}

static bool is_on(int fd, unsigned long filesystem_type)
{
    return guarded_filesystem_type(fd) == filesystem_type;
}

bool mapped_file_may_be_newer(struct mapped_file *file, int64_t started_unix_ns)
{
    return file->is_found && unix_ns_of(file->status.st_ctim) >= started_unix_ns &&
           is_on(mapped_file_fd(file), OVERLAYFS_SUPER_MAGIC);
}

/* On these two file systems, stat gives another device than the mapping does. An overlay may also put its
 * layer's number in the inode's upper bits, and keeps the lower inode's number for a file that was copied up.
 * When it copies up one with several links, stat gives the copy's number from then on, but the overlay's own
 * inode, which newer kernels report for a mapping, keeps the old one.
 */
static bool is_referenced_file(const struct mapped_file *file, int fd, const struct stat *status)
{
    const struct file_reference *reference = &file->reference;
    if (status->st_dev == reference->device && status->st_ino == reference->inode)
        return true;
    unsigned long type = guarded_filesystem_type(fd);
    if ((uint32_t)status->st_ino == (uint32_t)reference->inode &&
        (type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC))
        return true;
    if (type == OVERLAYFS_SUPER_MAGIC &&
        (uint32_t)procfs_read_descriptor_field(fd, "ino") == (uint32_t)reference->inode)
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

/* Takes over `found`. */
static bool adopt(struct mapped_file **file, int found, bool is_the_mapping, const struct file_user *user)
{
    AUTO_FD path_fd = found;
    struct mapped_file wanted = {.reference = (*file)->reference, .is_namesake = true};
    if (path_fd < 0 || guarded_fstat(path_fd, &wanted.status) != 0)
        return note_error(*file, errno);
    if ((*file)->is_found && is_same_inode(&(*file)->status, &wanted.status))
        return true;
    AUTO_GUARDED_FD fd = -1;
    const struct mapped_file *namesake = g_hash_table_lookup((*file)->owner->all, &wanted);
    if (!(*file)->is_found || !namesake || namesake->fd < 0) {
        unsigned setbacks = guard_setbacks();
        fd = guarded_reopen_file(path_fd);
        if (fd < 0)
            return note_error(*file, errno);
        if ((!is_the_mapping && was_written_since(&wanted.status, user->mapped_ns)) ||
            !(is_referenced_file(*file, fd, &wanted.status) ||
              (is_the_mapping && is_overlays_copy(*file, fd))))
            return note_error(*file, guard_setbacks() == setbacks ? ESTALE : guard_last_setback());
    }
    if ((*file)->is_found)
        exchange(file, acquire((*file)->owner, &wanted));
    if (!(*file)->is_found && fd >= 0) {
        (*file)->status = wanted.status;
        hold(*file, fd_steal(&fd), user);
    }
    return (*file)->is_found;
}

bool mapped_file_open_path(struct mapped_file **file, const struct file_user *user, pid_t root_pid)
{
    return adopt(file, find_by_path(*file, root_pid), false, user);
}

bool mapped_file_open(struct mapped_file **file, const struct file_user *user)
{
    int found = find_through_mapping(user);
    if (adopt(file, found, true, user))
        return true;
    /* Its path would lead to the same file. */
    if (found >= 0 && guard_is_setback((*file)->error))
        return false;
    return mapped_file_open_path(file, user, user->pid);
}

struct mapped_file *mapped_files_acquire_program(struct mapped_files *files, pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *path = g_file_read_link(link, NULL);
    AUTO_FD found = guarded_open_in_proc(pid, link, O_PATH);
    struct stat status;
    if (!path || found < 0 || guarded_fstat(found, &status) != 0)
        return NULL;
    struct mapped_file *file =
        mapped_files_acquire(files, &(struct file_reference){status.st_dev, status.st_ino, path});
    if (!adopt(&file, fd_steal(&found), true, &(struct file_user){.pid = pid}))
        exchange(&file, NULL);
    return file;
}

const char *mapped_file_trouble(const struct mapped_file *file)
{
    if (file->is_found && !guard_is_setback(file->error))
        return "its file system does not let hearth map it";
    return mapped_file_describe_error(file->error);
}

const char *mapped_file_describe_error(int error)
{
    switch (error) {
    case ENOENT:
        return "it has been deleted";
    case ESRCH:
        return "its process had gone, and the file cannot be found without it";
    case ESTALE:
        return "it has been changed or replaced since it was mapped";
    case EINVAL:
        return "it is not a regular file";
    default:
        return guarded_strerror(error);
    }
}
