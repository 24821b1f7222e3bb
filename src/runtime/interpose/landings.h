/*
 * An exception passes no return, so no exit hook sees it. But each personality routine tells the unwinder
 * where it is to land, with _Unwind_SetIP(). The runtime stands in for that function, and ends the calls
 * there.
 */
#pragma once

#include "runtime/interpose/imports.h"

/* Returns whether the process has a shared unwinder. Call both within dl_iterate_phdr. */
bool landings_find_unwinder(void);
void landings_bind(const struct import *import);
