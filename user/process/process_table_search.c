/* Mappings that had no report, which /proc shows, and code that a program has copied from a file. */
#include "process/process_table_parts.h"

#include "base/clock.h"
#include "process/code_origin.h"
#include "process/procfs.h"

#define RESCAN_INTERVAL_NS (200 * NS_PER_MS)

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
    process_table_open_files(table, process);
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
    process_table_open_files(table, process);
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
