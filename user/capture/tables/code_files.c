#include "capture/tables/code_files.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/notice.h"
#include "object/object_go.h"
#include "runtime/go/goroutines.h"
#include "runtime/interpreters.h"

#define UNUSED_LIFE_NS (120 * NS_PER_S)
#define EVICTED_LIFE_NS (5 * NS_PER_S)
/* A table is idle if no sample had used it for this long when the last window ended. */
#define IDLE_AFTER_NS (20 * NS_PER_S)
/* Files that keep taking each other's room for symbols may be read again at 20 MB a second, with ten seconds
 * saved up. Past that, the next one has no names for now. */
#define RECLAIM_NS_PER_BYTE 50
#define RECLAIM_SAVING_NS (10 * NS_PER_S)

enum {
    MAX_UNUSED_FILES = 512,
    /* Large tables leave this part of the room to small ones, such as libc's, which most stacks pass through.
     */
    ROOM_PER_SPARED_NODE = 8,
};

struct code_files {
    struct unwind_store *store;
    struct open_objects *open_objects;
    struct limits limits;
    struct memory_pool *table_pool;
    struct memory_pool *symbol_pool;
    size_t most_files;
    GHashTable *by_number; /* owns them */
    GHashTable *by_identity;
    struct notice_set *notices;
    uint32_t last_number;
    uint32_t number_being_read;
    bool is_building;
    int64_t idle_before_ns;
    int64_t reclaims_paid_ns;
};

void code_files_say_once(struct code_files *files, char *text)
{
    notice_once(files->notices, "", text);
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
    g_free(file->interpreter);
    g_free(file->path);
    g_free(file);
}

bool code_file_is_closed(const struct code_file *file)
{
    return file->object && file->number != VDSO_FILE_NUMBER && object_file_fd(file->object) < 0;
}

struct code_file *code_files_by_identity(const struct code_files *files, const struct file_identity *identity)
{
    return g_hash_table_lookup(files->by_identity, identity);
}

struct code_file *code_files_by_number(const struct code_files *files, uint32_t number)
{
    return g_hash_table_lookup(files->by_number, GUINT_TO_POINTER(number));
}

static int compare_times(const void *first, const void *second, void *offset)
{
    int64_t a = G_STRUCT_MEMBER(int64_t, *(void *const *)first, GPOINTER_TO_SIZE(offset)),
            b = G_STRUCT_MEMBER(int64_t, *(void *const *)second, GPOINTER_TO_SIZE(offset));
    return (a > b) - (a < b);
}

static GPtrArray *list_by_time(GHashTable *table, size_t time_offset)
{
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *file; g_hash_table_iter_next(&iterator, NULL, &file);)
        g_ptr_array_add(list, file);
    g_ptr_array_sort_with_data(list, compare_times, GSIZE_TO_POINTER(time_offset));
    return list;
}

/* The vDSO has no identity, and so stays for ever. */
GPtrArray *code_files_list(const struct code_files *files)
{
    return list_by_time(files->by_identity, offsetof(struct code_file, used_ns));
}

void code_files_begin_reading(struct code_files *files, struct code_file *file)
{
    files->number_being_read = file->number;
    file->read_ns = clock_monotonic_ns();
}

/* A table is built only once, so that is never refused for its cost. */
static void reclaim_symbols(size_t bytes, void *data)
{
    struct code_files *files = data;
    int64_t now_ns = clock_monotonic_ns();
    if (!files->is_building && files->reclaims_paid_ns > now_ns)
        return;
    size_t used_bytes = files->symbol_pool->used_bytes;
    g_autoptr(GPtrArray) list = list_by_time(files->by_number, offsetof(struct code_file, read_ns));
    for (guint i = 0; i < list->len && !memory_pool_has_room(files->symbol_pool, bytes); i++) {
        const struct code_file *file = list->pdata[i];
        if (file->object && file->number != files->number_being_read)
            object_file_trim(file->object);
    }
    if (!files->is_building)
        files->reclaims_paid_ns =
            MAX(files->reclaims_paid_ns, now_ns - RECLAIM_SAVING_NS) +
            (int64_t)(used_bytes - files->symbol_pool->used_bytes) * RECLAIM_NS_PER_BYTE;
}

