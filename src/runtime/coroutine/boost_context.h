/*
 * Boost.Context switches in two functions of its library. The runtime does not define them as it does libc's,
 * since a process may have several versions of that library, or none. It points imports at its wrappers.
 */
#pragma once

#include "runtime/interpose/imports.h"

/* Whether the process has that library. Call it within dl_iterate_phdr, before the next. */
bool boost_context_find(void);
void boost_context_bind(const struct import *import);
