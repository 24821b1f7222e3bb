#include "runtime/fetch/symbols.h"

#include "elf/debug/debug_file.h"
#include "event/probe/definition.h"
#include "runtime/core/dynamic.h"
#include "runtime/core/loader.h"
#include "runtime/fetch/thread_locals.h"
#include "runtime/patch/module_file.h"
#include "runtime/patch/module_memory.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct variable {
    uintptr_t in_module; /* any address in the module that defines it; 0 if none does */
    uintptr_t bias;
    Elf64_Sym symbol;
};

static bool find_in_file(const struct elf_file *file, const char *name, Elf64_Sym *symbol)
{
    static const uint32_t tables[] = {SHT_DYNSYM, SHT_SYMTAB};
    const char *found;
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        struct elf_symbols symbols = elf_symbols(file, tables[table]);
        for (size_t i = 0; (found = elf_symbol_at(symbols, i, symbol)); i++)
            if (symbol->st_shndx != SHN_UNDEF && strcmp(found, name) == 0)
                return true;
    }
    return false;
}

static struct variable find_exported(const char *name)
{
    for (const struct link_map *module = loader.first_module; module; module = module->l_next) {
        const Elf64_Sym *symbol = dynamic_look_up(module, name).found;
        if (symbol &&
            (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT || ELF64_ST_TYPE(symbol->st_info) == STT_TLS))
            return (struct variable){(uintptr_t)module->l_ld, module->l_addr, *symbol};
    }
    return (struct variable){0};
}

/*
 * If the program has a copy of a library's variable, that copy is the one in use. So an exported variable
 * comes first.
 */
static struct variable find_variable(struct span symbol, uintptr_t address, const struct dl_phdr_info *loaded)
{
    char name[NAME_MAX_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)symbol.length, symbol.start);
    struct elf_file file;
    struct elf_file debug;
    char buffer[PATH_MAX];
    const char *path = module_file_open(&file, loaded, buffer);
    struct variable own = {address, .bias = loaded->dlpi_addr};
    bool is_own = path && find_in_file(&file, name, &own.symbol);
    struct variable exported = is_own && !*loaded->dlpi_name ? (struct variable){0} : find_exported(name);
    char debug_path[PATH_MAX];
    if (path && !is_own && !exported.in_module &&
        (debug_file_open(&debug, &file, path, debug_path) == 0 || debug_data_open(&debug, &file) == 0)) {
        is_own = find_in_file(&debug, name, &own.symbol);
        elf_close(&debug);
    }
    if (path)
        elf_close(&file);
    return is_own && !exported.in_module ? own : exported;
}

/* `is_beside` says that the variables are those of the probed code's module, which outlives its probes. */
static void link_thread_local(struct fetch_path *path, uintptr_t in_module, uint64_t offset, bool is_beside)
{
    path->source = FETCH_THREAD_LOCAL;
    path->constant = (uintptr_t)thread_locals_create(in_module, is_beside);
    path->offsets[0] = (int32_t)((uint64_t)path->offsets[0] + offset);
    if (!path->constant)
        publish_note(
            "a probe reads thread-local variables of a module that has none, or whose libc does not say "
            "where they are; it records (fault)");
}

struct symbol_search_in_module {
    uintptr_t address;
    struct dl_phdr_info loaded;
};

static bool module_holds(const struct dl_phdr_info *loaded, uintptr_t address)
{
    uintptr_t start;
    uintptr_t end;
    module_extent(loaded, &start, &end);
    return address - start < end - start;
}

static int copy_if_holding(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    struct symbol_search_in_module *search = context;
    search->loaded = *loaded;
    return module_holds(loaded, search->address);
}

/* Where libc is called, a name is first looked for in the caller's module. */
static void link_symbol(struct fetch_path *path, struct probed_code code,
                        const struct symbol_search_in_module *function)
{
    struct variable variable = find_variable(path->symbol, code.address, code.loaded);
    if (!variable.in_module && code.is_call_into_libc)
        variable = find_variable(path->symbol, function->address, &function->loaded);
    if (!variable.in_module) {
        publish_note("a probe reads @%.*s, which is no variable of %s; it records (fault)",
                     (int)path->symbol.length, path->symbol.start,
                     *code.loaded->dlpi_name ? code.loaded->dlpi_name : program_invocation_short_name);
        path->source = FETCH_NOTHING;
    } else if (ELF64_ST_TYPE(variable.symbol.st_info) == STT_TLS) {
        link_thread_local(path, variable.in_module, variable.symbol.st_value,
                          module_holds(code.loaded, variable.in_module));
    } else {
        path->constant = variable.bias + variable.symbol.st_value;
    }
}

void fetch_path_link(struct fetch_path *path, struct probed_code code)
{
    if (path->source != FETCH_THREAD_LOCAL && path->source != FETCH_SYMBOL)
        return;
    struct symbol_search_in_module function = {
        code.is_call_into_libc ? (uintptr_t)loader_libc("getpid") : code.address, *code.loaded};
    const struct dl_phdr_info *loaded = &function.loaded;
    if (code.is_call_into_libc && !loader.iterate_modules(copy_if_holding, &function))
        path->source = FETCH_NOTHING;
    else if (path->source == FETCH_THREAD_LOCAL)
        link_thread_local(path, function.address, 0, !code.is_call_into_libc);
    else if (path->symbol.length)
        link_symbol(path, code, &function);
    else
        path->constant = loaded->dlpi_addr + probe_file_start(loaded->dlpi_phdr, loaded->dlpi_phnum,
                                                              function.address - loaded->dlpi_addr);
}
