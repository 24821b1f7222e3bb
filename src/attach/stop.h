/* Changes a process's code while all of its threads are stopped. */
#pragma once

#include "attach/blocked_threads.h"
#include "shm/attach_request.h"

/*
 * Makes the edits that `request` lists, and sets its `runtime_is_idle`. `address` is that of the request in
 * the process. An edit is left out if some thread is in its way at every stop. Fails only if the threads
 * could never all be stopped.
 */
int stop_and_edit(const struct target *target, struct blocked_threads *blocked, uintptr_t address,
                  struct attach_request *request, struct error *error);
