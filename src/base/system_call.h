/* System calls that pass by libc, and by anything in the program that stands in for it. */
#pragma once

#include "base/base.h"

#include <errno.h>
#include <sys/syscall.h>

/* Returns a negative errno, and leaves the thread's errno alone. Missing arguments are 0. */
#define SYSTEM_CALL(...) system_call((const long[7]){__VA_ARGS__})

ALWAYS_INLINE long system_call(const long words[7])
{
    register long fourth __asm__("r10") = words[4];
    register long fifth __asm__("r8") = words[5];
    register long sixth __asm__("r9") = words[6];
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(words[0]), "D"(words[1]), "S"(words[2]), "d"(words[3]), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    return result;
}

/* Fails as libc's functions do. */
static inline long system_call_with_errno(const long words[7])
{
    long result = system_call(words);
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}
