/*
 * Lets unwinders find the rules for relocated code, which lies in no module. libgcc asks _dl_find_object(),
 * so while there is any such code, the modules' imports of that function lead to unwinding_find_object().
 */
#pragma once

#include "base/base.h"

#include <dlfcn.h>

/* These three are for use under the runtime's lock. `index` has the form of an .eh_frame_hdr. Adding returns
 * 0 or -ENOMEM. */
int unwinding_add(const uint8_t *code, size_t size, const void *index);
void unwinding_remove(const uint8_t *code);
bool unwinding_is_needed(void);

/* These two are safe in a signal handler. The second stands in for _dl_find_object(), and returns what that
 * does. */
bool unwinding_covers(uintptr_t address);
int unwinding_find_object(void *address, struct dl_find_object *found);
