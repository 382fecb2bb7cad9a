#include "timing/native.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/notice.h"
#include "base/units.h"
#include "object/object_file.h"
#include "process/mapped_code.h"
#include "process/procfs.h"
#include "profile/model/slow_calls.h"
#include "timing/path_totals.h"
#include "timing/probe_plan.h"

enum {
    MAX_PROBES_PER_FILE = 20000,
    COMM_BYTES = 16,
};

struct process {
    pid_t pid;
    char *name;
    GHashTable *seen;   /* identities and paths of the files that were looked at */
    GPtrArray *waiting; /* plans whose probes are not placed: none is, until a file has a named function */
    bool has_functions;
    bool reads_stacks;
};

struct native_timing {
    GPtrArray *names;
    struct profile *profile;
    GArray *functions;     /* frame_id */
    GHashTable *plans;     /* device and inode to struct probe_plan, or to NULL */
    GHashTable *processes; /* PID to struct process; they stay for their names */
    struct call_probes *probes;
    bool started;
    bool joined_late;
};

static void destroy_process(void *data)
{
    struct process *process = data;
    g_hash_table_unref(process->seen);
    g_ptr_array_unref(process->waiting);
    g_free(process->name);
    g_free(process);
}

struct native_timing *native_timing_create(GPtrArray *names, struct profile *profile)
{
    struct native_timing *timing = g_new0(struct native_timing, 1);
    timing->names = names;
    timing->profile = profile;
    timing->functions = g_array_new(FALSE, FALSE, sizeof(frame_id));
    timing->plans =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)probe_plan_destroy);
    timing->processes = g_hash_table_new_full(NULL, NULL, NULL, destroy_process);
    return timing;
}

void native_timing_destroy(struct native_timing *timing)
{
    if (!timing)
        return;
    call_probes_destroy(timing->probes);
    g_hash_table_unref(timing->processes);
    g_hash_table_unref(timing->plans);
    g_array_unref(timing->functions);
    g_free(timing);
}

