/* Writes the named values that Perfetto shows as the arguments of a slice. */
#pragma once

#include "views/event_fields.h"

/* Once a slice's annotations are this long, no more are added, so that its packet fits in OUTPUT_LINE_MAX. */
#define ANNOTATIONS_MAX_BYTES (12 * KB)

struct annotations {
    char *at; /* the place for the next one */
    const char *limit;
};

/* A visitor for event_visit_fields(). `context` is a struct annotations. */
void perfetto_annotate(void *context, const struct field_value *field);

/* These two return the new end. */

/* Writes the annotations "quality" and "reason". */
char *perfetto_put_mark(char *at, struct mark mark);
/* Writes untrusted text as the given field, escaped, and cut if it is very long. */
char *perfetto_put_escaped(char *at, unsigned field, struct span text);
