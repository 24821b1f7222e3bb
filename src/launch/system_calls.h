/*
 * Finds the system calls that a program makes with an instruction of its own, which the runtime's wrappers of
 * libc never see. The code is not decoded. A call is recognised by the instruction that loads its number just
 * before it.
 */
#pragma once

#include "base/base.h"

enum own_call {
    OWN_EXEC = 1 << 0,
    OWN_MLOCKALL = 1 << 1,
    OWN_MPROTECT = 1 << 2,
};

/* Pieces of code that are searched one by one must overlap by this much. */
#define SYSTEM_CALL_SPAN_BYTES 96

/* Returns the offset just past the next bytes that could be a system call instruction, or 0 if there are
 * none. */
size_t system_call_next(const uint8_t *code, size_t size, size_t from);
/* Returns the set of enum own_call that the instruction may make, given what system_call_next() returned. */
unsigned system_calls_before(const uint8_t *code, size_t size, size_t end);

/* Returns a set of enum own_call. */
static inline unsigned system_calls_in(const uint8_t *code, size_t size)
{
    unsigned calls = 0;
    for (size_t end = 0; (end = system_call_next(code, size, end));)
        calls |= system_calls_before(code, size, end);
    return calls;
}

/*
 * Returns `number` in a way that system_calls_in() cannot recognise. The runtime uses it for its own calls,
 * which must not be mistaken for those of a program that is linked with it.
 */
static inline long system_call_hidden(long number)
{
    volatile long negated = -number;
    return -negated;
}
