/*
 * Keeps what has been worked out about a trace, in the user's cache folder. A trace's own file is never
 * written. An entry is found only for the same file, unchanged, and by the same build of ftrail.
 */
#pragma once

#include "read/trace.h"

/* An entry's bytes, which are mostly numbers. A zeroed struct is empty. */
struct stored {
    ARRAY(uint8_t) bytes;
};

void stored_put(struct stored *stored, uint64_t number);
uint64_t stored_take(struct cursor *cursor);

static inline struct cursor stored_cursor(const struct stored *stored)
{
    return cursor_over(stored->bytes.items, stored->bytes.count);
}

/*
 * `question` has everything besides the trace that the entry depends on. The first returns whether there is a
 * sound entry, which the caller then frees. The second keeps nothing of a damaged trace, and may fail
 * unnoticed.
 */
bool store_read(const struct trace *trace, const void *question, size_t size, struct stored *answer);
void store_write(const struct trace *trace, const void *question, size_t size, const struct stored *answer);
