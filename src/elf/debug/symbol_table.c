#include "elf/debug/symbol_table.h"

#include "elf/symbol_rank.h"

#include <gelf.h>

static void add_symbols(struct symbol_table *table, Elf_Scn *section, size_t names)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(table->elf, names, symbol.st_name);
        if (name && *name)
            ARRAY_PUSH(table->symbols, (struct table_symbol){symbol.st_value, name,
                                                             (uint32_t)min_u64(symbol.st_size, UINT32_MAX),
                                                             (uint32_t)i, rank_symbol(&symbol, name, false)});
    }
}

static int compare_symbols(const void *a, const void *b)
{
    const struct table_symbol *first = a;
    const struct table_symbol *second = b;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

void symbol_table_init(struct symbol_table *table, int fd)
{
    elf_version(EV_CURRENT);
    *table = (struct symbol_table){.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(table->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
            add_symbols(table, section, header.sh_link);
    elf_cntl(table->elf, ELF_C_FDDONE);
    if (table->symbols.count)
        qsort(table->symbols.items, table->symbols.count, sizeof *table->symbols.items, compare_symbols);
}

void symbol_table_deinit(struct symbol_table *table)
{
    elf_end(table->elf);
    free(table->symbols.items);
}

static char *list_aliases(const struct table_symbol *first, const struct table_symbol *end, const char *name)
{
    ARRAY(char) list = {0};
    for (const struct table_symbol *other = first; other < end; other++) {
        if (strcmp(other->name, name) == 0)
            continue;
        size_t bytes = strlen(other->name) + 1;
        /* New room is zeroed, so the byte after the last name ends the list. */
        ARRAY_RESERVE(list, list.count + bytes + 1);
        memcpy(list.items + list.count, other->name, bytes);
        list.count += bytes;
    }
    return list.items;
}

const struct table_symbol *symbol_table_find(const struct symbol_table *table, uint64_t address,
                                             char **aliases)
{
    *aliases = NULL;
    const struct table_symbol *symbols = table->symbols.items;
    size_t after = 0;
    for (size_t end = table->symbols.count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (symbols[middle].address <= address)
            after = middle + 1;
        else
            end = middle;
    }
    if (!after)
        return NULL;
    const struct table_symbol *first = &symbols[after - 1];
    while (first > symbols && first[-1].address == first->address)
        first--;
    const struct table_symbol *best = first;
    for (const struct table_symbol *other = first + 1; other < symbols + after; other++)
        if (symbol_outranks(other->rank, other->name, best->rank, best->name))
            best = other;
    if (address != best->address && address - best->address >= best->size)
        return NULL;
    *aliases = list_aliases(first, symbols + after, best->name);
    return best;
}
