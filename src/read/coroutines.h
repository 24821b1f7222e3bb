/* Gives each stack its own open calls, which go with it from thread to thread. */
#pragma once

#include "read/calls.h"

/* Whether the thread has switched stacks between its last run and a run that has this stack name. */
static inline bool stack_has_changed(const struct thread_state *thread, union stack_name name)
{
    return name.word ? name.word != thread->stack.name.word : thread->stack.name.id != 0;
}

/* Follows that switch. `has_gap` says that some of the thread's records are missing before the run. */
void coroutines_switch(struct calls *calls, struct thread_state *thread, const struct stream *stream,
                       bool has_gap);

/* Puts an ending thread back on its own stack. Call it once the running stack's calls have been ended. */
void coroutines_leave(struct calls *calls, struct thread_state *thread);

/* Ends the calls of the coroutines that are still suspended, at the times when they were left. */
void coroutines_finish(struct calls *calls);
