/*
 * GCC gives a function a new name whenever it changes the signature. LLVM keeps the name, and is free to
 * change any function that no other object file can call. With link-time optimisation that includes those
 * that debug information calls external, so only the symbol table can tell.
 */
#include "probe/code/callee.h"

#include "elf/debug/debug_file.h"

#include <dwarf.h>
#include <string.h>

#define START_FILTER_BYTES (256 * KB)

static int compare_addresses(const void *a, const void *b)
{
    uint64_t first = ((const struct callee_symbol *)a)->address;
    uint64_t second = ((const struct callee_symbol *)b)->address;
    return (first > second) - (first < second);
}

/* A suffix after a dot marks a clone, unless it is part of the symbol's version, or makes one of GCC's other
 * names for the same function. */
static void read_suffixes(const char *name, struct callee_symbol *symbol)
{
    for (; *(name += strcspn(name, ".@")) == '.'; name++) {
        struct span suffix = {name + 1, strcspn(name + 1, ".@")};
        bool is_clone = !is_digit(name[1]) && !span_is(suffix, "lto_priv") && !span_is(suffix, "localalias");
        symbol->is_clone |= is_clone;
        symbol->may_lack_result |= is_clone && !span_is(suffix, "constprop");
    }
}

static void add_symbols(struct callee_file *file, const struct elf_file *elf, uint32_t table)
{
    struct elf_symbols symbols = elf_symbols(elf, table);
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        /* ThinLTO shares a static function only after it has optimised it. */
        bool is_shared = (ELF64_ST_BIND(symbol.st_info) != STB_LOCAL ||
                          ELF64_ST_VISIBILITY(symbol.st_other) == STV_HIDDEN) &&
                         !strstr(name, ".llvm.");
        struct callee_symbol found = {.address = symbol.st_value,
                                      .size = symbol.st_size,
                                      .count = table == SHT_SYMTAB,
                                      .is_shared = is_shared};
        read_suffixes(name, &found);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
            ARRAY_PUSH(file->symbols, found);
    }
}

/* Aliases become one symbol. */
static void sort_symbols(struct callee_file *file)
{
    struct callee_symbol *symbols = file->symbols.items;
    qsort(symbols, file->symbols.count, sizeof *symbols, compare_addresses);
    struct callee_symbol *last = symbols;
    for (const struct callee_symbol *next = symbols + 1; next < symbols + file->symbols.count; next++) {
        if (next->address != last->address)
            *++last = *next;
        else
            last->count += next->count;
        last->is_shared |= next->is_shared;
        last->is_clone |= next->is_clone;
        last->may_lack_result |= next->may_lack_result;
    }
    file->symbols.count = (size_t)(last + 1 - symbols);
}

static void note_got_words(struct callee_file *file, const Elf64_Shdr *relocations)
{
    const struct elf_file *elf = &file->code.file;
    const Elf64_Shdr *tables[] = {elf_section_named(elf, ".got"), elf_section_named(elf, ".got.plt")};
    struct elf_symbols names = elf_symbols(elf, SHT_DYNSYM);
    struct cursor bytes = elf_section_bytes(elf, relocations);
    for (Elf64_Rela word; cursor_read(&bytes, sizeof word, &word);) {
        for (size_t i = 0; i < COUNT_OF(tables); i++) {
            Elf64_Sym named = {0};
            if (!tables[i] || word.r_offset - tables[i]->sh_addr >= tables[i]->sh_size)
                continue;
            elf_symbol_at(names, ELF64_R_SYM(word.r_info), &named);
            const struct callee_symbol *symbol =
                callee_file_symbol_at(file, named.st_value + (uint64_t)word.r_addend);
            if (symbol)
                file->symbols.items[symbol - file->symbols.items].is_in_got = true;
        }
    }
}

