/* The doctor's look at one process: its runtime, and each file of its code. */
#include "support/doctor.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "object/unwind_table.h"
#include "process/mapped_code.h"
#include "process/procfs.h"
#include "runtime/examine.h"

enum {
    COMM_BYTES = 16,
    /* Below this share of its code, a file has only the names that it exports. */
    WELL_NAMED_PERCENT = 85,
    /* In a smaller file, start-up code and padding would count for too much. */
    SMALL_FILE_BYTES = 16 << 10,
};

struct coverage {
    GHashTable *offsets; /* so that aliases count once */
    uint64_t bytes;
    bool has_local_names;
};

static void cover(const char *name, const char *demangled, uint64_t offset, uint64_t size, void *data)
{
    (void)demangled;
    struct coverage *coverage = data;
    /* The compiler's start-up code has this function, and never exports it. */
    coverage->has_local_names |= strcmp(name, "frame_dummy") == 0;
    if (g_hash_table_add(coverage->offsets, GSIZE_TO_POINTER(offset)))
        coverage->bytes += size;
}

static void examine_file(GString *out, pid_t pid, int root_fd, const struct mapped_code_file *file)
{
    const char *base = strrchr(file->path, '/') + 1;
    g_autoptr(GError) cause = NULL;
    int fd = mapped_code_open(pid, file, &cause);
    AUTO(object_file) object = fd < 0 ? NULL : object_file_open(fd, file->path, root_fd, &cause);
    AUTO(unwind_table) table = object ? unwind_table_build(object, &cause) : NULL;
    if (!table) {
        finding_add(out, VERDICT_NO, base, "%s", cause->message);
        return;
    }
    g_autoptr(GHashTable) offsets = g_hash_table_new(NULL, NULL);
    struct coverage coverage = {.offsets = offsets};
    object_file_for_each_function(object, cover, &coverage);
    uint64_t code_bytes = MAX(file->end - file->start, 1);
    bool named = coverage.has_local_names || coverage.bytes >= code_bytes / 100 * WELL_NAMED_PERCENT ||
                 (code_bytes <= SMALL_FILE_BYTES && coverage.bytes > 0);
    const char *walk = runtime_describe_file(object);
    if (!walk)
        walk = table->row_count ? "walked by its unwind tables"
                                : "no unwind tables, so it needs -fno-omit-frame-pointer";
    finding_add(out, named && table->row_count ? VERDICT_OK : VERDICT_HINT, base, "%s; %s%s", walk,
                named ? "named from its symbols"
                      : "stripped, so install its debug symbols or set DEBUGINFOD_URLS",
                file->deleted ? " (the file is deleted, which does no harm)" : "");
}

static bool check_readable(pid_t pid, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 || (errno != ENOENT && errno != EACCES && errno != EPERM))
        return true;
    /* Under hidepid, /proc denies that another user's process exists. */
    if (getpgid(pid) < 0 && errno == ESRCH)
        return fail(error, "there is no process with PID %d", pid);
    return fail(error, "process %d may not be read; run hearth with sudo, or grant it CAP_SYS_PTRACE", pid);
}

bool doctor_examine_process(GString *out, pid_t pid, GError **error)
{
    if (!check_readable(pid, error))
        return false;
    g_autofree char *name = procfs_read(pid, "comm", COMM_BYTES, NULL, error);
    g_auto(MappedCode) code = {0};
    if (!name || !mapped_code_read(pid, &code, error))
        return false;
    g_autofree char *shown = text_printable(g_strchomp(name));
    g_string_append_printf(out, "Process %d (%s)\n", pid, shown);
    if (code.files->len == 0) {
        finding_add(out, VERDICT_OK, "code", "none of its own: it is a kernel thread, or has exited");
        return true;
    }
    runtime_examine_process(out, pid, &code);
    AUTO_FD root_fd = procfs_open_root(pid, NULL);
    for (guint i = 0; i < code.files->len; i++)
        examine_file(out, pid, root_fd, code.files->pdata[i]);
    return true;
}
