/* Small blocks, for use under the runtime's lock. Their memory is reused, but never unmapped. */
#pragma once

#include "base/base.h"

/* Zeroed and aligned for any type; NULL if there is no memory. */
void *heap_take(size_t size);
void heap_give_back(void *block, size_t size);
