#include "process/maps.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "process/procfs.h"

enum {
    MAX_MAPS_BYTES = 64 << 20
};

/* Once the first thread has exited, only the others still show the mappings. */
static char *read_text(pid_t pid, size_t max_bytes, GError **error)
{
    g_autofree char *text = procfs_read(pid, "maps", max_bytes, NULL, error);
    g_autofree char *tasks = text && !*text ? g_strdup_printf("/proc/%d/task", pid) : NULL;
    g_autoptr(GDir) threads = tasks ? g_dir_open(tasks, 0, NULL) : NULL;
    if (threads && g_dir_read_name(threads)) {
        const char *second = g_dir_read_name(threads);
        if (second)
            return procfs_read((pid_t)g_ascii_strtoll(second, NULL, 10), "maps", max_bytes, NULL, error);
    }
    return g_steal_pointer(&text);
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH" */
static bool parse_line(char *line, struct mapping_report *report)
{
    char *at;
    report->start = g_ascii_strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    report->end = g_ascii_strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6 || report->end <= report->start)
        return false;
    report->is_data = at[3] != 'x';
    report->shared = at[4] == 's';
    report->file_offset = g_ascii_strtoull(at + 6, &at, 16);
    unsigned major = (unsigned)g_ascii_strtoull(at, &at, 16);
    if (*at != ':')
        return false;
    unsigned minor = (unsigned)g_ascii_strtoull(at + 1, &at, 16);
    report->file.device = makedev(major, minor);
    report->file.inode = g_ascii_strtoull(at, &at, 10);
    report->file.path = at + strspn(at, " ");
    return true;
}

static bool is_nameless_code(const struct mapping_report *report)
{
    const char *path = report->file.path;
    return !report->is_data && !g_str_has_prefix(path, "[v") /* [vdso], [vsyscall] */ &&
           (!maps_a_private_file(report) || g_str_has_suffix(path, DELETED_SUFFIX));
}

struct maps *maps_read(pid_t pid, GError **error)
{
    return maps_read_within(pid, NULL, error);
}

struct maps *maps_read_within(pid_t pid, struct memory_pool *pool, GError **error)
{
    /* The lines take about as much again as their text. */
    size_t max_bytes = pool ? MIN(pool->limit_bytes / 2, MAX_MAPS_BYTES) : MAX_MAPS_BYTES;
    int64_t now_ns = clock_monotonic_ns();
    char *text = read_text(pid, max_bytes, error);
    if (!text)
        return NULL;
    char *last_break = strlen(text) == max_bytes ? strrchr(text, '\n') : NULL;
    if (last_break) {
        *last_break = '\0';
        memory_pool_note_shortage(pool);
    }
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct mapping_report));
    bool has_nameless_code = false;
    for (char *rest = text; rest;) {
        struct mapping_report report = {.time_ns = now_ns};
        if (!parse_line(strsep(&rest, "\n"), &report) || (report.is_data && !maps_a_private_file(&report)))
            continue;
        g_array_append_val(lines, report);
        has_nameless_code |= is_nameless_code(&report);
    }
    struct maps *maps = g_new(struct maps, 1);
    *maps = (struct maps){.count = lines->len, .text = text};
    maps->lines = (struct mapping_report *)g_array_free(lines, FALSE);
    if (has_nameless_code)
        procfs_read_code_range(pid, &maps->program_code_start, &maps->program_code_end);
    return maps;
}

void maps_destroy(struct maps *maps)
{
    if (!maps)
        return;
    g_free(maps->lines);
    g_free(maps->text);
    g_free(maps);
}
