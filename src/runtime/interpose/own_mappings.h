/* The addresses that the runtime has mapped. Any thread may call these at any time: they take no lock. */
#pragma once

#include "base/base.h"

/* After a mapping is made. One that finds no room is taken for the program's. */
void own_mappings_add(uintptr_t start, size_t size);
/* Before it is unmapped, since another thread may get its addresses at once. It may be part of a mapping. */
void own_mappings_remove(uintptr_t start, size_t size);

/* Whether `address` is the runtime's, and the next address at which that may change. */
uintptr_t own_mappings_next_edge(uintptr_t address, bool *is_own);
