#include "store/id_map.h"

#include <string.h>

void id_map_clear(struct id_map *map)
{
    for (size_t page = 0; page < map->page_count; page++)
        g_free(map->pages[page]);
    g_free(map->pages);
    *map = (struct id_map){0};
}

void id_map_set(struct id_map *map, uint64_t id, uint32_t value)
{
    g_assert(id < ID_LIMIT);
    size_t page = id >> ID_MAP_PAGE_BITS;
    if (page >= map->page_count) {
        size_t count = page + page / 8 + 1;
        map->pages = g_renew(uint32_t *, map->pages, count);
        memset((void *)(map->pages + map->page_count), 0, (count - map->page_count) * sizeof(*map->pages));
        map->memory_bytes += (count - map->page_count) * sizeof(*map->pages);
        map->page_count = count;
    }
    if (!map->pages[page]) {
        map->pages[page] = g_new0(uint32_t, ID_MAP_PAGE_IDS);
        map->memory_bytes += ID_MAP_PAGE_IDS * sizeof(uint32_t);
    }
    map->pages[page][id % ID_MAP_PAGE_IDS] = value;
}

uint64_t id_map_next_marked(const struct id_map *map, uint64_t id)
{
    for (uint64_t page; (page = id / 32 >> ID_MAP_PAGE_BITS) < map->page_count;) {
        uint32_t marks = id_map_get(map, id / 32) >> (id % 32);
        if (marks)
            return id + (uint64_t)__builtin_ctz(marks);
        id = 32 * (map->pages[page] ? id / 32 + 1 : (page + 1) << ID_MAP_PAGE_BITS);
    }
    return ID_LIMIT;
}
