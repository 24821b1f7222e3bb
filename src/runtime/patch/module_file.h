/* Finds the file that a loaded module came from. */
#pragma once

#include "elf/elf_file.h"

#include <limits.h>
#include <link.h>

/* Opens the module's file and returns its path, which may lie in `buffer`. If it finds no such file, it
 * returns NULL, and leaves a note for the user unless the module is the vDSO. */
const char *module_file_open(struct elf_file *file, const struct dl_phdr_info *loaded, char buffer[PATH_MAX]);

/*
 * The module name of the link through which the program was run, such as python3 for python3.11; NULL if that
 * is the file's own. It ends with two NULs, like a list of aliases. It is known once the program's file has
 * been opened.
 */
const char *module_file_run_as(void);
