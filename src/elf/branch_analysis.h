/*
 * The branch analysis decides which functions without a patch site can have their first instructions
 * relocated.
 */
#pragma once

#include "elf/functions.h"

/*
 * Gives each function without a patch site either a site or an obstacle. Returns 0, -ENOMEM, or -ENOENT if
 * the decoder's library is missing.
 */
int analyse_branches(struct function_list *list, const struct elf_file *file);
