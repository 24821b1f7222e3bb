/* Keeps copies of the modules' constants, such as string literals, so that each takes a system call only
 * once. */
#pragma once

#include "base/span.h"
#include "runtime/fetch/state.h"

#include <link.h>

/*
 * These four are safe in a hook and in a signal handler. `function` is an address in the module that is
 * running, or 0 if that is not known.
 */

/* Whether the address lies in a read-only segment. */
bool constants_hold(uintptr_t address);

/* Take this before reading the bytes that constants_keep() is given. */
uint32_t constants_generation(void);
/* Keeps bytes that were read from `address`. False unless they are constants, and are few enough. */
bool constants_keep(uintptr_t function, uint32_t generation, uintptr_t address, struct span bytes);
/* Fills `out` with what was kept for this very address. Returns how many bytes that is, or 0. */
size_t constants_find(uintptr_t function, uintptr_t address, uint64_t out[CONSTANT_WORDS]);

/*
 * Call these before the program makes a system call through libc, and before it asks the loader for a symbol.
 * `words` are the call's number and arguments.
 */
void constants_notice_call(const long *words);
void constants_notice_lookup(const char *name);

/* The rest are for use under the runtime's lock. This one says whether the settings may have memory read. */
bool constants_are_wanted(void);
/* For a join before any of the program's code has run. */
void constants_begin_at_start(void);
/* Add each module once its imports lead to their wrappers, and call constants_finish() after the last. */
void constants_add_module(const struct dl_phdr_info *loaded);
void constants_finish(void);
/* For a module that has been unloaded. */
void constants_forget(uintptr_t start, uintptr_t end);
