/* The line of progress on standard error. It appears only on a terminal, once the work has taken a while. */
#pragma once

#include "base/base.h"

/* For a command that wakes regularly by itself. */
void progress_show(const char *format, ...) PRINTF_LIKE(1, 2);
void progress_clear(void);
/* The same for a signal handler that will not return. */
void progress_clear_at_death(void);

/*
 * Between these two, a thread keeps the line up to date, so that it also shows during work that reports
 * nothing, and while a read of a pipe blocks.
 */
void progress_begin_reading(void);
void progress_end_reading(void);
/* A progress_callback. With a `total` of 0, `done` counts the bytes of an input whose size is not known. */
void progress_of_reading(uint64_t done, uint64_t total);

/* Keeps the line away while text goes to the same terminal, and for a while afterwards. */
void progress_suspend(void);
void progress_resume(void);

/* Has the thread call `stop`, which must not return, if nobody reads this pipe any more. -1 ends the watch.
 */
void progress_watch_pipe(int fd, void (*stop)(void));
