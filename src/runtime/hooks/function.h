/* The entry of a patched function, in every case that the fast path does not handle. */
#pragma once

#include "arch/call.h"
#include "runtime/hooks/site.h"

/* Returns a stub that is to call the body, or 0 to jump to it. */
uintptr_t function_enter(const struct site *site, const struct hooked_call *call);
