/* Starts a thread in another process, which loads the runtime and hands it a request. */
#pragma once

#include "attach/blocked_threads.h"
#include "shm/attach_request.h"

struct injection {
    /* The address of the struct bootstrap_block in the process. */
    uintptr_t block;
    uintptr_t request; /* the address of the struct attach_request within that block */
    bool may_unmap;    /* the borrowed thread is known to have left the injected pages */
};

/*
 * `entry` is the address of ATTACH_ENTRY if the process already has the runtime. If it is 0, the new thread
 * loads the runtime from `runtime_path`.
 */
int inject(const struct target *target, struct blocked_threads *blocked, const struct attach_request *request,
           uintptr_t entry, const char *runtime_path, struct injection *injection, struct error *error);

/* Fails if the thread could not be started, or could not load the runtime. */
int injection_check(const struct target *target, const struct injection *injection, struct error *error);
