#include "capture/tables/code_tables.h"

#include <bpf/bpf.h>
#include <linux/magic.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/notice.h"
#include "capture/kernel/device.h"
#include "capture/kernel/skeleton.h"
#include "process/procfs.h"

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
    struct open_objects *open_objects;
    struct code_files *files;
    size_t dwarf_limit_bytes;
};

struct code_tables *code_tables_create(struct capture_bpf *skeleton, struct walkers *walkers,
                                       const struct limits *limits, GError **error)
{
    struct unwind_store *store = unwind_store_create(skeleton, walkers, limits, error);
    if (!store)
        return NULL;
    struct code_tables *tables = g_new(struct code_tables, 1);
    *tables = (struct code_tables){skeleton, store, open_objects_create(),
                                   .dwarf_limit_bytes = limits->dwarf_bytes};
    tables->files = code_files_create(store, tables->open_objects, limits,
                                      bpf_map__max_entries(skeleton->maps.file_tables));
    return tables;
}

void code_tables_destroy(struct code_tables *tables)
{
    if (!tables)
        return;
    code_files_destroy(tables->files);
    open_objects_destroy(tables->open_objects);
    unwind_store_destroy(tables->store);
    g_free(tables);
}

bool code_tables_identify(const struct code_tables *tables, int fd, struct file_identity *identity)
{
    /* No deputy can map a file, since it would hold hearth's own mmap lock while it waited. So the file must
     * be seen to answer first. To map one with direct I/O privately, FUSE also waits for others' reads of it.
     * It refuses to share it, and then no other file can be behind the descriptor's. */
    bool is_fuse = guarded_filesystem_type(fd) == FUSE_SUPER_MAGIC;
    struct stat status;
    char first;
    if (guarded_fstat(fd, &status) != 0 || (guarded_pread(fd, &first, 1, 0) < 0 && errno == ETIME))
        return false;
    /* hugetlbfs unmaps only whole pages of its own size, and would reserve one. */
    size_t size = (size_t)status.st_blksize;
    void *page = mmap(NULL, size, PROT_READ, (is_fuse ? MAP_SHARED : MAP_PRIVATE) | MAP_NORESERVE, fd, 0);
    if (page == MAP_FAILED && !(is_fuse && errno == ENODEV))
        return false;
    struct identify_request *request = &tables->skeleton->bss->identify_request;
    *request = (struct identify_request){.address = page == MAP_FAILED ? 0 : (uint64_t)page, .fd = (__u32)fd};
    LIBBPF_OPTS(bpf_test_run_opts, run);
    bool found =
        bpf_prog_test_run_opts(bpf_program__fd(tables->skeleton->progs.identify_mapped_file), &run) == 0 &&
        run.retval;
    if (page != MAP_FAILED)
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
        object_file_limit_dwarf(object, tables->dwarf_limit_bytes);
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
    struct code_file *whole = code_files_by_identity(tables->files, &of_whole);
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
    if (guard_setbacks() != setbacks) {
        object_file_destroy(object);
        return NULL;
    }
    uint64_t code_start = 0, code_end = 0;
    if (object)
        object_file_code_range(object, &code_start, &code_end);
    bool was_opened = object != NULL;
    struct code_file *file = code_files_add(tables->files, source->path, object, is_code);
    if (!file)
        return NULL;
    file->image.start = start;
    if (was_opened) {
        file->image.code_start = start + code_start;
        file->image.code_end = start + code_end;
    }
    if (file->object)
        open_objects_add(tables->open_objects, file->object, &source->user, source->pid);
    return file;
}

