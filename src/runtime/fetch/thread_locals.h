/* Finds the calling thread's copy of a module's thread-local variables, without asking the loader. */
#pragma once

#include "runtime/fetch/memory_reader.h"

#include <link.h>

struct thread_locals;

/*
 * Under the runtime's lock, and within dl_iterate_phdr. Describes the variables of the module that holds
 * `address`. Returns NULL if it has none, or if libc does not say where it keeps them. `stays_loaded` says
 * that the module is there for as long as the result is used.
 */
const struct thread_locals *thread_locals_create(uintptr_t address, bool stays_loaded);

/*
 * Returns the address of the block that has them, or 0. Safe in a hook. A thread that has not yet used the
 * variables of a library from dlopen has no copy of them. It then gets a block in which the variable at
 * `offset` has its initial value.
 */
uintptr_t thread_locals_find(const struct thread_locals *locals, struct reading_place place, size_t offset);
