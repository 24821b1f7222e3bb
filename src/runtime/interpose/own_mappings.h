/* The addresses that the runtime has mapped. Any thread may call these at any time: they take no lock. */
#pragma once

#include "base/base.h"

/* Call after making a mapping. If the table is full, the mapping is taken for the program's. */
void own_mappings_add(uintptr_t start, size_t size);
/*
 * Call before unmapping a range, since another thread may get its addresses at once. The range may be part of
 * a mapping.
 */
void own_mappings_remove(uintptr_t start, size_t size);

/* Sets whether `address` is the runtime's, and returns the next address at which that may change. */
uintptr_t own_mappings_next_edge(uintptr_t address, bool *is_own);
