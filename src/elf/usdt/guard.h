/* Finds the branch by which code passes over a USDT site while the site's semaphore is 0. */
#pragma once

#include "arch/usdt.h"
#include "elf/elf_file.h"

/*
 * Looks in the function for tests of a semaphore that lead to the site. Returns whether there is exactly one,
 * and then sets `address` to where that is linked.
 */
bool usdt_find_guard(const struct elf_file *file, const Elf64_Sym *function, uint64_t site,
                     uint64_t *address);
