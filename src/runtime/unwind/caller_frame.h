/* One step of unwinding, quick enough for every call. Safe in a hook. */
#pragma once

#include "arch/call.h"
#include "base/base.h"

/* For a function that is being entered: its caller's entry stack pointer (arch/call.h), or 0 if that is not
 * known. */
uintptr_t caller_entry_stack_pointer(const struct hooked_call *call);
