/* A library opened with RTLD_DEEPBIND binds straight to libc, past the wrappers that keep it from harm. */
#pragma once

#include "select/elf_file.h"

#include <link.h>

/* Points the library's imports of those functions at the wrappers. It must have been relocated. */
void rebind_to_wrappers(const struct dl_phdr_info *loaded, const struct elf_file *file);
