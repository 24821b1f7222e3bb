/*
 * The order in which a hold seizes the threads, so that no ignored signal ends a system call (see hold.c).
 *
 * Threads are seized one by one. A signal that is addressed to a seized thread stops it. The next one is then
 * given to any other thread, and one that is not seized yet can fail with EINTR. So the threads that signals
 * are addressed to come last: the parents of child processes, and the leader. Among those, the ones whose
 * calls a signal would end come first. If there are two such threads, only a real-time priority keeps the
 * time between them too short for two signals.
 */
#pragma once

#include "attach/blocked_threads.h"

void seize_order_sort(const struct blocked_threads *blocked, const struct target *target,
                      struct thread_ids ids);

/* Returns whether the calling thread could take a real-time priority. If so, call the second function. */
bool seize_priority_raise(void);
void seize_priority_restore(void);

/*
 * Returns a thread whose children's SIGCHLD could end another thread's call during the seizing, or 0 if there
 * is none. `ids` are all the threads.
 */
pid_t seize_order_find_hazard(const struct blocked_threads *blocked, const struct target *target,
                              struct thread_ids ids);
