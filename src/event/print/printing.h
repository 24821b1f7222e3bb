/* Applies an event's print format to a record, and spells a format as the kernel does. */
#pragma once

#include "event/print/expression.h"

#include <stdio.h>

/* Longer text is cut, and ends in "...". */
#define EVENT_TEXT_MAX_BYTES (12 * KB)

struct event_type {
    struct event_format format;
    char *label;                /* its name, safe to print */
    struct print_format *print; /* parsed on first use */
};

void event_type_deinit(struct event_type *type);

/* Names code addresses, for %ps and %pS. If there is no namer, or it returns NULL, they print as %p. */
struct code_namer {
    const char *(*name)(const struct code_namer *namer, uint64_t address, bool with_offset);
};

/*
 * Returns the record's text without a final newline. Its control characters are not escaped. If the print
 * format could not be parsed, the text has each field as NAME=VALUE. A value that C leaves undefined prints
 * as "?".
 */
struct span event_text(struct event_type *type, struct event_record record, const struct code_namer *namer,
                       char text[EVENT_TEXT_MAX_BYTES]);

/* Returns one field's value as text: a number, a string, or an array such as "{1,2}". */
struct span field_text(const struct event_format *format, const struct catalog_field *field,
                       struct event_record record, char text[EVENT_TEXT_MAX_BYTES]);

/* Returns text such as "char tag[8]" or "__data_loc char[] name", which the caller frees. */
char *field_declaration(const struct event_format *format, const struct catalog_field *field);
/* Prints the event as the kernel's format files do, with any control characters escaped. */
void event_format_print(const struct event_format *format, FILE *out);
/* Prints the same without the print format, and adds `shift` to the offsets of the event's own fields. */
void event_format_print_fields(const struct event_format *format, unsigned shift, FILE *out);
/* Prints the first lines of a format file, up to the end of the common fields. */
void event_format_print_start(const char *name, unsigned id, FILE *out);
