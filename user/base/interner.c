#include "base/interner.h"

#include <string.h>
#include <xxhash.h>

enum {
    FIRST_SLOT_COUNT = 64,
    FIRST_BLOCK_BYTES = 4096,
    LARGEST_BLOCK_BYTES = 1 << 20,
};

struct entry {
    const char *bytes;
    size_t size;
};

struct slot {
    uint32_t hash;
    uint32_t number_plus_one;
};

struct interner {
    struct entry *entries;
    size_t entry_capacity;
    uint32_t count;
    uint32_t hashed_count; /* the entries that the slots know of */
    struct slot *slots;    /* open addressing, a power of two, at most half full */
    size_t slot_count;
    GPtrArray *blocks;
    char *free_space;
    size_t free_bytes;
    size_t block_bytes;
};

struct interner *interner_create(void)
{
    struct interner *interner = g_new0(struct interner, 1);
    interner->slot_count = FIRST_SLOT_COUNT;
    interner->slots = g_new0(struct slot, FIRST_SLOT_COUNT);
    interner->blocks = g_ptr_array_new_with_free_func(g_free);
    return interner;
}

void interner_destroy(struct interner *interner)
{
    if (!interner)
        return;
    g_ptr_array_unref(interner->blocks);
    g_free(interner->slots);
    g_free(interner->entries);
    g_free(interner);
}

static struct slot *find_slot(const struct interner *interner, uint32_t hash, const void *bytes, size_t size)
{
    for (size_t at = hash;; at++) {
        struct slot *slot = &interner->slots[at & (interner->slot_count - 1)];
        if (!slot->number_plus_one)
            return slot;
        if (slot->hash != hash)
            continue;
        const struct entry *entry = &interner->entries[slot->number_plus_one - 1];
        if (entry->size == size && (size == 0 || memcmp(entry->bytes, bytes, size) == 0))
            return slot;
    }
}

static void grow(struct interner *interner)
{
    size_t slot_count = interner->slot_count * 2;
    struct slot *slots = g_new0(struct slot, slot_count);
    for (size_t i = 0; i < interner->slot_count; i++) {
        if (!interner->slots[i].number_plus_one)
            continue;
        size_t at = interner->slots[i].hash & (slot_count - 1);
        while (slots[at].number_plus_one)
            at = (at + 1) & (slot_count - 1);
        slots[at] = interner->slots[i];
    }
    g_free(interner->slots);
    interner->slots = slots;
    interner->slot_count = slot_count;
}

static const char *keep(struct interner *interner, const void *bytes, size_t size)
{
    size_t needed = (size + 8) & ~(size_t)7;
    if (needed > interner->free_bytes) {
        interner->free_bytes =
            MAX(needed, CLAMP(interner->block_bytes, FIRST_BLOCK_BYTES, LARGEST_BLOCK_BYTES));
        interner->free_space = g_malloc(interner->free_bytes);
        interner->block_bytes += interner->free_bytes;
        g_ptr_array_add(interner->blocks, interner->free_space);
    }
    char *copy = interner->free_space;
    interner->free_space += needed;
    interner->free_bytes -= needed;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

uint32_t interner_append(struct interner *interner, const void *bytes, size_t size)
{
    if (interner->count == interner->entry_capacity) {
        interner->entry_capacity = MAX(2 * interner->entry_capacity, FIRST_SLOT_COUNT / 2);
        interner->entries = g_renew(struct entry, interner->entries, interner->entry_capacity);
    }
    interner->entries[interner->count] = (struct entry){keep(interner, bytes, size), size};
    return interner->count++;
}

static void hash_appended(struct interner *interner)
{
    while (interner->hashed_count < interner->count) {
        const struct entry *entry = &interner->entries[interner->hashed_count++];
        uint32_t hash = (uint32_t)XXH3_64bits(entry->bytes, entry->size);
        struct slot *slot = find_slot(interner, hash, entry->bytes, entry->size);
        if (!slot->number_plus_one)
            *slot = (struct slot){hash, interner->hashed_count};
    }
}

uint32_t interner_add(struct interner *interner, const void *bytes, size_t size)
{
    while (interner->count >= interner->slot_count / 2)
        grow(interner);
    hash_appended(interner);
    uint32_t hash = (uint32_t)XXH3_64bits(bytes, size);
    struct slot *slot = find_slot(interner, hash, bytes, size);
    if (!slot->number_plus_one) {
        interner->hashed_count = interner_append(interner, bytes, size) + 1;
        *slot = (struct slot){hash, interner->count};
    }
    return slot->number_plus_one - 1;
}

bool interner_find(const struct interner *interner, const void *bytes, size_t size, uint32_t *number)
{
    g_assert(interner->hashed_count == interner->count);
    const struct slot *slot = find_slot(interner, (uint32_t)XXH3_64bits(bytes, size), bytes, size);
    if (slot->number_plus_one)
        *number = slot->number_plus_one - 1;
    return slot->number_plus_one != 0;
}

const void *interner_get(const struct interner *interner, uint32_t number, size_t *size)
{
    g_assert(number < interner->count);
    if (size)
        *size = interner->entries[number].size;
    return interner->entries[number].bytes;
}

uint32_t interner_count(const struct interner *interner)
{
    return interner->count;
}

size_t interner_memory_bytes(const struct interner *interner)
{
    return interner->block_bytes + interner->slot_count * sizeof(struct slot) +
           interner->entry_capacity * sizeof(struct entry);
}
