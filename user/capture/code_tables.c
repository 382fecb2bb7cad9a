#include "capture/code_tables.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/notice.h"
#include "capture/skeleton.h"
#include "capture/undisturbed.h"
#include "capture/unwind_store.h"
#include "process/procfs.h"

#define UNUSED_LIFE_NS (120 * NS_PER_S)
#define EVICTED_LIFE_NS (5 * NS_PER_S)
#define NODE_COPY_LIFE_NS (20 * NS_PER_S)

/* Each holds a descriptor, and with it perhaps a deleted file's space. */
enum {
    MAX_UNUSED_FILES = 512
};

struct code_tables {
    struct capture_bpf *skeleton;
    struct unwind_store *store;
    struct limits limits;
    GHashTable *by_number; /* owns them */
    GHashTable *by_identity;
    uint32_t last_number;
};

static guint hash_identity(const void *identity)
{
    return (guint)XXH3_64bits(identity, sizeof(struct file_identity));
}

static gboolean same_identity(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_identity)) == 0;
}

static void destroy_file(void *data)
{
    struct code_file *file = data;
    object_file_destroy(file->object);
    g_ptr_array_unref(file->nodes);
    g_free(file->path);
    g_free(file);
}

static int compare_use(const void *first, const void *second)
{
    int64_t a = (*(struct code_file *const *)first)->used_ns,
            b = (*(struct code_file *const *)second)->used_ns;
    return (a > b) - (a < b);
}

/* The least recently used first. The vDSO has no identity, and so stays for ever. */
static GPtrArray *list_loaded(const struct code_tables *tables)
{
    GPtrArray *files = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tables->by_identity);
    for (void *file; g_hash_table_iter_next(&iterator, NULL, &file);)
        g_ptr_array_add(files, file);
    g_ptr_array_sort(files, compare_use);
    return files;
}

static void evict(struct code_tables *tables, struct code_file *file)
{
    UNDISTURBED;
    bpf_map_delete_elem(bpf_map__fd(tables->skeleton->maps.file_tables), &file->identity);
    g_hash_table_remove(tables->by_identity, &file->identity);
    unwind_store_remove(tables->store, file->table.file, file->nodes->len);
    file->evicted_ns = clock_monotonic_ns();
}

static void make_room(struct code_tables *tables, size_t node_count)
{
    if (unwind_store_has_room(tables->store, node_count) || node_count > tables->limits.unwind_nodes)
        return;
    g_autoptr(GPtrArray) files = list_loaded(tables);
    for (guint i = 0; i < files->len && !unwind_store_has_room(tables->store, node_count); i++)
        evict(tables, files->pdata[i]);
}

static bool put_table(struct code_tables *tables, struct code_file *file, const struct unwind_table *table,
                      GError **error)
{
    g_ptr_array_unref(file->nodes);
    file->nodes =
        unwind_store_build_tree(tables->store, file->table.file, file->path, table, &file->table.levels);
    make_room(tables, file->nodes->len);
    return unwind_store_put(tables->store, file->table.file, file->nodes, error);
}

/* Without its table, a frame pointer might skip frames unnoticed, so walks end in such a file. */
static void load_table(struct code_tables *tables, struct code_file *file)
{
    g_autoptr(GError) error = NULL;
    AUTO(unwind_table) table = file->object ? unwind_table_build(file->object, &error) : NULL;
    if (table && put_table(tables, file, table, &error))
        return;
    if (error)
        notice("stacks will end incomplete in %s: %s", file->path, error->message);
    struct unwind_table stop = {&(struct unwind_row){0}, 1, &(struct unwind_rule){.kind = UNWIND_UNSUPPORTED},
                                1};
    put_table(tables, file, &stop, NULL);
}

static struct code_file *add_file(struct code_tables *tables, const char *path, struct object_file *object,
                                  bool is_code)
{
    struct code_file *file = g_new0(struct code_file, 1);
    do
        tables->last_number = tables->last_number % WORD_FILE_MASK + 1;
    while (g_hash_table_contains(tables->by_number, GUINT_TO_POINTER(tables->last_number)));
    g_hash_table_insert(tables->by_number, GUINT_TO_POINTER(tables->last_number), file);
    file->table.file = is_code ? tables->last_number : 0;
    file->number = tables->last_number;
    file->path = g_strdup(path);
    file->object = object;
    file->nodes = g_ptr_array_new();
    file->used_ns = file->walked_ns = clock_monotonic_ns();
    if (is_code)
        load_table(tables, file);
    return file;
}

