/* A hash table from nonzero 32-bit ids to 32-bit values. A zeroed struct is an empty map. */
#pragma once

#include "base/base.h"

struct id_map_cell {
    uint32_t id;
    uint32_t value;
};

struct id_map {
    struct id_map_cell *cells;
    uint32_t capacity;
    uint32_t count;
};

void id_map_deinit(struct id_map *map);
/* `id` must not be in the map yet. */
void id_map_add(struct id_map *map, uint32_t id, uint32_t value);
void id_map_remove(struct id_map *map, uint32_t id);

static inline uint32_t id_map_first_probe(const struct id_map *map, uint32_t id)
{
    return (uint32_t)((id * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->capacity - 1);
}

/* The cell of `id`, valid until the map changes, or NULL. */
static inline struct id_map_cell *id_map_find(const struct id_map *map, uint32_t id)
{
    if (!map->capacity)
        return NULL;
    for (uint32_t at = id_map_first_probe(map, id); map->cells[at].id; at = (at + 1) & (map->capacity - 1))
        if (map->cells[at].id == id)
            return &map->cells[at];
    return NULL;
}
