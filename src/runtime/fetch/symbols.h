/* Finds the variables that a fetch names, such as @errno. */
#pragma once

#include "event/probe/fetch.h"

#include <link.h>

struct probed_code {
    uintptr_t address;
    const struct dl_phdr_info *loaded; /* the module that holds it */
    bool is_call_into_libc;            /* so the probed function is in libc, and not in that module */
};

/*
 * Under the runtime's lock, and within dl_iterate_phdr. Completes a path that starts at a symbol, at an
 * offset in the file, or at the thread-local variables.
 */
void fetch_path_link(struct fetch_path *path, struct probed_code code);
