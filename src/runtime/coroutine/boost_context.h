/*
 * Boost.Context switches stacks in two functions of its library. The runtime does not export functions with
 * those names, as it does for libc's, since a process may have several versions of that library, or none. It
 * points the modules' imports at its wrappers instead.
 */
#pragma once

#include "runtime/interpose/imports.h"

/* Whether the process has that library. Call it within dl_iterate_phdr(), before boost_context_bind(). */
bool boost_context_find(void);
void boost_context_bind(const struct import *import);
