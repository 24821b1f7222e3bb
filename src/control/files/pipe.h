/* trace_pipe and trace_pipe_raw: reading them takes records out of the rings. */
#pragma once

#include "control/files/files.h"

/* How long a reader that found nothing should wait. */
#define PIPE_POLL_NS (15 * NS_PER_MS)

struct pipe;

/* It opens the trail for itself. -EBUSY if another reader has any of those CPUs. */
int pipe_open(const struct control *control, struct place place, struct pipe **pipe, struct error *error);
void pipe_close(struct pipe *pipe);

/*
 * Never waits: -EAGAIN if there is nothing now. The end is 0, and comes when the trail is gone, or when
 * tracing_on is 0 and something has been read. A `size` of 0 only tells whether a read would wait.
 */
ssize_t pipe_read(struct pipe *pipe, void *bytes, size_t size);
