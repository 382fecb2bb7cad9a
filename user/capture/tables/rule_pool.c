#include "capture/tables/rule_pool.h"

#include <string.h>
#include <xxhash.h>

#include "base/notice.h"

/* So that no one file can take the room of all others. */
#define MAX_NEW_RULES_PER_FILE (UNWIND_MAX_RULES / 4)

struct rule_pool {
    struct unwind_rule *rules;
    GHashTable *in_use; /* pointers into `rules` */
    GHashTable *held;   /* by file: an array of their numbers */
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
static uint32_t hold_rule(struct rule_pool *pool, const struct unwind_rule *rule, unsigned *allowance)
{
    struct unwind_rule *place = g_hash_table_lookup(pool->in_use, rule);
    if (!place && (!*allowance || g_hash_table_size(pool->in_use) == UNWIND_MAX_RULES)) {
        *allowance = 0;
        place = &pool->rules[UNWIND_RULE_UNSUPPORTED];
    } else if (!place) {
        --*allowance;
        while (pool->holders[pool->next_rule])
            pool->next_rule = (pool->next_rule + 1) % UNWIND_MAX_RULES;
        place = &pool->rules[pool->next_rule];
        *place = *rule;
        g_hash_table_add(pool->in_use, place);
    }
    uint32_t number = (uint32_t)(place - pool->rules);
    pool->holders[number]++;
    return number;
}

void rule_pool_release(struct rule_pool *pool, uint32_t file)
{
    const GArray *held = g_hash_table_lookup(pool->held, GUINT_TO_POINTER(file));
    for (guint i = 0; held && i < held->len; i++) {
        uint32_t number = g_array_index(held, uint32_t, i);
        if (--pool->holders[number] == 0)
            g_hash_table_remove(pool->in_use, &pool->rules[number]);
    }
    g_hash_table_remove(pool->held, GUINT_TO_POINTER(file));
}

const uint32_t *rule_pool_hold(struct rule_pool *pool, uint32_t file, const char *path,
                               const struct unwind_table *table)
{
    rule_pool_release(pool, file);
    GArray *held = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    unsigned allowance = MAX_NEW_RULES_PER_FILE;
    for (size_t i = 0; i < table->rule_count; i++)
        g_array_append_vals(held, &(uint32_t){hold_rule(pool, &table->rules[i], &allowance)}, 1);
    if (!allowance)
        notice("there is no room for all the unwind rules of %s, so some stacks will end incomplete there",
               path);
    g_hash_table_insert(pool->held, GUINT_TO_POINTER(file), held);
    return (const uint32_t *)held->data;
}

struct rule_pool *rule_pool_create(struct unwind_rule *rules)
{
    struct rule_pool *pool = g_new0(struct rule_pool, 1);
    pool->rules = rules;
    pool->in_use = g_hash_table_new(hash_rule, same_rule);
    pool->held = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    unsigned allowance = 2;
    hold_rule(pool, &(struct unwind_rule){.kind = UNWIND_NONE}, &allowance);
    hold_rule(pool, &(struct unwind_rule){.kind = UNWIND_UNSUPPORTED}, &allowance);
    return pool;
}

void rule_pool_destroy(struct rule_pool *pool)
{
    if (!pool)
        return;
    g_hash_table_unref(pool->in_use);
    g_hash_table_unref(pool->held);
    g_free(pool);
}
