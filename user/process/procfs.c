#include "process/procfs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/guarded_io.h"
#include "process/variable_search.h"

/* The list of supplementary groups alone may take 700 KB. */
#define STATUS_MAX_BYTES ((size_t)1 << 20)
#define CMDLINE_MAX_BYTES ((size_t)2 << 20)
#define ENVIRONMENT_MAX_BYTES ((size_t)2 << 20)
#define STAT_MAX_BYTES 4096
#define FIRST_PID_NAMESPACE_INODE 0xeffffffcU
/* Fields of /proc/PID/stat, numbered as in proc(5). */
#define STAT_FIELD_NAME 2
#define STAT_FIELD_STATE 3
#define STAT_FIELD_FLAGS 9
#define STAT_FIELD_THREADS 20
#define STAT_FIELD_START_TIME 22
#define STAT_FIELD_START_CODE 26
#define PF_EXITING 0x4

int procfs_open_root(pid_t pid, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root", pid);
    int fd = guarded_open_path(-1, path, O_DIRECTORY);
    if (fd < 0)
        error_set_errno(error, "cannot open %s", path);
    return fd;
}

/* The rest take the process's mmap lock or its lock for exec, or read its memory. */
static bool always_answers(const char *name)
{
    return g_str_has_suffix(name, "status") || g_str_has_suffix(name, "comm");
}

char *procfs_read(pid_t pid, const char *name, size_t max_bytes, size_t *size, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    bool is_safe = always_answers(name);
    AUTO_FD fd = is_safe ? open(path, O_RDONLY | O_CLOEXEC) : guarded_open_in_proc(pid, path, O_RDONLY);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", path);
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    while (text->len < max_bytes) {
        char chunk[8192];
        size_t wanted = MIN(sizeof(chunk), max_bytes - text->len);
        ssize_t count = is_safe ? read(fd, chunk, wanted)
                                : guarded_pread_in_proc(pid, SUBJECT_PROCESS, fd, chunk, wanted, text->len);
        if (count == 0)
            break;
        if (count > 0) {
            g_string_append_len(text, chunk, count);
        } else if (errno != EINTR) {
            error_set_errno(error, "cannot read %s", path);
            return NULL;
        }
    }
    if (size)
        *size = text->len;
    return g_string_free(g_steal_pointer(&text), FALSE);
}

/* The kernel escapes line breaks in the process's name, so a name cannot pose as a field. */
static const char *status_field(const char *text, const char *key)
{
    g_autofree char *needle = g_strdup_printf("\n%s:\t", key);
    const char *found = strstr(text, needle);
    return found ? found + strlen(needle) : NULL;
}

/* A field's number in that column, or in its last one if it has fewer. */
static uint32_t status_number(const char *field, unsigned column)
{
    char *end = NULL;
    uint64_t number = g_ascii_strtoull(field, &end, 10);
    for (; column > 0 && *end == '\t'; column--)
        number = g_ascii_strtoull(end, &end, 10);
    return (uint32_t)number;
}

bool procfs_read_status(pid_t pid, struct procfs_status *status, GError **error)
{
    g_autofree char *text = procfs_read(pid, "status", STATUS_MAX_BYTES, NULL, error);
    if (!text)
        return false;
    const char *state = status_field(text, "State");
    const char *tgid = status_field(text, "Tgid");
    const char *parent = status_field(text, "PPid");
    const char *uids = status_field(text, "Uid");
    const char *gids = status_field(text, "Gid");
    const char *caught = status_field(text, "SigCgt");
    const char *nested = status_field(text, "NStgid"); /* absent in a kernel without PID namespaces */
    const char *voluntary = status_field(text, "voluntary_ctxt_switches");
    const char *involuntary = status_field(text, "nonvoluntary_ctxt_switches");
    const char *seccomp = status_field(text, "Seccomp"); /* absent in a kernel without it */
    if (!state || !voluntary || !involuntary || !tgid || !parent || !uids || !gids || !caught)
        return fail(error, "/proc/%d/status lacks a field that Linux always gives", pid);

    *status = (struct procfs_status){
        .has_seccomp = seccomp && g_ascii_strtoull(seccomp, NULL, 10),
        .tgid = (pid_t)status_number(tgid, 0),
        .parent_pid = (pid_t)status_number(parent, 0),
        .namespace_pid = (pid_t)status_number(nested ? nested : tgid, UINT_MAX),
        .real_uid = status_number(uids, 0),
        .uid = status_number(uids, 1),
        .real_gid = status_number(gids, 0),
        .gid = status_number(gids, 1),
        .caught_signals = g_ascii_strtoull(caught, NULL, 16),
        .switches = g_ascii_strtoull(voluntary, NULL, 10) + g_ascii_strtoull(involuntary, NULL, 10),
        .state = *state,
    };
    return true;
}