/* Each file stays open, and on an older kernel each probe takes two descriptors. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static struct process *process_of(struct native_timing *timing, pid_t pid)
{
    struct process *process = g_hash_table_lookup(timing->processes, GINT_TO_POINTER(pid));
    if (!process) {
        allow_many_descriptors();
        process = g_new0(struct process, 1);
        process->pid = pid;
        process->seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        process->waiting = g_ptr_array_new();
        g_hash_table_insert(timing->processes, GINT_TO_POINTER(pid), process);
    }
    return process;
}

/* Takes over `fd`. NULL if the process has the file already, or it is no ELF file. */
static struct probe_plan *add_file(struct native_timing *timing, struct process *process, int fd,
                                   const char *path, int root_fd)
{
    AUTO_FD owned = fd;
    struct stat info;
    if (owned < 0 || fstat(owned, &info) != 0)
        return NULL;
    g_autofree char *identity = g_strdup_printf("%ju %ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    /* On an overlay, one file may have two identities. Probing it twice would count each call twice. */
    bool is_new = g_hash_table_add(process->seen, g_strdup(identity));
    if (!g_hash_table_add(process->seen, g_strdup(path)) || !is_new)
        return NULL;
    if (!g_hash_table_contains(timing->plans, identity))
        g_hash_table_insert(timing->plans, g_strdup(identity),
                            probe_plan_create(fd_steal(&owned), path, root_fd, timing->names, timing->profile,
                                              timing->functions));
    struct probe_plan *plan = g_hash_table_lookup(timing->plans, identity);
    if (plan) {
        g_ptr_array_add(process->waiting, plan);
        process->has_functions |= probe_plan_has_functions(plan);
        process->reads_stacks |= probe_plan_reads_stacks(plan);
    }
    return plan;
}

static bool place_plan(struct native_timing *timing, const struct process *process, struct probe_plan *plan,
                       GError **error)
{
    g_autoptr(GArray) probes = probe_plan_probes(plan, !process->reads_stacks);
    const struct object_file *object = probe_plan_object(plan);
    if (probes->len == 0)
        return true;
    if (probes->len > MAX_PROBES_PER_FILE)
        return fail(error, "the names would need %u probes in %s, and the limit is %d; name fewer functions",
                    probes->len, object_file_path(object), MAX_PROBES_PER_FILE);
    if (!timing->probes && !(timing->probes = call_probes_create(error)))
        return false;
    if (timing->started) {
        timing->joined_late |= probe_plan_has_functions(plan);
        call_probes_start(timing->probes, 0);
    }
    return call_probes_attach(timing->probes, process->pid, object_file_fd(object), object_file_path(object),
                              (const struct call_probe *)probes->data, probes->len, error);
}

static bool place_probes(struct native_timing *timing, struct process *process, GError **error)
{
    while (process->has_functions && process->waiting->len) {
        if (!place_plan(timing, process, g_ptr_array_steal_index(process->waiting, 0), error))
            return false;
    }
    return true;
}

bool native_timing_add_process(struct native_timing *timing, pid_t pid, GError **error)
{
    g_auto(MappedCode) code = {0};
    AUTO_FD root_fd = procfs_open_root(pid, error);
    if (root_fd < 0 || !mapped_code_read(pid, &code, error))
        return false;
    struct process *process = process_of(timing, pid);
    char *name = procfs_read(pid, "comm", COMM_BYTES, NULL, NULL);
    if (name) {
        g_free(process->name);
        process->name = g_strchomp(name);
    }
    for (guint i = 0; i < code.files->len; i++) {
        const struct mapped_code_file *file = code.files->pdata[i];
        if (g_hash_table_add(process->seen, g_strdup(file->identity)))
            add_file(timing, process, mapped_code_open(pid, file, NULL), file->path, root_fd);
    }
    return place_probes(timing, process, error);
}

void native_timing_remove_process(struct native_timing *timing, pid_t pid)
{
    struct process *process = g_hash_table_lookup(timing->processes, GINT_TO_POINTER(pid));
    if (!process)
        return;
    if (timing->probes)
        call_probes_detach(timing->probes, pid);
    g_hash_table_remove_all(process->seen);
    g_ptr_array_set_size(process->waiting, 0);
    process->has_functions = process->reads_stacks = false;
}

static struct probe_plan *add_path(struct native_timing *timing, struct process *process, const char *path)
{
    g_autofree char *resolved = realpath(path, NULL);
    return resolved ? add_file(timing, process, rooted_open_file(-1, resolved, 0), resolved, -1) : NULL;
}

static void become_command_user(void *data)
{
    const struct held_command *command = data;
    if (command->uid != geteuid() &&
        (setgroups(0, NULL) != 0 || setgid(command->gid) != 0 || setuid(command->uid) != 0))
        _exit(1);
}

/* Asks the program's own dynamic linker, as ldd does. That is code which the program chooses, so it runs as
 * the program will. False when the libraries are not known. */
static bool add_libraries(struct native_timing *timing, struct process *process, struct probe_plan *program,
                          const struct held_command *command)
{
    struct object_file *object = probe_plan_object(program);
    const char *argv[] = {object_file_interpreter(object), "--list", object_file_path(object), NULL};
    g_autofree char *listing = NULL;
    int status;
    if (!argv[0])
        return object_file_needed(object)[0] == NULL;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, become_command_user,
                      (void *)command, &listing, NULL, &status, NULL) ||
        status != 0)
        return false;
    for (char *rest = listing; rest;) {
        char *line = strsep(&rest, "\n"), *arrow = strstr(line, " => "), *address = g_strrstr(line, " (0x");
        if (address) {
            *address = '\0';
            add_path(timing, process, arrow ? arrow + strlen(" => ") : g_strchug(line));
        }
    }
    return true;
}

bool native_timing_add_command(struct native_timing *timing, const struct held_command *command,
                               bool *is_script, GError **error)
{
    struct process *process = process_of(timing, command->pid);
    g_autofree char *base = g_path_get_basename(command->program);
    process->name = g_strndup(base, COMM_BYTES - 1);
    struct probe_plan *program = add_path(timing, process, command->program);
    *is_script = !program;
    bool is_known = program && add_libraries(timing, process, program, command);
    for (guint i = 0; i < timing->names->len; i++) {
        const char *file = ((struct timed_name *)timing->names->pdata[i])->file;
        if (!file || !strchr(file, '/'))
            continue;
        if (access(file, R_OK) != 0)
            return fail_errno(error, "cannot read %s", file);
        struct probe_plan *plan = add_path(timing, process, file);
        if (plan && (!add_libraries(timing, process, plan, command) ||
                     !object_file_interpreter(probe_plan_object(plan))))
            is_known = false;
    }
    process->reads_stacks |= !is_known;
    return place_probes(timing, process, error);
}

void native_timing_start(struct native_timing *timing, pid_t held_pid)
{
    timing->started = true;
    if (timing->probes)
        call_probes_start(timing->probes, held_pid);
}

