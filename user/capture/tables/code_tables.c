#include "capture/tables/code_tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/notice.h"
#include "capture/kernel/device.h"
#include "capture/kernel/skeleton.h"
#include "capture/tables/unwind_store.h"
#include "object/elf/search.h"
#include "process/procfs.h"

#define UNUSED_LIFE_NS (120 * NS_PER_S)
#define EVICTED_LIFE_NS (5 * NS_PER_S)
#define NODE_COPY_LIFE_NS (20 * NS_PER_S)

enum {
    MAX_UNUSED_FILES = 512,
    MAX_NOTICES = 64,
};

/* What an image is loaded from. */
struct source {
    int fd;
    const char *path;
    pid_t pid;             /* under whose root its debug file may be; or 0 */
    struct file_user user; /* through which `fd` was opened */
    uint64_t mapped_size;
};

struct code_tables {
    struct capture_bpf *skeleton;
    struct unwind_store *store;
    struct limits limits;
    GHashTable *by_number; /* owns them */
    GHashTable *by_identity;
    struct open_objects *open_objects;
    GHashTable *said; /* the notices given so far */
    uint32_t last_number;
};

/* Takes over the text. A machine that builds and deletes programs all day would otherwise fill the agent's
 * log. */
static void say_once(struct code_tables *tables, char *text)
{
    guint count = g_hash_table_size(tables->said);
    if (count > MAX_NOTICES)
        g_free(text);
    else if (g_hash_table_add(tables->said, text))
        notice("%s", count < MAX_NOTICES ? text : "more files cannot be used, and will not be named here");
}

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
    unwind_store_withdraw(tables->store, &file->identity);
    g_hash_table_remove(tables->by_identity, &file->identity);
    unwind_store_remove(tables->store, file->image.table.file, file->nodes->len);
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
    file->nodes = unwind_store_build_tree(tables->store, file->image.table.file, file->path, table,
                                          &file->image.table.levels);
    make_room(tables, file->nodes->len);
    return unwind_store_put(tables->store, file->image.table.file, file->nodes, error);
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
    file->image.table.file = is_code ? tables->last_number : 0;
    file->image.code_end = is_code ? UINT64_MAX : 0;
    file->number = tables->last_number;
    file->path = g_strdup(path);
    file->object = object;
    file->nodes = g_ptr_array_new();
    file->used_ns = file->walked_ns = clock_monotonic_ns();
    if (is_code)
        load_table(tables, file);
    return file;
}

/* Until that succeeds, each sample in the file sends its stack to be walked here, and leads to another try.
 */
static void publish(struct code_tables *tables, struct code_file *file)
{
    if (file->is_dormant)
        return;
    g_autoptr(GError) error = NULL;
    file->is_published =
        file->is_published || unwind_store_publish(tables->store, &file->identity, &file->image, &error);
    if (error)
        say_once(tables, g_strdup_printf("stacks through %s cost more, and may end incomplete: %s",
                                         file->path, error->message));
}

static void enter(struct code_tables *tables, struct code_file *file, const struct file_identity *identity)
{
    if (g_hash_table_size(tables->by_identity) >= bpf_map__max_entries(tables->skeleton->maps.file_tables)) {
        g_autoptr(GPtrArray) files = list_loaded(tables);
        evict(tables, files->pdata[0]);
    }
    file->identity = *identity;
    g_hash_table_insert(tables->by_identity, &file->identity, file);
    publish(tables, file);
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
        .open_objects = open_objects_create(),
        .said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .last_number = VDSO_FILE_NUMBER - 1,
    };
    struct code_file *vdso = add_file(tables, "[vdso]", object_file_open_vdso(NULL), true);
    /* The programs were told of one level. */
    if (vdso->image.table.levels != 1) {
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
    g_hash_table_unref(tables->said);
    open_objects_destroy(tables->open_objects);
    g_hash_table_unref(tables->by_identity);
    g_hash_table_unref(tables->by_number);
    unwind_store_destroy(tables->store);
    g_free(tables);
}

