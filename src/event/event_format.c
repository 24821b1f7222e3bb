#include "event/event_format.h"

#include "ring/record.h"

#include <errno.h>

static bool field_is_sound(const struct catalog_field *field, size_t fixed_bytes, size_t string_bytes)
{
    size_t single_size = field->shape == FTRAIL_SHAPE_DYNAMIC ? sizeof(uint32_t) : field->item_size;
    return field->offset >= FTRAIL_COMMON_BYTES && range_fits(field->offset, field->size, fixed_bytes) &&
           field->item_size && field->shape <= FTRAIL_SHAPE_DYNAMIC &&
           (field->shape == FTRAIL_SHAPE_ARRAY || field->size == single_size) && field->type < string_bytes &&
           field->name < string_bytes;
}

int event_format_open(struct event_format *format, struct cursor payload)
{
    size_t size = cursor_left(&payload);
    const struct catalog_event *head = cursor_take(&payload, sizeof *head);
    const struct catalog_field *fields =
        head ? cursor_take(&payload, head->field_count * sizeof *fields) : NULL;
    const char *strings = (const char *)payload.at;
    size_t string_bytes = cursor_left(&payload);
    if (!fields || size > EVENT_FORMAT_MAX_BYTES || head->system >= string_bytes ||
        head->name >= string_bytes || head->print >= string_bytes || strings[string_bytes - 1] ||
        head->id >= EVENT_ID_LIMIT || head->fixed_bytes < FTRAIL_COMMON_BYTES ||
        head->fixed_bytes > FTRAIL_RECORD_MAX_BYTES)
        return -EINVAL;
    for (size_t i = 0; i < head->field_count; i++)
        if (!field_is_sound(&fields[i], head->fixed_bytes, string_bytes))
            return -EINVAL;
    *format = (struct event_format){
        head, fields, strings, strings + head->system, strings + head->name, strings + head->print, size,
    };
    return 0;
}

const struct catalog_field *event_format_field(const struct event_format *format, struct span name)
{
    for (size_t i = 0; i < format->head->field_count; i++)
        if (span_is(name, format->strings + format->fields[i].name))
            return &format->fields[i];
    return NULL;
}
