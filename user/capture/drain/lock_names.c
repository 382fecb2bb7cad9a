#include "capture/drain/lock_names.h"

#include <inttypes.h>

#include "base/guard.h"
#include "runtime/locks.h"

/* With the bound on a name, this keeps them within a megabyte. */
#define MOST_KEPT_NAMES 2048
#define MOST_NAME_CHARACTERS 200
/* Each reads all the symbols of a file. */
#define MOST_SEARCHES_IN_WINDOW 64
/* A larger variable may hold several locks, so the lock's offset is shown. */
#define LARGEST_LOCK_BYTES 64

struct named_lock {
    uint64_t key;
    char name[];
};

struct lock_names {
    struct code_view code;
    GHashTable *known; /* struct named_lock */
    /* The one that was found last, which may be an array of locks. */
    struct object_variable variable;
    uint32_t variable_file;
    unsigned searches;
};

struct lock_names *lock_names_create(const struct code_view *code)
{
    struct lock_names *names = g_new0(struct lock_names, 1);
    names->code = *code;
    names->known = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return names;
}

void lock_names_destroy(struct lock_names *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->known);
    g_free(names->variable.name);
    g_free(names);
}

void lock_names_end_window(struct lock_names *names)
{
    names->searches = 0;
}

static char *name_file(const struct lock_wait_record *record)
{
    GString *path = g_string_new(record->path_is_whole ? "" : "...");
    for (size_t step = MIN(record->path_depth, LOCK_PATH_NAMES); step-- > 0;) {
        const char *name = record->path[step];
        if (*name && *name != '/')
            g_string_append_printf(path, "/%.*s", LOCK_PATH_NAME_BYTES, name);
    }
    return g_string_free(path, FALSE);
}

/* Only code's mappings are followed, and a file's variables lie after its code. */
static const struct mapping *code_before(struct lock_names *names, struct process *process, uint64_t address)
{
    size_t count;
    const struct mapping *mappings = process_table_mappings(names->code.processes, process, &count);
    const struct mapping *nearest = NULL;
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].file && mappings[i].start <= address &&
            (!nearest || mappings[i].start >= nearest->start))
            nearest = &mappings[i];
    }
    return nearest;
}

/* By the segment of code itself, since the mapping's first page may begin in another. */
static bool find_bias(const struct object_file *object, const struct code_file *file,
                      const struct mapping *mapping, uint64_t *bias)
{
    uint64_t start_offset = code_file_offset(file, mapping, mapping->start), offset, address;
    bool is_found = false;
    for (size_t i = 0; object_file_code_segment(object, i, &offset, &address); i++) {
        if (offset >= start_offset + (mapping->end - mapping->start))
            break;
        *bias = mapping->start + (offset - start_offset) - address;
        is_found = true;
    }
    return is_found;
}

/* Empty for a lock that is in no variable, and NULL if it may have a name later. */
static char *name_variable(struct lock_names *names, struct process *process, uint64_t address,
                           int64_t time_ns)
{
    const struct mapping *found = code_before(names, process, address);
    found = found ? process_table_find_mapping(names->code.processes, process, found->start, time_ns) : NULL;
    if (!found)
        return g_strdup("");
    struct mapping mapping = *found;
    struct code_file *file = code_tables_for_mapping(names->code.tables, process->pid, found);
    struct object_file *object =
        file ? code_tables_open_object(names->code.tables, names->code.processes, file, process) : NULL;
    uint64_t bias = 0;
    if (!object || !find_bias(object, file, &mapping, &bias) ||
        !object_file_has_variables_at(object, address - bias))
        return g_strdup("");
    struct object_variable *variable = &names->variable;
    if (names->variable_file != file->number || address - bias - variable->address >= variable->size) {
        if (names->searches++ >= MOST_SEARCHES_IN_WINDOW)
            return NULL;
        g_free(variable->name);
        *variable = object_file_variable_at(object, address - bias);
        names->variable_file = file->number;
    }
    uint64_t offset = address - bias - variable->address;
    if (!variable->name || variable->size <= LARGEST_LOCK_BYTES || !offset)
        return g_strdup_printf("%.*s", MOST_NAME_CHARACTERS, variable->name ? variable->name : "");
    return g_strdup_printf("%.*s+%#" PRIx64, MOST_NAME_CHARACTERS, variable->name, offset);
}

static void keep_name(struct lock_names *names, uint64_t key, const char *name)
{
    size_t size = strlen(name) + 1;
    if (size > 2 * (size_t)MOST_NAME_CHARACTERS)
        return;
    if (g_hash_table_size(names->known) >= MOST_KEPT_NAMES)
        g_hash_table_remove_all(names->known);
    struct named_lock *named = g_malloc(sizeof(*named) + size);
    named->key = key;
    memcpy(named->name, name, size);
    g_hash_table_add(names->known, named);
}

char *lock_names_find(struct lock_names *names, struct process *process,
                      const struct lock_wait_record *record)
{
    const struct lock_sighting *lock = &record->lock.sighting;
    if (lock->kind == LOCK_FILE)
        return name_file(record);
    bool is_of_runtime = lock->kind == LOCK_OF_RUNTIME;
    uint64_t key = hash_word(hash_word(record->tally.key.thread.process, lock->variety),
                             is_of_runtime ? lock->name : lock->address);
    const struct named_lock *known = g_hash_table_lookup(names->known, &key);
    if (known)
        return g_strdup(known->name);
    unsigned setbacks = guard_setbacks();
    char *name = is_of_runtime
                     ? runtimes_name_lock(names->code.runtimes, process, lock)
                     : name_variable(names, process, lock->address, (int64_t)record->tally.value.first_ns);
    if (name && guard_setbacks() == setbacks)
        keep_name(names, key, name);
    return name ? name : g_strdup("");
}
