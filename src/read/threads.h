/* The threads of a replay, by the ids in their sync records. */
#pragma once

#include "read/calls.h"

/* NULL if it has not been met. */
struct thread_state *threads_find(const struct calls *calls, const struct sync_payload *sync);
/* Adds it, or gives its id to the thread that was so far known by its tid alone. */
struct thread_state *threads_meet(struct calls *calls, const struct sync_payload *sync);
void thread_adopt_identity(struct thread_state *thread, const struct sync_payload *sync);
/* It must be on its own stack, with no open call. */
void threads_remove(struct calls *calls, struct thread_state *thread);

/* Every stack has an index. The second gives back that of the running stack, and tells the sink. */
uint32_t threads_take_index(struct calls *calls);
void threads_end_stack(struct calls *calls, struct thread_state *thread);
