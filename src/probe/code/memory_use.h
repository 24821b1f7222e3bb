/*
 * An optimiser that knows which memory a function reads drops its callers' stores to the rest, or moves them
 * past the call. This looks in the code for proof that what a probe reads was up to date.
 */
#pragma once

#include "probe/code/callee.h"

/* `variable` is the linked address that the fetch's first offset counts from, if it reads a global. */
bool memory_may_be_stale(const struct callee *callee, const struct fetch *fetch, uint64_t variable,
                         bool is_return);
