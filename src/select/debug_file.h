/* Finds the separate file that has a stripped module's symbols, where gdb would look for it. */
#pragma once

#include "select/elf_file.h"

#include <limits.h>

/* False if there is none that belongs to this very build. `found` receives its path. */
bool debug_file_open(struct elf_file *debug, const struct elf_file *file, const char *path,
                     char found[PATH_MAX]);
