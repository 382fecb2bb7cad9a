#include "import/memo.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    FIRST_SLOT_COUNT = 256,
    MAX_SLOT_COUNT = 1 << 20,
    MAX_RUN_NUMBERS = 1 << 23,
};

struct slot {
    XXH128_hash_t hash;
    uint32_t count_plus_one;
    uint32_t number; /* the number itself when there is one, else where the run begins */
};

struct memo {
    struct slot *slots; /* open addressing, a power of two */
    size_t slot_count, used;
    GArray *runs;
    XXH128_hash_t last_hash;
};

struct memo *memo_create(void)
{
    struct memo *memo = g_new0(struct memo, 1);
    memo->slot_count = FIRST_SLOT_COUNT;
    memo->slots = g_new0(struct slot, FIRST_SLOT_COUNT);
    memo->runs = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    return memo;
}

void memo_destroy(struct memo *memo)
{
    if (!memo)
        return;
    g_array_unref(memo->runs);
    g_free(memo->slots);
    g_free(memo);
}

static struct slot *find_slot(const struct memo *memo, XXH128_hash_t hash)
{
    for (size_t at = hash.low64;; at++) {
        struct slot *slot = &memo->slots[at & (memo->slot_count - 1)];
        if ((slot->hash.low64 == hash.low64 && slot->hash.high64 == hash.high64) || !slot->count_plus_one)
            return slot;
    }
}

const uint32_t *memo_find(struct memo *memo, struct span text, size_t *count)
{
    memo->last_hash = XXH3_128bits(text.text, text.length);
    const struct slot *slot = find_slot(memo, memo->last_hash);
    if (!slot->count_plus_one)
        return NULL;
    *count = slot->count_plus_one - 1;
    return *count > 1 ? &g_array_index(memo->runs, uint32_t, slot->number) : &slot->number;
}

void memo_prefetch(const struct memo *memo, struct span text)
{
    const struct slot *slot =
        &memo->slots[XXH3_128bits(text.text, text.length).low64 & (memo->slot_count - 1)];
    __builtin_prefetch(slot);
    __builtin_prefetch(&slot->number);
}

static void forget(struct memo *memo)
{
    memset(memo->slots, 0, memo->slot_count * sizeof(*memo->slots));
    g_array_set_size(memo->runs, 0);
    memo->used = 0;
}

static void grow(struct memo *memo)
{
    g_autofree struct slot *old = memo->slots;
    size_t old_count = memo->slot_count;
    memo->slot_count *= 2;
    memo->slots = g_new0(struct slot, memo->slot_count);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].count_plus_one)
            *find_slot(memo, old[i].hash) = old[i];
    }
}

void memo_add(struct memo *memo, const uint32_t *numbers, size_t count)
{
    if (memo->used == MAX_SLOT_COUNT / 2 || memo->runs->len > MAX_RUN_NUMBERS)
        forget(memo);
    else if (memo->used == memo->slot_count / 2)
        grow(memo);
    memo->used++;
    *find_slot(memo, memo->last_hash) =
        (struct slot){memo->last_hash, (uint32_t)count + 1, count == 1 ? numbers[0] : memo->runs->len};
    if (count > 1)
        g_array_append_vals(memo->runs, numbers, (guint)count);
}