bool code_tables_identify(const struct code_tables *tables, int fd, struct file_identity *identity)
{
    /* To map a file with direct I/O, FUSE waits for the reads of it that are under way. No deputy can do
     * that, since it holds hearth's own mmap lock meanwhile. So the file must be seen to answer first. */
    struct stat status;
    char first;
    if (guarded_fstat(fd, &status) != 0 || (guarded_pread(fd, &first, 1, 0) < 0 && errno == ETIME))
        return false;
    /* hugetlbfs unmaps only whole pages of its own size, and would reserve one. */
    size_t size = (size_t)status.st_blksize;
    void *page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    struct identify_request *request = &tables->skeleton->bss->identify_request;
    request->address = (uint64_t)page;
    LIBBPF_OPTS(bpf_test_run_opts, run);
    bool found =
        bpf_prog_test_run_opts(bpf_program__fd(tables->skeleton->progs.identify_mapped_file), &run) == 0 &&
        run.retval;
    munmap(page, size);
    *identity = request->identity;
    return found;
}

bool code_tables_is_backed_by(const struct code_tables *tables, int fd,
                              const struct file_reference *reference)
{
    struct file_identity identity;
    return code_tables_identify(tables, fd, &identity) && identity.inode == reference->inode &&
           device_from_kernel(identity.device) == reference->device;
}

bool code_file_is_closed(const struct code_file *file)
{
    return file->object && file->number != VDSO_FILE_NUMBER && object_file_fd(file->object) < 0;
}

static bool lacks_contents(const struct code_file *file)
{
    return file->is_stand_in || (file->object && object_file_was_overwritten(file->object));
}

/* NULL, with no notice, after a setback. */
static struct object_file *open_object(const struct code_tables *tables, const struct source *source,
                                       int root_fd, uint64_t start)
{
    g_autoptr(GError) error = NULL;
    unsigned setbacks = guard_setbacks();
    struct object_file *object =
        object_file_open_at(guarded_dup(source->fd), start, source->path, root_fd, &error);
    if (object)
        object_file_limit_dwarf(object, tables->limits.dwarf_bytes);
    else if (guard_setbacks() == setbacks)
        notice("%s", error->message);
    return object;
}

/* False if the source holds something else, or cannot be read. */
static bool reopen_object(struct code_tables *tables, struct code_file *file, const struct source *source)
{
    if (!code_file_is_closed(file))
        return true;
    AUTO_FD root = source->pid ? procfs_open_root(source->pid, NULL) : -1;
    if (!object_file_reopen(file->object, guarded_dup(source->fd), root))
        return false;
    open_objects_add(tables->open_objects, file->object, &source->user, source->pid);
    return true;
}

static bool search_for_image(const struct code_tables *tables, const struct source *source,
                             const struct file_identity *identity, uint64_t *start)
{
    struct file_identity of_whole = *identity;
    of_whole.mapped_offset = 0;
    struct code_file *whole = g_hash_table_lookup(tables->by_identity, &of_whole);
    struct elf_free_range searched = whole ? whole->searched : (struct elf_free_range){0};
    unsigned setbacks = guard_setbacks();
    bool found =
        elf_search_before(source->fd, identity->mapped_offset, source->mapped_size, &searched, start);
    if (whole && guard_setbacks() == setbacks)
        whole->searched = searched;
    return found;
}

/* NULL after a setback, which may have cut its table short. */
static struct code_file *read_file(struct code_tables *tables, const struct source *source,
                                   const struct file_identity *identity)
{
    AUTO_FD root = source->pid ? procfs_open_root(source->pid, NULL) : -1;
    unsigned setbacks = guard_setbacks();
    uint64_t start = 0;
    bool is_code = identity->mapped_offset ? search_for_image(tables, source, identity, &start)
                                           : elf_begins_at(source->fd, 0);
    struct object_file *object = is_code ? open_object(tables, source, root, start) : NULL;
    struct code_file *file = add_file(tables, source->path, object, is_code);
    if (guard_setbacks() != setbacks) {
        unwind_store_remove(tables->store, file->image.table.file, file->nodes->len);
        g_hash_table_remove(tables->by_number, GUINT_TO_POINTER(file->number));
        return NULL;
    }
    file->image.start = start;
    if (object) {
        uint64_t code_start, code_end;
        object_file_code_range(object, &code_start, &code_end);
        file->image.code_start = start + code_start;
        file->image.code_end = start + code_end;
        open_objects_add(tables->open_objects, object, &source->user, source->pid);
    }
    return file;
}

