/* Finds the variables that a fetch names, such as @errno. */
#pragma once

#include "event/probe/fetch.h"

#include <link.h>

/*
 * Under the runtime's lock, and within dl_iterate_phdr. Completes a path that starts at a symbol, at an
 * offset in the file, or at the thread-local variables. `address` is that of the probed code, in the module
 * `loaded`.
 */
void fetch_path_link(struct fetch_path *path, uintptr_t address, const struct dl_phdr_info *loaded);
