#include "capture/tables/unwind_store.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"
#include "capture/tables/rule_pool.h"

#define RULES_BYTES (UNWIND_MAX_RULES * sizeof(struct unwind_rule))
#define ALLOCATION_ATTEMPTS 20

struct unwind_store {
    struct walkers *walkers;
    int nodes_fd;
    int images_fd;
    int copies_fd;
    int interpreters_fd;
    size_t free_nodes; /* in the map */
    bool is_preallocated;
    size_t charged_bytes;
    struct memory_budget *memory;
    GHashTable *copies; /* of nodes, by copy_key */
    size_t most_copies;
    struct unwind_rule *rules; /* the kernel's array */
    struct rule_pool *pool;
};

struct unwind_store *unwind_store_create(struct capture_bpf *skeleton, struct walkers *walkers,
                                         const struct limits *limits, GError **error)
{
    void *rules = mmap(NULL, RULES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(skeleton->maps.unwind_rules), 0);
    if (rules == MAP_FAILED) {
        error_set_errno(error, "cannot map the unwind rules");
        return NULL;
    }
    struct unwind_store *store = g_new0(struct unwind_store, 1);
    store->walkers = walkers;
    store->nodes_fd = bpf_map__fd(skeleton->maps.unwind_nodes);
    store->images_fd = bpf_map__fd(skeleton->maps.file_tables);
    store->copies_fd = bpf_map__fd(skeleton->maps.code_copies);
    store->interpreters_fd = bpf_map__fd(skeleton->maps.interpreters);
    store->free_nodes = bpf_map__max_entries(skeleton->maps.unwind_nodes);
    store->memory = limits->memory;
    store->is_preallocated = !(bpf_map__map_flags(skeleton->maps.unwind_nodes) & BPF_F_NO_PREALLOC);
    store->memory->node_bytes = store->is_preallocated ? store->free_nodes * UNWIND_NODE_BYTES : 0;
    store->copies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    store->most_copies = limits->copied_nodes;
    store->rules = rules;
    store->pool = rule_pool_create(rules);
    return store;
}

void unwind_store_destroy(struct unwind_store *store)
{
    if (!store)
        return;
    munmap(store->rules, RULES_BYTES);
    g_hash_table_unref(store->copies);
    rule_pool_destroy(store->pool);
    g_free(store);
}

static size_t nodes_for_level(size_t row_count)
{
    return (row_count + UNWIND_NODE_ROWS - 1) / UNWIND_NODE_ROWS;
}

size_t unwind_store_count_nodes(const struct unwind_table *table)
{
    size_t in_level = nodes_for_level(table->row_count), count = in_level;
    for (; in_level > 1; count += in_level)
        in_level = nodes_for_level(in_level);
    return count;
}

size_t unwind_store_free_nodes(const struct unwind_store *store)
{
    const struct memory_pool *pool = &store->memory->pools[MEMORY_TABLES];
    size_t limit_bytes = pool->limit_bytes;
    return MIN(store->free_nodes, (limit_bytes - MIN(limit_bytes, pool->used_bytes)) / UNWIND_NODE_BYTES);
}

size_t unwind_store_unspent_bytes(const struct unwind_store *store)
{
    const struct memory_pool *pool = &store->memory->pools[MEMORY_TABLES];
    size_t spent_bytes = pool->used_bytes - store->charged_bytes + store->memory->node_bytes;
    return pool->limit_bytes - MIN(pool->limit_bytes, spent_bytes);
}

static void note_nodes(struct unwind_store *store, int change)
{
    store->free_nodes -= (size_t)change;
    memory_pool_recharge(&store->memory->pools[MEMORY_TABLES], &store->charged_bytes,
                         store->charged_bytes + (size_t)change * UNWIND_NODE_BYTES);
    if (!store->is_preallocated)
        store->memory->node_bytes = store->charged_bytes;
}

/* The kernel takes the memory from a small reserve that it refills in the background. */
static bool put_element(int map_fd, const void *key, const void *value, GError **error)
{
    for (int attempt = 1; bpf_map_update_elem(map_fd, key, value, BPF_ANY) != 0; attempt++) {
        if (errno != ENOMEM || attempt == ALLOCATION_ATTEMPTS) {
            error_set_errno(error, "the kernel did not take its unwind table");
            return false;
        }
        g_usleep(500);
    }
    return true;
}

/* One level of a tree, on its way into the kernel. */
struct level {
    uint32_t file;
    const struct unwind_row *rows;
    size_t row_count;
    const uint32_t *rule_numbers; /* NULL above the leaves */
    uint32_t first_node;
};

