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
};

/* Pieces of code that are searched one by one must overlap by this much. */
#define SYSTEM_CALL_SPAN_BYTES 96

/* Returns a set of enum own_call. */
unsigned system_calls_in(const uint8_t *code, size_t size);

/*
 * Returns `number` in a way that system_calls_in() cannot recognise. The runtime uses it for its own calls,
 * which must not be mistaken for those of a program that is linked with it.
 */
static inline long system_call_hidden(long number)
{
    volatile long negated = -number;
    return -negated;
}
