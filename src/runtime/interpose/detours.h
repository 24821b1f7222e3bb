/*
 * Where a module both calls a function and takes its address, one import serves both. Changing that import in
 * a running program would make the address differ from the program's earlier copies of it. So the jump in
 * .plt.got is pointed at a word of the runtime's instead, the *detour*, which can be changed freely.
 */
#pragma once

#include "elf/elf_file.h"
#include "runtime/interpose/imports.h"

/* A zeroed struct is empty. */
struct detours {
    struct detour_page *page;
};

/*
 * Makes the module's calls go through a detour instead of `import`, and returns the detour's address. Returns
 * NULL if the module has no jump for that import.
 */
void **detours_make(struct detours *detours, const struct import *import, const struct elf_file *file);
/* Returns the detour that has been made for `import`, or NULL. */
void **detours_find(const struct detours *detours, const struct import *import);
/* For a module that has been unloaded. */
void detours_deinit(struct detours *detours);
