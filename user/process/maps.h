/* A process's mappings of code and of private files at this moment, from /proc/PID/maps. */
#pragma once

#include "process/mapped_file.h"

/* A mapping as the kernel describes it, in perf's records or in /proc/PID/maps. */
struct mapping_report {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    int64_t time_ns;
    bool shared;
    bool is_data; /* not executable */
    struct file_reference file;
};

struct maps {
    struct mapping_report *lines; /* in order of address */
    size_t count;
    /* Where the kernel put the code of the process's program. Both 0 if all code is in files that have names.
     */
    uint64_t program_code_start;
    uint64_t program_code_end;
    char *text; /* holds the paths */
};

/* NULL if the process has gone. */
struct maps *maps_read(pid_t pid, GError **error);
/* Only as many lines as the pool could hold; to leave any out is a shortage. It is not charged. */
struct maps *maps_read_within(pid_t pid, struct memory_pool *pool, GError **error);
void maps_destroy(struct maps *maps);
DEFINE_AUTO(maps, maps_destroy)

/* Programs are mapped privately. Shared code is a JIT's, and counts as anonymous, as memory from /dev/zero
 * does. */
static inline bool maps_a_private_file(const struct mapping_report *report)
{
    return report->file.inode && !report->shared && !g_str_equal(report->file.path, "/dev/zero");
}
