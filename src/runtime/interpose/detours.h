/*
 * Where a module both calls a function and takes its address, one import serves both. Changing it in a
 * running program would make the address differ from its earlier copies. So the jump in .plt.got gets a place
 * of its own.
 */
#pragma once

#include "elf/elf_file.h"
#include "runtime/interpose/imports.h"

/* A zeroed struct is empty. */
struct detours {
    struct detour_page *page;
};

/* The place that the module's calls go through, instead of `import`'s. NULL if it has no such jump. */
void **detours_make(struct detours *detours, const struct import *import, const struct elf_file *file);
/* NULL if none has been made. */
void **detours_find(const struct detours *detours, const struct import *import);
/* For a module that has been unloaded. */
void detours_deinit(struct detours *detours);
