/*
 * Lets unwinders and debuggers find the rules for trampolines, which lie in no module. While there are any,
 * the imports by which an unwinder looks for a module lead here (see interpose/unwinders.h).
 */
#pragma once

#include "arch/trampoline.h"
#include "runtime/patch/debug_image.h"

#include <dlfcn.h>
#include <link.h>

/* The room that must be left just before a space's tables. */
#define UNWINDING_HEAD_BYTES (256 + DEBUG_IMAGE_BYTES)

/*
 * These three are for use under the runtime's lock. `index` comes from trampoline_end_tables(). Adding
 * returns 0 or -ENOMEM.
 */
int unwinding_add(const struct trampoline_space *space, const void *index);
void unwinding_remove(const uint8_t *code);
bool unwinding_is_needed(void);

/* The rest are safe in a signal handler. */
bool unwinding_covers(uintptr_t address);
/* Does what _dl_find_object() does, and knows the trampolines too. */
int unwinding_find_object(void *address, struct dl_find_object *found);
/* If a trampoline holds the address, changes `module` to describe its area, and returns true. */
bool unwinding_describe(uintptr_t address, struct dl_phdr_info *module);
