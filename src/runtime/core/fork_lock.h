/*
 * The fork lock. A child forked during an update of the modules would inherit the loader's lock held, so
 * updates and forks exclude each other. The wait is bounded, because the other side may itself be waiting for
 * a lock of this thread's; the caller then goes on without the lock.
 */
#pragma once

#include "base/base.h"

/* It nests, and makes no system call unless another thread holds the lock. */
void fork_lock_acquire(void);
/* Does nothing if the matching fork_lock_acquire() gave up. */
void fork_lock_release(void);
/* For the child of a fork, in which the holder may not exist. */
void fork_lock_reset(void);
/* An update that holds the loader's lock too waits for no other thread, so others then wait without bound. */
void fork_lock_note_loader_lock(bool is_held);
