/* Lets go of files, and forgets mappings and processes, once nothing needs them or their pool is full. */
#include "process/process_table_parts.h"

#include "base/clock.h"
#include "base/guard.h"
#include "process/maps.h"
#include "process/procfs.h"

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
    if (!process->ended_ns && !process_exists(process->pid))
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
    struct file_user *present = &mapping->file->user, user = process_as_user(process, mapping);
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

/* Its memory is still in the levels then. */
static bool is_exiting(const struct process *process)
{
    return !process->replaced && process_exists(process->pid) && procfs_is_exiting(process->pid);
}

void process_table_sweep(struct process_table *table, int64_t time_ns)
{
    find_missing_exits(table);
    table->ended_count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->latest);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct process *process = value;
        if (process_had_left(process, time_ns) && !is_exiting(process)) {
            g_hash_table_iter_remove(&iterator);
            process_table_forget(table, process);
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
        process_table_forget(table, g_steal_pointer(&process->earlier));
    }
}
