/* Applies an event's print format to a record. */
#pragma once

#include "event/print/expression.h"

/* Longer text is cut, and ends in "...". */
#define EVENT_TEXT_MAX_BYTES (12 * KB)

struct fetched_field;

/* Printing changes it, so it is for one thread at a time. */
struct event_type {
    struct event_format format;
    char *label;                   /* its name, safe to print */
    struct print_format *print;    /* parsed on first use */
    struct fetched_field *fetched; /* by field, also made on first use */
    uint32_t span_name;            /* in a trace: the function that stands for its span, or 0 */
};

void event_type_deinit(struct event_type *type);

/* Names code addresses, for %ps and %pS. If there is no namer, or it returns NULL, they print as %p. */
struct code_namer {
    const char *(*name)(const struct code_namer *namer, uint64_t address, bool with_offset);
    const char *(*name_caller)(const struct code_namer *namer, uint64_t return_address);
};

/*
 * Returns the record's text without a final newline. Its control characters are not escaped. If the print
 * format could not be parsed, the text has each field as NAME=VALUE. A value that C leaves undefined prints
 * as "?".
 */
struct span event_text(struct event_type *type, struct event_record record, const struct code_namer *namer,
                       char text[EVENT_TEXT_MAX_BYTES]);

/* Returns a field for which field_is_stack() holds, as its event prints it. */
struct span stack_field_text(const struct catalog_field *field, struct event_record record,
                             const struct code_namer *namer, char text[EVENT_TEXT_MAX_BYTES]);

/* Returns one field's value as text: a number, a string, or an array such as "{1,2}". */
struct span field_text(const struct event_format *format, const struct catalog_field *field,
                       struct event_record record, char text[EVENT_TEXT_MAX_BYTES]);

/*
 * For a field that a probe has fetched, or a call's argument: returns the part of event_text() that is its
 * value, such as 0x1f, 'a' or "/x" with its quotes. For any other field, the result's `start` is NULL.
 */
struct span fetched_field_text(struct event_type *type, const struct catalog_field *field,
                               struct event_record record, const struct code_namer *namer,
                               char text[EVENT_TEXT_MAX_BYTES]);
/* Whether that text is a number in hexadecimal, or the name of an address. */
bool fetched_field_is_hexadecimal(struct event_type *type, const struct catalog_field *field);
