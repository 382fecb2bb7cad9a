#include "support/added_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/invoker.h"
#include "base/notice.h"
#include "base/rooted.h"

enum {
    MAX_LINKS = 40, /* as in the kernel */
};

/* A path, resolved a name at a time and by descriptors, so that nothing can be swapped once it was judged. */
typedef struct walk {
    int root_fd; /* where absolute links lead: beyond /proc/PID/root, that process's root */
    int at_fd;
    GString *rest;
    size_t link_count;
    uid_t link_owners[MAX_LINKS];
} Walk;

static void clear_walk(struct walk *walk)
{
    fd_close(&walk->root_fd);
    fd_close(&walk->at_fd);
    g_string_free(walk->rest, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Walk, clear_walk)

static bool replace_fd(int *fd, int new_fd)
{
    fd_close(fd);
    *fd = new_fd;
    return new_fd >= 0;
}

static bool is_at_root(const struct walk *walk)
{
    struct stat root, here;
    return fstat(walk->root_fd, &root) == 0 && fstat(walk->at_fd, &here) == 0 && root.st_dev == here.st_dev &&
           root.st_ino == here.st_ino;
}

static bool follow(struct walk *walk, const char *name, int link_fd)
{
    /* Only the kernel can follow these: their text may name a place in another mount namespace. */
    struct statfs system;
    if (fstatfs(link_fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
        return replace_fd(&walk->at_fd, openat(walk->at_fd, name, O_PATH | O_CLOEXEC)) &&
               (strcmp(name, "root") != 0 ||
                replace_fd(&walk->root_fd, fcntl(walk->at_fd, F_DUPFD_CLOEXEC, 0)));
    char target[PATH_MAX];
    ssize_t length = readlinkat(link_fd, "", target, sizeof(target));
    if (length <= 0)
        return false;
    g_string_prepend_len(walk->rest, target, length);
    return target[0] != '/' || replace_fd(&walk->at_fd, fcntl(walk->root_fd, F_DUPFD_CLOEXEC, 0));
}

/* Fails with errno set. */
static bool step(struct walk *walk)
{
    size_t start = strspn(walk->rest->str, "/"), length = strcspn(walk->rest->str + start, "/");
    g_autofree char *name = length ? g_strndup(walk->rest->str + start, length) : g_strdup(".");
    g_string_erase(walk->rest, 0, (gssize)(start + length));
    if (strcmp(name, "..") == 0 && is_at_root(walk))
        return true;
    AUTO_FD fd = openat(walk->at_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    if (!S_ISLNK(status.st_mode))
        return replace_fd(&walk->at_fd, fd_steal(&fd));
    if (walk->link_count == MAX_LINKS) {
        errno = ELOOP;
        return false;
    }
    walk->link_owners[walk->link_count++] = status.st_uid;
    return follow(walk, name, fd);
}

static bool is_trusted(uid_t owner)
{
    uid_t uid;
    gid_t gid;
    return owner == 0 || owner == geteuid() || (invoker_under_sudo(&uid, &gid) && owner == uid);
}

static bool open_added(const char *path, int *fd, GError **error)
{
    g_auto(Walk) walk = {.root_fd = rooted_open_path(-1, "/", 0),
                         .at_fd = rooted_open_path(-1, path[0] == '/' ? "/" : ".", 0),
                         .rest = g_string_new(path)};
    bool found = true;
    while (found && walk.rest->len)
        found = step(&walk);
    struct stat status;
    if (!found || fstat(walk.at_fd, &status) != 0)
        return fail_errno(error, "cannot add %s", path);
    for (size_t i = 0; i < walk.link_count; i++) {
        if (!is_trusted(walk.link_owners[i]) && walk.link_owners[i] != status.st_uid)
            return fail(
                error,
                "cannot add %s: a symbolic link of user %u leads to a file that is not theirs; if you "
                "mean that file, give its own path",
                path, walk.link_owners[i]);
    }
    if (!S_ISREG(status.st_mode))
        return fail(error, "cannot add %s: it is not a regular file", path);
    *fd = rooted_reopen_file(walk.at_fd);
    return *fd >= 0 || fail_errno(error, "cannot add %s", path);
}

bool added_file_check(const char *path, GError **error)
{
    AUTO_FD fd = -1;
    return open_added(path, &fd, error);
}

static char *free_name(GHashTable *taken, const char *path)
{
    g_autofree char *base = g_path_get_basename(path);
    char *name = g_strconcat("added/", base, NULL);
    for (unsigned copy = 2; !g_hash_table_add(taken, g_strdup(name)); copy++) {
        g_free(name);
        name = g_strdup_printf("added/%u/%s", copy, base);
    }
    return name;
}

void bundle_add_user_files(struct bundle_archive *archive, char *const *paths)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; paths && *paths; paths++) {
        g_autofree char *name = free_name(taken, *paths), *what = g_strconcat("a copy of ", *paths, NULL);
        g_autoptr(GError) cause = NULL;
        AUTO_FD fd = -1;
        if (open_added(*paths, &fd, &cause)) {
            bundle_add_fd(archive, name, what, fd);
        } else {
            bundle_add_missing(archive, what, cause->message);
            notice("%s", cause->message);
        }
    }
}
