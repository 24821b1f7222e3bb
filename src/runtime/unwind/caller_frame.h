/* One step of unwinding, quick enough for every call. Safe in a hook. */
#pragma once

#include "base/base.h"

/* For a function that is being entered: where its caller's own return address lies, or 0 if that is not
 * known. */
uintptr_t caller_return_slot(const uintptr_t *return_slot);