static void add_paths(struct native_timing *timing, struct path_totals *totals, GHashTable *paths)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, paths);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        const struct timed_path *path = value;
        if (path->folds_to)
            continue;
        struct path_counts counts = {path->entered,  path->timed,   path->thrown,
                                     path->total_ns, path->self_ns, path->max_ns};
        label_set_id labels =
            path_totals_labels(timing->profile, process_of(timing, (pid_t)path->pid)->name, path->pid);
        path_totals_add_path(totals, *(uint64_t *)key, path->parent,
                             g_array_index(timing->functions, frame_id, path->function), labels, &counts);
    }
}

static void add_bucket(void *key, void *count, void *totals)
{
    const struct timed_bucket *bucket = key;
    path_totals_add_bucket(totals, bucket->path, bucket->bucket, *(uint64_t *)count);
}

static void add_slow_calls(struct native_timing *timing, struct path_totals *totals)
{
    g_autoptr(GHashTable) slowest = call_probes_read_slowest(timing->probes);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, slowest);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        const struct timed_call *timed = value;
        struct single_call call = {
            .function = g_array_index(timing->functions, frame_id, ((struct slow_call_key *)key)->function),
            .labels =
                path_totals_labels(timing->profile, process_of(timing, (pid_t)timed->pid)->name, timed->pid),
            .start_ns = (int64_t)timed->start_ns,
            .duration_ns = (int64_t)timed->duration_ns,
            .tid = (pid_t)timed->tid,
            .thread_name = timed->thread_name,
            .task = timed->flags & PROBE_GO ? CALL_IN_GOROUTINE : NULL,
        };
        path_totals_add_slow_call(totals, &call);
    }
}

static void add_stretch(G_GNUC_UNUSED void *key, void *value, void *stretches)
{
    const struct timed_call *call = value;
    path_totals_add_stretch(stretches, (pid_t)call->pid, (pid_t)call->tid, (int64_t)call->start_ns,
                            (int64_t)call->duration_ns);
}

void native_timing_list_slow_stretches(struct native_timing *timing, GArray *stretches)
{
    g_autoptr(GHashTable) slowest = timing->probes ? call_probes_read_slowest(timing->probes) : NULL;
    if (slowest)
        g_hash_table_foreach(slowest, add_stretch, stretches);
}

static void report_gaps(const struct native_timing *timing, const struct call_results *results)
{
    g_autofree char *lost = format_count((int64_t)results->lost_calls);
    if (results->lost_calls)
        notice("%s calls are not counted, because there were more than %d call paths, or %d calls open at "
               "once; name fewer functions",
               lost, TIMING_MAX_PATHS, TIMING_MAX_OPEN_CALLS);
    if (results->lost_durations)
        notice(
            "the percentiles are incomplete, because there were too many call paths; name fewer functions");
    if (results->lost_slow_calls)
        notice("some of the slowest calls are not listed, for want of room; name fewer functions");
    if (results->forks)
        notice(
            "native calls in child processes count only from when hearth found the child, about 0.1 s after "
            "its start");
    else if (timing->joined_late)
        notice("native calls in a file that was loaded after the start count only from when hearth found it, "
               "about "
               "0.1 s later; -m PATH:FUNCTION with a launched command counts from the first");
}

void native_timing_finish(struct native_timing *timing)
{
    if (!timing->probes)
        return;
    call_probes_stop(timing->probes);
    struct call_results results = call_probes_read(timing->probes);
    AUTO(path_totals) totals = path_totals_create(timing->profile);
    add_paths(timing, totals, results.paths);
    g_hash_table_foreach(results.buckets, add_bucket, totals);
    add_slow_calls(timing, totals);
    path_totals_finish(totals);
    report_gaps(timing, &results);
    g_hash_table_unref(results.paths);
    g_hash_table_unref(results.buckets);
}

void native_timing_suggest(struct native_timing *timing)
{
    g_autoptr(GList) plans = g_hash_table_get_values(timing->plans);
    for (GList *item = plans; item; item = item->next) {
        if (item->data)
            probe_plan_suggest(item->data);
    }
}

bool native_is_go_program(const char *command)
{
    g_autofree char *path = g_find_program_in_path(command);
    int fd = path ? rooted_open_file(-1, path, 0) : -1;
    AUTO(object_file) object = fd < 0 ? NULL : object_file_open(fd, path, -1, NULL);
    return object && object_file_is_go(object);
}
