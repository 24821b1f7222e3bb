/* Lists the process's mappings without /proc, in order. It changes nothing, and calls mmap and mremap only.
 */
#pragma once

#include "base/base.h"

struct mapping_search {
    uintptr_t start; /* of the mapping that was last found */
    uintptr_t end;
    uintptr_t top; /* the end of the highest one */
};

/* False before Linux 4.17, and under an emulator that answers otherwise. */
bool mapping_search_works(void);

void mapping_search_init(struct mapping_search *search);
/*
 * Finds the next mapping, and returns whether there is one. It passes over the kernel's own mappings, such as
 * the vDSO. A mapping may come in several parts.
 */
bool mapping_search_next(struct mapping_search *search);
