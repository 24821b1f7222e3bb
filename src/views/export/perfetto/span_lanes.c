#include "views/export/perfetto/span_lanes.h"

#include <string.h>

/* The tracks of an imported log are numbered from 1. */
#define FIRST_TRACK (1U << 31)

uint32_t span_lanes_choose(struct span_lanes *lanes, uint32_t name, uint64_t start, uint64_t end)
{
    if (!id_map_find(&lanes->places, name)) {
        id_map_add(&lanes->places, name, (uint32_t)lanes->names.count);
        ARRAY_PUSH(lanes->names, (struct lanes_of_name){0});
    }
    struct lanes_of_name *own = &lanes->names.items[id_map_find(&lanes->places, name)->value];
    struct span_lane *items = own->lanes.items;
    /* The lane that became free last leaves the others for spans that began earlier. */
    size_t free_count = 0;
    for (size_t limit = own->lanes.count; free_count < limit;) {
        size_t middle = free_count + (limit - free_count) / 2;
        if (items[middle].end <= start)
            free_count = middle + 1;
        else
            limit = middle;
    }
    uint32_t track = free_count ? items[free_count - 1].track : FIRST_TRACK + lanes->track_count++;
    if (free_count)
        memmove(items + free_count - 1, items + free_count,
                (own->lanes.count-- - free_count) * sizeof *items);
    ARRAY_PUSH(own->lanes, (struct span_lane){end, track});
    return track;
}

void span_lanes_deinit(struct span_lanes *lanes)
{
    for (size_t i = 0; i < lanes->names.count; i++)
        free(lanes->names.items[i].lanes.items);
    free(lanes->names.items);
    id_map_deinit(&lanes->places);
}
