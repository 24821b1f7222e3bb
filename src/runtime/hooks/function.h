/* The entry of a patched function, in every case that the assembly hooks leave alone. */
#pragma once

#include "arch/call.h"
#include "runtime/hooks/site.h"

/* Returns a stub that is to call the body, or 0 to jump to it. */
uintptr_t function_enter(const struct site *site, const struct hooked_call *call);
