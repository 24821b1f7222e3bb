/*
 * The names of a probe's or a span's enumerators, and of a bool's two values. The field holds a number, and
 * the print format has the names, in a call of __print_symbolic. Nothing here allocates.
 */
#pragma once

#include "event/event_format.h"

static inline bool field_is_boolean(const struct event_format *format, const struct catalog_field *field)
{
    return field->shape == FTRAIL_SHAPE_SINGLE && span_is(span_of(format->strings + field->type), "bool");
}

bool field_has_symbols(const struct event_format *format, const struct catalog_field *field);
/* The number of that name, as text; empty if there is no such name. */
struct span field_symbol_number(const struct event_format *format, const struct catalog_field *field,
                                struct span name);
/* The name of a value that has been extended to 64 bits; empty if it has none. */
struct span field_symbol_name(const struct event_format *format, const struct catalog_field *field,
                              uint64_t value);
