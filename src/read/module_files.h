/* Questions about a catalog's modules, for messages that explain why some code was not traced. */
#pragma once

#include "elf/elf_file.h"
#include "read/symbols.h"

/* Whether the module has at least one function that can be traced. */
bool module_is_traceable(const struct symbol_module *module);
/* Opens the module's file. Fails as elf_open() does, or with -ESTALE if the file has been replaced. */
int passed_over_open(const struct passed_over *module, struct elf_file *file);
/* The module's name as a glob that a shell takes between single quotes. The caller frees it. */
char *passed_over_glob(const struct passed_over *module);
