/* The functions in the symbol table of an ELF file for any CPU, named as elf/functions.h would name them. */
#pragma once

#include "base/memory.h"

#include <libelf.h>

struct table_symbol {
    uint64_t address;
    const char *name;
    uint32_t size;
    uint32_t index; /* in the file's table */
    uint8_t rank;
};

/* A zeroed struct is empty. */
struct symbol_table {
    Elf *elf;
    ARRAY(struct table_symbol) symbols; /* in order of address, and then of index */
};

/* `fd` may be closed afterwards. */
void symbol_table_init(struct symbol_table *table, int fd);
void symbol_table_deinit(struct symbol_table *table);

/*
 * Returns the symbol that names the code at `address`, or NULL. `aliases` receives NULL, or the function's
 * other names as a function_name has them, which the caller frees.
 */
const struct table_symbol *symbol_table_find(const struct symbol_table *table, uint64_t address,
                                             char **aliases);