static void publish(struct code_tables *tables, struct code_file *file, const struct file_identity *identity)
{
    UNDISTURBED;
    file->identity = *identity;
    g_hash_table_insert(tables->by_identity, &file->identity, file);
    bpf_map_update_elem(bpf_map__fd(tables->skeleton->maps.file_tables), identity, &file->table, BPF_ANY);
}

struct code_tables *code_tables_create(struct capture_bpf *skeleton, const struct limits *limits,
                                       GError **error)
{
    struct unwind_store *store = unwind_store_create(skeleton, limits->unwind_nodes, error);
    if (!store)
        return NULL;
    struct code_tables *tables = g_new(struct code_tables, 1);
    *tables = (struct code_tables){
        .skeleton = skeleton,
        .store = store,
        .limits = *limits,
        .by_number = g_hash_table_new_full(NULL, NULL, NULL, destroy_file),
        .by_identity = g_hash_table_new(hash_identity, same_identity),
        .last_number = VDSO_FILE_NUMBER - 1,
    };
    struct code_file *vdso = add_file(tables, "[vdso]", object_file_open_vdso(NULL), true);
    /* The programs were told of one level. */
    if (vdso->table.levels != 1) {
        unwind_store_remove(store, VDSO_FILE_NUMBER, vdso->nodes->len);
        put_table(tables, vdso,
                  &(struct unwind_table){&(struct unwind_row){0}, 1, &(struct unwind_rule){0}, 1}, NULL);
    }
    return tables;
}

void code_tables_destroy(struct code_tables *tables)
{
    if (!tables)
        return;
    g_hash_table_unref(tables->by_identity);
    g_hash_table_unref(tables->by_number);
    unwind_store_destroy(tables->store);
    g_free(tables);
}

static bool identify(const struct code_tables *tables, int fd, struct file_identity *identity)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    struct identify_request *request = &tables->skeleton->bss->identify_request;
    request->address = (uint64_t)page;
    LIBBPF_OPTS(bpf_test_run_opts, run);
    bool found =
        bpf_prog_test_run_opts(bpf_program__fd(tables->skeleton->progs.identify_mapped_file), &run) == 0 &&
        run.retval;
    munmap(page, 1);
    *identity = request->identity;
    return found;
}

static bool is_elf(int fd)
{
    char magic[SELFMAG];
    return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static struct code_file *load(struct code_tables *tables, int fd, const char *path, pid_t pid)
{
    struct file_identity identity;
    if (!identify(tables, fd, &identity))
        return NULL;
    struct code_file *file = g_hash_table_lookup(tables->by_identity, &identity);
    if (file && !file->is_stand_in)
        return file;
    if (file)
        evict(tables, file);
    bool is_code = is_elf(fd);
    g_autoptr(GError) error = NULL;
    AUTO_FD root = is_code && pid ? procfs_open_root(pid, NULL) : -1;
    struct object_file *object =
        is_code ? object_file_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, root, &error) : NULL;
    if (object)
        object_file_limit_dwarf(object, tables->limits.dwarf_bytes);
    else if (error)
        notice("%s", error->message);
    file = add_file(tables, path, object, is_code);
    publish(tables, file, &identity);
    return file;
}

struct code_file *code_tables_by_number(struct code_tables *tables, uint32_t number)
{
    struct code_file *file = g_hash_table_lookup(tables->by_number, GUINT_TO_POINTER(number));
    if (file)
        file->used_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    return file;
}

struct code_file *code_tables_for_mapping(struct code_tables *tables, pid_t pid,
                                          const struct mapping *mapping)
{
    if (!mapping->file)
        return mapping->is_vdso ? code_tables_by_number(tables, VDSO_FILE_NUMBER) : NULL;
    struct code_file *file = code_tables_by_number(tables, mapping->file->code_number);
    if (file && !file->evicted_ns && !(file->is_stand_in && mapping->file->fd >= 0))
        return file;
    file = mapping->file->fd < 0 ? NULL : load(tables, mapping->file->fd, mapping->file->reference.path, pid);
    mapping->file->code_number = file ? file->number : 0;
    return file;
}

