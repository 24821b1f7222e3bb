/* Decides which functions without a patch site can safely have their first instructions moved. */
#pragma once

#include "elf/functions.h"

/* Gives each such function a site or an obstacle. Returns 0, -ENOMEM, or -ENOENT if the decoder's library is
 * missing. */
int analyse_branches(struct function_list *list, const struct elf_file *file);
