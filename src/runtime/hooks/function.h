/* The entry of a patched function, in every case that the fast path does not handle. */
#pragma once

#include "arch/call.h"
#include "runtime/hooks/site.h"

/* Returns the address of code that is to run in place of the function, or 0. */
uintptr_t function_enter(struct hooked_call *call, const struct site *site);
