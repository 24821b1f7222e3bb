/* Estimates when the records of untimed calls were written, for the sinks that ask for it. */
#pragma once

#include "read/calls.h"

/*
 * Holds back the stream's head if it has no time of its own, and returns whether it did. Any other record of
 * the thread ends its stretch first.
 */
bool untimed_hold(struct calls *calls, struct thread_state *thread, const struct stream *stream);
/* Holds back an EVENT_OFF_CPU that lies within the thread's stretch. */
void untimed_hold_pause(struct thread_state *thread, const struct event *pause);

enum stretch_ending {
    STRETCH_ENDS_THEN,    /* the thread's next record has this time */
    STRETCH_ENDS_BY_THEN, /* what came next is not in the trace */
};

/* Emits the records that the thread has held back, if any. */
void untimed_release(struct calls *calls, struct thread_state *thread, uint64_t end,
                     enum stretch_ending ending);

/* Takes note of a call that has just ended. `call` is NULL for an EVENT_CALL. */
void untimed_learn(struct calls *calls, struct thread_state *thread, const struct event *event,
                   const struct open_call *call);
