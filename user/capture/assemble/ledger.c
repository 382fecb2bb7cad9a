#include "capture/assemble/ledger.h"

#include <bpf/bpf.h>
#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "capture/kernel/skeleton.h"
#include "include/allocator.h"
#include "process/procfs.h"

/* So that a recording which ends with a process shows what that had not freed. */
#define AFTERLIFE_NS NS_PER_S
/* A stack that frees what it takes now and then has a sampled block in hand, which stands for hundreds that
 * it does not have. So its young blocks count only as themselves while they are this few. */
#define TOO_FEW_BLOCKS 3
#define YOUTH_NS NS_PER_S
/* With the node of its tree. */
#define BLOCK_BYTES (sizeof(struct block) + 64)

/* A stack in a thread. */
struct holder {
    struct tally tally;
    size_t block_count;
    int64_t freed_ns; /* when it last freed a block, or 0 */
    bool is_sampled;
    double count, bytes; /* while a level is added up */
};

struct block {
    uint64_t address, bytes;
    int64_t born_ns;
    double weight; /* how many like it it stands for */
    struct holder *holder;
};

/* A process's. */
struct heap {
    uint64_t process;
    pid_t pid;
    int64_t first_ns, gone_ns;
    bool is_exiting;
    GTree *blocks, *mappings; /* struct block, by address */
};

struct ledger {
    const struct capture_bpf *skeleton;
    struct process_table *processes;
    struct memory_pool *pool;
    size_t charged_bytes;
    GQueue records;
    GHashTable *heaps, *holders;
    size_t block_count;
    uint64_t unsent_frees; /* that have been made up for */
    int64_t now_ns;
};

static guint hash_holder(const void *holder)
{
    return (guint)XXH3_64bits(&((const struct holder *)holder)->tally.key, sizeof(struct count_key));
}

static gboolean holders_equal(const void *a, const void *b)
{
    return memcmp(&((const struct holder *)a)->tally.key, &((const struct holder *)b)->tally.key,
                  sizeof(struct count_key)) == 0;
}

