#include "kubernetes/pod_table.h"

#include <string.h>

#include "base/lock.h"
#include "profile/model/label_keys.h"

enum {
    UNNAMED_CONTAINERS_KEPT = 8
};

struct unnamed_container {
    guint id_hash;
    int64_t first_seen_ns;
};

struct entry {
    struct pod *pod;
    size_t bytes;
    bool has_left;
    GList link; /* in `departed`, once it has left */
    int64_t touched_ns;
    /* A ring. The pod's sandbox is in it for good, since no status names that. */
    struct unnamed_container unnamed[UNNAMED_CONTAINERS_KEPT];
    unsigned unnamed_count;
};

struct pod_table {
    char **label_keys;
    char **label_names;
    int64_t linger_ns;

    GMutex lock;
    /* A tree, since the server chooses the keys and could make their hashes collide. */
    GTree *entries;
    GQueue departed; /* the least recently touched first */
    size_t bytes;
    uint64_t dropped, misses;
};

static void entry_destroy(void *data)
{
    struct entry *entry = data;
    pod_destroy(entry->pod);
    g_free(entry);
}

static int compare_uids(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return strcmp(a, b);
}

char *pod_label_name(const char *key)
{
    return g_strcanon(g_strconcat(POD_LABEL_PREFIX, key, NULL), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

struct pod_table *pod_table_create(const char *const *label_keys, int64_t linger_ns)
{
    struct pod_table *table = g_new(struct pod_table, 1);
    *table = (struct pod_table){
        .label_keys = g_strdupv((char **)label_keys),
        .label_names = g_new0(char *, g_strv_length((char **)label_keys) + 1),
        .linger_ns = linger_ns,
        .entries = g_tree_new_full(compare_uids, NULL, NULL, entry_destroy),
    };
    for (size_t i = 0; label_keys[i]; i++)
        table->label_names[i] = pod_label_name(label_keys[i]);
    g_mutex_init(&table->lock);
    return table;
}

void pod_table_destroy(struct pod_table *table)
{
    if (!table)
        return;
    g_strfreev(table->label_keys);
    g_strfreev(table->label_names);
    g_tree_destroy(table->entries);
    g_mutex_clear(&table->lock);
    g_free(table);
}

const char *const *pod_table_label_keys(const struct pod_table *table)
{
    return (const char *const *)table->label_keys;
}

static void touch(struct pod_table *table, struct entry *entry, bool has_left, int64_t now_ns)
{
    if (entry->has_left)
        g_queue_unlink(&table->departed, &entry->link);
    entry->has_left = has_left;
    entry->touched_ns = now_ns;
    entry->link = (GList){.data = entry};
    if (has_left)
        g_queue_push_tail_link(&table->departed, &entry->link);
}

static void forget(struct pod_table *table, struct entry *entry)
{
    touch(table, entry, false, 0);
    table->bytes -= entry->bytes;
    g_tree_remove(table->entries, entry->pod->uid);
}

void pod_table_put(struct pod_table *table, struct pod *pod, bool is_deleted, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&table->lock);
    if (!pod) {
        table->dropped++;
        return;
    }
    struct entry *earlier = g_tree_lookup(table->entries, pod->uid);
    struct entry *entry = earlier ? g_memdup2(earlier, sizeof(*earlier)) : g_new0(struct entry, 1);
    if (earlier) {
        pod_inherit_containers(pod, earlier->pod);
        forget(table, earlier);
    }
    entry->pod = pod;
    entry->bytes = sizeof(*entry) + pod_memory_bytes(pod);
    entry->has_left = false;
    while (table->bytes + entry->bytes > POD_TABLE_MAX_BYTES && table->departed.head)
        forget(table, table->departed.head->data);
    if (table->bytes + entry->bytes > POD_TABLE_MAX_BYTES) {
        table->dropped++;
        entry_destroy(entry);
        return;
    }
    table->bytes += entry->bytes;
    g_tree_insert(table->entries, pod->uid, entry);
    touch(table, entry, is_deleted || pod->has_finished, now_ns);
}

void pod_table_begin_list(struct pod_table *table, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&table->lock);
    /* Those that had left before keep their place, and so are the first to give way. */
    for (GTreeNode *node = g_tree_node_first(table->entries); node; node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_value(node);
        if (!entry->has_left)
            touch(table, entry, true, now_ns);
        entry->touched_ns = now_ns;
    }
}

void pod_table_expire(struct pod_table *table, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&table->lock);
    for (struct entry *oldest;
         (oldest = g_queue_peek_head(&table->departed)) && now_ns - oldest->touched_ns > table->linger_ns;)
        forget(table, oldest);
}

static const struct unnamed_container *find_unnamed(const struct entry *entry, const char *id)
{
    for (unsigned i = 0; i < MIN(entry->unnamed_count, UNNAMED_CONTAINERS_KEPT); i++) {
        if (entry->unnamed[i].id_hash == g_str_hash(id))
            return &entry->unnamed[i];
    }
    return NULL;
}

static void append(GArray *labels, struct profile *profile, const char *key, const char *value)
{
    if (!value)
        return;
    struct label label;
    label.key = profile_intern(profile, key);
    label.value = profile_intern(profile, value);
    g_array_append_val(labels, label);
}

void pod_table_label(struct pod_table *table, const struct placement *placement, struct profile *profile,
                     GArray *labels, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&table->lock);
    struct entry *entry = g_tree_lookup(table->entries, placement->pod_uid);
    if (!entry) {
        table->misses++;
        return;
    }
    touch(table, entry, entry->has_left, now_ns);
    const struct pod *pod = entry->pod;
    const char *id = placement->container_id, *name = id ? pod_container_name(pod, placement->cgroup) : NULL;
    if (id && !name && !find_unnamed(entry, id))
        entry->unnamed[entry->unnamed_count++ % UNNAMED_CONTAINERS_KEPT] =
            (struct unnamed_container){g_str_hash(id), now_ns};
    append(labels, profile, LABEL_NAMESPACE, pod->namespace);
    append(labels, profile, LABEL_POD_NAME, pod->name);
    append(labels, profile, LABEL_CONTAINER_NAME, name);
    append(labels, profile, LABEL_WORKLOAD, pod->workload);
    append(labels, profile, LABEL_SERVICE, pod->workload);
    for (guint i = 0; i < pod->label_values->len; i++)
        append(labels, profile, table->label_names[i], pod->label_values->pdata[i]);
}

char *pod_table_container_name(struct pod_table *table, const struct placement *placement,
                               int64_t *unnamed_since_ns)
{
    LOCK_FOR_SCOPE(&table->lock);
    const struct entry *entry = g_tree_lookup(table->entries, placement->pod_uid);
    const char *name = entry ? pod_container_name(entry->pod, placement->cgroup) : NULL;
    const struct unnamed_container *unnamed =
        entry && !name ? find_unnamed(entry, placement->container_id) : NULL;
    *unnamed_since_ns = unnamed ? unnamed->first_seen_ns : 0;
    return g_strdup(name);
}

struct pod_counts pod_table_counts(struct pod_table *table)
{
    LOCK_FOR_SCOPE(&table->lock);
    return (struct pod_counts){(size_t)g_tree_nnodes(table->entries) - table->departed.length, table->bytes,
                               table->dropped, table->misses};
}
