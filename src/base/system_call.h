/* System calls that pass by libc, and by anything in the program that stands in for it. */
#pragma once

#include "arch/cpu.h"
#include "base/base.h"

#include <errno.h>
#include <sys/syscall.h>

/* Returns a negative errno, and leaves the thread's errno alone. Missing arguments are 0. */
#define SYSTEM_CALL(...) arch_system_call((const long[7]){__VA_ARGS__})

/* Fails as libc's functions do. */
static inline long system_call_with_errno(const long words[7])
{
    long result = arch_system_call(words);
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}
