/* Has the kernel copy the program's memory, so that even a page which is unmapped meanwhile cannot crash it.
 */
#pragma once

#include "runtime/core/thread.h"

#include <sys/uio.h>

/*
 * Copies the parts in order, up to the first that cannot be read, and returns how many that were. They may
 * have a page's size together. `thread` is the caller's. Safe in a hook and in a signal handler.
 */
size_t kernel_copy(const struct thread *thread, const struct iovec *local, const struct iovec *remote,
                   size_t count);
