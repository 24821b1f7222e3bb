#include "elf/usdt/symbols.h"

/* A table lists the local symbols of each source file together, after an STT_FILE. 0 stands for no file. */
static size_t file_after(size_t file, size_t index, const Elf64_Sym *symbol, const char *name)
{
    if (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL)
        return 0;
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FILE)
        return file;
    return *name ? index : 0;
}

static size_t file_of_code(struct elf_symbols symbols, uint64_t address)
{
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0, file = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        file = file_after(file, i, &symbol, name);
        if (file && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && address - symbol.st_value < symbol.st_size)
            return file;
    }
    return 0;
}

/* Counts the symbols of that name: all of them, or those of one file. */
static size_t count_named(struct elf_symbols symbols, struct span wanted, const size_t *in_file,
                          Elf64_Sym *found)
{
    size_t count = 0;
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0, file = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        file = file_after(file, i, &symbol, name);
        if (*name != *wanted.start || symbol.st_shndx == SHN_UNDEF ||
            ELF64_ST_TYPE(symbol.st_info) == STT_FILE || (in_file && file != *in_file))
            continue;
        /* The symbol of a library's variable that the program has a copy of may carry a version. */
        struct span text = span_of(name);
        if (spans_equal((struct span){name, span_find(text, '@')}, wanted)) {
            count += !count || symbol.st_value != found->st_value;
            *found = symbol;
        }
    }
    return count;
}

bool usdt_find_symbol(struct elf_symbols symbols, struct span name, uint64_t site, Elf64_Sym *found)
{
    size_t count = count_named(symbols, name, NULL, found);
    size_t file = count > 1 ? file_of_code(symbols, site) : 0;
    if (file && !(count = count_named(symbols, name, &file, found)))
        count = count_named(symbols, name, &(size_t){0}, found);
    return count == 1;
}
