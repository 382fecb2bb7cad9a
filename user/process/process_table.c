#include "process/process_table_parts.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/guard.h"

enum {
    MAX_ANCESTORS = 64,
};

struct process_table *process_table_create(const struct process_table_options *options)
{
    struct process_table *table = g_new0(struct process_table, 1);
    table->options = *options;
    table->latest = g_hash_table_new(NULL, NULL);
    table->files = mapped_files_create(options->is_backed_by, options->data, options->pool);
    return table;
}

void process_table_forget(struct process_table *table, struct process *process)
{
    while (process) {
        struct process *earlier = process->earlier;
        if (table->options.on_forget)
            table->options.on_forget(process, table->options.data);
        address_space_destroy(process->space);
        g_free(process);
        process = earlier;
    }
}

void process_table_destroy(struct process_table *table)
{
    if (!table)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->latest);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        process_table_forget(table, process);
    g_hash_table_unref(table->latest);
    mapped_files_destroy(table->files);
    g_free(table);
}

static struct process *find_latest(const struct process_table *table, pid_t pid)
{
    return g_hash_table_lookup(table->latest, GINT_TO_POINTER(pid));
}

static void end_as_replaced(struct process *process, int64_t time_ns)
{
    if (!process)
        return;
    process->replaced = true;
    if (!process->ended_ns)
        process->ended_ns = time_ns;
}

/* `space` is NULL for a new, empty one. */
static struct process *begin(struct process_table *table, pid_t pid, int64_t time_ns,
                             struct address_space *space)
{
    struct process *process = g_new(struct process, 1);
    *process = (struct process){
        .pid = pid,
        .since_ns = time_ns,
        .watched = table->options.watch_all,
        .space = space ? space : address_space_create(table->files),
        .earlier = find_latest(table, pid),
    };
    end_as_replaced(process->earlier, time_ns);
    g_hash_table_insert(table->latest, GINT_TO_POINTER(pid), process);
    return process;
}

static bool keeps_all(const struct process_table *table)
{
    return table->options.watch_all || table->options.keep_unwatched;
}

struct process *process_table_fork(struct process_table *table, pid_t parent_pid, pid_t pid, int64_t time_ns)
{
    struct process *parent = find_latest(table, parent_pid);
    if (parent && parent->replaced)
        parent = NULL;
    if (!parent && !keeps_all(table)) {
        end_as_replaced(find_latest(table, pid), time_ns);
        return NULL;
    }
    /* A child that exits before it can be scanned has only its parent's mappings to go by. */
    size_t count;
    if (parent && parent->watched)
        process_table_mappings(table, parent, &count);
    struct process *child = begin(table, pid, time_ns, parent ? address_space_copy(parent->space) : NULL);
    child->parent_pid = parent_pid;
    child->watched |= parent && parent->watched;
    child->complete = parent && parent->complete;
    return child;
}

struct process *process_table_exec(struct process_table *table, pid_t pid, int64_t time_ns)
{
    struct process *before = find_latest(table, pid);
    if (before && before->replaced)
        before = NULL;
    if (!before && !keeps_all(table))
        return NULL;
    struct process *process = begin(table, pid, time_ns, NULL);
    process->complete = true;
    if (before) {
        process->parent_pid = before->parent_pid;
        process->watched = before->watched;
    }
    return process;
}

bool process_exists(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", pid);
    return access(path, F_OK) == 0;
}

bool process_still_runs(const struct process *process)
{
    return !process->replaced && !process->ended_ns && process_exists(process->pid);
}

/* The directory has two links, and one for each thread. The first thread stays until it is reaped. */
static bool has_other_threads(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    return stat(path, &status) == 0 && status.st_nlink > 3;
}

bool process_had_left(const struct process *process, int64_t time_ns)
{
    return process->ended_ns && process->ended_ns < time_ns &&
           (process->replaced || !has_other_threads(process->pid));
}

struct process *process_table_find(const struct process_table *table, pid_t pid, int64_t time_ns)
{
    struct process *process = find_latest(table, pid);
    while (process && process->earlier && process->since_ns > time_ns)
        process = process->earlier;
    return process;
}

bool process_table_user_had_left(const struct process_table *table, const struct file_user *user,
                                 int64_t time_ns)
{
    const struct process *process = process_table_find(table, user->pid, user->mapped_ns);
    return !process || (user->mapped_ns && process->since_ns > user->mapped_ns) ||
           process_had_left(process, time_ns);
}

