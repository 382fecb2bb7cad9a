#include "process/process_table.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/guard.h"
#include "process/code_origin.h"
#include "process/procfs.h"

#define RESCAN_INTERVAL_NS (200 * NS_PER_MS)

enum {
    MAX_ANCESTORS = 64,
};

struct process_table {
    struct process_table_options options;
    GHashTable *latest; /* by PID */
    struct mapped_files *files;
    bool exits_may_be_missing;
    size_t ended_count;
};

struct process_table *process_table_create(const struct process_table_options *options)
{
    struct process_table *table = g_new0(struct process_table, 1);
    table->options = *options;
    table->latest = g_hash_table_new(NULL, NULL);
    table->files = mapped_files_create(options->is_backed_by, options->data, options->pool);
    return table;
}

/* And all that came before it under its PID. */
static void forget(struct process_table *table, struct process *process)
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
        forget(table, process);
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

void process_table_fork(struct process_table *table, pid_t parent_pid, pid_t pid, int64_t time_ns)
{
    struct process *parent = find_latest(table, parent_pid);
    if (parent && parent->replaced)
        parent = NULL;
    if (!parent && !keeps_all(table)) {
        end_as_replaced(find_latest(table, pid), time_ns);
        return;
    }
    /* A child that exits before it can be scanned has only its parent's mappings to go by. */
    size_t count;
    if (parent && parent->watched)
        process_table_mappings(table, parent, &count);
    struct process *child = begin(table, pid, time_ns, parent ? address_space_copy(parent->space) : NULL);
    child->parent_pid = parent_pid;
    child->watched |= parent && parent->watched;
    child->complete = parent && parent->complete;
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

static bool exists(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", pid);
    return access(path, F_OK) == 0;
}

bool process_still_runs(const struct process *process)
{
    return !process->replaced && !process->ended_ns && exists(process->pid);
}

/* The directory has two links, and one for each thread. The first thread stays until it is reaped. */
static bool has_other_threads(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    return stat(path, &status) == 0 && status.st_nlink > 3;
}

static bool had_ended(const struct process *process, int64_t time_ns)
{
    return process->ended_ns && process->ended_ns < time_ns;
}

bool process_had_left(const struct process *process, int64_t time_ns)
{
    return had_ended(process, time_ns) && (process->replaced || !has_other_threads(process->pid));
}

/* The earliest, if none had begun by then. */
static struct process *find_at(const struct process_table *table, pid_t pid, int64_t time_ns)
{
    struct process *process = find_latest(table, pid);
    while (process && process->earlier && process->since_ns > time_ns)
        process = process->earlier;
    return process;
}

bool process_table_user_had_left(const struct process_table *table, const struct file_user *user,
                                 int64_t time_ns)
{
    const struct process *process = find_at(table, user->pid, user->mapped_ns);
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
        if (ancestor ? process_still_runs(ancestor) : exists(pid))
            return pid;
        pid = ancestor ? ancestor->parent_pid : 0;
    }
    return 0;
}

pid_t process_table_nearest_living(const struct process_table *table, const struct process *process)
{
    return process_still_runs(process) ? process->pid : living_ancestor(table, process);
}

static struct file_user user_of(const struct process *process, const struct mapping *mapping)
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
    struct file_user user = user_of(process, mapping);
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

static void open_files(const struct process_table *table, const struct process *process)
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
    struct process *process = find_at(table, pid, time_ns);
    if (!process) {
        process = begin(table, pid, 0, NULL);
        /* No exit will be reported for one that has gone already. */
        process->ended_ns = pid && exists(pid) ? 0 : clock_monotonic_ns();
    }
    if (!process->watched) {
        process->watched = true;
        open_files(table, process);
    }
    return process;
}

static struct origin_search begin_search(const struct process_table *table, const struct process *process,
                                         uint64_t start, uint64_t end)
{
    return (struct origin_search){.files = table->files,
                                  .pid = process->replaced ? 0 : process->pid,
                                  .start = start,
                                  .end = end,
                                  .is_proven_mover = address_space_has_copies(process->space)};
}