static int compare_blocks(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    const struct block *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void destroy_heap(void *data)
{
    struct heap *heap = data;
    g_tree_unref(heap->blocks);
    g_tree_unref(heap->mappings);
    g_free(heap);
}

struct ledger *ledger_create(const struct capture_bpf *skeleton, struct process_table *processes,
                             struct memory_pool *pool)
{
    struct ledger *ledger = g_new(struct ledger, 1);
    *ledger = (struct ledger){
        .skeleton = skeleton,
        .processes = processes,
        .pool = pool,
        .heaps = g_hash_table_new_full(g_int64_hash, g_int64_equal, destroy_heap, NULL),
        .holders = g_hash_table_new_full(hash_holder, holders_equal, g_free, NULL),
    };
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    if (!ledger)
        return;
    memory_pool_give_back(ledger->pool, ledger->charged_bytes);
    g_queue_clear_full(&ledger->records, g_free);
    g_hash_table_unref(ledger->heaps);
    g_hash_table_unref(ledger->holders);
    g_free(ledger);
}

void ledger_add_record(struct ledger *ledger, const struct record *record)
{
    g_queue_push_tail(&ledger->records, g_memdup2(record, sizeof(*record) + record->size));
}

static void insert(struct ledger *ledger, GTree *tree, struct block block)
{
    g_tree_insert(tree, g_memdup2(&block, sizeof(block)), NULL);
    block.holder->block_count++;
    ledger->block_count++;
}

static void take_out(struct ledger *ledger, GTree *tree, struct block *block)
{
    block->holder->block_count--;
    ledger->block_count--;
    g_tree_remove(tree, block);
}

static struct block *block_of(GTreeNode *node)
{
    return node ? g_tree_node_key(node) : NULL;
}

static void free_block(struct ledger *ledger, struct heap *heap, uint64_t address)
{
    struct block *block = block_of(g_tree_lookup_node(heap->blocks, &(struct block){.address = address}));
    if (!block)
        return;
    block->holder->freed_ns = ledger->now_ns;
    take_out(ledger, heap->blocks, block);
}

static uint64_t whole_pages(uint64_t bytes)
{
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

/* What lies on either side of the range stays. */
static void unmap(struct ledger *ledger, struct heap *heap, uint64_t start, uint64_t bytes)
{
    uint64_t end = start + whole_pages(bytes);
    while (end > start) {
        GTreeNode *after = g_tree_lower_bound(heap->mappings, &(struct block){.address = end});
        struct block *last = block_of(after ? g_tree_node_previous(after) : g_tree_node_last(heap->mappings));
        if (!last || last->address + last->bytes <= start)
            return;
        struct block head = *last, tail = *last;
        head.holder->freed_ns = ledger->now_ns;
        take_out(ledger, heap->mappings, last);
        if (tail.address + tail.bytes > end) {
            tail.bytes -= end - tail.address;
            tail.address = end;
            insert(ledger, heap->mappings, tail);
        }
        if (head.address < start) {
            head.bytes = start - head.address;
            insert(ledger, heap->mappings, head);
        }
    }
}

static struct heap *get_heap(struct ledger *ledger, const struct tally *tally)
{
    struct heap *heap = g_hash_table_lookup(ledger->heaps, &tally->key.thread.process);
    if (heap)
        return heap;
    heap = g_new(struct heap, 1);
    *heap =
        (struct heap){tally->key.thread.process, (pid_t)tally->key.thread.pid, (int64_t)tally->value.first_ns,
                      .blocks = g_tree_new_full(compare_blocks, NULL, g_free, NULL),
                      .mappings = g_tree_new_full(compare_blocks, NULL, g_free, NULL)};
    g_hash_table_add(ledger->heaps, heap);
    return heap;
}

static void add_block(struct ledger *ledger, const struct new_block *news)
{
    const struct tally *tally = &news->tally;
    struct heap *heap = get_heap(ledger, tally);
    struct holder wanted = {.tally = *tally}, *holder = g_hash_table_lookup(ledger->holders, &wanted);
    if (!holder)
        g_hash_table_add(ledger->holders, holder = g_memdup2(&wanted, sizeof(wanted)));
    if (news->is_mapping)
        unmap(ledger, heap, news->address, tally->value.bytes);
    else
        free_block(ledger, heap, news->address);
    double weight = tally->weight == WEIGHT_SURE ? 1 : (double)tally->weight / WEIGHT_OF_ONE;
    insert(ledger, news->is_mapping ? heap->mappings : heap->blocks,
           (struct block){news->address, tally->value.bytes, (int64_t)tally->value.first_ns, weight, holder});
}

static void enter_record(struct ledger *ledger, const struct record *record)
{
    if (record->header.kind == RECORD_BLOCK) {
        add_block(ledger, (const struct new_block *)record->body);
        return;
    }
    const struct freed_memory *freed = (const struct freed_memory *)record->body;
    struct heap *heap = g_hash_table_lookup(ledger->heaps, &record->header.process);
    if (heap && freed->unmapped_bytes)
        unmap(ledger, heap, freed->address, freed->unmapped_bytes);
    else if (heap)
        free_block(ledger, heap, freed->address);
}

/* Returns whether the block stays. */
typedef bool block_visitor(struct ledger *ledger, const struct heap *heap, struct block *block, void *data);

/* Its address may have been given out and sampled again since. */
static bool is_live_in_kernel(const struct ledger *ledger, const struct heap *heap, const struct block *block)
{
    int64_t born_ns;
    return bpf_map_lookup_elem(bpf_map__fd(ledger->skeleton->maps.live_blocks),
                               &(struct block_key){heap->process, block->address}, &born_ns) == 0 &&
           born_ns == block->born_ns;
}

static void visit_tree(struct ledger *ledger, struct heap *heap, GTree *tree, block_visitor *visit,
                       void *data)
{
    g_autoptr(GPtrArray) dropped = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(tree); node; node = g_tree_node_next(node)) {
        if (!visit(ledger, heap, block_of(node), data))
            g_ptr_array_add(dropped, block_of(node));
    }
    for (guint i = 0; i < dropped->len; i++) {
        struct block *block = dropped->pdata[i];
        if (tree == heap->blocks && is_live_in_kernel(ledger, heap, block))
            bpf_map_delete_elem(bpf_map__fd(ledger->skeleton->maps.live_blocks),
                                &(struct block_key){heap->process, block->address});
        take_out(ledger, tree, block);
    }
}

static void visit_blocks(struct ledger *ledger, bool with_mappings, block_visitor *visit, void *data)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->heaps);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        struct heap *heap = key;
        visit_tree(ledger, heap, heap->blocks, visit, data);
        if (with_mappings)
            visit_tree(ledger, heap, heap->mappings, visit, data);
    }
}

static double weighed_bytes(const struct block *block)
{
    return (double)MAX(block->bytes, 1) * block->weight;
}

static bool list_bytes(struct ledger *ledger G_GNUC_UNUSED, const struct heap *heap G_GNUC_UNUSED,
                       struct block *block, void *list)
{
    g_array_append_vals(list, &(double){weighed_bytes(block)}, 1);
    return true;
}

