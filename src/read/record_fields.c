#include "read/record_fields.h"

#include "base/text.h"
#include "event/field_symbols.h"
#include "event/probe/format.h"

#include <string.h>

static bool has_faulted(const struct event_format *format, const struct catalog_field *field,
                        struct event_record record)
{
    const struct catalog_field *mask = field_faults_mask(format, field);
    return mask && (value_of_field(record, mask).bits >> (field - mask - 1) & 1);
}

static bool may_be_fetched(const struct event_format *format)
{
    return event_has_fetches(format) || (format->head->flags & EVENT_IS_SPAN);
}

bool field_is_unknown(const struct event_format *format, const struct catalog_field *field)
{
    return may_be_fetched(format) && strcmp(format->strings + field->type, UNKNOWN_FIELD_TYPE) == 0;
}

void record_visit_field(struct event_type *type, const struct catalog_field *field,
                        struct event_record record, field_callback *visit, void *context)
{
    static const enum field_kind kinds[FTRAIL_KIND_OTHER + 1] = {[FTRAIL_KIND_UNSIGNED] = FIELD_UNSIGNED,
                                                                 [FTRAIL_KIND_POINTER] = FIELD_POINTER,
                                                                 [FTRAIL_KIND_REAL] = FIELD_REAL};
    const struct event_format *format = &type->format;
    bool is_of_probe = may_be_fetched(format);
    if (field_is_unknown(format, field))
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
        visited.is_hexadecimal =
            is_of_probe && visited.kind == FIELD_UNSIGNED && fetched_field_is_hexadecimal(type, field);
        visited.real = value.real;
    }
    visited.text.length = min_u64(visited.text.length, EVENT_TEXT_MAX_BYTES);
    visit(context, &visited);
}

void record_visit_fields(struct event_type *type, struct event_record record, field_callback *visit,
                         void *context)
{
    for (size_t i = 1; i < type->format.head->field_count; i++)
        record_visit_field(type, &type->format.fields[i], record, visit, context);
}

char *record_field_text(struct event_type *type, const struct catalog_field *field,
                        struct event_record record, const struct code_namer *namer)
{
    const struct event_format *format = &type->format;
    if (field_is_unknown(format, field))
        return string_copy("?");
    char room[EVENT_TEXT_MAX_BYTES];
    const char *quote = "";
    struct span text = fetched_field_text(type, field, record, namer, room);
    if (!text.start) {
        text = field_symbol_name(format, field, value_of_field(record, field).bits);
        text = text.length ? text : field_text(format, field, record, room);
        quote = field_is_text(field) ? "\"" : "";
    }
    char *safe = allocate_zeroed(text.length + 1, strlen("\\xNN"));
    stpcpy(text_put_escaped(stpcpy(safe, quote), text), quote);
    return safe;
}
