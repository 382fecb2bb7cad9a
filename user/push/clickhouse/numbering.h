/* Numbers the server's 64-bit IDs, and holds what each stands for. A large answer looks up millions. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define NO_VALUE UINT32_MAX

struct numbering {
    GArray *ids;     /* uint64_t, by number */
    GArray *values;  /* uint32_t, by number: NO_VALUE until it is set */
    uint32_t *slots; /* numbers plus one; open addressing, at most a quarter full */
    unsigned slot_bits;
    uint64_t multiplier;
};

struct numbering numbering_create(void);
void numbering_clear(struct numbering *map);
size_t numbering_bytes(const struct numbering *map);

/* A new ID gets the next number, from 0. */
uint32_t numbering_add(struct numbering *map, uint64_t id);

static inline uint32_t *numbering_value(const struct numbering *map, uint32_t number)
{
    return &g_array_index(map->values, uint32_t, number);
}
