#include "capture/assemble/shares.h"

#include <glib.h>
#include <string.h>

#include "profile/model/profile.h"

struct pool {
    uint64_t key;
    struct tally total;
    GArray *estimates; /* struct tally */
};

struct shares {
    bool by_thread;
    GHashTable *pools;
};

static void destroy_pool(void *pool)
{
    g_array_unref(((struct pool *)pool)->estimates);
    g_free(pool);
}

struct shares *shares_create(bool by_thread)
{
    struct shares *shares = g_new(struct shares, 1);
    *shares =
        (struct shares){by_thread, g_hash_table_new_full(g_int64_hash, g_int64_equal, destroy_pool, NULL)};
    return shares;
}

void shares_destroy(struct shares *shares)
{
    if (!shares)
        return;
    g_hash_table_unref(shares->pools);
    g_free(shares);
}

static struct pool *find_pool(struct shares *shares, const struct count_key *key, uint64_t detail)
{
    uint64_t owner = hash_word(key->thread.process, shares->by_thread ? key->thread.tid : 0);
    uint64_t hash = hash_word(hash_word(hash_word(owner, key->thread.cgroups), key->event), detail);
    struct pool *pool = g_hash_table_lookup(shares->pools, &hash);
    if (pool)
        return pool;
    pool = g_new(struct pool, 1);
    *pool = (struct pool){.key = hash, .estimates = g_array_new(FALSE, FALSE, sizeof(struct tally))};
    g_hash_table_add(shares->pools, pool);
    return pool;
}

static __u64 *value_of(struct tally *tally, enum measure measure)
{
    if (measure == MEASURE_COUNT)
        return &tally->value.count;
    return measure == MEASURE_TIME ? &tally->value.time_ns : &tally->value.bytes;
}

void shares_add(struct shares *shares, const struct tally *tally, uint64_t detail)
{
    struct pool *pool = find_pool(shares, &tally->key, detail);
    if (tally->key.basis == BASIS_ESTIMATE) {
        g_array_append_vals(pool->estimates, tally, 1);
        return;
    }
    struct count_value before = pool->total.value;
    pool->total = *tally;
    pool->total.value.count += before.count;
    pool->total.value.time_ns += before.time_ns;
    pool->total.value.bytes += before.bytes;
    if (shares->by_thread)
        return;
    pool->total.key.thread.tid = 0;
    strncpy(pool->total.key.thread.thread_name, MARKER_NOT_SAMPLED, TASK_NAME_BYTES);
}

/* Rounds the running sum and not each share, so that nothing is gained or lost. */
static void share_out(struct pool *pool, enum measure measure)
{
    long double all = 0, so_far = 0;
    for (guint i = 0; i < pool->estimates->len; i++)
        all += *value_of(&g_array_index(pool->estimates, struct tally, i), measure);
    uint64_t total = *value_of(&pool->total, measure), given = 0;
    for (guint i = 0; all > 0 && i < pool->estimates->len; i++) {
        __u64 *value = value_of(&g_array_index(pool->estimates, struct tally, i), measure);
        so_far += *value;
        *value = (uint64_t)(so_far / all * total + 0.5L) - given;
        given += *value;
    }
    *value_of(&pool->total, measure) -= given;
}

static bool is_empty(const struct tally *tally)
{
    return !(tally->value.count | tally->value.time_ns | tally->value.bytes);
}

void shares_settle(struct shares *shares, void (*take)(const struct tally *tally, void *data), void *data)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, shares->pools);
    for (void *entry; g_hash_table_iter_next(&iterator, &entry, NULL); g_hash_table_iter_remove(&iterator)) {
        struct pool *pool = entry;
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            share_out(pool, measure);
        g_array_append_val(pool->estimates, pool->total);
        for (guint i = 0; i < pool->estimates->len; i++) {
            if (!is_empty(&g_array_index(pool->estimates, struct tally, i)))
                take(&g_array_index(pool->estimates, struct tally, i), data);
        }
    }
}