void callee_file_init(struct callee_file *file, const char *path)
{
    *file = (struct callee_file){0};
    machine_code_init(&file->code, path);
    const struct elf_file *elf = &file->code.file;
    if (!elf->bytes)
        return;
    add_symbols(file, elf, SHT_DYNSYM);
    add_symbols(file, elf, SHT_SYMTAB);
    struct elf_file debug;
    char debug_path[PATH_MAX];
    if (!elf_section_of_type(elf, SHT_SYMTAB) && debug_file_open(&debug, elf, path, debug_path) == 0) {
        add_symbols(file, &debug, SHT_SYMTAB);
        elf_close(&debug);
    }
    if (file->symbols.count)
        sort_symbols(file);
    for (const Elf64_Shdr *section = elf->sections; section < elf->sections + elf->section_count; section++)
        if (section->sh_type == SHT_RELA)
            note_got_words(file, section);
}

void callee_file_deinit(struct callee_file *file)
{
    machine_code_deinit(&file->code);
    free(file->symbols.items);
    free(file->branches.items);
}

const struct callee_symbol *callee_file_symbol_at(const struct callee_file *file, uint64_t address)
{
    struct callee_symbol wanted = {.address = address};
    return file->symbols.count
               ? bsearch(&wanted, file->symbols.items, file->symbols.count, sizeof wanted, compare_addresses)
               : NULL;
}

struct branch_search {
    struct callee_file *file;
    uint8_t may_start[START_FILTER_BYTES]; /* a bit for the low bits of each symbol's address */
};

static void note_branch(uint64_t to, uint64_t from, void *context)
{
    struct branch_search *search = context;
    if ((search->may_start[to / 8 % START_FILTER_BYTES] >> to % 8 & 1) &&
        callee_file_symbol_at(search->file, to))
        ARRAY_PUSH(search->file->branches, (struct branch){to, from});
}

static int compare_branches(const void *a, const void *b)
{
    uint64_t first = ((const struct branch *)a)->to;
    uint64_t second = ((const struct branch *)b)->to;
    return (first > second) - (first < second);
}

static void find_branches(struct callee_file *file)
{
    AUTO_FREE struct branch_search *search = allocate_zeroed(1, sizeof *search);
    search->file = file;
    for (size_t i = 0; i < file->symbols.count; i++) {
        uint64_t address = file->symbols.items[i].address;
        search->may_start[address / 8 % START_FILTER_BYTES] |= 1U << address % 8;
    }
    const struct elf_file *elf = &file->code.file;
    for (const Elf64_Shdr *section = elf->sections; section < elf->sections + elf->section_count; section++)
        if (section->sh_flags & SHF_EXECINSTR)
            arch_find_branches(elf_section_bytes(elf, section), section->sh_addr, note_branch, search);
    if (file->branches.count)
        qsort(file->branches.items, file->branches.count, sizeof *file->branches.items, compare_branches);
    file->has_branches = true;
}

const struct branch *callee_file_branches_to(struct callee_file *file, uint64_t address, size_t *count)
{
    if (!file->has_branches)
        find_branches(file);
    const struct branch *all = file->branches.items;
    const struct branch *first = all ? bsearch(&(struct branch){.to = address}, all, file->branches.count,
                                               sizeof *all, compare_branches)
                                     : NULL;
    while (first && first > all && first[-1].to == address)
        first--;
    for (*count = 0; first && first + *count < all + file->branches.count && first[*count].to == address;)
        ++*count;
    return first;
}

static bool has_child(Dwarf_Die *parent, int tag)
{
    Dwarf_Die child;
    FOR_EACH_CHILD (child, parent)
        if (dwarf_tag(&child) == tag)
            return true;
    return false;
}

/* A function that takes and returns nothing looks like any function under -g1. But under -g1, its source file
 * has no types at all. */
static bool is_described(Dwarf_Die function)
{
    if (dwarf_hasattr_integrate(&function, DW_AT_type) ||
        dwarf_hasattr_integrate(&function, DW_AT_prototyped) || has_child(&function, DW_TAG_formal_parameter))
        return true;
    Dwarf_Attribute name;
    Dwarf_Die unit;
    return dwarf_attr_integrate(&function, DW_AT_name, &name) &&
           dwarf_cu_die(name.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) &&
           has_child(&unit, DW_TAG_base_type);
}

