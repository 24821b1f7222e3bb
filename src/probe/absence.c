#include "probe/absence.h"

#include "elf/debug/debug_file.h"
#include "elf/names/name_match.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static void search_symbols(struct absence *absence, struct elf_symbols symbols, const char *module,
                           struct span wanted)
{
    Elf64_Sym symbol;
    struct function_name name;
    const char *text;
    for (size_t i = 0; (text = elf_symbol_at(symbols, i, &symbol)); i++) {
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if (symbol.st_shndx == SHN_UNDEF || !*text || (type != STT_FUNC && type != STT_GNU_IFUNC))
            continue;
        function_name_init(&name, text, module, symbol.st_value);
        if (!name_matches(&name, wanted, MATCH_CLONES))
            continue;
        if (type == STT_GNU_IFUNC)
            snprintf(absence->cause, sizeof absence->cause,
                     "it is an IFUNC of %.100s, which only chooses among other functions; probe the one that "
                     "it chooses",
                     module);
        else if (name_matches(&name, wanted, MATCH_FUNCTION))
            absence->is_function = true;
        else if (!strstr(text, ".cold"))
            snprintf(
                absence->cause, sizeof absence->cause,
                "the compiler has left only a clone, which may have other parameters; did you mean %.256s?",
                name.text);
    }
}

void probe_absence_search(struct absence *absence, const char *path, struct probe_target target)
{
    char module[MODULE_NAME_BYTES];
    module_name(path, module);
    struct elf_file file;
    /* A function of libc is probed where the program calls it, IFUNC or not. */
    if (strcmp(module, "libc") == 0 || !probe_is_for_module(target, module) || elf_open(&file, path) < 0)
        return;
    struct elf_file debug;
    char debug_path[PATH_MAX];
    if (elf_section_of_type(&file, SHT_SYMTAB)) {
        search_symbols(absence, elf_symbols(&file, SHT_SYMTAB), module, target.function);
    } else if (debug_file_open(&debug, &file, path, debug_path) == 0) {
        search_symbols(absence, elf_symbols(&debug, SHT_SYMTAB), module, target.function);
        elf_close(&debug);
    } else {
        search_symbols(absence, elf_symbols(&file, SHT_DYNSYM), module, target.function);
    }
    elf_close(&file);
}
