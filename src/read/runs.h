/* Follows each thread from run to run, across CPUs, gaps and signal handlers, up to its end. */
#pragma once

#include "read/calls.h"

/* Takes the sync record and the losses that come before the stream's head. Returns the run's thread. */
struct thread_state *runs_start(struct calls *calls, struct stream *stream);

/* Goes on with a run that has started: notes the CPU and the context of the stream's next records. */
void runs_resume(struct calls *calls, struct thread_state *thread, const struct stream *stream);

/* Call it after reading from a stream, whose last run a loss may have cut short. */
void runs_note_interruption(struct calls *calls, struct stream *stream);

/* `is_over` says that the thread itself has ended, and not only the part of it that the trace holds. */
void runs_end_thread(struct calls *calls, struct thread_state *thread, bool is_over);
