#include "capture/drain/go_files.h"

#include "base/guarded_io.h"

/* Only its headers are read, and once: most files never need a table. */
static bool holds_go(const struct code_view *code, const struct process *process, struct mapping *mapping)
{
    struct mapped_file *file = mapping->file;
    if (!file || file->lacks_go)
        return false;
    process_table_open_file(code->processes, process, mapping);
    unsigned setbacks = guard_setbacks();
    int fd = mapped_file_fd(file);
    AUTO(object_file)
    object = fd < 0 ? NULL : object_file_open(guarded_dup(fd), file->reference.path, -1, NULL);
    bool is_go = object && object_file_is_go(object);
    file->lacks_go = !is_go && fd >= 0 && guard_setbacks() == setbacks;
    return is_go;
}

const struct mapping *go_files_find(const struct code_view *code, struct process *process)
{
    size_t count;
    process_table_mappings(code->processes, process, &count);
    struct mapping *mappings = address_space_mappings(process->space, &count);
    for (size_t i = 0; i < count; i++) {
        if (holds_go(code, process, &mappings[i]))
            return &mappings[i];
    }
    return NULL;
}

struct object_file *go_files_open(const struct code_view *code, struct process *process,
                                  const struct mapping *mapping, uint32_t *number)
{
    struct code_file *file = mapping ? code_tables_for_mapping(code->tables, process->pid, mapping) : NULL;
    *number = file ? file->number : 0;
    return file ? code_tables_open_object(code->tables, code->processes, file, process) : NULL;
}
