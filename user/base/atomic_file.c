#include "base/atomic_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/invoker.h"

struct atomic_file {
    char *path;
    char *temporary_path; /* NULL when written in place, and after the commit */
    FILE *stream;
};

static bool written_in_place(const char *path)
{
    struct stat status;
    return strcmp(path, "-") == 0 || g_str_has_prefix(path, "/dev/fd/") || strcmp(path, "/dev/stdout") == 0 ||
           strcmp(path, "/dev/stderr") == 0 ||
           (stat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)));
}

static const char *shown_path(const struct atomic_file *file)
{
    return strcmp(file->path, "-") == 0 ? "to standard output" : file->path;
}

static int open_temporary(struct atomic_file *file, mode_t mode)
{
    if (g_file_test(file->path, G_FILE_TEST_IS_DIR)) {
        errno = EISDIR;
        return -1;
    }
    g_autofree char *directory = g_path_get_dirname(file->path);
    g_autofree char *path = g_build_filename(directory, ".hearth-XXXXXX", NULL);
    AUTO_FD fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, (int)mode);
    if (fd < 0)
        return -1;
    file->temporary_path = g_steal_pointer(&path);
    uid_t uid;
    gid_t gid;
    /* File systems without owners refuse with EPERM, and the file is still of use there. */
    if (invoker_under_sudo(&uid, &gid) && fchown(fd, uid, gid) != 0 && errno != EPERM)
        return -1;
    return fd_steal(&fd);
}

struct atomic_file *atomic_file_create(const char *path, mode_t mode, GError **error)
{
    AUTO(atomic_file) file = g_new0(struct atomic_file, 1);
    file->path = g_strdup(path);
    AUTO_FD fd = strcmp(path, "-") == 0   ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                 : written_in_place(path) ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY)
                                          : open_temporary(file, mode);
    file->stream = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file->stream) {
        error_set_errno(error, "cannot write %s", shown_path(file));
        return NULL;
    }
    fd_steal(&fd);
    return g_steal_pointer(&file);
}

FILE *atomic_file_stream(struct atomic_file *file)
{
    return file->stream;
}

bool atomic_file_commit(struct atomic_file *file, GError **error)
{
    if (fflush(file->stream) != 0 || ferror(file->stream))
        return fail_errno(error, "cannot write %s", shown_path(file));
    if (!file->temporary_path)
        return true;
    if (fdatasync(fileno(file->stream)) != 0 || rename(file->temporary_path, file->path) != 0)
        return fail_errno(error, "cannot write %s", file->path);
    g_clear_pointer(&file->temporary_path, g_free);
    return true;
}

void atomic_file_destroy(struct atomic_file *file)
{
    if (!file)
        return;
    if (file->stream)
        fclose(file->stream);
    if (file->temporary_path)
        unlink(file->temporary_path);
    g_free(file->temporary_path);
    g_free(file->path);
    g_free(file);
}

bool atomic_file_check(const char *path, GError **error)
{
    if (written_in_place(path))
        return strcmp(path, "-") == 0 || access(path, W_OK) == 0 ||
               fail_errno(error, "cannot write %s", path);
    AUTO(atomic_file) file = atomic_file_create(path, 0600, error);
    return file != NULL;
}
