/*
 * A stop makes some system calls fail, unless the process that uses ptrace then repairs the thread's
 * registers. So ptrace is used by a helper process, in a session of its own. If the command is killed or
 * suspended, the helper still finishes the step that it has begun.
 */
#pragma once

#include "base/error.h"

/*
 * Runs `work` in a new helper process, with all signals blocked, and returns its result. The helper is a
 * fork, so `work` cannot change the caller's memory.
 */
int helper_run(int (*work)(void *context, struct error *error), void *context, struct error *error);

/* For `work`: whether the command has been asked to end, or has ended. */
bool interruption_is_pending(void);
/* Fills `error` for an interrupted attach to the process that `name` describes, and returns -EINTR. */
int interruption_explain(const char *name, struct error *error);

/* Sleeps between two polls of the process. */
void pause_for(uint64_t ns);
