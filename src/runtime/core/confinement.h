/*
 * What the runtime can tell of the program's seccomp filters. A program is *confined* once it has a filter
 * that can kill it for a system call, and the runtime must then avoid making any.
 */
#pragma once

#include "elf/elf_file.h"

/*
 * Whether the program has a filter that can kill, or has code that installs one past libc. Asking the kernel
 * would take a system call, which is what such a filter may forbid.
 */
bool confinement_is_likely(void);
/*
 * Like confinement_is_likely(), but also true if the program has only set no_new_privs. Launchers of other
 * programs often do that with no filter.
 */
bool confinement_is_possible(void);

/*
 * Whether each filter that can kill, of those that the runtime has seen, allows this call with any arguments.
 */
bool confinement_allows(int number);
/*
 * Like confinement_allows(), but false if the program may have installed a filter past libc: it has code for
 * that, or it has set no_new_privs and no filter has been seen since.
 */
bool confinement_surely_allows(int number);

/* Searches a module that is being patched for code that installs a filter past libc, or execs past it. */
void confinement_examine(const struct elf_file *file);

/* Call before the program makes a system call through libc. `words` are the call's number and arguments. */
void confinement_notice_call(const long *words);
