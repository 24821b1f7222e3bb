/* The thread that applies changes of settings. A plain recording has none. All keep errno. */
#pragma once

#include "base/signal_action.h"

/* After the join, with no lock held. */
void control_thread_begin(void);
void control_thread_after_fork_in_child(void);

/*
 * Ends the thread, and returns once the kernel no longer counts it. Returns whether there was one, in which
 * case the caller must call control_thread_start() afterwards.
 */
bool control_thread_stop(void);
/* If the thread cannot be started, or the program has confined itself, the process is marked as frozen. */
void control_thread_start(void);

/* Leaves the trail, if the process is in one, and ends the thread. */
void control_thread_leave(void);
/* Waits for the control thread if it is leaving the trail. Returns whether the process is now in no trail. */
bool control_thread_await_leaving(void);

bool control_thread_runs(void);

/* Call when a thread is ending in a way that may leave the control thread as the only one. */
void control_thread_may_be_last(void);

/* Whether the trail or its settings need a control thread. */
bool control_thread_is_needed(void);

/*
 * Starting the thread makes glibc handle signal 33, which the program may have inherited as ignored. The
 * first function ignores the signal again for an exec. If it returns true and the exec fails, call the
 * second.
 */
bool control_thread_prepare_exec(struct kernel_action *saved);
void control_thread_undo_exec(const struct kernel_action *saved);

/* The control thread does not count: it runs none of the program's code. Safe in a hook. */
bool program_has_one_thread(void);
