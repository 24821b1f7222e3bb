/* A loaded module's addresses, the room near it, and access to its code. */
#pragma once

#include "base/base.h"

#include <link.h>

/* The addresses that a loaded module spans. */
void module_extent(const struct dl_phdr_info *loaded, uintptr_t *start, uintptr_t *end);

/* Maps writable memory that all of the module can reach with a jump. NULL if there is no room. */
void *map_near(const struct dl_phdr_info *loaded, size_t size);

typedef void code_change(const void *context, uintptr_t start, size_t size);
/* Runs `change` on each of the module's code segments, while that is writable. Returns 0 or -errno. */
int change_code(const struct dl_phdr_info *loaded, code_change *change, const void *context);
/* Makes sure that no CPU goes on running code from before a change. */
void synchronize_code(void);
