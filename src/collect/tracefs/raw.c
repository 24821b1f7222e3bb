#include "collect/tracefs/raw.h"

#include <event-parse.h>
#include <string.h>

int64_t kernel_record_number(const struct kernel_record *record, const char *name)
{
    const struct tep_format_field *field = tep_find_field(record->event, name);
    if (!field || !range_fits((size_t)field->offset, (size_t)field->size, record->raw.length))
        return 0;
    return (int64_t)integer_at(record->raw.start + field->offset, (size_t)field->size,
                               field->flags & TEP_FIELD_IS_SIGNED);
}

void kernel_record_name(const struct kernel_record *record, const char *name, char out[THREAD_NAME_BYTES])
{
    const struct tep_format_field *field = tep_find_field(record->event, name);
    struct span text =
        field ? record_field((struct event_record){(const uint8_t *)record->raw.start, record->raw.length},
                             (size_t)field->offset, (size_t)field->size, field->flags & TEP_FIELD_IS_DYNAMIC)
              : span_of("");
    memcpy(memset(out, 0, THREAD_NAME_BYTES), text.start,
           strnlen(text.start, min_u64(text.length, THREAD_NAME_BYTES - 1)));
}