/* NULL after a setback. */
static struct code_file *load_as(struct code_tables *tables, const struct source *source,
                                 const struct file_identity *identity)
{
    struct code_file *known = g_hash_table_lookup(tables->by_identity, identity);
    unsigned setbacks = guard_setbacks();
    if (known && known->is_dormant && reopen_object(tables, known, source)) {
        known->is_dormant = false;
        publish(tables, known);
    }
    if (known && !known->is_dormant && !lacks_contents(known))
        return known;
    if (guard_setbacks() != setbacks)
        return NULL;
    if (known)
        evict(tables, known);
    struct code_file *file = read_file(tables, source, identity);
    if (file)
        enter(tables, file, identity);
    return file;
}

/* With `expected`, NULL for a file of any other identity. */
static struct code_file *load(struct code_tables *tables, struct source source,
                              const struct file_identity *expected)
{
    /* Once an overlay has copied a file up, an older descriptor reads the copy but still maps the original.
     */
    AUTO_GUARDED_FD fresh = source.fd < 0 ? -1 : guarded_reopen_file(source.fd);
    source.fd = fresh >= 0 ? fresh : source.fd;
    struct file_identity identity;
    if (source.fd < 0 || !code_tables_identify(tables, source.fd, &identity) ||
        (expected && !same_identity(&identity, expected)))
        return NULL;
    return load_as(tables, &source, &identity);
}

static struct source source_of(pid_t pid, const struct mapping *mapping)
{
    int fd = mapped_file_fd(mapping->file);
    return (struct source){fd, mapping->file->reference.path, pid, mapping->file->user,
                           mapping->end - mapping->start};
}

/* As load. A setback becomes the file's trouble. */
static struct code_file *load_mapped(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                                     const struct file_identity *expected)
{
    unsigned setbacks = guard_setbacks();
    struct code_file *file = load(tables, source_of(pid, mapping), expected);
    if (mapping->file->is_found)
        mapping->file->error = !file && guard_setbacks() != setbacks ? guard_last_setback() : 0;
    return file;
}

struct code_file *code_tables_by_number(struct code_tables *tables, uint32_t number)
{
    struct code_file *file = g_hash_table_lookup(tables->by_number, GUINT_TO_POINTER(number));
    if (file)
        file->used_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    return file;
}

/* The image at the start of the mapping's file. */
static struct code_file *first_image(struct code_tables *tables, pid_t pid, const struct mapping *mapping)
{
    struct code_file *known = code_tables_by_number(tables, mapping->file->code_number);
    if (known && !known->evicted_ns &&
        !((known->is_stand_in || known->is_dormant) && mapping->file->is_found))
        return known;
    struct code_file *file = load_mapped(tables, pid, mapping, NULL);
    if (!file && known && !known->evicted_ns && guard_is_setback(mapping->file->error))
        return known;
    mapping->file->code_number = file ? file->number : 0;
    return file;
}

/* Of the image whose code the mapping holds. */
static struct file_identity mapped_identity(const struct code_file *first, const struct mapping *mapping)
{
    struct file_identity identity = first->identity;
    if (!image_has_code_in(&first->image, mapping->file_offset, mapping->end - mapping->start))
        identity.mapped_offset = mapping->file_offset;
    return identity;
}

struct code_file *code_tables_for_mapping(struct code_tables *tables, pid_t pid,
                                          const struct mapping *mapping)
{
    if (!mapping->file)
        return mapping->is_vdso ? code_tables_by_number(tables, VDSO_FILE_NUMBER) : NULL;
    struct code_file *first = first_image(tables, pid, mapping);
    if (!first)
        return NULL;
    struct file_identity identity = mapped_identity(first, mapping);
    if (!identity.mapped_offset)
        return first;
    struct code_file *inner = g_hash_table_lookup(tables->by_identity, &identity);
    if ((inner && !inner->is_dormant) || mapped_file_fd(mapping->file) < 0)
        return inner;
    struct source source = source_of(pid, mapping);
    return load_as(tables, &source, &identity);
}

struct code_file *code_tables_for_path(struct code_tables *tables, pid_t pid, const char *path)
{
    AUTO_GUARDED_FD fd = guarded_open_file(-1, path, 0);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *real_path = g_file_read_link(link, NULL);
    return real_path ? load(tables, (struct source){fd, real_path, .user.pid = pid}, NULL) : NULL;
}

