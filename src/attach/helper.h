/*
 * A stop makes some calls fail until the tracer has mended the thread's registers. So the tracer is a process
 * of its own, in a session of its own. If the command is killed or suspended, it still finishes the step at
 * hand.
 */
#pragma once

#include "base/error.h"

/* Runs `work` there, with all signals blocked, and returns its result. It cannot change the caller's memory.
 */
int helper_run(int (*work)(void *context, struct error *error), void *context, struct error *error);

/* For `work`: whether the command has been asked to end, or has ended. */
bool interruption_is_pending(void);
