/* An allowance of memory. It allocates nothing: its users say what they are about to hold, and do without
 * when it is refused. One thread at a time uses a pool, but any may read its figures. Every function takes
 * NULL as a pool with no limit. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct memory_pool {
    _Atomic size_t limit_bytes;
    _Atomic size_t used_bytes;
    _Atomic uint64_t shortages; /* things refused or dropped for lack of room */
    size_t borrowed_bytes;      /* room beyond the limit, which another pool is not using for the moment */
    /* Frees what can be had again, until there is room for that much. May be NULL. */
    void (*reclaim)(size_t bytes, void *data);
    void *data;
};

bool memory_pool_has_room(const struct memory_pool *pool, size_t bytes);
/* Whether it is so full that the next few requests may be refused. */
bool memory_pool_is_crowded(const struct memory_pool *pool);
void memory_pool_note_shortage(struct memory_pool *pool);

/* False, and a shortage, if there is no room even after reclaiming. */
bool memory_pool_take(struct memory_pool *pool, size_t bytes);
/* For what cannot be done without. The pool may pass its limit, and then refuses the rest. */
void memory_pool_charge(struct memory_pool *pool, size_t bytes);
void memory_pool_give_back(struct memory_pool *pool, size_t bytes);
/* For something that is measured anew: charges `bytes` in place of `*charged_bytes`. */
void memory_pool_recharge(struct memory_pool *pool, size_t *charged_bytes, size_t bytes);

/* Takes over a buffer whose size has been taken, and gives that back when the result is freed. */
GBytes *memory_pool_wrap(struct memory_pool *pool, void *buffer, size_t size);
