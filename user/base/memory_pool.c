#include "base/memory_pool.h"

struct loan {
    struct memory_pool *pool;
    void *buffer;
    size_t size;
};

static size_t most_bytes(const struct memory_pool *pool)
{
    return pool->limit_bytes + pool->borrowed_bytes;
}

bool memory_pool_has_room(const struct memory_pool *pool, size_t bytes)
{
    return !pool || (bytes <= most_bytes(pool) && pool->used_bytes <= most_bytes(pool) - bytes);
}

bool memory_pool_is_crowded(const struct memory_pool *pool)
{
    return pool && !memory_pool_has_room(pool, pool->limit_bytes / 3);
}

void memory_pool_note_shortage(struct memory_pool *pool)
{
    if (pool)
        pool->shortages++;
}

bool memory_pool_take(struct memory_pool *pool, size_t bytes)
{
    if (!memory_pool_has_room(pool, bytes) && pool->reclaim && bytes <= most_bytes(pool))
        pool->reclaim(bytes, pool->data);
    bool has_room = memory_pool_has_room(pool, bytes);
    if (has_room)
        memory_pool_charge(pool, bytes);
    else
        memory_pool_note_shortage(pool);
    return has_room;
}

void memory_pool_charge(struct memory_pool *pool, size_t bytes)
{
    if (pool)
        pool->used_bytes += bytes;
}

void memory_pool_give_back(struct memory_pool *pool, size_t bytes)
{
    if (pool)
        pool->used_bytes -= bytes;
}

void memory_pool_recharge(struct memory_pool *pool, size_t *charged_bytes, size_t bytes)
{
    if (pool)
        pool->used_bytes += bytes - *charged_bytes;
    *charged_bytes = bytes;
}

static void end_loan(void *data)
{
    struct loan *loan = data;
    memory_pool_give_back(loan->pool, loan->size);
    g_free(loan->buffer);
    g_free(loan);
}

GBytes *memory_pool_wrap(struct memory_pool *pool, void *buffer, size_t size)
{
    struct loan *loan = g_new(struct loan, 1);
    *loan = (struct loan){pool, buffer, size};
    return g_bytes_new_with_free_func(buffer, size, end_loan, loan);
}