/* A whole ELF file is its own origin, whatever it has taken the place of. */
static bool may_be_copy(const struct mapping *mapping)
{
    return !mapping->is_vdso && !(mapping->file && code_origin_is_whole(mapping->file));
}

static int64_t find_start_unix_ns(pid_t pid)
{
    int64_t boot_ns = 0;
    procfs_read_start_time(pid, &boot_ns, NULL);
    return clock_unix_ns() - clock_read_ns(CLOCK_BOOTTIME) + boot_ns;
}

static bool is_outdated(pid_t pid, const struct mapping *mapping, const struct mapping_report *line,
                        int64_t start_unix_ns)
{
    struct mapping shown = {
        .start = line->start, .end = line->end, .file_offset = line->file_offset, .file = mapping->file};
    return mapping->file && mapped_file_may_be_newer(mapping->file, start_unix_ns) &&
           code_likeness(&shown, pid, NULL).different > 0;
}

static void add_line(struct process_table *table, struct process *process, const struct maps *maps,
                     const struct mapping_report *line, int64_t start_unix_ns)
{
    struct mapping *mapping = address_space_add_found(process->space, line), copy;
    process_table_open_file(table, process, mapping);
    if (is_outdated(process->pid, mapping, line, start_unix_ns)) {
        mapping = address_space_own(process->space, mapping);
        mapped_file_disown(&mapping->file);
    }
    struct origin_search search = begin_search(table, process, line->start, line->end);
    if (!code_origin_is_likely(&search, maps) || !may_be_copy(mapping) ||
        !code_origin_in_maps(&search, maps, &copy))
        return;
    copy.since_ns = mapping->since_ns;
    address_space_add_copy(process->space, copy);
}

static void scan(struct process_table *table, struct process *process)
{
    int64_t now_ns = clock_monotonic_ns();
    if (process->replaced || (process->scanned_ns && now_ns - process->scanned_ns < RESCAN_INTERVAL_NS))
        return;
    process->scanned_ns = now_ns;
    AUTO(maps) maps = maps_read_within(process->pid, table->options.pool, NULL);
    if (!maps)
        return;
    int64_t start_unix_ns = find_start_unix_ns(process->pid);
    for (size_t i = 0; i < maps->count; i++)
        if (!maps->lines[i].is_data)
            add_line(table, process, maps, &maps->lines[i], start_unix_ns);
    process->complete = true;
    open_files(table, process);
}

const struct mapping *process_table_mappings(struct process_table *table, struct process *process,
                                             size_t *count)
{
    if (!process->complete)
        scan(table, process);
    return address_space_mappings(process->space, count);
}

static void check_what_covers_file(struct process_table *table, struct process *process,
                                   struct mapping *mapping)
{
    struct origin_search search = begin_search(table, process, mapping->start, mapping->end);
    struct mapping copy;
    if (mapping->cover == COVERS_FILE_UNREADABLY && !search.is_proven_mover)
        return;
    mapping = address_space_own(process->space, mapping);
    bool found = may_be_copy(mapping) && code_origin_in_history(&search, process->space, &copy);
    /* With no bytes to go by, the answer waits until some other code is proven to have been moved. */
    mapping->cover =
        search.has_compared_bytes || search.is_proven_mover ? COVERS_NOTHING : COVERS_FILE_UNREADABLY;
    if (!found)
        return;
    copy.since_ns = mapping->since_ns;
    address_space_add_copy(process->space, copy);
}

const struct mapping *process_table_find_mapping(struct process_table *table, struct process *process,
                                                 uint64_t address, int64_t time_ns)
{
    /* Code that was moved with mremap has had no report. */
    if (!process->complete || !address_space_find(process->space, address, time_ns))
        scan(table, process);
    struct mapping *mapping = address_space_find(process->space, address, time_ns);
    if (!mapping)
        return NULL;
    process_table_open_file(table, process, mapping);
    if (mapping->cover == COVERS_NOTHING)
        return mapping;
    check_what_covers_file(table, process, mapping);
    return address_space_find(process->space, address, time_ns);
}

