#include "shm/live_spans.h"

#include "base/pages.h"
#include "shm/live_instance.h"

#include <fcntl.h>

int live_spans_create(struct live_trail *live, struct settings *settings, struct error *error)
{
    for (struct span_place *place = settings->span_tables; place < settings->span_tables + SPAN_LIMIT;
         place++) {
        size_t size = span_table_bytes(*place);
        if (place->offset || !size)
            continue;
        int64_t offset = live_add_extent(live, size);
        int result = offset < 0 ? (int)offset : -posix_fallocate(live->fd, offset, (off_t)size);
        if (result < 0)
            return live_fail_for_room(live, result, size, error);
        place->offset = (uint64_t)offset;
    }
    return 0;
}

void live_spans_free(struct live_trail *live, const struct settings *settings, const struct settings *kept)
{
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++) {
        struct span_place place = settings->span_tables[slot];
        if (place.offset >= TRAIL_EXTENTS_OFFSET && place.offset != kept->span_tables[slot].offset)
            live_free_extent(live, place.offset, span_table_bytes(place));
    }
}

bool live_span_map(struct live_trail *live, struct span_place place, struct span_table *table)
{
    void *bytes = trail_map_extent(&live->trail, live->fd, place.offset, span_table_bytes(place));
    if (bytes)
        *table = span_table_at(bytes, place);
    return bytes;
}

void live_span_unmap(struct span_table *table, struct span_place place)
{
    pages_destroy(table->head, span_table_bytes(place));
}
