/* Finds the variable that a USDT operand names. The assembler's name for a static one need not be unique. */
#pragma once

#include "base/span.h"
#include "elf/elf_file.h"

/*
 * Finds the symbol that `name` meant in the source file of the code at `site`. Returns false if the table has
 * none of that name, or several and nothing to tell them apart.
 */
bool usdt_find_symbol(struct elf_symbols symbols, struct span name, uint64_t site, Elf64_Sym *found);