void code_files_make_dormant(struct code_files *files, struct code_file *file)
{
    unwind_store_withdraw(files->store, &file->identity);
    file->is_published = false;
    file->is_dormant = true;
}

static void remove_table(struct code_files *files, struct code_file *file)
{
    unwind_store_remove(files->store, file->image.table.file, file->node_count);
    file->node_count = 0;
}

void code_files_evict(struct code_files *files, struct code_file *file)
{
    unwind_store_withdraw(files->store, &file->identity);
    g_hash_table_remove(files->by_identity, &file->identity);
    remove_table(files, file);
    file->evicted_ns = clock_monotonic_ns();
}

static size_t with_spared_nodes(const struct code_files *files, size_t node_count)
{
    size_t room = MIN(files->limits.unwind_nodes, files->table_pool->limit_bytes / UNWIND_NODE_BYTES);
    return node_count + MIN(node_count, room / ROOM_PER_SPARED_NODE);
}

static bool is_idle(const struct code_files *files, const struct code_file *file)
{
    return file->used_ns < files->idle_before_ns;
}

/* Evicts nothing unless that is enough. */
static bool make_room(struct code_files *files, size_t node_count)
{
    size_t free_nodes = unwind_store_free_nodes(files->store);
    if (node_count <= free_nodes)
        return true;
    g_autoptr(GPtrArray) list = code_files_list(files);
    guint count = 0;
    for (; free_nodes < node_count && count < list->len && is_idle(files, list->pdata[count]); count++)
        free_nodes += ((const struct code_file *)list->pdata[count])->node_count;
    for (guint i = 0; free_nodes >= node_count && i < count; i++)
        code_files_evict(files, list->pdata[i]);
    return free_nodes >= node_count;
}

static void charge_header(struct code_files *files, struct code_file *file)
{
    /* With its entries in the two tables here, and in the pool of rules. */
    size_t bytes = 2 * sizeof(*file) + strlen(file->path) + file->rule_count * sizeof(uint32_t);
    memory_pool_recharge(files->table_pool, &file->header_bytes,
                         bytes + (file->object ? object_file_header_bytes(file->object) : 0));
}

static void go_without_table(struct code_files *files, struct code_file *file, size_t wanted_nodes)
{
    file->wanted_nodes = wanted_nodes;
    code_files_say_once(files, g_strdup_printf("stacks will end incomplete in %s: %s", file->path,
                                               files->limits.memory->bound_bytes
                                                   ? "--max-memory leaves no room for its unwind table"
                                                   : "there is no room for its unwind table"));
}

static bool put_table(struct code_files *files, struct code_file *file, const struct unwind_table *table,
                      GError **error)
{
    size_t node_count = unwind_store_count_nodes(table);
    if (!make_room(files, with_spared_nodes(files, node_count))) {
        memory_pool_note_shortage(files->table_pool);
        go_without_table(files, file, node_count);
        return false;
    }
    if ((file->interpreter &&
         !unwind_store_put_interpreter(files->store, file->image.table.file, file->interpreter, error)) ||
        !unwind_store_put(files->store, &file->image.table, file->path, table, error))
        return false;
    file->node_count = node_count;
    file->rule_count = table->rule_count;
    charge_header(files, file);
    return true;
}

static void open_interpreter(struct code_files *files, struct code_file *file, struct unwind_table *table)
{
    g_autoptr(GError) error = NULL;
    unsigned setbacks = guard_setbacks();
    file->interpreter = interpreters_open(file->object, table, &error);
    if (error && guard_setbacks() == setbacks)
        code_files_say_once(files,
                            g_strdup_printf("%s has only native frames: %s", file->path, error->message));
}

static void tell_of_unknown_go(struct code_files *files, const struct code_file *file)
{
    g_autoptr(GError) error = NULL;
    unsigned setbacks = guard_setbacks();
    char version[GO_VERSION_BYTES];
    object_go_release(file->object, version, &error);
    if (error && guard_setbacks() == setbacks)
        code_files_say_once(files, goroutines_describe_failure(file->path, error));
}

