/* Lists the modules that were left alone, so that the tools can say what a filter would add. */
#pragma once

#include "elf/elf_file.h"
#include "shm/catalog.h"

/* Adds it to the catalog, unless some process has. Call it under the runtime's lock. */
void passed_over_publish(const struct elf_file *file, enum passed_over_kind kind, const char *name,
                         const char *path);
