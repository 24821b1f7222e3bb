/* Gives the fields of a record as numbers and texts. */
#pragma once

#include "event/print/printing.h"
#include "read/field_value.h"

/*
 * Calls `visit` with one field's value, unless that is not known. An enumerator is given by name, and a value
 * that a probe could not read as "(fault)".
 */
void record_visit_field(struct event_type *type, const struct catalog_field *field,
                        struct event_record record, field_callback *visit, void *context);

/* Does that for each value of a record whose format fetches_format() has made. */
void record_visit_fields(struct event_type *type, struct event_record record, field_callback *visit,
                         void *context);

/* Whether it stands for a value that could not be fetched. */
bool field_is_unknown(const struct event_format *format, const struct catalog_field *field);

/*
 * One field's value as the graph and a probe's event print it, and safe to print: -2, 0x1f, PUT, "/x", NULL
 * or ?. `namer` may be NULL. The caller frees it.
 */
char *record_field_text(struct event_type *type, const struct catalog_field *field,
                        struct event_record record, const struct code_namer *namer);
