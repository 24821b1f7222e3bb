/* Finds the file that a loaded module came from. */
#pragma once

#include "select/elf_file.h"

#include <limits.h>
#include <link.h>

/* Opens it and returns its path, which may lie in `buffer`. NULL, with a note if due, if it has none. */
const char *module_file_open(struct elf_file *file, const struct dl_phdr_info *loaded, char buffer[PATH_MAX]);
