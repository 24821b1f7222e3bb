/* Lists the modules that were left alone, so that the tools can say which filter would have them traced. */
#pragma once

#include "elf/elf_file.h"
#include "shm/catalog.h"

/* Adds the module to the catalog, unless some process has done so already. Call it under the runtime's lock.
 */
void passed_over_publish(const struct elf_file *file, enum passed_over_kind kind, const char *name,
                         const char *path);
