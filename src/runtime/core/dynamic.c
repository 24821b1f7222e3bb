#include "runtime/core/dynamic.h"

#include <string.h>

#define VERSION_IS_HIDDEN 0x8000

uint64_t dynamic_number(const struct link_map *module, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *dynamic_table(const struct link_map *module, Elf64_Sxword tag)
{
    /* The loader relocates some of these in place, except where they are read-only. */
    uintptr_t address = dynamic_number(module, tag);
    return (const void *)(address && address < module->l_addr ? address + module->l_addr : address);
}

static void consider(struct symbol_lookup *lookup, const Elf64_Sym *symbols, const char *names,
                     uint32_t index)
{
    if (symbols[index].st_shndx == SHN_UNDEF || strcmp(names + symbols[index].st_name, lookup->name) != 0)
        return;
    const Elf64_Half *versions = dynamic_table(lookup->module, DT_VERSYM);
    *(versions && (versions[index] & VERSION_IS_HIDDEN) ? &lookup->older : &lookup->found) = &symbols[index];
}

struct symbol_lookup dynamic_look_up(const struct link_map *module, const char *name)
{
    struct symbol_lookup lookup = {.name = name, .module = module};
    const Elf64_Sym *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    const uint32_t *table = dynamic_table(module, DT_GNU_HASH);
    const uint32_t *old_table = table ? NULL : dynamic_table(module, DT_HASH);
    for (uint32_t index = 0; old_table && index < old_table[1]; index++)
        consider(&lookup, symbols, names, index);
    if (!table || !table[0])
        return lookup;

    uint32_t bucket_count = table[0];
    uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + (size_t)table[2] * 2;
    const uint32_t *chain = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        consider(&lookup, symbols, names, index);
        if (chain[index - first_hashed] & 1)
            break;
    }
    return lookup;
}

void *dynamic_find(const struct link_map *module, const char *name)
{
    struct symbol_lookup lookup = module ? dynamic_look_up(module, name) : (struct symbol_lookup){0};
    const Elf64_Sym *symbol = lookup_symbol(&lookup);
    return symbol ? (void *)(module->l_addr + symbol->st_value) : NULL;
}

void dynamic_visit_relocations(const struct link_map *module, relocation_visitor *visit, void *context)
{
    static const Elf64_Sxword tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const Elf64_Sym *symbols = dynamic_table(module, DT_SYMTAB);
    for (size_t table = 0; symbols && table < COUNT_OF(tables); table++) {
        const Elf64_Rela *relocations = dynamic_table(module, tables[table][0]);
        size_t count = relocations ? dynamic_number(module, tables[table][1]) / sizeof *relocations : 0;
        for (size_t i = 0; i < count; i++) {
            size_t index = ELF64_R_SYM(relocations[i].r_info);
            if (index)
                visit(&relocations[i], &symbols[index], context);
        }
    }
}
