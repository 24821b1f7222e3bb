#include "read/record_fields.h"

#include "event/field_symbols.h"
#include "event/print/printing.h"
#include "event/probe/format.h"

#include <string.h>

static bool has_faulted(const struct event_format *format, const struct catalog_field *field,
                        struct event_record record)
{
    const struct catalog_field *mask = field_faults_mask(format, field);
    return mask && (value_of_field(record, mask).bits >> (field - mask - 1) & 1);
}

void record_visit_field(const struct event_format *format, const struct catalog_field *field,
                        struct event_record record, field_callback *visit, void *context)
{
    static const enum field_kind kinds[FTRAIL_KIND_OTHER + 1] = {[FTRAIL_KIND_UNSIGNED] = FIELD_UNSIGNED,
                                                                 [FTRAIL_KIND_POINTER] = FIELD_POINTER,
                                                                 [FTRAIL_KIND_REAL] = FIELD_REAL};
    bool is_of_probe = event_has_fetches(format) || (format->head->flags & EVENT_IS_SPAN);
    if (is_of_probe && strcmp(format->strings + field->type, UNKNOWN_FIELD_TYPE) == 0)
        return;
    char text[EVENT_TEXT_MAX_BYTES];
    struct value value = value_of_field(record, field);
    struct field_value visited = {format->strings + field->name, FIELD_TEXT, .bits = value.bits};
    if (is_of_probe && has_faulted(format, field, record)) {
        bool is_null = value.is_array && span_starts_with(value.bytes, FETCHED_NULL_TEXT);
        visited.text = span_of(is_null ? FETCHED_NULL_TEXT : FETCHED_FAULT_TEXT);
    } else if (value.is_array) {
        visited.text = field_text(format, field, record, text);
    } else if (!value.type.kind || value.type.kind >= FTRAIL_KIND_OTHER) {
        return;
    } else {
        visited.is_boolean = is_of_probe && field_is_boolean(format, field);
        if (is_of_probe && !visited.is_boolean)
            visited.text = field_symbol_name(format, field, value.bits);
        visited.kind = visited.text.length ? FIELD_TEXT : kinds[value.type.kind];
        visited.real = value.real;
    }
    visited.text.length = min_u64(visited.text.length, EVENT_TEXT_MAX_BYTES);
    visit(context, &visited);
}

void record_visit_fields(const struct event_format *format, struct event_record record, field_callback *visit,
                         void *context)
{
    for (size_t i = 1; i < format->head->field_count; i++)
        record_visit_field(format, &format->fields[i], record, visit, context);
}
