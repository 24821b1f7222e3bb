/* Keeps the results of the branch analysis on disk, from one start of a program to the next. */
#pragma once

#include "elf/functions.h"

/*
 * Until this is called, there is no cache. It reads the environment, which the program may overwrite later.
 * `build_id` is that of the module that this code is part of. Entries are written only while the thread has
 * no more seccomp filters than `harmless_filters`, because another one might kill it for creating a file.
 */
void analysis_cache_enable(struct cursor build_id, unsigned harmless_filters);

/* As analyse_branches(), whose results it takes from the cache or leaves there. The cache causes no failure.
 */
int analyse_branches_cached(struct function_list *list, const struct elf_file *file, unsigned extras);
