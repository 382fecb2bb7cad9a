#include "capture/tables/warm_up.h"

#include <bpf/libbpf.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "process/members.h"
#include "runtime/interpreters.h"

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

static char *find_in(char **directories, const char *name)
{
    for (; *directories; directories++) {
        g_autofree char *path = g_build_filename(*directories, name, NULL);
        if (g_path_is_absolute(path) && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static char *find_needed(char **run_path, const char *name)
{
    g_auto(GStrv) chosen =
        g_strsplit(g_getenv("LD_LIBRARY_PATH") ? g_getenv("LD_LIBRARY_PATH") : "", ":", -1);
    char *path = find_in(chosen, name);
    path = path ? path : find_in(run_path, name);
    return path ? path : find_system_library(name);
}

/* The program that a script's first line names, itself or through env; or NULL. */
static char *find_script_runner(const char *path)
{
    char line[256] = "";
    AUTO_GUARDED_FD fd = guarded_open_file(-1, path, 0);
    if (fd < 0 || guarded_pread(fd, line, sizeof(line) - 1, 0) < 0 || !g_str_has_prefix(line, "#!"))
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    char *rest, *word = strtok_r(line + strlen("#!"), " \t", &rest);
    if (!word || !g_str_has_suffix(word, "/env"))
        return g_strdup(word);
    while ((word = strtok_r(NULL, " \t", &rest)) && (*word == '-' || strchr(word, '=')))
        continue;
    return word ? g_find_program_in_path(word) : NULL;
}

/* The command inherits hearth's environment. */
static void add_preloaded(GPtrArray *paths)
{
    g_auto(GStrv) names = g_strsplit_set(g_getenv("LD_PRELOAD") ? g_getenv("LD_PRELOAD") : "", ": ", -1);
    for (char **name = names; *name; name++)
        add_path(paths, strchr(*name, '/') ? g_strdup(*name) : find_needed((char *[]){NULL}, *name));
}

void warm_up_program(const struct code_view *code, struct placer *placer, struct process *process,
                     const char *path)
{
    struct code_tables *tables = code->tables;
    struct runtimes *runtimes = code->runtimes;
    pid_t pid = process->pid;
    int64_t deadline_ns = placer_is_needed(placer) ? INT64_MAX : clock_monotonic_ns() + PATIENCE_NS;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    /* Scripts, and nearly all programs, need it. */
    add_path(paths, find_system_library("libc.so.6"));
    add_path(paths, g_strdup(path));
    add_path(paths, find_script_runner(path));
    guint first_library = paths->len;
    add_preloaded(paths);
    for (guint i = 0; i < paths->len; i++) {
        /* Without its table, no later walk could give an interpreter's frames. */
        if (clock_monotonic_ns() >= deadline_ns && i >= first_library &&
            !interpreters_may_be_in(paths->pdata[i]))
            continue;
        struct code_file *file = code_tables_for_path(tables, pid, paths->pdata[i]);
        if (!file || !file->object)
            continue;
        /* A stack that is walked late loses an engine's frames, so that one waits for all its libraries. */
        if (file->interpreter && is_engine(file->interpreter->interpreter))
            deadline_ns = INT64_MAX;
        /* A launcher loads it with dlopen, and no name can be read from a runtime that has exited. */
        g_autofree char *runtime_library = runtimes_expect_program(runtimes, file->path);
        if (runtime_library)
            placer_expect_file(placer, process, code_tables_for_path(tables, pid, runtime_library));
        placer_expect_file(placer, process, file);
        add_path(paths, g_strdup(object_file_interpreter(file->object)));
        g_auto(GStrv) run_path = object_file_run_path(file->object);
        for (const char *const *needed = object_file_needed(file->object); *needed; needed++)
            add_path(paths, find_needed(run_path, *needed));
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
        for (size_t j = 0; j < mapping_count; j++) {
            if (clock_monotonic_ns() < now_ns + PATIENCE_NS ||
                (mappings[j].file && interpreters_may_be_in(mappings[j].file->reference.path)))
                code_tables_for_mapping(tables, pids[i], &mappings[j]);
        }
    }
}

/* Each page fault of the thread that empties the rings would otherwise send a copy of its stack, and to keep
 * that copy it would fault again. */
static bool reads_rings(const struct mapping *mapping)
{
    const uintptr_t functions[] = {(uintptr_t)reads_rings, (uintptr_t)malloc, (uintptr_t)g_malloc,
                                   (uintptr_t)ring_buffer__consume};
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        if (functions[i] >= mapping->start && functions[i] < mapping->end)
            return true;
    }
    return false;
}

static void warm_up_self(struct code_tables *tables, struct process_table *processes)
{
    size_t count;
    const struct mapping *mappings =
        process_table_mappings(processes, process_table_watch(processes, getpid(), 0), &count);
    for (size_t i = 0; i < count; i++) {
        if (reads_rings(&mappings[i]))
            code_tables_for_mapping(tables, getpid(), &mappings[i]);
    }
}

void warm_up_running(struct code_tables *tables, struct process_table *processes, const char *cgroup_path)
{
    int64_t deadline_ns = clock_monotonic_ns() + LONGEST_SCAN_NS;
    g_autoptr(GArray) members = members_list_all(cgroup_path);
    const pid_t *pids = (const pid_t *)members->data;
    size_t scanned = 0, count;
    while (scanned < members->len && clock_monotonic_ns() < deadline_ns)
        process_table_mappings(processes, process_table_watch(processes, pids[scanned++], 0), &count);
    for (guint i = 0; i < members->len; i++) {
        if (pids[i] == getpid())
            warm_up_self(tables, processes);
    }
    if (cgroup_path)
        warm_up_processes(tables, processes, pids, scanned);
}
