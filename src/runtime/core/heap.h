/*
 * An allocator of small blocks, for use under the runtime's lock. Its memory is reused, but never unmapped.
 */
#pragma once

#include "base/base.h"

/* Returns a block that is zeroed and aligned for any type, or NULL if there is no memory. */
void *heap_take(size_t size);
void heap_give_back(void *block, size_t size);