static void tell_of_unread(struct code_tables *tables, const char *path, const char *cause)
{
    say_once(tables, g_strdup_printf("cannot read %s: %s; so its code has no names, and stacks end there",
                                     path, cause));
}

void code_tables_tell_of_setback(struct code_tables *tables, const struct code_file *file)
{
    const char *cause = guarded_strerror(guard_last_setback());
    if (object_file_awaits_debug_file(file->object))
        say_once(tables, g_strdup_printf("cannot look for the debug file of %s: %s; so some of its code may "
                                         "have no names",
                                         file->path, cause));
    else
        tell_of_unread(tables, file->path, cause);
}

/* A search of processes for one that has a closed object's file. */
struct object_search {
    struct code_tables *tables;
    struct process_table *processes;
    struct code_file *file;
    bool is_open;
    int error;
};

/* A mapping has its file's number only if the walker has had to ask about it. The contents decide. */
static bool may_be_of(const struct mapped_file *mapped, const struct code_file *file)
{
    return mapped->code_number == file->number ||
           (uint32_t)mapped->reference.inode == (uint32_t)file->identity.inode ||
           strcmp(mapped->reference.path, file->path) == 0;
}

static void seek_file_in(struct process *process, void *data)
{
    struct object_search *search = data;
    size_t count;
    struct mapping *mappings = address_space_mappings(process->space, &count);
    for (size_t i = count; !search->is_open && process->watched && i-- > 0;) {
        if (!mappings[i].file || !may_be_of(mappings[i].file, search->file))
            continue;
        process_table_open_file(search->processes, process, &mappings[i]);
        struct source source =
            source_of(process_table_nearest_living(search->processes, process), &mappings[i]);
        search->is_open = source.fd >= 0 && reopen_object(search->tables, search->file, &source);
        search->error = source.fd < 0 ? mappings[i].file->error : ESTALE;
    }
}

struct object_file *code_tables_open_object(struct code_tables *tables, struct process_table *processes,
                                            struct code_file *file, struct process *process)
{
    if (!code_file_is_closed(file)) {
        open_objects_use(tables->open_objects, file->object);
        return file->object;
    }
    struct object_search search = {tables, processes, file, .error = ESRCH};
    unsigned setbacks = guard_setbacks();
    seek_file_in(process, &search);
    if (!search.is_open && guard_setbacks() == setbacks)
        process_table_for_each(processes, seek_file_in, &search);
    if (!search.is_open && guard_setbacks() == setbacks) {
        AUTO_GUARDED_FD fd = guarded_open_file(-1, file->path, 0);
        search.is_open =
            fd >= 0 && reopen_object(tables, file, &(struct source){.fd = fd, .user.pid = process->pid});
    }
    if (search.is_open)
        return file->object;
    tell_of_unread(
        tables, file->path,
        mapped_file_describe_error(guard_setbacks() == setbacks ? search.error : guard_last_setback()));
    return NULL;
}

static bool assign(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                   struct code_file *first)
{
    if (!first)
        return false;
    mapping->file->code_number = first->number;
    publish(tables, first);
    struct code_file *file = code_tables_for_mapping(tables, pid, mapping);
    if (file)
        publish(tables, file);
    return true;
}

bool code_tables_confirm(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                         const struct file_identity *identity)
{
    struct code_file *file = g_hash_table_lookup(tables->by_identity, identity);
    /* The file may have been touched since it was last identified. */
    if (!file || file->is_dormant || file->number != mapping->file->code_number)
        file = load_mapped(tables, pid, mapping, identity);
    return assign(tables, pid, mapping, file);
}

bool code_tables_identify_as(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                             const struct file_identity *identity)
{
    struct source source = source_of(pid, mapping);
    return assign(tables, pid, mapping, load_as(tables, &source, identity));
}

void code_tables_do_without(struct code_tables *tables, const struct mapping *mapping,
                            const struct file_identity *identity, bool for_good)
{
    struct code_file *file = g_hash_table_lookup(tables->by_identity, identity);
    if (file && file->is_dormant) {
        evict(tables, file);
        file = NULL;
    }
    if (!file)
        code_tables_tell_of_unread(tables, mapping->file);
    if (!file && for_good) {
        file = add_file(tables, mapping->file->reference.path, NULL, true);
        file->is_stand_in = true;
        enter(tables, file, identity);
    }
    assign(tables, 0, mapping, file);
}