pid_t procfs_namespace_tid(pid_t pid, pid_t tid)
{
    g_autofree char *name = g_strdup_printf("task/%d/status", tid);
    g_autofree char *text = procfs_read(pid, name, STATUS_MAX_BYTES, NULL, NULL);
    const char *numbers = text ? status_field(text, "NSpid") : NULL;
    return numbers ? (pid_t)status_number(numbers, UINT_MAX) : text ? tid : 0;
}

/* NSpid has a number for each namespace from that of /proc down to the process's own. */
bool procfs_check_mounted(GError **error)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) cause = NULL;
    if (!g_file_get_contents("/proc/self/status", &text, NULL, &cause) && cause->code != G_FILE_ERROR_NOENT)
        return fail(error, "%s", cause->message);
    const char *numbers = text ? status_field(text, "NSpid") : NULL;
    if (!text || (numbers && numbers[strcspn(numbers, "\t\n")] == '\t'))
        return fail(error, "/proc does not show hearth's own PID namespace; mount one that does");
    return true;
}

uint32_t procfs_own_pid_namespace(void)
{
    struct stat namespace;
    bool is_nested =
        stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE_INODE;
    return is_nested ? (uint32_t) namespace.st_ino : 0;
}

char **procfs_read_cmdline(pid_t pid, GError **error)
{
    size_t size = 0;
    g_autofree char *text = procfs_read(pid, "cmdline", CMDLINE_MAX_BYTES, &size, error);
    if (!text)
        return NULL;
    GPtrArray *arguments = g_ptr_array_new();
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        g_ptr_array_add(arguments, g_strdup(text + at));
    g_ptr_array_add(arguments, NULL);
    return (char **)g_ptr_array_free(arguments, FALSE);
}

char *procfs_read_variable(pid_t pid, const char *name, size_t max_bytes, bool *has_environment)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid), *prefix = g_strconcat(name, "=", NULL);
    g_autoptr(GString) value = g_string_new(NULL);
    struct variable_search search = {prefix, value, .max_bytes = max_bytes};
    AUTO_FD fd = guarded_open_in_proc(pid, path, O_RDONLY);
    *has_environment = true;
    char chunk[16384];
    for (size_t offset = 0; fd >= 0 && offset < ENVIRONMENT_MAX_BYTES; offset += sizeof(chunk)) {
        ssize_t count = guarded_pread_in_proc(pid, SUBJECT_PROCESS, fd, chunk, sizeof(chunk), offset);
        size_t size = (size_t)MAX(count, 0);
        bool is_found = variable_search_feed(&search, chunk, size);
        explicit_bzero(chunk, size);
        *has_environment = count != 0 || offset > 0;
        if (is_found)
            return g_string_free(g_steal_pointer(&value), FALSE);
        if (size < sizeof(chunk))
            break;
    }
    return NULL;
}

/* The name may hold spaces and parentheses; nothing after it does. */
static const char *stat_field(const char *text, int number)
{
    const char *at = strrchr(text, ')');
    for (int field = STAT_FIELD_NAME; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at;
}

void procfs_read_code_range(pid_t pid, uint64_t *start, uint64_t *end)
{
    g_autofree char *text = procfs_read(pid, "stat", STAT_MAX_BYTES, NULL, NULL);
    const char *at = text ? stat_field(text, STAT_FIELD_START_CODE) : NULL;
    char *next;
    *start = g_ascii_strtoull(at ? at : "", &next, 10);
    *end = g_ascii_strtoull(next, NULL, 10);
}

bool procfs_is_exiting(pid_t pid)
{
    g_autofree char *text = procfs_read(pid, "stat", STAT_MAX_BYTES, NULL, NULL);
    const char *threads = text ? stat_field(text, STAT_FIELD_THREADS) : NULL;
    if (!threads || !(g_ascii_strtoull(stat_field(text, STAT_FIELD_FLAGS), NULL, 10) & PF_EXITING))
        return false;
    return stat_field(text, STAT_FIELD_STATE)[1] != 'Z' || g_ascii_strtoull(threads, NULL, 10) > 1;
}

bool procfs_read_start_time(pid_t pid, int64_t *boot_ns, GError **error)
{
    g_autofree char *text = procfs_read(pid, "stat", STAT_MAX_BYTES, NULL, error);
    if (!text)
        return false;
    const char *at = stat_field(text, STAT_FIELD_START_TIME);
    if (!at)
        return fail(error, "/proc/%d/stat has no start time", pid);
    *boot_ns = g_ascii_strtoll(at, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
    return true;
}

uint64_t procfs_read_descriptor_field(int fd, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", fd), *text = NULL;
    g_autofree char *key = g_strdup_printf("\n%s:", name);
    const char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, key) : NULL;
    return line ? g_ascii_strtoull(line + strlen(key), NULL, 10) : 0;
}
