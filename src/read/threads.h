/* The threads of a replay, by the ids in their sync records. */
#pragma once

#include "read/calls.h"

/* Finds the thread that a run belongs to. NULL if it has had no run yet. */
struct thread_state *threads_find(const struct calls *calls, const struct sync_payload *sync);
/* Adds the thread of a run. If it was known by its tid alone so far, it only gets its id. */
struct thread_state *threads_add(struct calls *calls, const struct sync_payload *sync);
void thread_adopt_identity(struct thread_state *thread, const struct sync_payload *sync);
/* The thread must be on its own stack, with no open call. */
void threads_remove(struct calls *calls, struct thread_state *thread);

/* Every stack, whether a thread's or a coroutine's, has a small index. This takes a free one. */
uint32_t threads_take_index(struct calls *calls);
/* Frees the thread's running stack and its index, and sends EVENT_THREAD_END for it. */
void threads_end_stack(struct calls *calls, struct thread_state *thread);
