/* Runs a job on several threads at once. */
#pragma once

#include "base/base.h"

/* How many CPUs this thread may use; at least 1. */
unsigned parallel_cpus(void);

/*
 * Calls `job` once with each number below `workers`, and returns when all have returned. The call with 0 is
 * made on this thread. Where a thread cannot be started, its call is left out, so jobs must share their work
 * by taking it as they go.
 */
void parallel_run(unsigned workers, void (*job)(void *context, unsigned worker), void *context);
