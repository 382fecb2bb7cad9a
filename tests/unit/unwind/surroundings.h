/* The walker's own source, over saved memory and unwind tables held in user space. */
#pragma once

#include "tests/unit/checks.h"

#include <string.h>
#include <unistd.h>

#include "bpf/runtime/dispatch.h"
#include "object/unwind_table.h"

#define MAX_FILES 128
#define SAVED_BYTES (256 << 10)

struct surroundings {
    struct code_region regions[MAX_FILES];
    GArray *nodes[MAX_FILES]; /* by file number, which is the region's index plus one */
    size_t region_count;
    GArray *rules;
    struct code_layout layout;
    uint64_t saved_address;
    uint8_t saved[SAVED_BYTES];
    size_t saved_size;
    int memory; /* where to read all that is not saved, or -1 */
    struct walk walk;
};

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    const struct surroundings *around = walk->environment;
    uint64_t offset = address - around->saved_address;
    if (offset >= around->saved_size || size > SAVED_BYTES - offset)
        return around->memory >= 0 && pread(around->memory, buffer, size, (off_t)address) == size;
    memcpy(buffer, around->saved + offset, size);
    return true;
}

/* No file here holds an engine, so its step finds none and asks nothing else. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
WALK_INLINE const struct interpreter_layout *walk_find_interpreter(struct walk *walk, __u32 file)
{
    return NULL;
}
WALK_INLINE void walk_describe(struct walk *walk, __u64 id)
{
}
WALK_INLINE bool walk_is_described(struct walk *walk, __u64 id)
{
    return false;
}
WALK_INLINE void walk_describe_built(struct walk *walk, __u64 id, struct built_description *built)
{
}
WALK_INLINE bool walk_has_fresh_heap(struct walk *walk)
{
    return false;
}
WALK_INLINE __u64 walk_recall(struct walk *walk, __u64 key)
{
    return 0;
}
WALK_INLINE void walk_remember(struct walk *walk, __u64 key, __u64 value)
{
}
#pragma GCC diagnostic pop

WALK_FUNCTION(int, walk_find_region, struct walk *walk, __u64 address)
{
    const struct surroundings *around = walk->environment;
    for (size_t i = 0; i < around->region_count; i++) {
        if (region_holds(&around->regions[i], address)) {
            walk->region = around->regions[i];
            return 1;
        }
    }
    return 0;
}

WALK_INLINE const struct unwind_node *walk_find_node(struct walk *walk, __u32 file, __u32 node)
{
    const struct surroundings *around = walk->environment;
    return &g_array_index(around->nodes[file - 1], struct unwind_node, node);
}

WALK_INLINE const struct unwind_rule *walk_find_rule(struct walk *walk, __u32 rule)
{
    const struct surroundings *around = walk->environment;
    return &g_array_index(around->rules, struct unwind_rule, rule);
}

WALK_INLINE const struct code_layout *walk_find_layout(struct walk *walk)
{
    return &((const struct surroundings *)walk->environment)->layout;
}

static inline int surroundings_create(void **state)
{
    struct surroundings *around = g_new0(struct surroundings, 1);
    around->rules = g_array_new(FALSE, TRUE, sizeof(struct unwind_rule));
    around->memory = -1;
    around->walk.environment = around;
    *state = around;
    return 0;
}

static inline int surroundings_destroy(void **state)
{
    g_autofree struct surroundings *around = *state;
    for (size_t i = 0; i < around->region_count; i++)
        g_array_unref(around->nodes[i]);
    g_array_unref(around->rules);
    return 0;
}

/* A tree of two levels: the root, then the leaves in order. */
static inline void surroundings_add(struct surroundings *around, struct code_region region,
                                    const struct unwind_table *table)
{
    size_t leaves = (table->row_count + UNWIND_NODE_ROWS - 1) / UNWIND_NODE_ROWS;
    assert_true(leaves <= UNWIND_NODE_ROWS && around->region_count < MAX_FILES);
    GArray *nodes = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(struct unwind_node)), 1 + leaves);
    struct unwind_node *tree = &g_array_index(nodes, struct unwind_node, 0);
    memset(tree, 0xff, nodes->len * sizeof(*tree));
    for (size_t i = 0; i < table->row_count; i++) {
        struct unwind_row row = table->rows[i];
        __u32 leaf = i / UNWIND_NODE_ROWS;
        tree[1 + leaf].rows[i % UNWIND_NODE_ROWS] =
            (struct unwind_row){row.file_offset, row.rule + around->rules->len};
        if (i % UNWIND_NODE_ROWS == 0)
            tree[0].rows[leaf] = (struct unwind_row){row.file_offset, 1 + leaf};
    }
    g_array_append_vals(around->rules, table->rules, table->rule_count);
    around->nodes[around->region_count] = nodes;
    region.table = (struct file_table){.file = around->region_count + 1, .levels = 2};
    around->regions[around->region_count++] = region;
}

/* Walks from walk.registers. */
static inline enum walk_end surroundings_walk(struct surroundings *around)
{
    walk_begin(&around->walk, 1);
    walk_to_end(&around->walk);
    return around->walk.end;
}

/* The address of the frame at this depth. */
static inline uint64_t surroundings_frame(const struct surroundings *around, size_t depth)
{
    uint64_t word = around->walk.words[depth];
    if (word_kind(word) != WORD_NATIVE)
        return word;
    const struct code_region *region = &around->regions[word_file(word) - 1];
    return region->start - region->file_offset + (uint32_t)word;
}
