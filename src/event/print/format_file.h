/* Prints an event's format in the form of the kernel's format files. */
#pragma once

#include "event/event_format.h"

#include <stdio.h>

/* Returns text such as "char tag[8]" or "__data_loc char[] name", which the caller frees. */
char *field_declaration(const struct event_format *format, const struct catalog_field *field);
/* Prints the event as the kernel's format files do, with any control characters escaped. */
void event_format_print(const struct event_format *format, FILE *out);
/* Prints the same without the print format, and adds `shift` to the offsets of the event's own fields. */
void event_format_print_fields(const struct event_format *format, unsigned shift, FILE *out);
/* Prints the first lines of a format file, up to the end of the common fields. */
void event_format_print_start(const char *name, unsigned id, FILE *out);
