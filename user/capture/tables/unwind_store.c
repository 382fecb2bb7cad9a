#include "capture/tables/unwind_store.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"
#include "capture/tables/rule_pool.h"

#define RULES_BYTES (UNWIND_MAX_RULES * sizeof(struct unwind_rule))
#define ALLOCATION_ATTEMPTS 20

struct unwind_store {
    int nodes_fd;
    int images_fd;
    int copies_fd;
    size_t free_nodes;
    struct unwind_rule *rules; /* the kernel's array */
    struct rule_pool *pool;
};

struct unwind_store *unwind_store_create(struct capture_bpf *skeleton, uint32_t node_limit, GError **error)
{
    void *rules = mmap(NULL, RULES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(skeleton->maps.unwind_rules), 0);
    if (rules == MAP_FAILED) {
        error_set_errno(error, "cannot map the unwind rules");
        return NULL;
    }
    struct unwind_store *store = g_new0(struct unwind_store, 1);
    store->nodes_fd = bpf_map__fd(skeleton->maps.unwind_nodes);
    store->images_fd = bpf_map__fd(skeleton->maps.file_tables);
    store->copies_fd = bpf_map__fd(skeleton->maps.code_copies);
    store->free_nodes = node_limit;
    store->rules = rules;
    store->pool = rule_pool_create(rules);
    return store;
}

void unwind_store_destroy(struct unwind_store *store)
{
    if (!store)
        return;
    munmap(store->rules, RULES_BYTES);
    rule_pool_destroy(store->pool);
    g_free(store);
}

static void add_row(GPtrArray *level, size_t index, struct unwind_row row)
{
    if (index % UNWIND_NODE_ROWS == 0)
        g_ptr_array_add(level, memset(g_new(struct unwind_node, 1), 0xff, sizeof(struct unwind_node)));
    ((struct unwind_node *)level->pdata[level->len - 1])->rows[index % UNWIND_NODE_ROWS] = row;
}

GPtrArray *unwind_store_build_tree(struct unwind_store *store, uint32_t file, const char *path,
                                   const struct unwind_table *table, uint32_t *levels)
{
    GPtrArray *nodes = g_ptr_array_new_with_free_func(g_free);
    *levels = 0;
    if (table->row_count == 0)
        return nodes;
    const uint32_t *numbers = rule_pool_hold(store->pool, file, path, table);

    /* Each level is appended after the one below it, and the root, which comes last, takes place 0. */
    g_ptr_array_add(nodes, NULL);
    for (size_t i = 0; i < table->row_count; i++)
        add_row(nodes, i, (struct unwind_row){table->rows[i].file_offset, numbers[table->rows[i].rule]});
    *levels = 1;
    for (guint first = 1; nodes->len - first > 1; ++*levels) {
        guint end = nodes->len;
        for (guint child = first; child < end; child++)
            add_row(
                nodes, child - first,
                (struct unwind_row){((struct unwind_node *)nodes->pdata[child])->rows[0].file_offset, child});
        first = end;
    }
    g_ptr_array_remove_index_fast(nodes, 0);
    return nodes;
}

bool unwind_store_has_room(const struct unwind_store *store, size_t node_count)
{
    return node_count <= store->free_nodes;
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

bool unwind_store_put(struct unwind_store *store, uint32_t file, const GPtrArray *nodes, GError **error)
{
    UNDISTURBED;
    if (!unwind_store_has_room(store, nodes->len)) {
        unwind_store_remove(store, file, 0);
        return fail(error, "there is no room for its unwind table");
    }
    for (guint i = 0; i < nodes->len; i++, store->free_nodes--) {
        if (!put_element(store->nodes_fd, &(struct unwind_node_key){file, i}, nodes->pdata[i], error)) {
            unwind_store_remove(store, file, i);
            return false;
        }
    }
    return true;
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

void unwind_store_remove(struct unwind_store *store, uint32_t file, size_t node_count)
{
    rule_pool_release(store->pool, file);
    UNDISTURBED;
    for (uint32_t i = 0; i < node_count; i++)
        store->free_nodes += bpf_map_delete_elem(store->nodes_fd, &(struct unwind_node_key){file, i}) == 0;
}

struct unwind_node *unwind_store_fetch(const struct unwind_store *store, uint32_t file, uint32_t node)
{
    UNDISTURBED;
    g_autofree struct unwind_node *copy = g_new(struct unwind_node, 1);
    return bpf_map_lookup_elem(store->nodes_fd, &(struct unwind_node_key){file, node}, copy) == 0
               ? g_steal_pointer(&copy)
               : NULL;
}

const struct unwind_rule *unwind_store_rule(const struct unwind_store *store, uint32_t rule)
{
    return rule < UNWIND_MAX_RULES ? &store->rules[rule] : NULL;
}
