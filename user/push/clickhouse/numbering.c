#include "push/clickhouse/numbering.h"

#define FIRST_SLOT_BITS 6
#define SLOTS_PER_ID 4

static size_t slot_count(const struct numbering *map)
{
    return (size_t)1 << map->slot_bits;
}

/* The multiplier is random, so that nobody can choose IDs that share a slot. */
struct numbering numbering_create(void)
{
    return (struct numbering){g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                              g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                              g_new0(uint32_t, 1 << FIRST_SLOT_BITS), FIRST_SLOT_BITS,
                              (uint64_t)g_random_int() << 32 | g_random_int() | 1};
}

void numbering_clear(struct numbering *map)
{
    g_array_unref(map->ids);
    g_array_unref(map->values);
    g_free(map->slots);
}

size_t numbering_bytes(const struct numbering *map)
{
    return slot_count(map) * sizeof(uint32_t) + map->ids->len * (sizeof(uint64_t) + sizeof(uint32_t));
}

static uint32_t *find_slot(const struct numbering *map, uint64_t id)
{
    uint64_t mixed = id * map->multiplier;
    size_t at = (mixed ^ mixed >> 32) * map->multiplier >> (64 - map->slot_bits);
    while (map->slots[at] && g_array_index(map->ids, uint64_t, map->slots[at] - 1) != id)
        at = (at + 1) & (slot_count(map) - 1);
    return &map->slots[at];
}

static void grow(struct numbering *map)
{
    map->slot_bits++;
    g_free(map->slots);
    map->slots = g_new0(uint32_t, slot_count(map));
    for (guint number = 0; number < map->ids->len; number++)
        *find_slot(map, g_array_index(map->ids, uint64_t, number)) = number + 1;
}

uint32_t numbering_add(struct numbering *map, uint64_t id)
{
    uint32_t *slot = find_slot(map, id), absent = NO_VALUE;
    if (*slot)
        return *slot - 1;
    g_array_append_val(map->ids, id);
    g_array_append_val(map->values, absent);
    *slot = map->ids->len;
    if (map->ids->len > slot_count(map) / SLOTS_PER_ID)
        grow(map);
    return map->ids->len - 1;
}