static void settle_cover(struct process *process, const struct mapping *mapping)
{
    address_space_own(process->space, mapping)->cover = COVERS_NOTHING;
}

const struct mapping *process_table_find_copy(struct process_table *table, struct process *process,
                                              uint64_t start, uint64_t end, const struct code_sample *sample,
                                              int64_t time_ns)
{
    const struct mapping *known = process_table_find_mapping(table, process, sample->address, time_ns);
    bool has_origin = known && !may_be_copy(known);
    int64_t since_ns = known && !has_origin ? known->since_ns : time_ns;
    struct origin_search search = begin_search(table, process, start, end);
    search.sample = sample;
    struct mapping copy;
    open_files(table, process);
    bool found = code_origin_in_history(&search, process->space, &copy);
    AUTO(maps) maps = !found && search.pid ? maps_read_within(search.pid, table->options.pool, NULL) : NULL;
    if (found || (maps && code_origin_in_maps(&search, maps, &copy))) {
        copy.since_ns = since_ns;
        return address_space_add_copy(process->space, copy);
    }
    if (known && search.has_compared_bytes)
        settle_cover(process, address_space_find(process->space, sample->address, time_ns));
    /* Other code has come there with no report, as it does with mremap. */
    if (has_origin)
        settle_cover(process,
                     address_space_add(process->space,
                                       &(struct mapping_report){
                                           .start = start, .end = end, .time_ns = time_ns, .file.path = ""}));
    return NULL;
}

void process_table_disown_file(struct process *process, uint64_t address, int64_t time_ns)
{
    struct mapping *mapping = address_space_find(process->space, address, time_ns);
    if (mapping && mapping->file)
        mapped_file_disown(&address_space_own(process->space, mapping)->file);
}

/* Unmapping is not reported, and a file that is held keeps its space on the disk. */
static void check_for_unmapped(const struct process_table *table, struct process *process)
{
    bool is_due = address_space_has_grown(process->space) && process_still_runs(process);
    AUTO(maps) maps = is_due ? maps_read_within(process->pid, table->options.pool, NULL) : NULL;
    if (maps && maps->count)
        address_space_check_maps(process->space, maps, clock_monotonic_ns());
}

static void reopen_after_setbacks(const struct process_table *table, const struct process *process)
{
    size_t count;
    struct mapping *mappings = address_space_mappings(process->space, &count);
    for (size_t i = 0; !process->ended_ns && i < count; i++) {
        if (mappings[i].file && guard_is_setback(mappings[i].file->error))
            process_table_open_file(table, process, &mappings[i]);
    }
}

static void end_if_gone(struct process *process, void *unused G_GNUC_UNUSED)
{
    if (!process->ended_ns && !exists(process->pid))
        process->ended_ns = clock_monotonic_ns();
}

static void find_missing_exits(struct process_table *table)
{
    if (table->exits_may_be_missing)
        process_table_for_each(table, end_if_gone, NULL);
    table->exits_may_be_missing = false;
}

static bool take_over(const struct process *process, const struct mapping *mapping)
{
    struct file_user *present = &mapping->file->user, user = user_of(process, mapping);
    /* A mapping that was inherited, or found in /proc, has a time that does not lead to its process. */
    user.mapped_ns = MAX(user.mapped_ns, process->since_ns);
    if (present->pid != user.pid || (present->mapped_ns && present->start != user.start))
        return mapped_file_hand_over(mapping->file, &user);
    present->mapped_ns = user.mapped_ns;
    return true;
}

struct handover {
    GHashTable *files; /* that have no user yet */
    int64_t time_ns;
};

static void take_over_files(struct process *process, void *data)
{
    const struct handover *handover = data;
    if (!process->watched || !g_hash_table_size(handover->files) ||
        process_had_left(process, handover->time_ns))
        return;
    size_t count;
    const struct mapping *mappings = address_space_mappings(process->space, &count);
    for (const struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        struct mapped_file *file = mapping->file;
        if (!file || mapping->absent_ns || !g_hash_table_contains(handover->files, file))
            continue;
        if (take_over(process, mapping))
            g_hash_table_remove(handover->files, file);
    }
}

