/*
 * An unwinder finds the module that holds an address with _dl_find_object() or dl_iterate_phdr(). The runtime
 * stands in for both, so that it also finds trampolines (patch/unwinding.h). This works for an unwinder that
 * is linked statically into a module too, and takes no lock that the unwinder would not have taken.
 */
#pragma once

#include "runtime/interpose/imports.h"

/* Call both within dl_iterate_phdr, and the first before the second. */
void unwinders_prepare(void);
void unwinders_bind(const struct import *import);
