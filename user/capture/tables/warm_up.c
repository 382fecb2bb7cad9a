#include "capture/tables/warm_up.h"

#include "base/clock.h"
#include "process/members.h"

/* Enough for a few thousand processes. The rest are read when they are first sampled. */
#define LONGEST_SCAN_NS (2 * NS_PER_S)
#define PATIENCE_NS (100 * NS_PER_MS)

#ifdef __aarch64__
#define MULTIARCH "aarch64-linux-gnu"
#else
#define MULTIARCH "x86_64-linux-gnu"
#endif

enum {
    MAX_LIBRARIES = 256
};

char *find_system_library(const char *name)
{
    static const char *const directories[] = {
        ("/usr/lib/" MULTIARCH), ("/lib/" MULTIARCH), "/usr/lib64", "/lib64", "/usr/lib", "/lib",
        "/usr/local/lib",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(directories); i++) {
        g_autofree char *path = g_build_filename(directories[i], name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static void add_path(GPtrArray *paths, char *path)
{
    if (path && paths->len < MAX_LIBRARIES &&
        !g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
        g_ptr_array_add(paths, path);
    else
        g_free(path);
}

void warm_up_program(struct code_tables *tables, struct runtimes *runtimes, pid_t pid, const char *path)
{
    int64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    /* Scripts, and nearly all programs, need it. */
    add_path(paths, find_system_library("libc.so.6"));
    add_path(paths, g_strdup(path));
    for (guint i = 0; i < paths->len && clock_monotonic_ns() < deadline_ns; i++) {
        const struct code_file *file = code_tables_for_path(tables, pid, paths->pdata[i]);
        if (!file || !file->object)
            continue;
        /* A launcher loads it with dlopen, and no name can be read from a runtime that has exited. */
        g_autofree char *runtime_library = runtimes_expect_program(runtimes, file->path);
        if (runtime_library)
            code_tables_for_path(tables, pid, runtime_library);
        add_path(paths, g_strdup(object_file_interpreter(file->object)));
        for (const char *const *needed = object_file_needed(file->object); *needed; needed++)
            add_path(paths, find_system_library(*needed));
    }
}

void warm_up_processes(struct code_tables *tables, struct process_table *processes, const pid_t *pids,
                       size_t count)
{
    int64_t now_ns = clock_monotonic_ns();
    for (size_t i = 0; i < count; i++) {
        size_t mapping_count;
        const struct mapping *mappings = process_table_mappings(
            processes, process_table_watch(processes, pids[i], now_ns), &mapping_count);
        for (size_t j = 0; j < mapping_count && clock_monotonic_ns() < now_ns + PATIENCE_NS; j++)
            code_tables_for_mapping(tables, pids[i], &mappings[j]);
    }
}

void warm_up_running(struct process_table *processes, const char *cgroup_path)
{
    int64_t deadline_ns = clock_monotonic_ns() + LONGEST_SCAN_NS;
    g_autoptr(GArray) pids = members_list_all(cgroup_path);
    size_t count;
    for (guint i = 0; i < pids->len && clock_monotonic_ns() < deadline_ns; i++)
        process_table_mappings(processes, process_table_watch(processes, g_array_index(pids, pid_t, i), 0),
                               &count);
}
