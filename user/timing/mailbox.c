#include "timing/mailbox.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/embed.h"
#include "base/private_directory.h"
#include "base/rooted.h"
#include "timing/names.h"

#define LAUNCHER "launcher.jar"
#define REQUEST "request"

extern const char timing_launcher_jar[], timing_launcher_jar_end[], timing_engine_jar[],
    timing_engine_jar_end[];

struct mailbox {
    int parent_fd, fd, request_fd;
    char *name, *path, *launcher;
};

/* Memory comes first, since writing back a mapped file could stall the calls that are being timed. */
static bool make_directory(struct mailbox *mailbox, int root_fd, GError **error)
{
    static const char *const parents[] = {"/dev/shm", "/tmp"};
    mailbox->name = g_strdup_printf("hearth-time-%08x%08x", g_random_int(), g_random_int());
    for (size_t i = 0; i < G_N_ELEMENTS(parents); i++) {
        AUTO_FD parent_fd = rooted_open_path(root_fd, parents[i], O_DIRECTORY);
        mailbox->fd = parent_fd < 0 ? -1 : private_directory_make(parent_fd, mailbox->name);
        if (mailbox->fd < 0)
            continue;
        mailbox->parent_fd = fd_steal(&parent_fd);
        mailbox->path = g_build_filename(parents[i], mailbox->name, NULL);
        mailbox->launcher = g_build_filename(mailbox->path, LAUNCHER, NULL);
        return true;
    }
    return fail_errno(error, "cannot make a directory for the Java agent in /dev/shm or /tmp");
}

/* Gives the file's descriptor, or -1. */
static int add_file(const struct mailbox *mailbox, const char *name, const char *bytes, size_t size)
{
    AUTO_FD fd = openat(mailbox->fd, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    errno = fd < 0 ? errno : ENOSPC;
    return fd >= 0 && write(fd, bytes, size) == (ssize_t)size && fchmod(fd, 0644) == 0 ? fd_steal(&fd) : -1;
}

static bool fill(struct mailbox *mailbox, const GPtrArray *names, GError **error)
{
    g_autoptr(GString) request = g_string_new(NULL);
    for (guint i = 0; i < names->len; i++) {
        const struct timed_name *name = names->pdata[i];
        if (name->may_be_java)
            g_string_append_printf(request, "%u %s\n", i, name->text);
    }
    AUTO_FD launcher_fd =
        add_file(mailbox, LAUNCHER, timing_launcher_jar, EMBEDDED_SIZE(timing_launcher_jar));
    AUTO_FD engine_fd = add_file(mailbox, "engine.jar", timing_engine_jar, EMBEDDED_SIZE(timing_engine_jar));
    mailbox->request_fd = add_file(mailbox, REQUEST, request->str, request->len);
    /* Any user may reach the launcher: a JVM that cannot, after a start script has changed users, fails. */
    if (launcher_fd < 0 || engine_fd < 0 || mailbox->request_fd < 0 || fchmod(mailbox->fd, 0711) != 0 ||
        fcntl(mailbox->request_fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        return fail_errno(error, "cannot write the Java agent to %s", mailbox->path);
    return true;
}

struct mailbox *mailbox_create(int root_fd, const GPtrArray *names, GError **error)
{
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    mailbox->parent_fd = mailbox->fd = mailbox->request_fd = -1;
    if (make_directory(mailbox, root_fd, error) && fill(mailbox, names, error))
        return mailbox;
    mailbox_destroy(mailbox, false);
    return NULL;
}

static void remove_files(const struct mailbox *mailbox, bool keep_launcher)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", mailbox->fd);
    g_autoptr(GDir) directory = g_dir_open(link, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        if (!keep_launcher || strcmp(name, LAUNCHER) != 0)
            unlinkat(mailbox->fd, name, 0);
    }
    unlinkat(mailbox->parent_fd, mailbox->name, AT_REMOVEDIR);
}

void mailbox_destroy(struct mailbox *mailbox, bool keep_launcher)
{
    if (!mailbox)
        return;
    mailbox_hang_up(mailbox);
    if (mailbox->fd >= 0)
        remove_files(mailbox, keep_launcher);
    fd_close(&mailbox->fd);
    fd_close(&mailbox->parent_fd);
    g_free(mailbox->name);
    g_free(mailbox->path);
    g_free(mailbox->launcher);
    g_free(mailbox);
}

bool mailbox_give_to(struct mailbox *mailbox, uid_t uid, gid_t gid, GError **error)
{
    return uid == geteuid() || fchown(mailbox->fd, uid, gid) == 0 ||
           fail_errno(error, "cannot give %s to user %u", mailbox->path, uid);
}

const char *mailbox_path(const struct mailbox *mailbox)
{
    return mailbox->path;
}

const char *mailbox_launcher(const struct mailbox *mailbox)
{
    return mailbox->launcher;
}

int mailbox_open_counters(const struct mailbox *mailbox, unsigned number)
{
    g_autofree char *name = g_strdup_printf("%u.counters", number);
    return rooted_open_file(mailbox->fd, name, O_NOFOLLOW);
}

void mailbox_hang_up(struct mailbox *mailbox)
{
    if (mailbox->request_fd >= 0)
        unlinkat(mailbox->fd, REQUEST, 0);
    fd_close(&mailbox->request_fd);
}
