/*
 * Splits text into lines of UTF-8. It accepts text as people save it: with any kind of line end, a byte order
 * mark, UTF-16, or a terminal's colours.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define LINE_MAX_BYTES (64 * KB)
/* The limit for an input that has to be converted, which is any but a plain .trail file or trace.dat. */
#define INPUT_MAX_BYTES (2048 * MB)

int refuse_input_size(struct error *error);

/* Gives the next bytes: their count, 0 at the end, or a negative errno with the error set. */
struct byte_source {
    ssize_t (*read)(struct byte_source *source, void *bytes, size_t size, struct error *error);
};

/*
 * A failure ends the reading. `line` has no blanks at its end, and may be changed. A line over the limit
 * comes in pieces, all but the last with `is_cut`.
 */
typedef int line_callback(void *context, char *line, bool is_cut, struct error *error);

int lines_read(struct byte_source *source, line_callback *take, void *context, struct error *error);
