/*
 * Takes the first line of any text as a span, the rest as the print format of both of its events, and all the
 * bytes as their records, and as what another process has scribbled on the span's table.
 */
#include "../unit/sample_event.h"
#include "event/print/printing.h"
#include "event/span/format.h"
#include "event/span/key.h"

#include <string.h>

static void use_table(uint64_t key, struct event_record record, const struct span_layout *layout,
                      uint8_t bytes[FTRAIL_RECORD_MAX_BYTES])
{
    struct span_place place = {.entries = SPAN_LEAST_ENTRIES};
    static _Alignas(64) uint8_t room[128 * KB];
    struct span_table table = span_table_at(memset(room, 0, span_table_bytes(place)), place);
    struct span_start start = {.size = (uint16_t)(record.size - FTRAIL_COMMON_BYTES)};
    span_table_open(&table, span_table_add(&table, key, &start, record.bytes + FTRAIL_COMMON_BYTES), 1);
    span_table_add_layout(&table, layout);
    memcpy((uint8_t *)table.entries + record.bytes[record.size - 1] * 8, record.bytes,
           min_u64(record.size, 40));
    span_table_take(&table, key, &start, bytes, FTRAIL_RECORD_MAX_BYTES);
    struct span_part scribbled = {0};
    memcpy(&scribbled, record.bytes, min_u64(record.size, sizeof scribbled));
    span_copy_part(bytes, layout->fixed_bytes, FTRAIL_RECORD_MAX_BYTES, &scribbled, record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < FTRAIL_COMMON_BYTES)
        return 0;
    struct event_record record = {data, min_u64(size, FTRAIL_RECORD_MAX_BYTES)};
    struct span text = {(const char *)data, record.size};
    size_t line = span_find(text, '\n');
    struct span_definition definition;
    if (span_parse(&definition, (struct span){text.start, line}, &(struct span_failure){0}) < 0)
        return 0;
    AUTO_FREE char *print = string_format("%.*s", (int)(text.length - line), text.start + line);
    struct event_format event = sample_format(print);
    struct span_key key;
    uint64_t hash = 0;
    if (span_key_compile(&key, &definition.ends[SPAN_END], &event, &(struct span_failure){0}) == 0)
        span_key_of(&key, record, 1, 1, &hash);

    static struct format_buffer buffer;
    struct event_type type = {0};
    struct span_layout layout;
    if (span_format(definition.name, &event, &event, &buffer, &type.format, &layout) < 0)
        return 0;
    AUTO_FREE uint8_t *bytes = allocate_zeroed(FTRAIL_RECORD_MAX_BYTES, 1);
    struct span_part end = span_part_of(&event, sizeof(struct span_record));
    size_t used = span_copy_part(bytes, layout.fixed_bytes, FTRAIL_RECORD_MAX_BYTES, &end, record);
    used = span_copy_part(bytes, used, FTRAIL_RECORD_MAX_BYTES, &layout.start, record);
    static char printed[EVENT_TEXT_MAX_BYTES];
    event_text(&type, (struct event_record){bytes, used}, NULL, printed);
    event_type_deinit(&type);
    use_table(hash, record, &layout, bytes);
    return 0;
}
