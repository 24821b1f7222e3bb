/*
 * The runtime's one lock. It guards the catalog, the private settings, the lists of modules and probes, and
 * the heap. Whoever also needs the loader's lock takes that first. No hook takes either. It nests.
 */
#pragma once

#include "base/base.h"

void runtime_lock(void);
void runtime_unlock(void);
/* In the child of a fork that was made under the lock. */
void runtime_lock_reset(void);

/* Sleeps, which is a system call; a confined program spins instead. */
void runtime_nap(uint64_t ns);

/* Runs `work` with signals blocked, on a stack that is large enough for demangling. Returns 0 or -ENOMEM. */
int runtime_call_on_stack(void (*work)(void *), void *context);
