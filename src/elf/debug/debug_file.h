/* Finds a stripped module's symbols, where gdb would look for them. */
#pragma once

#include "elf/elf_file.h"

#include <limits.h>

#define DEBUG_ROOT "/usr/lib/debug"

/*
 * Opens the separate debug file of `file`, whose own path is `path`. Returns 0, or -ENOENT if no debug file
 * matches this exact build. `found` receives the debug file's path.
 */
int debug_file_open(struct elf_file *debug, const struct elf_file *file, const char *path,
                    char found[PATH_MAX]);

/*
 * Unpacks .gnu_debugdata, a small ELF file that holds the symbols that are not dynamic. Returns 0, -ENODATA
 * if there is no such section, or one of the errors of xz_unpack().
 */
int debug_data_open(struct elf_file *debug, const struct elf_file *file);

/* A format for the file's path and debug_data_reason(). */
#define DEBUG_DATA_UNREAD "the names in .gnu_debugdata of %s were not read: %s"
const char *debug_data_reason(int failure);
