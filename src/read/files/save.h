/* Writes an open trace, or a part of it, as a .trail file that stands alone. */
#pragma once

#include "read/replay.h"

/*
 * `threads` has the ids of the threads to keep, and is NULL for all. `progress` may be NULL. The trace must
 * have at most BUFFER_MAX_STREAMS streams. Returns 0, or the negative errno of a write.
 */
int trace_save(struct trace *trace, struct time_range range, const struct id_map *threads, int fd,
               progress_callback *progress);
