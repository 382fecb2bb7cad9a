#include "capture/tables/missing_code.h"

#include <string.h>

#include "base/guarded_io.h"

static struct code_sample sample_of(const struct raw_stack *raw)
{
    return (struct code_sample){raw->missing_address & ~(CODE_SAMPLE_BYTES - 1), raw->missing.sample,
                                CODE_SAMPLE_BYTES};
}

/* Whether the open file holds what ran, although the kernel now knows it otherwise: it has been deleted or
 * given another mode, or an overlay has copied it up. */
static bool holds_the_same(const struct code_view *code, const struct process *process,
                           const struct mapping *mapping, const struct raw_stack *raw)
{
    const struct file_identity *met = &raw->missing.file;
    struct file_identity now;
    struct stat status;
    int fd = mapped_file_fd(mapping->file);
    if (fd < 0 || guarded_fstat(fd, &status) != 0 || (uint64_t)status.st_size != met->size ||
        !code_tables_identify(code->tables, fd, &now))
        return false;
    bool runs = process_still_runs(process), is_unwritten = now.modified_ns == met->modified_ns;
    bool was_deleted =
        status.st_nlink == 0 && now.inode_address == met->inode_address && now.generation == met->generation;
    /* With the process gone, a few bytes would not tell a namesake, or a file that was given its old time
     * back. */
    if (!runs && !(is_unwritten && was_deleted))
        return false;
    struct code_sample sample = sample_of(raw);
    struct likeness likeness = code_likeness(mapping, runs ? process->pid : 0, &sample);
    return likeness.different == 0 && (likeness.same > 0 || is_unwritten);
}

static bool supply_file(const struct code_view *code, struct process *process, const struct raw_stack *raw,
                        int64_t time_ns)
{
    const struct mapping *mapping =
        process_table_find_mapping(code->processes, process, raw->missing_address, time_ns);
    struct file_identity met = raw->missing.file;
    met.mapped_offset = 0;
    unsigned setbacks = guard_setbacks();
    if (!mapping || !mapping->file || code_tables_confirm(code->tables, process->pid, mapping, &met))
        return true;
    if (holds_the_same(code, process, mapping, raw)) {
        bool is_identified = code_tables_identify_as(code->tables, process->pid, mapping, &met);
        if (is_identified || guard_setbacks() == setbacks)
            return is_identified;
    }
    /* The mapping on record may be stale, and that of another file than the walker met. */
    if ((uint32_t)met.inode != (uint32_t)mapping->file->reference.inode)
        return !mapping->file->is_found || guard_setbacks() != setbacks;
    if (guard_setbacks() != setbacks)
        mapping->file->error = guard_last_setback();
    else if (mapping->file->is_found)
        process_table_disown_file(process, raw->missing_address, time_ns);
    /* Where the process has merely gone, the next one to map the file may do better. */
    code_tables_do_without(code->tables, mapping, &met, process_still_runs(process));
    return true;
}

static void supply_copy(const struct code_view *code, struct process *process, const struct raw_stack *raw,
                        int64_t time_ns)
{
    const struct mapping_key *key = &raw->missing.mapping;
    struct code_sample sample = sample_of(raw);
    struct code_copy copy = {.sample_address = sample.address};
    memcpy(copy.sample, sample.bytes, sample.size);
    unsigned setbacks = guard_setbacks();
    const struct mapping *found =
        process_table_find_copy(code->processes, process, key->start, key->end, &sample, time_ns);
    const struct code_file *file = found ? code_tables_for_mapping(code->tables, process->pid, found) : NULL;
    if (file && file->image.table.file) {
        copy.identity = file->identity;
        copy.start = MAX(found->start, key->start);
        copy.end = MIN(found->end, key->end);
        copy.image_offset = code_file_offset(file, found, copy.start);
    }
    if (guard_setbacks() == setbacks)
        code_tables_put_copy(code->tables, key, &copy);
}

void missing_code_supply(const struct code_view *code, struct process *process, const struct raw_stack *raw,
                         int64_t time_ns)
{
    if (raw->missing.kind == MISSING_COPY)
        supply_copy(code, process, raw, time_ns);
    else
        supply_file(code, process, raw, time_ns);
}

bool missing_code_is_at_hand(const struct code_view *code, struct process *process,
                             const struct raw_stack *raw, int64_t time_ns)
{
    return raw->missing.kind != MISSING_FILE || supply_file(code, process, raw, time_ns);
}
