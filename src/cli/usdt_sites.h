/* Prints a file's USDT sites, and whether each has room for a jump. */
#pragma once

#include "elf/elf_file.h"

/* `name` is the file as the user gave it. Returns an exit status. */
int usdt_sites_print(const struct elf_file *file, const char *name, const char *path);
