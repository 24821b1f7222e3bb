/* Starts a thread in another process, which loads the runtime and hands it a request. */
#pragma once

#include "attach/sleepers.h"
#include "shm/attach_request.h"

struct injection {
    uintptr_t block;
    uintptr_t request; /* where it lies in the process */
    bool may_unmap;    /* the borrowed thread is known to have left the pages */
};

/* `entry` is the runtime's, if the process has it already; else it is loaded from `runtime_path`. */
int inject(const struct target *target, struct sleepers *sleepers, const struct attach_request *request,
           uintptr_t entry, const char *runtime_path, struct injection *injection, struct error *error);

/* Fails if the thread could not be started, or could not load the runtime. */
int injection_check(const struct target *target, const struct injection *injection, struct error *error);
