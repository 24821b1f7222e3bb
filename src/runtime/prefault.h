/* The option prefault: no hook waits for a page. Both functions do nothing without it. */
#pragma once

#include "base/base.h"

/* Touches and locks the rings, slots and stubs, and the runtime itself. A fork's child needs it again. */
void prefault_runtime(void);
/* Locks memory that has been touched already. */
void prefault(const void *start, size_t size);
