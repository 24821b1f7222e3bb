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

/* For %ps and %pS. Without one, or where it gives NULL, they print as %p. */
struct code_namer {
    const char *(*name)(const struct code_namer *namer, uint64_t address, bool with_offset);
};

/*
 * The text, without a last newline, and not yet safe to print. If the print format is not understood, it is
 * each field as NAME=VALUE. A value that C leaves undefined prints as "?".
 */
struct span event_text(struct event_type *type, struct event_record record, const struct code_namer *namer,
                       char text[EVENT_TEXT_MAX_BYTES]);

/* One field's value: a number, a string, or "{1,2}". */
struct span field_text(const struct event_format *format, const struct catalog_field *field,
                       struct event_record record, char text[EVENT_TEXT_MAX_BYTES]);

/* "char tag[8]", "__data_loc char[] name". The caller frees it. */
char *field_declaration(const struct event_format *format, const struct catalog_field *field);
/* The kernel's format file, with its control characters escaped. */
void event_format_print(const struct event_format *format, FILE *out);
/* All but its print format, with its own fields moved on by `shift` bytes. */
void event_format_print_fields(const struct event_format *format, unsigned shift, FILE *out);
/* Its first lines, through the common fields. */
void event_format_print_start(const char *name, unsigned id, FILE *out);
