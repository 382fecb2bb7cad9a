#include "capture/unwind_store.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/notice.h"
#include "capture/skeleton.h"
#include "capture/undisturbed.h"

#define RULES_BYTES (UNWIND_MAX_RULES * sizeof(struct unwind_rule))

enum {
    ALLOCATION_ATTEMPTS = 20,
    /* So that no one file can take the room of all others. */
    MAX_NEW_RULES_PER_FILE = UNWIND_MAX_RULES / 4,
};

struct unwind_store {
    int nodes_fd;
    size_t free_nodes;
    struct unwind_rule *rules; /* the kernel's array */
    GHashTable *rules_in_use;  /* pointers into it */
    GHashTable *held_rules;    /* by file: an array of their numbers */
    uint32_t next_rule;
    uint32_t holders[UNWIND_MAX_RULES];
};

static guint hash_rule(const void *rule)
{
    return (guint)XXH3_64bits(rule, sizeof(struct unwind_rule));
}

static gboolean same_rule(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct unwind_rule)) == 0;
}

/* UNWIND_RULE_UNSUPPORTED when there is no room. Places are taken in turn, so that a walk still under way in
 * an evicted file does not meet another rule in place of its own. */
static uint32_t hold_rule(struct unwind_store *store, const struct unwind_rule *rule, unsigned *allowance)
{
    struct unwind_rule *place = g_hash_table_lookup(store->rules_in_use, rule);
    if (!place && (!*allowance || g_hash_table_size(store->rules_in_use) == UNWIND_MAX_RULES)) {
        *allowance = 0;
        place = &store->rules[UNWIND_RULE_UNSUPPORTED];
    } else if (!place) {
        --*allowance;
        while (store->holders[store->next_rule])
            store->next_rule = (store->next_rule + 1) % UNWIND_MAX_RULES;
        place = &store->rules[store->next_rule];
        *place = *rule;
        g_hash_table_add(store->rules_in_use, place);
    }
    uint32_t number = (uint32_t)(place - store->rules);
    store->holders[number]++;
    return number;
}

static void release_rules(struct unwind_store *store, uint32_t file)
{
    const GArray *held = g_hash_table_lookup(store->held_rules, GUINT_TO_POINTER(file));
    for (guint i = 0; held && i < held->len; i++) {
        uint32_t number = g_array_index(held, uint32_t, i);
        if (--store->holders[number] == 0)
            g_hash_table_remove(store->rules_in_use, &store->rules[number]);
    }
    g_hash_table_remove(store->held_rules, GUINT_TO_POINTER(file));
}

/* The shared number of each of the table's rules. */
static const uint32_t *hold_rules(struct unwind_store *store, uint32_t file, const char *path,
                                  const struct unwind_table *table)
{
    release_rules(store, file);
    GArray *held = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    unsigned allowance = MAX_NEW_RULES_PER_FILE;
    for (size_t i = 0; i < table->rule_count; i++)
        g_array_append_vals(held, &(uint32_t){hold_rule(store, &table->rules[i], &allowance)}, 1);
    if (!allowance)
        notice("there is no room for all the unwind rules of %s, so some stacks will end incomplete there",
               path);
    g_hash_table_insert(store->held_rules, GUINT_TO_POINTER(file), held);
    return (const uint32_t *)held->data;
}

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
    store->free_nodes = node_limit;
    store->rules = rules;
    store->rules_in_use = g_hash_table_new(hash_rule, same_rule);
    store->held_rules = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    unsigned allowance = 2;
    hold_rule(store, &(struct unwind_rule){.kind = UNWIND_NONE}, &allowance);
    hold_rule(store, &(struct unwind_rule){.kind = UNWIND_UNSUPPORTED}, &allowance);
    return store;
}

void unwind_store_destroy(struct unwind_store *store)
{
    if (!store)
        return;
    munmap(store->rules, RULES_BYTES);
    g_hash_table_unref(store->rules_in_use);
    g_hash_table_unref(store->held_rules);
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
    const uint32_t *numbers = hold_rules(store, file, path, table);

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
static bool put_node(const struct unwind_store *store, struct unwind_node_key key,
                     const struct unwind_node *node)
{
    for (int attempt = 0; attempt < ALLOCATION_ATTEMPTS; attempt++) {
        if (bpf_map_update_elem(store->nodes_fd, &key, node, BPF_ANY) == 0)
            return true;
        if (errno != ENOMEM)
            break;
        g_usleep(500);
    }
    return false;
}

bool unwind_store_put(struct unwind_store *store, uint32_t file, const GPtrArray *nodes, GError **error)
{
    UNDISTURBED;
    for (guint i = 0; i < nodes->len; i++, store->free_nodes--) {
        if (!store->free_nodes || !put_node(store, (struct unwind_node_key){file, i}, nodes->pdata[i])) {
            unwind_store_remove(store, file, i);
            return fail(error, "there is no room for its unwind table");
        }
    }
    return true;
}

void unwind_store_remove(struct unwind_store *store, uint32_t file, size_t node_count)
{
    release_rules(store, file);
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
