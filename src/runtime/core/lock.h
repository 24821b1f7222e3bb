/*
 * The runtime's lock. It guards the catalog, the private settings, the lists of modules and probes, and the
 * heap. A thread that holds it may take it again.
 *
 * A thread that needs several locks takes them in this order. No hook takes any of them, except as
 * runtime/usdt/python_calls.h and cpython.h say.
 *
 *   1. `trail_state.attach_server`, which lets one attach be served at a time
 *   2. `trail_state.control.stopper`, which is held while the control thread is stopped
 *   3. the fork lock (fork_lock.h)
 *   4. the dynamic loader's lock on its list of modules, which dl_iterate_phdr() holds
 *   5. the runtime's lock
 *
 * The program does not keep to this order: it may hold the loader's locks when it forks or loads a module.
 * That is why the wait for the fork lock has a timeout.
 */
#pragma once

#include "base/base.h"

void runtime_lock(void);
void runtime_unlock(void);
/* Frees the lock in the child of a fork that was made under it. */
void runtime_lock_reset(void);

/* Sleeps. That takes a system call, so a program that a seccomp filter could kill spins instead. */
void runtime_nap(uint64_t ns);

/* Runs `work` with signals blocked, on a stack that is large enough for demangling. Returns 0 or -ENOMEM. */
int runtime_call_on_stack(void (*work)(void *), void *context);