/* Appends a row for each node to `above`. */
static bool put_level(struct unwind_store *store, const struct level *level, GArray *above, GError **error)
{
    UNDISTURBED;
    for (size_t first = 0; first < level->row_count; first += UNWIND_NODE_ROWS) {
        struct unwind_node node;
        memset(&node, 0xff, sizeof(node));
        for (size_t i = 0; i < MIN(UNWIND_NODE_ROWS, level->row_count - first); i++) {
            node.rows[i] = level->rows[first + i];
            if (level->rule_numbers)
                node.rows[i].rule = level->rule_numbers[node.rows[i].rule];
        }
        uint32_t number = level->row_count <= UNWIND_NODE_ROWS ? 0 : level->first_node + above->len;
        if (!put_element(store->nodes_fd, &(struct unwind_node_key){level->file, number}, &node, error))
            return false;
        note_nodes(store, 1);
        g_array_append_vals(above, &(struct unwind_row){node.rows[0].file_offset, number}, 1);
    }
    return true;
}

/* Each level is numbered after the one below it, and the root, which comes last, is 0. */
static bool may_have_labels(const struct unwind_table *table)
{
    uint32_t flags = 0;
    for (size_t i = 0; i < table->rule_count; i++)
        flags |= table->rules[i].flags;
    return flags & UNWIND_GO_LABELS_PLACE;
}

bool unwind_store_put(struct unwind_store *store, struct file_table *place, const char *path,
                      const struct unwind_table *table, GError **error)
{
    place->levels = 0;
    if (table->row_count == 0)
        return true;
    if (may_have_labels(table))
        walkers_request(store->walkers, LABEL_WALKER);
    struct level level = {place->file, table->rows, table->row_count,
                          rule_pool_hold(store->pool, place->file, path, table), .first_node = 1};
    g_autoptr(GArray) rows = NULL;
    do {
        g_autoptr(GArray) above = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
        if (!put_level(store, &level, above, error)) {
            unwind_store_remove(store, place->file, unwind_store_count_nodes(table));
            return false;
        }
        place->levels++;
        level = (struct level){place->file, (const struct unwind_row *)above->data, above->len,
                               .first_node = level.first_node + above->len};
        g_clear_pointer(&rows, g_array_unref);
        rows = g_steal_pointer(&above);
    } while (level.row_count > 1);
    return true;
}

bool unwind_store_put_interpreter(struct unwind_store *store, uint32_t file,
                                  const struct interpreter_layout *layout, GError **error)
{
    walkers_request(store->walkers, is_engine(layout->interpreter) ? ENGINE_WALKER(layout->interpreter)
                                                                   : HEAP_WALKER(layout->interpreter));
    UNDISTURBED;
    return put_element(store->interpreters_fd, &file, layout, error);
}

bool unwind_store_publish(struct unwind_store *store, const struct file_identity *identity,
                          const struct file_image *image, GError **error)
{
    UNDISTURBED;
    return put_element(store->images_fd, identity, image, error);
}

void unwind_store_withdraw(struct unwind_store *store, const struct file_identity *identity)
{
    UNDISTURBED;
    bpf_map_delete_elem(store->images_fd, identity);
}

bool unwind_store_put_copy(struct unwind_store *store, const struct mapping_key *key,
                           const struct code_copy *copy, GError **error)
{
    UNDISTURBED;
    return put_element(store->copies_fd, key, copy, error);
}

/* The hash table goes by the lower half. An odd factor keeps files apart. */
static void *copy_key(uint32_t file, uint32_t node)
{
    return GSIZE_TO_POINTER((uint64_t)node << 32 | (file * 2654435761U + node));
}

void unwind_store_remove(struct unwind_store *store, uint32_t file, size_t node_count)
{
    rule_pool_release(store->pool, file);
    UNDISTURBED;
    bpf_map_delete_elem(store->interpreters_fd, &file);
    for (uint32_t i = 0; i < node_count; i++) {
        g_hash_table_remove(store->copies, copy_key(file, i));
        if (bpf_map_delete_elem(store->nodes_fd, &(struct unwind_node_key){file, i}) == 0)
            note_nodes(store, -1);
    }
}

const struct unwind_node *unwind_store_node(struct unwind_store *store, uint32_t file, uint32_t node)
{
    const struct unwind_node *known = g_hash_table_lookup(store->copies, copy_key(file, node));
    if (known)
        return known;
    UNDISTURBED;
    g_autofree struct unwind_node *copy = g_new(struct unwind_node, 1);
    if (bpf_map_lookup_elem(store->nodes_fd, &(struct unwind_node_key){file, node}, copy) != 0)
        return NULL;
    if (g_hash_table_size(store->copies) >= store->most_copies)
        g_hash_table_remove_all(store->copies);
    g_hash_table_insert(store->copies, copy_key(file, node), copy);
    return g_steal_pointer(&copy);
}

const struct unwind_rule *unwind_store_rule(const struct unwind_store *store, uint32_t rule)
{
    return rule < UNWIND_MAX_RULES ? &store->rules[rule] : NULL;
}
