/* The questions about other processes that job control raises. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

/*
 * waitpid() for any change of state, without blocking. Before it reaps a process that a signal has killed, it
 * notes whether the main thread was the one that took the signal.
 */
pid_t process_wait(pid_t wanted, int *status, bool *main_thread_took_signal);

/* Whether the process is stopped. Its main thread may have ended. */
bool process_is_stopped(pid_t pid);

/*
 * Whether the process or a descendant is in that process group, and has stopped for lack of the terminal.
 * Only the children of main threads are searched.
 */
bool process_waits_for_terminal(pid_t pid, pid_t group);

/* Whether `pid` is `ancestor` or one of its descendants. */
bool process_descends_from(pid_t pid, pid_t ancestor);
