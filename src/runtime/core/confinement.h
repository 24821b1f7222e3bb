/* What the runtime can tell of seccomp filters. */
#pragma once

#include "elf/elf_file.h"

/*
 * Whether the program has a filter that can kill, or has code that installs one past libc. Asking the kernel
 * would take a system call, which is what such a filter may forbid.
 */
bool confinement_is_likely(void);
/* Also if it has only set no_new_privs, as launchers of other programs often do with no filter. */
bool confinement_is_possible(void);

/* Whether every filter that can kill, of those that it has heard of, allows a call with any arguments. */
bool confinement_allows(int number);

/* Looks for such code, and for an exec past libc, in a module that is being patched. */
void confinement_examine(const struct elf_file *file);
