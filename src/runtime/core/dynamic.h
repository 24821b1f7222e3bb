/*
 * Reads the dynamic section of a loaded module. The runtime looks symbols up by itself, because dlsym() would
 * reach the runtime's own wrapper, takes a lock, and may allocate. Nothing here calls libc.
 */
#pragma once

#include "base/base.h"

#include <link.h>

/* The value of an entry in the dynamic section, or what that value points at; 0 if there is no such entry. */
uint64_t dynamic_number(const struct link_map *module, Elf64_Sxword tag);
const void *dynamic_table(const struct link_map *module, Elf64_Sxword tag);

struct symbol_lookup {
    const char *name;
    const struct link_map *module;
    const Elf64_Sym *found; /* the default version, or NULL */
    const Elf64_Sym *older; /* another version, or NULL */
};

/* Finds one module's definitions of `name`. */
struct symbol_lookup dynamic_look_up(const struct link_map *module, const char *name);

static inline const Elf64_Sym *lookup_symbol(const struct symbol_lookup *lookup)
{
    return lookup->found ? lookup->found : lookup->older;
}

/* The address of the module's definition; NULL if it has none, or if `module` is NULL. */
void *dynamic_find(const struct link_map *module, const char *name);

typedef void relocation_visitor(const Elf64_Rela *relocation, const Elf64_Sym *symbol, void *context);

/* Visits each of the module's relocations that names a symbol. */
void dynamic_visit_relocations(const struct link_map *module, relocation_visitor *visit, void *context);
