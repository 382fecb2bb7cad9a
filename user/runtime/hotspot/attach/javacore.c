/* OpenJ9 answers SIGQUIT with a file, javacore.DATE.TIME.PID.NUMBER.txt. */
#include "runtime/hotspot/attach/attach.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/wildcards.h"

enum {
    PATIENCE_S = 30,
    POLL_US = 50000,
    MAX_ENVIRONMENT_BYTES = 4 << 20,
    MAX_JAVACORE_BYTES = 256 << 20,
    TAIL_BYTES = 512,
};

struct search {
    int root_fd;
    uid_t uid;
    char *glob;
    GPtrArray *directories;
    GHashTable *earlier; /* paths of the javacores from before the signal */
};

/* Where the JVM tries to write, in its order. */
static GPtrArray *dump_directories(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/cwd", pid),
                    *root_link = g_strdup_printf("/proc/%d/root", pid);
    g_autofree char *cwd = g_file_read_link(link, NULL), *root = g_file_read_link(root_link, NULL);
    const char *inner_cwd = cwd ? cwd : "/";
    if (root && strcmp(root, "/") != 0 && g_str_has_prefix(inner_cwd, root))
        inner_cwd += strlen(root);

    GPtrArray *directories = g_ptr_array_new_with_free_func(g_free);
    size_t size = 0;
    g_autofree char *environment = procfs_read(pid, "environ", MAX_ENVIRONMENT_BYTES, &size, NULL);
    for (size_t at = 0; environment && at < size; at += strlen(environment + at) + 1) {
        const char *entry = environment + at;
        if (g_str_has_prefix(entry, "IBM_JAVACOREDIR=") || g_str_has_prefix(entry, "TMPDIR=")) {
            const char *value = strchr(entry, '=') + 1;
            g_ptr_array_add(directories, g_build_filename("/", *value == '/' ? "" : inner_cwd, value, NULL));
        }
    }
    g_ptr_array_add(directories, g_build_filename("/", inner_cwd, NULL));
    g_ptr_array_add(directories, g_strdup("/tmp"));
    return directories;
}

/* The paths of this process's javacores that are not among the earlier ones. */
static GPtrArray *list_new(const struct search *search)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < search->directories->len; i++) {
        AUTO_FD fd = rooted_open_path(search->root_fd, search->directories->pdata[i], O_DIRECTORY);
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
        g_autoptr(GDir) directory = fd < 0 ? NULL : g_dir_open(link, 0, NULL);
        for (const char *name; directory && (name = g_dir_read_name(directory));) {
            g_autofree char *path = g_build_filename(search->directories->pdata[i], name, NULL);
            if (wildcards_match(search->glob, name) && !g_hash_table_contains(search->earlier, path))
                g_ptr_array_add(paths, g_steal_pointer(&path));
        }
    }
    return paths;
}

/* The file's text, once the JVM has written its last line. */
static char *read_if_whole(const struct search *search, const char *path)
{
    AUTO_FD fd = rooted_open_file(search->root_fd, path, O_NOFOLLOW);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0 || info.st_uid != search->uid || info.st_size > MAX_JAVACORE_BYTES)
        return NULL;
    char tail[TAIL_BYTES + 1] = "";
    if (pread(fd, tail, TAIL_BYTES, MAX(info.st_size - TAIL_BYTES, 0)) < 0 || !strstr(tail, "END OF DUMP"))
        return NULL;
    g_autofree char *text = g_malloc0((size_t)info.st_size + 1);
    return pread(fd, text, (size_t)info.st_size, 0) == info.st_size ? g_steal_pointer(&text) : NULL;
}

static char *await_javacore(const struct search *search, char **path, GError **error)
{
    int64_t deadline_ns = clock_monotonic_ns() + PATIENCE_S * NS_PER_S;
    for (; clock_monotonic_ns() < deadline_ns; g_usleep(POLL_US)) {
        g_autoptr(GPtrArray) paths = list_new(search);
        for (guint i = 0; i < paths->len; i++) {
            char *text = read_if_whole(search, paths->pdata[i]);
            if (text) {
                *path = g_strdup(paths->pdata[i]);
                return text;
            }
        }
    }
    error_set(
        error, HEARTH_ERROR_FAILED,
        "none appeared in IBM_JAVACOREDIR or its working directory within %d s; -Xdump may send it elsewhere",
        PATIENCE_S);
    return NULL;
}

char *jvm_attach_javacore(pid_t pid, char **path, GError **error)
{
    struct procfs_status status;
    AUTO_FD root_fd = procfs_open_root(pid, error);
    if (root_fd < 0 || !procfs_read_status(pid, &status, error))
        return NULL;
    g_autofree char *glob = g_strdup_printf("javacore.*.%d.*txt", status.namespace_pid);
    g_autoptr(GPtrArray) directories = dump_directories(pid);
    g_autoptr(GHashTable) earlier = g_hash_table_new(g_str_hash, g_str_equal);
    const struct search search = {root_fd, status.uid, glob, directories, earlier};
    g_autoptr(GPtrArray) existing = list_new(&search);
    for (guint i = 0; i < existing->len; i++)
        g_hash_table_add(earlier, existing->pdata[i]);

    char *text = jvm_signal(pid, JVM_VENDOR_OPENJ9, error) ? await_javacore(&search, path, error) : NULL;
    if (!text)
        g_prefix_error(error, "cannot get a javacore from process %d: ", pid);
    return text;
}
