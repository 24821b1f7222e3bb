/* What the runtime can tell of seccomp filters. */
#pragma once

#include "select/elf_file.h"

/*
 * Whether the program has a filter that can kill, or has shown a sign of installing one past libc. Asking the
 * kernel would take a system call, which is what such a filter may forbid.
 */
bool confinement_is_possible(void);

/* Looks for that sign in the code of a module that is being patched. */
void confinement_examine(const struct elf_file *file);
