/* Lines of UTF-8, from text as people save it: with any kind of line end, a BOM, UTF-16, or a terminal's
 * colours. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define LINE_MAX_BYTES (64 * KB)

/* Gives the next bytes: their count, 0 at the end, or a negative errno with the error set. */
struct byte_source {
    ssize_t (*read)(struct byte_source *source, void *bytes, size_t size, struct error *error);
};

/* A failure ends the reading. `line` has no blanks at its end, and a NUL follows it. */
typedef int line_callback(void *context, struct span line, struct error *error);

int lines_read(struct byte_source *source, line_callback *take, void *context, struct error *error);
