/* Changes a process's code while all of its threads are stopped. */
#pragma once

#include "attach/sleepers.h"
#include "shm/attach_request.h"

/*
 * Makes the edits of the request, which lies at `address` in the process, and sets its `runtime_is_idle`. An
 * edit that some thread is in the way of at every stop is left out. Fails if there was no stop at all.
 */
int stop_and_edit(const struct target *target, struct sleepers *sleepers, uintptr_t address,
                  struct attach_request *request, struct error *error);
