/*
 * The fork lock. A child that was forked during an update of the modules would inherit the loader's lock
 * while it is held, so updates and forks exclude each other. The wait has a timeout, because the holder may
 * itself be waiting for a lock that this thread has. The caller then goes on without the fork lock. lock.h
 * gives the order of the locks.
 */
#pragma once

#include "base/base.h"

/* It nests, and makes no system call unless another thread holds the lock. */
void fork_lock_acquire(void);
/* Does nothing if the matching fork_lock_acquire() gave up. */
void fork_lock_release(void);
/* For the child of a fork, in which the holder may not exist. */
void fork_lock_reset(void);
/*
 * A holder that has the loader's lock too is waiting for no other thread. While that is so, the timeout of
 * the threads that wait for the fork lock does not run.
 */
void fork_lock_note_loader_lock(bool is_held);
