/*
 * Ends a reader at once on Ctrl-C, a hangup or SIGTERM. It still dies of the signal, but leaves no line of
 * progress, no half-written file, and no pager without a parent to hold the terminal for it.
 */
#pragma once

#include "record/output_file.h"

#include <sys/types.h>

/* A signal that is ignored, as under nohup, stays so. */
void interruption_prepare(void);

/* If the command is interrupted or exits, this file is withdrawn. Pass NULL before closing it. */
void interruption_guard_file(const struct output_file *file);

/* From now on a pager has the terminal. `fd` is the pipe to it, or -1 once all the text is there. */
void interruption_share_with_pager(pid_t pager, int fd);

/* Exits with 0, since it is no error that nobody reads the output any more. Any thread may call it. */
_Noreturn void interruption_by_closed_pipe(void);