/* 0 if there is none. */
static pid_t living_ancestor(const struct process_table *table, const struct process *process)
{
    /* After an exec, the same process lives on as another program. */
    pid_t pid = process->replaced ? process->pid : process->parent_pid;
    for (int generation = 0; pid > 0 && generation < MAX_ANCESTORS; generation++) {
        const struct process *ancestor = find_latest(table, pid);
        if (ancestor ? process_still_runs(ancestor) : process_exists(pid))
            return pid;
        pid = ancestor ? ancestor->parent_pid : 0;
    }
    return 0;
}

pid_t process_table_nearest_living(const struct process_table *table, const struct process *process)
{
    return process_still_runs(process) ? process->pid : living_ancestor(table, process);
}

struct file_user process_as_user(const struct process *process, const struct mapping *mapping)
{
    return (struct file_user){process->pid, mapping->since_ns, mapping->start, mapping->end};
}

/* Where the process itself does not lead to the file, what that attempt found stays the cause to tell. */
void process_table_open_file(const struct process_table *table, const struct process *process,
                             struct mapping *mapping)
{
    struct mapped_file **file = &mapping->file;
    if (!*file || (*file)->is_disowned || (mapping->has_right_file && (*file)->is_found))
        return;
    struct file_user user = process_as_user(process, mapping);
    if (!mapped_file_is_certain(*file) && !mapped_file_open(file, &user) &&
        !guard_is_setback((*file)->error)) {
        int error = (*file)->error;
        pid_t ancestor = living_ancestor(table, process);
        if ((!ancestor || !mapped_file_open_path(file, &user, ancestor)) && !(*file)->is_found)
            mapped_file_open_path(file, &user, 0);
        (*file)->error = error;
    }
    mapping->has_right_file = (*file)->is_found;
}

void process_table_open_files(const struct process_table *table, const struct process *process)
{
    size_t count;
    struct mapping *mappings = address_space_mappings(process->space, &count);
    for (size_t i = 0; i < count; i++)
        process_table_open_file(table, process, &mappings[i]);
}

struct process *process_table_map(struct process_table *table, pid_t pid, const struct mapping_report *report)
{
    struct process *process = find_latest(table, pid);
    if (!process || process->replaced)
        process = keeps_all(table) ? begin(table, pid, process ? report->time_ns : 0, NULL) : NULL;
    if (!process)
        return NULL;
    struct mapping *mapping = address_space_add(process->space, report);
    if (process->watched)
        process_table_open_file(table, process, mapping);
    return process;
}

void process_table_exit(struct process_table *table, pid_t pid, int64_t time_ns)
{
    struct process *process = find_latest(table, pid);
    if (process && !process->ended_ns)
        process->ended_ns = time_ns;
}

static void mark_incomplete(struct process *process, void *unused G_GNUC_UNUSED)
{
    process->complete = false;
}

void process_table_reports_lost(struct process_table *table)
{
    table->exits_may_be_missing = true;
    process_table_for_each(table, mark_incomplete, NULL);
}

struct process *process_table_watch(struct process_table *table, pid_t pid, int64_t time_ns)
{
    struct process *process = process_table_find(table, pid, time_ns);
    if (!process) {
        process = begin(table, pid, 0, NULL);
        /* No exit will be reported for one that has gone already. */
        process->ended_ns = pid && process_exists(pid) ? 0 : clock_monotonic_ns();
    }
    if (!process->watched) {
        process->watched = true;
        process_table_open_files(table, process);
    }
    return process;
}

void process_table_for_each(struct process_table *table, void (*visit)(struct process *, void *), void *data)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->latest);
    for (void *latest; g_hash_table_iter_next(&iterator, NULL, &latest);) {
        for (struct process *process = latest; process; process = process->earlier)
            visit(process, data);
    }
}

struct space_visit {
    GHashTable *seen;
    void (*visit)(struct process *, void *);
    void *data;
};

static void visit_if_unseen(struct process *process, void *data)
{
    const struct space_visit *visit = data;
    size_t count;
    struct mapping *mappings = address_space_mappings(process->space, &count);
    if (count && g_hash_table_add(visit->seen, mappings))
        visit->visit(process, visit->data);
}

void process_table_for_each_space(struct process_table *table, void (*visit)(struct process *, void *),
                                  void *data)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    process_table_for_each(table, visit_if_unseen, &(struct space_visit){seen, visit, data});
}