/* Building takes several times the table's size, so it may also use the room that tables have left. By the
 * time that the table needs that room itself, only its rows remain. */
static struct unwind_table *build_table(struct code_files *files, struct code_file *file, GError **error)
{
    code_files_begin_reading(files, file);
    files->is_building = true;
    files->symbol_pool->borrowed_bytes = unwind_store_unspent_bytes(files->store);
    struct unwind_table *table = unwind_table_build(file->object, error);
    if (table)
        open_interpreter(files, file, table);
    if (table)
        tell_of_unknown_go(files, file);
    files->symbol_pool->borrowed_bytes = 0;
    size_t row_bytes = table ? table->row_count * sizeof(*table->rows) : 0;
    if (!memory_pool_has_room(files->symbol_pool, row_bytes))
        reclaim_symbols(row_bytes, files);
    files->is_building = false;
    return table;
}

/* False after a setback that another try may not have. */
static bool load_table(struct code_files *files, struct code_file *file)
{
    g_autoptr(GError) error = NULL;
    unsigned setbacks = guard_setbacks();
    AUTO(unwind_table) table = file->object ? build_table(files, file, &error) : NULL;
    if (guard_setbacks() != setbacks && guard_last_setback() != ENOMEM)
        return false;
    if (guard_setbacks() != setbacks)
        go_without_table(files, file, SIZE_MAX);
    else if (table && put_table(files, file, table, &error))
        return true;
    if (error)
        notice("stacks will end incomplete in %s: %s", file->path, error->message);
    /* With no table, a frame pointer might skip frames unnoticed. A tree that lacks its root ends walks. */
    file->image.table.levels = 1;
    return true;
}

static void forget(struct code_files *files, struct code_file *file)
{
    open_objects_close(files->open_objects, file->object);
    memory_pool_give_back(files->table_pool, file->header_bytes);
    g_hash_table_remove(files->by_number, GUINT_TO_POINTER(file->number));
}

static struct code_file *create_file(struct code_files *files, const char *path, bool is_code)
{
    struct code_file *file = g_new0(struct code_file, 1);
    do
        files->last_number = files->last_number % WORD_FILE_MASK + 1;
    while (code_files_by_number(files, files->last_number));
    g_hash_table_insert(files->by_number, GUINT_TO_POINTER(files->last_number), file);
    file->image.table.file = is_code ? files->last_number : 0;
    file->image.code_end = is_code ? UINT64_MAX : 0;
    file->number = files->last_number;
    file->path = g_strdup(path);
    file->used_ns = clock_monotonic_ns();
    return file;
}

struct code_file *code_files_add(struct code_files *files, const char *path, struct object_file *object,
                                 bool is_code)
{
    struct code_file *file = create_file(files, path, is_code);
    size_t header_nodes = object ? object_file_header_bytes(object) / UNWIND_NODE_BYTES + 1 : 0;
    if (!make_room(files, header_nodes)) {
        g_clear_pointer(&object, object_file_destroy);
        memory_pool_note_shortage(files->table_pool);
        go_without_table(files, file, header_nodes);
    }
    file->object = object;
    if (object)
        object_file_use_pool(object, files->symbol_pool);
    charge_header(files, file);
    if (!is_code || load_table(files, file))
        return file;
    forget(files, file);
    return NULL;
}

void code_files_publish(struct code_files *files, struct code_file *file)
{
    if (file->is_dormant)
        return;
    g_autoptr(GError) error = NULL;
    file->is_published =
        file->is_published || unwind_store_publish(files->store, &file->identity, &file->image, &error);
    if (error)
        code_files_say_once(files, g_strdup_printf("stacks through %s cost more, and may end incomplete: %s",
                                                   file->path, error->message));
}

void code_files_enter(struct code_files *files, struct code_file *file, const struct file_identity *identity)
{
    if (g_hash_table_size(files->by_identity) >= files->most_files) {
        g_autoptr(GPtrArray) list = code_files_list(files);
        code_files_evict(files, list->pdata[0]);
    }
    file->identity = *identity;
    g_hash_table_insert(files->by_identity, &file->identity, file);
    code_files_publish(files, file);
}

