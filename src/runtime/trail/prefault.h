/* The option prefault, under which no hook waits for a page. These functions do nothing without it. */
#pragma once

#include "elf/elf_file.h"

#include <link.h>

/*
 * Touches and locks the rings, shadow stacks and stubs, and the runtime itself. A fork's child needs it
 * again.
 */
void prefault_runtime(void);
/* Locks memory that has been touched already. */
void prefault(const void *start, size_t size);
/* Touches and locks a part of the trail that hooks write. */
void prefault_shared(void *start, size_t size);
/* Locks a module's unwind tables, which a hook reads at the first call from each call site. */
void prefault_unwind_tables(const struct dl_phdr_info *loaded, const struct elf_file *file);
