/* Gives the fields of a record as numbers and texts. */
#pragma once

#include "event/event_format.h"
#include "read/field_value.h"

/*
 * Calls `visit` with one field's value, unless that is not known. An enumerator is given by name, and a value
 * that a probe could not read as "(fault)".
 */
void record_visit_field(const struct event_format *format, const struct catalog_field *field,
                        struct event_record record, field_callback *visit, void *context);

/* Does that for each value of a record whose format fetches_format() has made. */
void record_visit_fields(const struct event_format *format, struct event_record record, field_callback *visit,
                         void *context);
