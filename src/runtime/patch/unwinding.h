/*
 * Lets unwinders find the rules for moved code, which lies in no module. libgcc asks _dl_find_object(), so
 * while there is any such code, the modules' imports of that lead here.
 */
#pragma once

#include "base/base.h"

#include <dlfcn.h>

/* These two are for use under the runtime's lock. `index` is as .eh_frame_hdr. */
void unwinding_add(const uint8_t *code, size_t size, const void *index);
void unwinding_remove(const uint8_t *code);
bool unwinding_is_needed(void);

/* These two are safe in a signal handler. */
bool unwinding_covers(uintptr_t address);
int unwinding_find_object(void *address, struct dl_find_object *found);
