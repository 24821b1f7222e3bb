/*
 * Finds the system calls that code makes with an instruction of its own, and that the runtime's wrappers
 * therefore never hear of. The code is not decoded: a call is known by its number, loaded just before it.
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

/* For the runtime's own calls, which must not be taken for those of a program that is linked with it. */
static inline long system_call_hidden(long number)
{
    volatile long negated = -number;
    return -negated;
}
