#include "support/core_dump.h"

#include <fcntl.h>

#include "base/notice.h"
#include "base/private_directory.h"
#include "base/rooted.h"

bool core_dump_check(GError **error)
{
    g_autofree char *gdb = g_find_program_in_path("gdb");
    return gdb || fail(error, "--core needs gdb; install it");
}

static bool run_gdb(pid_t pid, const char *directory, GError **error)
{
    g_autofree char *attach = g_strdup_printf("--pid=%d", pid), *complaints = NULL;
    /* Nothing that the process names may be run or fetched. */
    const char *argv[] = {"gdb",  "--nx", "--batch",    "--readnever", "-iex", "set auto-load off",
                          attach, "-ex",  "gcore core", NULL};
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "DEBUGINFOD_URLS");
    int status;
    if (!g_spawn_sync(directory, (char **)argv, environment, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL,
                      NULL, NULL, NULL, &complaints, &status, error))
        return false;
    return status == 0 || fail(error, "gdb failed: %.300s", g_strstrip(complaints));
}

bool bundle_add_core_dump(struct bundle_archive *archive, pid_t pid, const char *scratch)
{
    g_autofree char *what = g_strdup_printf("a core dump of process %d", pid);
    g_autofree char *name = g_strdup_printf("processes/%d/core.%d", pid, pid);
    g_autofree char *base = g_strdup_printf(".hearth-core-%08x%08x", g_random_int(), g_random_int());
    g_autoptr(GError) failure = NULL;
    AUTO_FD scratch_fd = rooted_open_path(-1, scratch, O_DIRECTORY);
    AUTO_FD fd = scratch_fd < 0 ? -1 : private_directory_make(scratch_fd, base);
    if (fd < 0)
        error_set_errno(&failure, "cannot make a directory of hearth's own in %s", scratch);
    else
        notice("pausing process %d for its core dump", pid);
    /* Whoever owns `scratch` could put a link in the place of the name. */
    g_autofree char *directory = g_strdup_printf("/proc/self/fd/%d", fd);
    bool dumped = fd >= 0 && run_gdb(pid, directory, &failure);
    g_autofree char *path = g_build_filename(directory, "core", NULL);
    bool added = dumped && bundle_add_path(archive, name, what, path);
    if (!dumped) {
        bundle_add_missing(archive, what, failure->message);
        notice("there is no core dump of process %d: %s", pid, failure->message);
    }
    unlink(path);
    unlinkat(scratch_fd, base, AT_REMOVEDIR);
    return added;
}
