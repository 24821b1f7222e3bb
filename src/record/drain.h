/* Moves records from the rings to the file, on as many threads as it takes to keep up. */
#pragma once

#include "capture/capture.h"
#include "format/chunk_writer.h"

struct drain;

/* `capture` must consume `buffer`, and its sink must write to `file`. All three outlive the drain. */
struct drain *drain_create(struct capture *capture, const struct trace_buffer *buffer,
                           struct chunk_writer *file);
/* Saves the sub-buffers that are full by now, and ends the threads. */
void drain_destroy(struct drain *drain);

/*
 * Saves some full sub-buffers, and has other threads save the rest if there are many. Those that writers are
 * filling are included only with `unfilled_too`. Returns whether there is more to save. Only the thread that
 * owns the capture may call it, and the new threads inherit its mask of signals.
 */
bool drain_poll(struct drain *drain, bool unfilled_too);
