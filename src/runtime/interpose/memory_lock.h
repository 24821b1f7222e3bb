/* Keeps the runtime's memory out of what a program locks with mlockall(). */
#pragma once

#include "base/base.h"

/* Like mmap(), but the memory is not locked, filled or counted because of the program's MCL_FUTURE. */
void *map_unlocked(void *hint, size_t size, int protection, int flags, int fd, long offset);

/* Unlocks the runtime's code and variables, if they were loaded under the program's MCL_FUTURE. */
void memory_lock_release_runtime(void);

/* Stands in for syscall(SYS_mlockall, flags). */
long memory_lock_system_call(long number, long flags);