static bool keep_by_chance(struct ledger *ledger G_GNUC_UNUSED, const struct heap *heap G_GNUC_UNUSED,
                           struct block *block, void *sure_bytes)
{
    double chance = MIN(weighed_bytes(block) / *(double *)sure_bytes, 1);
    block->weight /= chance;
    return g_random_double() < chance;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A leak would fill any room. This samples the samples, by their bytes, and drops at least about a quarter.
 */
static void thin(struct ledger *ledger)
{
    g_autoptr(GArray) list = g_array_sized_new(FALSE, FALSE, sizeof(double), (guint)ledger->block_count);
    visit_blocks(ledger, true, list_bytes, list);
    g_array_sort(list, compare_doubles);
    visit_blocks(ledger, true, keep_by_chance, &(double){2 * g_array_index(list, double, list->len / 2)});
}

static bool is_still_live(struct ledger *ledger, const struct heap *heap, struct block *block,
                          void *unused G_GNUC_UNUSED)
{
    return is_live_in_kernel(ledger, heap, block);
}

void ledger_advance(struct ledger *ledger, int64_t time_ns)
{
    ledger->now_ns = time_ns;
    size_t most_blocks = bpf_map__max_entries(ledger->skeleton->maps.live_blocks) / 2;
    for (const struct record *next;
         (next = g_queue_peek_head(&ledger->records)) && (int64_t)next->header.time_ns <= time_ns;) {
        enter_record(ledger, next);
        g_free(g_queue_pop_head(&ledger->records));
    }
    uint64_t unsent_frees = ledger->skeleton->bss->gauges.unsent_frees;
    if (unsent_frees != ledger->unsent_frees && g_queue_is_empty(&ledger->records)) {
        ledger->unsent_frees = unsent_frees;
        visit_blocks(ledger, false, is_still_live, NULL);
    }
    while (ledger->block_count > most_blocks)
        thin(ledger);
    memory_pool_recharge(ledger->pool, &ledger->charged_bytes,
                         ledger->block_count * BLOCK_BYTES +
                             g_hash_table_size(ledger->holders) * sizeof(struct holder));
}

static bool add_to_holder(struct ledger *ledger, const struct heap *heap, struct block *block,
                          void *unused G_GNUC_UNUSED)
{
    if (heap->gone_ns < ledger->now_ns)
        return false;
    struct holder *holder = block->holder;
    bool is_in_hand = holder->freed_ns && holder->block_count <= TOO_FEW_BLOCKS &&
                      block->born_ns + YOUTH_NS > ledger->now_ns;
    double weight = is_in_hand ? 1 : block->weight;
    holder->count += weight;
    holder->bytes += weight * (double)block->bytes;
    holder->is_sampled |= block->weight != 1;
    return true;
}

static void note_end(void *key, void *value G_GNUC_UNUSED, void *data)
{
    struct heap *heap = key;
    if (!heap->gone_ns || heap->gone_ns == INT64_MAX) {
        const struct process *process =
            process_table_watch(((struct ledger *)data)->processes, heap->pid, heap->first_ns);
        heap->is_exiting = process->ended_ns && !process->replaced;
        heap->gone_ns =
            !process->ended_ns ? INT64_MAX : process->ended_ns + (process->replaced ? 0 : AFTERLIFE_NS);
    }
    heap->is_exiting = heap->is_exiting && procfs_is_exiting(heap->pid);
    if (heap->is_exiting)
        heap->gone_ns = clock_monotonic_ns() + AFTERLIFE_NS;
}

void ledger_note_ends(struct ledger *ledger)
{
    g_hash_table_foreach(ledger->heaps, note_end, ledger);
}

static gboolean is_gone(void *heap, void *value G_GNUC_UNUSED, void *ledger)
{
    return ((struct heap *)heap)->gone_ns < ((struct ledger *)ledger)->now_ns;
}

void ledger_report(struct ledger *ledger, int64_t time_ns, struct profile_builder *builder)
{
    ledger_advance(ledger, time_ns);
    ledger_note_ends(ledger);
    visit_blocks(ledger, true, add_to_holder, NULL);
    g_hash_table_foreach_remove(ledger->heaps, is_gone, ledger);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->holders);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        struct holder *holder = key;
        struct tally level = {.key = holder->tally.key, .value = holder->tally.value};
        level.key.basis = holder->is_sampled ? BASIS_SCALED : BASIS_EXACT;
        level.value.count = (uint64_t)llround(holder->count);
        level.value.bytes = (uint64_t)llround(holder->bytes);
        profile_builder_add(builder, &level);
        holder->count = holder->bytes = 0;
        if (!holder->block_count && holder->freed_ns + YOUTH_NS < time_ns)
            g_hash_table_iter_remove(&iterator);
    }
}