struct code_file *code_tables_for_path(struct code_tables *tables, const char *path)
{
    g_autofree char *real_path = realpath(path, NULL);
    AUTO_FD fd = real_path ? rooted_open_file(-1, real_path, 0) : -1;
    return fd < 0 ? NULL : load(tables, fd, real_path, 0);
}

void code_tables_answer(struct code_tables *tables, const struct process *process,
                        const struct mapping *mapping, const struct file_identity *identity)
{
    if (!mapping->file)
        return;
    struct code_file *file = g_hash_table_lookup(tables->by_identity, identity);
    if (!file) {
        /* The file may have been touched since it was last identified. */
        mapping->file->code_number = 0;
        code_tables_for_mapping(tables, process->pid, mapping);
        file = g_hash_table_lookup(tables->by_identity, identity);
    }
    /* The mapping on record may be stale, and that of another file than the walker met. */
    if ((uint32_t)identity->inode != (uint32_t)mapping->file->reference.inode)
        return;
    /* Where the process has merely gone, the next one to map the file may do better. */
    if (!file && mapping->file->fd < 0 && process_still_runs(process)) {
        notice("cannot open %s, so its code has no names and stacks end there",
               mapping->file->reference.path);
        file = add_file(tables, mapping->file->reference.path, NULL, true);
        file->is_stand_in = true;
        publish(tables, file, identity);
    }
    if (file)
        mapping->file->code_number = file->number;
}

const struct unwind_node *code_tables_node(struct code_tables *tables, uint32_t number, uint32_t node)
{
    struct code_file *file = code_tables_by_number(tables, number);
    if (!file || node >= file->nodes->len)
        return NULL;
    file->walked_ns = file->used_ns;
    if (!file->nodes->pdata[node])
        file->nodes->pdata[node] = unwind_store_fetch(tables->store, number, node);
    return file->nodes->pdata[node];
}

const struct unwind_rule *code_tables_rule(const struct code_tables *tables, uint32_t rule)
{
    return unwind_store_rule(tables->store, rule);
}

static void note_mapped_files(struct process *process, void *mapped)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(process->space, &count);
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].file && mappings[i].file->code_number)
            g_hash_table_add(mapped, GUINT_TO_POINTER(mappings[i].file->code_number));
    }
}

static gboolean is_long_evicted(void *number G_GNUC_UNUSED, void *data, void *now_ns)
{
    const struct code_file *file = data;
    return file->evicted_ns && *(int64_t *)now_ns - file->evicted_ns > EVICTED_LIFE_NS;
}

void code_tables_sweep(struct code_tables *tables, struct process_table *processes)
{
    int64_t now_ns = clock_monotonic_ns();
    g_hash_table_foreach_remove(tables->by_number, is_long_evicted, &now_ns);
    g_autoptr(GHashTable) mapped = g_hash_table_new(NULL, NULL);
    process_table_for_each(processes, note_mapped_files, mapped);
    g_autoptr(GPtrArray) files = list_loaded(tables);
    size_t symbol_bytes = 0, unused = 0;
    for (guint i = files->len; i-- > 0;) {
        struct code_file *file = files->pdata[i];
        if (!g_hash_table_contains(mapped, GUINT_TO_POINTER(file->number)) &&
            (now_ns - file->used_ns > UNUSED_LIFE_NS || ++unused > MAX_UNUSED_FILES))
            evict(tables, file);
        for (guint node = 0; now_ns - file->walked_ns > NODE_COPY_LIFE_NS && node < file->nodes->len; node++)
            g_clear_pointer(&file->nodes->pdata[node], g_free);
        size_t bytes = file->object ? object_file_memory_bytes(file->object) : 0;
        if (symbol_bytes + bytes > tables->limits.symbol_bytes && file->object)
            object_file_trim(file->object);
        else
            symbol_bytes += bytes;
    }
}
