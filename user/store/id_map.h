/* From the store's IDs to 32-bit values, at the speed of an array. IDs only grow, and those in use lie in
 * clusters, so the array is made in pages. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ID_LIMIT (UINT64_C(1) << 36)
#define ID_MAP_PAGE_BITS 12
#define ID_MAP_PAGE_IDS (1u << ID_MAP_PAGE_BITS)

/* All zero is an empty map, in which every value is 0. */
struct id_map {
    uint32_t **pages;
    size_t page_count;
    size_t memory_bytes;
};

void id_map_clear(struct id_map *map);

/* `id` must be below ID_LIMIT. */
void id_map_set(struct id_map *map, uint64_t id, uint32_t value);

static inline uint32_t id_map_get(const struct id_map *map, uint64_t id)
{
    uint64_t page = id >> ID_MAP_PAGE_BITS;
    return page < map->page_count && map->pages[page] ? map->pages[page][id % ID_MAP_PAGE_IDS] : 0;
}

/* A map can instead serve as a set, with a bit for each ID. */
static inline bool id_map_marked(const struct id_map *map, uint64_t id)
{
    return id_map_get(map, id / 32) >> (id % 32) & 1;
}

static inline void id_map_mark(struct id_map *map, uint64_t id)
{
    if (id < ID_LIMIT && !id_map_marked(map, id))
        id_map_set(map, id / 32, id_map_get(map, id / 32) | 1u << (id % 32));
}

/* The lowest marked ID from `id` on, or ID_LIMIT. */
uint64_t id_map_next_marked(const struct id_map *map, uint64_t id);
