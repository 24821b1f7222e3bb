/* GCC links a static program without .eh_frame_hdr, the index of its unwind rules. This makes one. */
#pragma once

#include "elf/elf_file.h"

#include <link.h>

/* The caller holds the runtime's lock. This does nothing for a program that has an index, or has no rules. */
void rule_index_make(const struct dl_phdr_info *program, const struct elf_file *file);

/* The index that was made, if `address` lies in the program; else NULL. Safe in a hook. */
const uint8_t *rule_index_for(uintptr_t address);
