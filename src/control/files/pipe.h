/* trace_pipe and trace_pipe_raw: reading them takes records out of the rings. */
#pragma once

#include "control/files/files.h"

/* How long a reader that found nothing should wait. */
#define PIPE_POLL_NS (15 * NS_PER_MS)

struct pipe;

/*
 * The pipe opens the trail anew, so it can outlive `control`. -EBUSY if another reader has any of its CPUs.
 */
int pipe_open(const struct control *control, struct place place, struct pipe **pipe, struct error *error);
void pipe_close(struct pipe *pipe);

/*
 * This never waits, and returns -EAGAIN if there is nothing to read now. It returns 0 at the end, which comes
 * when the trail is gone, or when tracing_on is 0 and something has been read.
 */
ssize_t pipe_read(struct pipe *pipe, void *bytes, size_t size);

/* Whether poll() finds the pipe readable. For one CPU's pipe, that also takes as much as buffer_percent says.
 */
bool pipe_poll(struct pipe *pipe);
