#include "record/span_misses.h"

#include "base/memory.h"
#include "base/text.h"
#include "collect/pool_writer.h"
#include "event/span/format.h"
#include "shm/live_spans.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static const char *const cures[SPAN_MISS_KINDS] = {
    [SPAN_RESTARTED] = "if processes share a key's values, add the key " SPAN_PROCESS_KEY,
    [SPAN_DROPPED] = "if more can be open at once, add size=N",
};

static void record_unended(struct live_instance *instance, struct span name, uint64_t count)
{
    struct trail *trail = &instance->live->trail;
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format = missed_span_format(name, buffer);
    int id = trail_publish_event(trail, format.head, format.size);
    struct missed_span_record record = {.miss = SPAN_UNENDED, .count = (uint32_t)count};
    struct sync_payload sync = {.thread = FETCH_ADD(trail->header->threads_named, 1) + 1,
                                .tid = (uint32_t)getpid(),
                                .pid = (uint32_t)getpid(),
                                .cpu = CPU_UNKNOWN,
                                .flags = SYNC_IS_MARKER,
                                .name = "ftrail"};
    if (id > 0)
        pool_write(instance, (struct pool_record){sync, (uint16_t)id, &record.miss,
                                                  sizeof record - FTRAIL_COMMON_BYTES, true});
}

static void publish_note(struct trail *trail, struct span name, const uint64_t misses[SPAN_MISS_KINDS])
{
    char list[512] = "";
    char advice[256] = "";
    for (enum span_miss miss = 0; miss < SPAN_MISS_KINDS; miss++) {
        AUTO_FREE char *part =
            string_format("%" PRIu64 " %s", misses[miss], span_miss_text(miss, misses[miss]));
        if (misses[miss])
            text_append(list, sizeof list, ", ", part);
        if (misses[miss] && cures[miss])
            text_append(advice, sizeof advice, "; ", cures[miss]);
    }
    AUTO_FREE char *text = string_format("the span %.*s was not always timed: %s%s%s", (int)name.length,
                                         name.start, list, *advice ? "; " : "", advice);
    char *note = *list ? trail_catalog_reserve(trail, strlen(text) + 1) : NULL;
    if (note)
        trail_catalog_publish(memcpy(note, text, strlen(text) + 1), CATALOG_NOTE);
}

void span_misses_publish(struct live_instance *instance)
{
    const struct settings *settings = &instance->settings;
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++) {
        struct span_definition definition;
        struct span_table table;
        if (!span_in_slot(settings, slot, &definition) ||
            !live_span_map(instance->live, settings->span_tables[slot], &table))
            continue;
        uint64_t misses[SPAN_MISS_KINDS];
        memcpy(misses, table.head->misses, sizeof misses);
        uint64_t open = span_expects_miss(&definition, SPAN_UNENDED) ? 0 : span_table_count_open(&table);
        live_span_unmap(&table, settings->span_tables[slot]);
        if (open)
            record_unended(instance, definition.name, open);
        misses[SPAN_UNENDED] += open;
        publish_note(&instance->live->trail, definition.name, misses);
    }
}
