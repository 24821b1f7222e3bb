/* Finds a function's entry in debug information, where several functions may share its address. */
#pragma once

#include "elf/elf_file.h"
#include "event/probe/definition.h"

#include <elfutils/libdw.h>

enum entry_outcome {
    ENTRY_ABSENT,
    ENTRY_FOUND,
    ENTRY_FOLDED,   /* the entry at that address is, or may be, that of another function with the same code */
    ENTRY_OF_OTHER, /* it has no entry, and is either an alias of the one at that address or folded into it */
};

/* `symbols` lists all symbols at the address, each with its NUL and then an empty one. It is NULL if there is
 * none. */
enum entry_outcome probe_entry_find(Dwarf *dwarf, const struct elf_file *file, uint64_t address,
                                    const char *symbols, struct span wanted, Dwarf_Die *entry);

/* Whether a function may have been folded into that of `entry`, and have left nothing but its symbol. */
bool probe_entry_may_hide_folding(const struct elf_file *file, Dwarf_Die *entry);
/* The entry's symbol, or NULL if debug information gives only its name. */
const char *linkage_name_of(Dwarf_Die *entry);
