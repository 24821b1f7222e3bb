/* Copes with tight resource limits. If a limit leaves no room for ftrail itself, the command executes the
 * program untraced, rather than fail. */
#pragma once

#include "launch/launch.h"

/* Runs a command, on a stack of its own if `ulimit -s` is small. */
int run_with_stack(int (*run)(int argc, char **argv), int argc, char **argv);

/* Returns only if the limits leave room to trace. `stays_as_parent` says that this process will wait for the
 * program and record it, which needs more room. */
void run_untraced_if_limited(const struct launch *launch, bool stays_as_parent);

/* A command that could not fork to start the program calls this, once it has cleaned up. */
_Noreturn void run_untraced_for_lack_of_processes(const struct launch *launch);

/*
 * Call this when a trail could not be made or opened, with the negative errno as `failure`. If a limit is the
 * cause, it does not return. Otherwise it says the error, and returns the exit status. `launch` may be NULL.
 */
int fail_or_run_untraced(const struct launch *launch, int failure, const struct error *error);
