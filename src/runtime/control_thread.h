/* The thread that applies changes of settings. It exists only in a trail that can change. All keep errno. */
#pragma once

#include <stdbool.h>

/* After the join, with no lock held. */
void control_thread_begin(void);
void control_thread_after_fork_in_child(void);

/* Returns once the kernel has no trace of the thread. False if there was none; else start it again. */
bool control_thread_stop(void);
/* If it cannot, or the program has confined itself, the process is marked as frozen. */
void control_thread_start(void);

bool control_thread_runs(void);

/* A thread is ending in a way that may leave the control thread alone. */
void control_thread_may_be_last(void);
