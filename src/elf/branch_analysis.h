/*
 * The branch analysis finds the *windows* of a module: the runs of instructions that can be relocated to make
 * room for a jump, at a function's entry and at its exits.
 */
#pragma once

#include "elf/functions.h"

/*
 * Finds the exits of each function that has a site. Of the `extras`, FUNCTIONS_BY_RELOCATION first gives each
 * function without a patch site either a site or an obstacle, and FUNCTIONS_WITH_USDT adds the windows of
 * USDT sites. Returns 0, -ENOMEM, or an error of decoder_create().
 */
int analyse_branches(struct function_list *list, const struct elf_file *file, unsigned extras);