void code_tables_tell_of_unread(struct code_tables *tables, const struct mapped_file *file)
{
    tell_of_unread(tables, file->reference.path, mapped_file_trouble(file));
}

void code_tables_put_copy(struct code_tables *tables, const struct mapping_key *key,
                          const struct code_copy *copy)
{
    g_autoptr(GError) error = NULL;
    if (!unwind_store_put_copy(tables->store, key, copy, &error))
        say_once(tables,
                 g_strdup_printf("stacks through code that a program has moved cost more, and may end "
                                 "incomplete: %s",
                                 error->message));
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

static void add_device(GHashTable *devices, uint64_t device)
{
    g_hash_table_add(devices, GSIZE_TO_POINTER(device));
}

/* Those that cannot be unmounted as things stand. */
static GHashTable *list_held_devices(const struct code_tables *tables, const struct process_table *processes)
{
    GHashTable *devices = g_hash_table_new(NULL, NULL);
    struct stat root;
    if (stat("/", &root) == 0)
        add_device(devices, root.st_dev);
    g_autoptr(GPtrArray) files = process_table_list_files(processes);
    for (guint i = 0; i < files->len; i++) {
        const struct mapped_file *mapped = files->pdata[i];
        const struct code_file *file =
            g_hash_table_lookup(tables->by_number, GUINT_TO_POINTER(mapped->code_number));
        add_device(devices, file ? device_from_kernel(file->identity.device) : mapped->reference.device);
    }
    return devices;
}

void code_tables_let_go(struct code_tables *tables, struct process_table *processes, int64_t time_ns)
{
    bool has_closed_files = process_table_let_go(processes, time_ns);
    if (!open_objects_let_go(tables->open_objects, processes, time_ns) && !has_closed_files)
        return;
    g_autoptr(GHashTable) devices = list_held_devices(tables, processes);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tables->by_identity);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct code_file *file = value;
        if (!code_file_is_closed(file) || file->is_dormant ||
            g_hash_table_contains(devices, GSIZE_TO_POINTER(device_from_kernel(file->identity.device))))
            continue;
        unwind_store_withdraw(tables->store, &file->identity);
        file->is_published = false;
        file->is_dormant = true;
    }
}

struct census {
    struct code_tables *tables;
    GHashTable *mapped; /* of struct code_file */
};

static void note_mapped_file(struct census *census, pid_t pid, const struct mapping *mapping)
{
    struct code_tables *tables = census->tables;
    struct code_file *first =
        g_hash_table_lookup(tables->by_number, GUINT_TO_POINTER(mapping->file->code_number));
    if (!first)
        return;
    /* Containers share the files of an image, and one of them can take a file away only from itself. */
    struct code_file *better =
        lacks_contents(first) ? load_mapped(tables, pid, mapping, &first->identity) : NULL;
    if (better) {
        first = better;
        mapping->file->code_number = first->number;
    }
    struct file_identity identity = mapped_identity(first, mapping);
    g_hash_table_add(census->mapped, first);
    if (identity.mapped_offset)
        g_hash_table_add(census->mapped, g_hash_table_lookup(tables->by_identity, &identity));
}

static void note_mapped_files(struct process *process, void *census)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(process->space, &count);
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].file)
            note_mapped_file(census, process->pid, &mappings[i]);
    }
}

static void forget_long_evicted(struct code_tables *tables, int64_t now_ns)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tables->by_number);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct code_file *file = value;
        if (file->evicted_ns && now_ns - file->evicted_ns > EVICTED_LIFE_NS) {
            open_objects_close(tables->open_objects, file->object);
            g_hash_table_iter_remove(&iterator);
        }
    }
}

void code_tables_sweep(struct code_tables *tables, struct process_table *processes)
{
    int64_t now_ns = clock_monotonic_ns();
    forget_long_evicted(tables, now_ns);
    g_autoptr(GHashTable) mapped = g_hash_table_new(NULL, NULL);
    process_table_for_each(processes, note_mapped_files, &(struct census){tables, mapped});
    g_autoptr(GPtrArray) files = list_loaded(tables);
    size_t symbol_bytes = 0, unused = 0;
    for (guint i = files->len; i-- > 0;) {
        struct code_file *file = files->pdata[i];
        if (!g_hash_table_contains(mapped, file) &&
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
