/*
 * Where the functions lie that filters name in tests of FIELD.function. Each process has them at addresses of
 * its own, and they come and go with its libraries, so a compiled filter holds only their names.
 */
#pragma once

#include "event/filter/filter.h"

#include <link.h>

/*
 * The next three are for use under the runtime's lock. This one returns a hash of the names that the settings
 * have, or 0 if they have none.
 */
uint64_t function_ranges_wanted(void);
/* Within dl_iterate_phdr(): forgets the ranges that are no longer wanted or loaded, and adds a module's. */
void function_ranges_prune(bool (*is_loaded)(uintptr_t address));
void function_ranges_find(const struct dl_phdr_info *loaded);

/* It is safe in a hook. */
function_tester function_ranges_hold;
