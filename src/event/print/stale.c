#include "event/print/stale.h"

#include <string.h>

#define SEPARATOR ", "

static struct span marked_fields(const struct event_format *format)
{
    const char *mark = strstr(format->print, STALE_FIELDS_MARK);
    const char *names = mark ? mark + strlen(STALE_FIELDS_MARK) : "";
    return (struct span){names, strcspn(names, "]")};
}

static bool is_constant_text(const struct event_format *format, struct span name, struct event_record record)
{
    const struct catalog_field *field = event_format_field(format, name);
    if (!field || field->shape != FTRAIL_SHAPE_DYNAMIC || strcmp(format->strings + field->type, "char") != 0)
        return false;
    struct span text = record_field(record, field->offset, field->size, true);
    return span_find(text, '\0') + 2 == text.length;
}

struct span stale_fields_of_record(const struct event_format *format, struct span names,
                                   struct event_record record, char room[STALE_NAMES_BYTES])
{
    char *end = room;
    /* A span has copies of its probes' strings, and may have more names than there is room for. */
    if ((format->head->flags & EVENT_IS_SPAN) || names.length + strlen(SEPARATOR) > STALE_NAMES_BYTES)
        return names;
    while (names.length) {
        struct span name = {names.start, span_find(names, ',')};
        size_t taken = min_u64(name.length + strlen(SEPARATOR), names.length);
        if (!is_constant_text(format, name, record))
            end = mempcpy(end, names.start, taken);
        names = span_after(names, taken);
    }
    struct span kept = span_between(room, end);
    kept.length -= kept.length >= strlen(SEPARATOR) && end[-1] == ' ' ? strlen(SEPARATOR) : 0;
    return kept;
}

size_t stale_mark_correct(const struct event_format *format, struct event_record record, char *text,
                          size_t length)
{
    struct span names = length && text[length - 1] == ']' ? marked_fields(format) : span_of("");
    size_t mark_bytes = strlen(STALE_FIELDS_MARK) + names.length + 1;
    if (!names.length || mark_bytes > length)
        return length;
    char room[STALE_NAMES_BYTES];
    struct span kept = stale_fields_of_record(format, names, record, room);
    if (!kept.length)
        return length - mark_bytes;
    char *end = mempcpy(text + length - 1 - names.length, kept.start, kept.length);
    *end++ = ']';
    return (size_t)(end - text);
}
