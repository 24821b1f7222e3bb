/*
 * Whether a stub may take the place of a return address. It may only if the address lies in compiled code
 * that has unwind tables, in a module that is not known to read its callers' frames. Code that a program
 * generates, and code without tables, tends to belong to a runtime that walks stacks in its own way.
 */
#pragma once

#include "elf/elf_file.h"

/* Safe in a hook. It makes no system call. */
bool return_address_is_replaceable(uintptr_t address);

/*
 * Under the runtime's lock, for the module that is loaded from `start` to `end`, before anything is patched.
 */
void return_addresses_examine(const struct elf_file *file, uintptr_t start, uintptr_t end);
void return_addresses_forget(uintptr_t start);

/* Whether the process has a sanitizer, or must be treated as if it had. */
bool return_addresses_are_all_read(void);
