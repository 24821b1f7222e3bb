/* Where a resource limit leaves no room for this command itself, it steps aside and becomes the program. */
#pragma once

#include "launch/launch.h"

/* Runs a command, on a stack of its own if `ulimit -s` is small. */
int run_with_stack(int (*run)(int argc, char **argv), int argc, char **argv);

/* Returns only if there is room. `stays` says that this process is to wait for the program, and record it. */
void run_untraced_if_limited(const struct launch *launch, bool stays);

/* For a command that could not start the program as its child, once it has cleaned up. */
_Noreturn void run_untraced_for_lack_of_processes(const struct launch *launch);

/*
 * For a trail that could not be made or opened, with the negative errno `failure`. If a limit is the cause,
 * it does not return. Else it says the error, and returns the exit status. `launch` may be NULL.
 */
int fail_or_run_untraced(const struct launch *launch, int failure, const struct error *error);