static bool is_c_or_cxx(int language)
{
    enum {
        LANGUAGE_CXX_17 = 0x2a,
        LANGUAGE_C_17 = 0x2c,
    };
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           (language >= LANGUAGE_CXX_17 && language <= LANGUAGE_C_17);
}

/* GCC lists its flags, and the last -O counts. */
static bool gcc_has_optimised(const char *producer)
{
    const char *last = NULL;
    for (const char *at = producer; (at = strstr(at, " -O")); at++)
        last = at;
    return last && last[3] != '0';
}

/* From DWARF 4 on, Clang describes the calls of every function that it optimises. */
static bool clang_may_have_optimised(Dwarf_Die *function)
{
    Dwarf_Half version = 0;
    dwarf_cu_info(function->cu, &version, NULL, NULL, NULL, NULL, NULL, NULL);
    return version < 4 || dwarf_hasattr(function, DW_AT_call_all_calls) ||
           dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
}

static bool clang_has_not_optimised(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *base;
    size_t count;
    bool is_plain =
        !clang_may_have_optimised(function) &&
        dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &attribute), &base, &count) == 0 &&
        count == 1 && base->atom == DW_OP_reg0 + DWARF_FRAME_POINTER;
    Dwarf_Die child;
    Dwarf_Block block;
    FOR_EACH_CHILD (child, function)
        is_plain &= dwarf_tag(&child) != DW_TAG_formal_parameter ||
                    dwarf_formblock(dwarf_attr(&child, DW_AT_location, &attribute), &block) == 0;
    return is_plain;
}

bool callee_init(struct callee *callee, struct callee_file *file, Dwarf_Die *entry)
{
    *callee = (struct callee){.file = file, .entry = *entry};
    Dwarf_Die unit;
    Dwarf_Addr base;
    Dwarf_Attribute attribute;
    if (dwarf_ranges(entry, 0, &base, &callee->start, &callee->end) <= 0 ||
        !dwarf_diecu(entry, &unit, NULL, NULL) || dwarf_srclang(&unit) == DW_LANG_Mips_Assembler ||
        !is_described(*entry))
        return false;
    const char *producer = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute));
    const struct callee_symbol *symbol = callee_file_symbol_at(file, callee->start);
    callee->is_gcc = producer && span_starts_with(span_of(producer), "GNU");
    callee->is_c = is_c_or_cxx(dwarf_srclang(&unit));
    if (callee->is_gcc) {
        callee->is_optimised = gcc_has_optimised(producer) || !strstr(producer, " -g");
        callee->was_analysed = callee->is_optimised;
        callee->tracks_values = gcc_has_optimised(producer) && !strstr(producer, " -fno-var-tracking ");
        callee->keeps_parameters = symbol && !symbol->is_clone;
        callee->keeps_result = symbol && !symbol->may_lack_result;
    } else {
        callee->is_optimised = !callee->is_c || !clang_has_not_optimised(entry);
        callee->was_analysed = !callee->is_c || clang_may_have_optimised(entry);
        callee->tracks_values = true;
        callee->keeps_parameters = callee->keeps_result =
            !callee->is_optimised || (symbol && symbol->is_shared);
    }
    if (number_of(entry, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal)
        callee->keeps_parameters = callee->keeps_result = false;
    return true;
}

bool callee_has_informed_caller(const struct callee *callee)
{
    Dwarf_Die entry = callee->entry;
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    const char *producer = dwarf_diecu(&entry, &unit, NULL, NULL)
                               ? dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute))
                               : NULL;
    bool is_compiled_apart =
        callee->is_gcc && producer && !strstr(producer, "GIMPLE") && dwarf_haspc(&unit, callee->start) > 0;
    size_t count;
    const struct branch *branches = callee_file_branches_to(callee->file, callee->start, &count);
    for (size_t i = 0; i < count; i++)
        if (!is_compiled_apart || dwarf_haspc(&unit, branches[i].from) != 0)
            return true;
    /* LLVM relies on what it knows of a function even if it calls that through the GOT. */
    const struct callee_symbol *symbol = callee_file_symbol_at(callee->file, callee->start);
    return !symbol || (symbol->is_in_got && !callee->is_gcc);
}
