/* Gives each stack its own open calls, which go with it from thread to thread. */
#pragma once

#include "read/calls.h"

/* Whether a run that names this stack is on another than the thread's last. */
static inline bool stack_has_changed(const struct thread_state *thread, union stack_name name)
{
    return name.word ? name.word != thread->stack.name.word : thread->stack.name.id != 0;
}

/* For such a run. `has_gap` if some of the thread's records are missing before it. */
void coroutines_switch(struct calls *calls, struct thread_state *thread, const struct stream *stream,
                       bool has_gap);

/* For a thread that ends, after the calls of its running stack: puts it back on its own. */
void coroutines_leave(struct calls *calls, struct thread_state *thread);

/* Ends the calls of those that are still suspended, where they were left. */
void coroutines_finish(struct calls *calls);