GPtrArray *process_table_list_files(const struct process_table *table)
{
    return mapped_files_list_found(table->files);
}

bool process_table_let_go(struct process_table *table, int64_t time_ns)
{
    find_missing_exits(table);
    g_autoptr(GPtrArray) files = mapped_files_list_found(table->files);
    g_autoptr(GHashTable) unused = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < files->len; i++) {
        if (process_table_user_had_left(table, &((struct mapped_file *)files->pdata[i])->user, time_ns))
            g_hash_table_add(unused, files->pdata[i]);
    }
    if (!g_hash_table_size(unused))
        return false;
    process_table_for_each(table, take_over_files, &(struct handover){unused, time_ns});
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, unused);
    for (void *file; g_hash_table_iter_next(&iterator, &file, NULL);)
        mapped_file_let_go(file);
    return true;
}

static bool has_mappings(const struct process *process)
{
    size_t count;
    address_space_mappings(process->space, &count);
    return count > 0;
}

struct forgetting {
    int64_t time_ns;
    size_t ended_count;
};

static void forget_mappings_if_left(struct process *process, void *data)
{
    struct forgetting *forgetting = data;
    forgetting->ended_count += process->ended_ns != 0;
    if (has_mappings(process) && process_had_left(process, forgetting->time_ns))
        address_space_clear(process->space);
}

void process_table_forget_mappings(struct process_table *table, int64_t time_ns)
{
    struct forgetting forgetting = {.time_ns = time_ns};
    process_table_for_each(table, forget_mappings_if_left, &forgetting);
    table->ended_count = forgetting.ended_count;
}

size_t process_table_count_ended(const struct process_table *table)
{
    return table->ended_count;
}

static void list_if_it_has_mappings(struct process *process, void *list)
{
    if (has_mappings(process))
        g_ptr_array_add(list, process);
}

/* Those that nobody profiles, then those that have ended, and last the oldest of the living, such as the
 * parent of a storm. */
static int compare_need(const void *first, const void *second)
{
    const struct process *a = *(struct process *const *)first, *b = *(struct process *const *)second;
    if (a->watched != b->watched)
        return a->watched - b->watched;
    if (!a->ended_ns != !b->ended_ns)
        return a->ended_ns ? -1 : 1;
    int order = (a->since_ns > b->since_ns) - (a->since_ns < b->since_ns);
    return a->ended_ns ? order : -order;
}

void process_table_keep_to_pool(struct process_table *table)
{
    struct memory_pool *pool = table->options.pool;
    if (memory_pool_has_room(pool, 0))
        return;
    g_autoptr(GPtrArray) list = g_ptr_array_new();
    process_table_for_each(table, list_if_it_has_mappings, list);
    g_ptr_array_sort(list, compare_need);
    for (guint i = 0; i < list->len && memory_pool_is_crowded(pool); i++) {
        struct process *process = list->pdata[i];
        address_space_clear(process->space);
        process->complete = false;
        memory_pool_note_shortage(pool);
    }
}

void process_table_sweep(struct process_table *table, int64_t time_ns)
{
    find_missing_exits(table);
    table->ended_count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->latest);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct process *process = value;
        /* Other threads may outlive the first. */
        if (had_ended(process, time_ns) && (process->replaced || !exists(process->pid))) {
            g_hash_table_iter_remove(&iterator);
            forget(table, process);
            continue;
        }
        table->ended_count += process->ended_ns != 0;
        address_space_prune(process->space, time_ns);
        if (process->watched) {
            check_for_unmapped(table, process);
            reopen_after_setbacks(table, process);
        }
        while (process->earlier && process->since_ns >= time_ns)
            process = process->earlier;
        forget(table, g_steal_pointer(&process->earlier));
    }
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
