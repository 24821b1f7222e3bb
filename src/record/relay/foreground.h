/*
 * A program that makes a process group of its own loses the terminal to this process, which leads the job.
 * Untraced, it would have led the job itself, and kept it.
 */
#pragma once

#include "base/base.h"

#include <sys/types.h>

/* Gives the terminal from the group `from` to the group `to`. Fails with -EBUSY if another has it. */
int foreground_move(pid_t from, pid_t to);

/*
 * Whether later commands of a pipeline may share this process's group, and need the terminal too. Ask before
 * standard output is closed.
 */
bool foreground_is_shared(void);
