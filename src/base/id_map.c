#include "base/id_map.h"

#include "base/memory.h"

void id_map_deinit(struct id_map *map)
{
    free(map->cells);
    *map = (struct id_map){0};
}

static void place(struct id_map *map, struct id_map_cell cell)
{
    uint32_t at = id_map_first_probe(map, cell.id);
    while (map->cells[at].id)
        at = (at + 1) & (map->capacity - 1);
    map->cells[at] = cell;
}

void id_map_add(struct id_map *map, uint32_t id, uint32_t value)
{
    if (map->count >= map->capacity / 2) {
        struct id_map old = *map;
        map->capacity = old.capacity ? old.capacity * 2 : 16;
        map->cells = allocate_zeroed(map->capacity, sizeof *map->cells);
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.cells[i].id)
                place(map, old.cells[i]);
        free(old.cells);
    }
    place(map, (struct id_map_cell){id, value});
    map->count++;
}

void id_map_remove(struct id_map *map, uint32_t id)
{
    struct id_map_cell *found = id_map_find(map, id);
    if (!found)
        return;
    found->id = 0;
    map->count--;
    /* The rest of the cluster may have probed past the hole. */
    uint32_t mask = map->capacity - 1;
    for (uint32_t at = ((uint32_t)(found - map->cells) + 1) & mask; map->cells[at].id; at = (at + 1) & mask) {
        struct id_map_cell moved = map->cells[at];
        map->cells[at].id = 0;
        place(map, moved);
    }
}