static void add_vdso(struct code_files *files)
{
    struct code_file *vdso = code_files_add(files, "[vdso]", object_file_open_vdso(NULL), true);
    /* The programs were told of one level. */
    if (vdso->image.table.levels != 1) {
        remove_table(files, vdso);
        put_table(files, vdso,
                  &(struct unwind_table){&(struct unwind_row){0}, 1, &(struct unwind_rule){0}, 1}, NULL);
    }
}

struct code_files *code_files_create(struct unwind_store *store, struct open_objects *open_objects,
                                     const struct limits *limits, size_t most_files)
{
    struct code_files *files = g_new(struct code_files, 1);
    *files = (struct code_files){
        .store = store,
        .open_objects = open_objects,
        .limits = *limits,
        .table_pool = &limits->memory->pools[MEMORY_TABLES],
        .symbol_pool = &limits->memory->pools[MEMORY_SYMBOLS],
        .most_files = most_files,
        .by_number = g_hash_table_new_full(NULL, NULL, NULL, destroy_file),
        .by_identity = g_hash_table_new(hash_identity, same_identity),
        .notices = notice_set_create("more files cannot be used, and will not be named here"),
        .last_number = VDSO_FILE_NUMBER - 1,
    };
    files->symbol_pool->reclaim = reclaim_symbols;
    files->symbol_pool->data = files;
    add_vdso(files);
    return files;
}

void code_files_destroy(struct code_files *files)
{
    files->symbol_pool->reclaim = NULL;
    notice_set_destroy(files->notices);
    g_hash_table_unref(files->by_identity);
    g_hash_table_unref(files->by_number);
    g_free(files);
}

static void forget_long_evicted(struct code_files *files, int64_t now_ns)
{
    g_autoptr(GList) all = g_hash_table_get_values(files->by_number);
    for (const GList *link = all; link; link = link->next) {
        struct code_file *file = link->data;
        if (file->evicted_ns && now_ns - file->evicted_ns > EVICTED_LIFE_NS)
            forget(files, file);
    }
}

/* A file that is evicted is read anew at its next sample. */
static void retry_those_without_tables(struct code_files *files, const GPtrArray *list)
{
    size_t promised_nodes = 0;
    for (guint i = list->len; i-- > 0 && !is_idle(files, list->pdata[i]);) {
        struct code_file *file = list->pdata[i];
        if (file->evicted_ns || !file->wanted_nodes || file->wanted_nodes > files->limits.unwind_nodes)
            continue;
        /* The old file keeps its header until it is forgotten. */
        size_t node_count = file->wanted_nodes + file->header_bytes / UNWIND_NODE_BYTES + 1;
        if (!make_room(files, promised_nodes + with_spared_nodes(files, node_count)))
            continue;
        promised_nodes += node_count;
        code_files_evict(files, file);
    }
}

static void trim_symbols(struct code_files *files)
{
    g_autoptr(GPtrArray) list = list_by_time(files->by_number, offsetof(struct code_file, read_ns));
    size_t kept_bytes = 0;
    for (guint i = list->len; i-- > 0;) {
        struct code_file *file = list->pdata[i];
        size_t bytes = file->object ? object_file_memory_bytes(file->object) : 0;
        if (kept_bytes + bytes > files->limits.symbol_bytes && file->object)
            object_file_trim(file->object);
        else
            kept_bytes += bytes;
        charge_header(files, file);
    }
}

void code_files_sweep(struct code_files *files, GHashTable *mapped)
{
    int64_t now_ns = clock_monotonic_ns();
    files->idle_before_ns = now_ns - IDLE_AFTER_NS;
    forget_long_evicted(files, now_ns);
    g_autoptr(GPtrArray) list = code_files_list(files);
    size_t unused = 0;
    for (guint i = list->len; i-- > 0;) {
        struct code_file *file = list->pdata[i];
        if (!g_hash_table_contains(mapped, file) && (now_ns - file->used_ns > UNUSED_LIFE_NS ||
                                                     (++unused > MAX_UNUSED_FILES && is_idle(files, file))))
            code_files_evict(files, file);
    }
    retry_those_without_tables(files, list);
    trim_symbols(files);
}