/* NULL after a setback. */
static struct code_file *load_as(struct code_tables *tables, const struct source *source,
                                 const struct file_identity *identity)
{
    struct code_file *known = code_files_by_identity(tables->files, identity);
    unsigned setbacks = guard_setbacks();
    if (known && known->is_dormant && reopen_object(tables, known, source)) {
        known->is_dormant = false;
        code_files_publish(tables->files, known);
    }
    if (known && !known->is_dormant && !lacks_contents(known))
        return known;
    if (guard_setbacks() != setbacks)
        return NULL;
    if (known)
        code_files_evict(tables->files, known);
    struct code_file *file = read_file(tables, source, identity);
    if (file)
        code_files_enter(tables->files, file, identity);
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
        (expected && memcmp(&identity, expected, sizeof(identity)) != 0))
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
    struct code_file *file = code_files_by_number(tables->files, number);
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
    struct code_file *inner = code_files_by_identity(tables->files, &identity);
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

void code_tables_say_once(struct code_tables *tables, char *text)
{
    code_files_say_once(tables->files, text);
}

static void tell_of_unread(struct code_tables *tables, const char *path, const char *cause)
{
    code_files_say_once(
        tables->files,
        g_strdup_printf("cannot read %s: %s; so its code has no names, and stacks end there", path, cause));
}

void code_tables_tell_of_setback(struct code_tables *tables, const struct code_file *file)
{
    const char *cause = guarded_strerror(guard_last_setback());
    if (guard_last_setback() == ENOMEM)
        code_files_say_once(
            tables->files,
            g_strdup_printf("some code of %s has no names: --max-memory leaves no room for its symbols",
                            file->path));
    else if (object_file_awaits_debug_file(file->object))
        code_files_say_once(
            tables->files,
            g_strdup_printf("cannot look for the debug file of %s: %s; so some of its code may "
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
    code_files_begin_reading(tables->files, file);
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
    code_files_publish(tables->files, first);
    struct code_file *file = code_tables_for_mapping(tables, pid, mapping);
    if (file)
        code_files_publish(tables->files, file);
    return true;
}

bool code_tables_confirm(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                         const struct file_identity *identity)
{
    struct code_file *file = code_files_by_identity(tables->files, identity);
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
    struct code_file *file = code_files_by_identity(tables->files, identity);
    if (file && file->is_dormant) {
        code_files_evict(tables->files, file);
        file = NULL;
    }
    if (!file)
        code_tables_tell_of_unread(tables, mapping->file);
    if (!file && for_good) {
        file = code_files_add(tables->files, mapping->file->reference.path, NULL, true);
        file->is_stand_in = true;
        code_files_enter(tables->files, file, identity);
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
        code_files_say_once(
            tables->files,
            g_strdup_printf("stacks through code that a program has moved cost more, and may end "
                            "incomplete: %s",
                            error->message));
}

const struct unwind_node *code_tables_node(struct code_tables *tables, uint32_t number, uint32_t node)
{
    struct code_file *file = code_tables_by_number(tables, number);
    return file && node < file->node_count ? unwind_store_node(tables->store, number, node) : NULL;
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
        const struct code_file *file = code_files_by_number(tables->files, mapped->code_number);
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
    g_autoptr(GPtrArray) files = code_files_list(tables->files);
    for (guint i = 0; i < files->len; i++) {
        struct code_file *file = files->pdata[i];
        if (code_file_is_closed(file) && !file->is_dormant &&
            !g_hash_table_contains(devices, GSIZE_TO_POINTER(device_from_kernel(file->identity.device))))
            code_files_make_dormant(tables->files, file);
    }
}

struct census {
    struct code_tables *tables;
    GHashTable *mapped; /* of struct code_file */
};

static void note_mapped_file(struct census *census, pid_t pid, const struct mapping *mapping)
{
    struct code_tables *tables = census->tables;
    struct code_file *first = code_files_by_number(tables->files, mapping->file->code_number);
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
        g_hash_table_add(census->mapped, code_files_by_identity(tables->files, &identity));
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

void code_tables_sweep(struct code_tables *tables, struct process_table *processes)
{
    g_autoptr(GHashTable) mapped = g_hash_table_new(NULL, NULL);
    process_table_for_each_space(processes, note_mapped_files, &(struct census){tables, mapped});
    code_files_sweep(tables->files, mapped);
}
