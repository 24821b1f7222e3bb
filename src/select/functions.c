/*
 * Sites are found from the symbol table first, because GCC 12 leaves some C++ functions out of the section
 * that should list them all. That section adds the functions of stripped files, but only where the unwind
 * table confirms that a function starts: with -fpatchable-function-entry=N,M it points before the entry.
 */
#include "select/functions.h"

#include "base/pages.h"

#include <errno.h>
#include <string.h>

#define SITE_SECTION "__patchable_function_entries"

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

/* The length of the multi-byte NOP that starts `code`, if it has room for a jump; else 0. */
static uint8_t long_nop_bytes(struct cursor code)
{
    enum {
        MOST_PREFIXES = 7
    };
    const uint8_t *start = code.at;
    while (cursor_left(&code) && code.at - start < MOST_PREFIXES && (*code.at == 0x66 || *code.at == 0x2e))
        code.at++;
    const uint8_t *opcode = cursor_take(&code, 3);
    if (!opcode || opcode[0] != 0x0f || opcode[1] != 0x1f)
        return 0;
    size_t operand = opcode[2] == 0x44 ? 2 : opcode[2] == 0x80 ? 4 : opcode[2] == 0x84 ? 5 : 0;
    return operand && cursor_take(&code, operand) ? (uint8_t)(code.at - start) : 0;
}

static bool starts_with(struct cursor code, const uint8_t *bytes, size_t size)
{
    const uint8_t *start = cursor_take(&code, size);
    return start && memcmp(start, bytes, size) == 0;
}

static void find_site(const struct elf_file *file, struct function *function)
{
    static const uint8_t five_nops[JUMP_BYTES] = {0x90, 0x90, 0x90, 0x90, 0x90};

    struct cursor code = elf_bytes_at(file, function->address, PF_X);
    if (starts_with(code, endbr64, sizeof endbr64)) {
        function->site_offset = sizeof endbr64;
        code.at += sizeof endbr64;
    }
    function->site_is_split = starts_with(code, five_nops, sizeof five_nops);
    function->site_bytes = function->site_is_split ? sizeof five_nops : long_nop_bytes(code);
    /* What follows a shorter function is padding, or the next function. */
    if (function->size && function->size < function->site_offset + function->site_bytes)
        function->site_bytes = 0;
}

/* The compiler jumps into these; they are never called. */
static bool is_cold_part(const char *name)
{
    for (; (name = strchr(name, '.')); name++)
        if (strncmp(name, ".cold", 5) == 0 && (name[5] == '\0' || name[5] == '.'))
            return true;
    return false;
}

/* Prefers "malloc" to "__libc_malloc", then the more public binding. */
static uint8_t rank_symbol(const Elf64_Sym *symbol, const char *name)
{
    unsigned binding = ELF64_ST_BIND(symbol->st_info);
    return (uint8_t)(1 + (binding != STB_LOCAL) * 4 + (name[0] != '_') * 2 + (binding == STB_GLOBAL));
}

static void add_symbols(struct function_list *list, const struct elf_file *file, const Elf64_Shdr *table)
{
    struct cursor symbols = elf_section_bytes(file, table);
    struct cursor names = elf_strings(file, table->sh_link);
    for (Elf64_Sym symbol; cursor_read(&symbols, sizeof symbol, &symbol);) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= cursor_left(&names) || !names.at[symbol.st_name])
            continue;
        const char *name = (const char *)names.at + symbol.st_name;
        struct function function = {
            .address = symbol.st_value,
            .name = name,
            .size = (uint32_t)min_u64(symbol.st_size, UINT32_MAX),
            .rank = rank_symbol(&symbol, name),
        };
        if (!is_cold_part(name))
            find_site(file, &function);
        list->items[list->count++] = function;
    }
}

/* The sorted table in .eh_frame_hdr: where each function with unwind rules starts. */
struct unwind_index {
    uint64_t base;
    struct cursor pairs;
};

static struct unwind_index read_unwind_index(const struct elf_file *file)
{
    /* Version 1, with the encodings that every linker uses. */
    static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};

    const Elf64_Phdr *segment = elf_segment(file, PT_GNU_EH_FRAME);
    struct cursor table = segment ? elf_bytes_at(file, segment->p_vaddr, 0) : (struct cursor){0};
    if (!segment || !starts_with(table, usual, sizeof usual))
        return (struct unwind_index){0};
    cursor_take(&table, sizeof usual + sizeof(uint32_t));
    size_t size = cursor_u32(&table) * sizeof(uint64_t);
    const void *pairs = cursor_take(&table, size);
    return (struct unwind_index){segment->p_vaddr, cursor_over(pairs, pairs ? size : 0)};
}

static uint64_t unwind_start(const struct unwind_index *index, size_t at)
{
    struct cursor pair = index->pairs;
    cursor_take(&pair, at * sizeof(uint64_t));
    return index->base + (uint64_t)(int32_t)cursor_u32(&pair);
}

static void add_listed_site(struct function_list *list, const struct elf_file *file,
                            const struct unwind_index *index, uint64_t site)
{
    size_t count = cursor_left(&index->pairs) / sizeof(uint64_t);
    size_t after = 0;
    for (size_t end = count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (unwind_start(index, middle) <= site)
            after = middle + 1;
        else
            end = middle;
    }
    if (!after || list->count == list->capacity)
        return;
    struct function function = {.address = unwind_start(index, after - 1)};
    if (after < count)
        function.size = (uint32_t)(unwind_start(index, after) - function.address);
    find_site(file, &function);
    if (function.site_bytes && function.address + function.site_offset == site)
        list->items[list->count++] = function;
}

static void add_listed_sites(struct function_list *list, const struct elf_file *file,
                             const Elf64_Shdr *section)
{
    struct unwind_index index = read_unwind_index(file);
    struct cursor sites = elf_section_bytes(file, section);
    for (uint64_t site; cursor_read(&sites, sizeof site, &site);)
        add_listed_site(list, file, &index, site);

    /* Some linkers leave zeros in the section, and the addresses in its relocations. */
    struct cursor relocations = elf_section_bytes(file, elf_section_named(file, ".rela.dyn"));
    for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);)
        if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE &&
            relocation.r_offset - section->sh_addr < section->sh_size)
            add_listed_site(list, file, &index, (uint64_t)relocation.r_addend);
}

/* A stable radix sort by address: qsort may call malloc. */
static int sort_by_address(struct function_list *list)
{
    enum {
        DIGIT_BITS = 8,
        DIGITS = 1 << DIGIT_BITS
    };
    struct function *spare = pages_create(list->capacity * sizeof *spare);
    if (!spare)
        return -ENOMEM;
    uint64_t varying = 0;
    for (size_t i = 0; i < list->count; i++)
        varying |= list->items[i].address ^ list->items[0].address;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
        size_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < list->count; i++)
            starts[(list->items[i].address >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < list->count; i++)
            spare[starts[(list->items[i].address >> shift) % DIGITS]++] = list->items[i];
        struct function *sorted = spare;
        spare = list->items;
        list->items = sorted;
    }
    pages_destroy(spare, list->capacity * sizeof *spare);
    return 0;
}

/* Keeps one function for each address, and drops a site that another entry point lies within. */
static void merge_aliases(struct function_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct function next = list->items[i];
        struct function *last = kept ? &list->items[kept - 1] : NULL;
        if (last && last->address == next.address) {
            if (next.rank > last->rank)
                *last = next;
            continue;
        }
        if (last && next.address < last->address + last->site_offset + last->site_bytes)
            last->site_bytes = 0;
        list->items[kept++] = next;
    }
    list->count = kept;
    for (size_t i = 0; i < kept; i++)
        list->sites += list->items[i].site_bytes != 0;
}

bool functions_may_have_sites(const struct elf_file *file)
{
    return elf_section_of_type(file, SHT_SYMTAB) || elf_section_named(file, SITE_SECTION);
}

int function_list_init(struct function_list *list, const struct elf_file *file)
{
    const Elf64_Shdr *table = elf_section_of_type(file, SHT_SYMTAB);
    if (!table)
        table = elf_section_of_type(file, SHT_DYNSYM);
    const Elf64_Shdr *section = elf_section_named(file, SITE_SECTION);
    struct cursor symbols = elf_section_bytes(file, table);
    struct cursor sites = elf_section_bytes(file, section);

    /* A listed site may be found twice: in the section and in its relocation. */
    *list = (struct function_list){.capacity = cursor_left(&symbols) / sizeof(Elf64_Sym) +
                                               cursor_left(&sites) / sizeof(uint64_t) * 2};
    list->items = pages_create(list->capacity * sizeof *list->items);
    if (!list->items)
        return -ENOMEM;
    if (table)
        add_symbols(list, file, table);
    if (section)
        add_listed_sites(list, file, section);
    if (sort_by_address(list) < 0) {
        function_list_deinit(list);
        return -ENOMEM;
    }
    merge_aliases(list);
    return 0;
}

void function_list_deinit(struct function_list *list)
{
    pages_destroy(list->items, list->capacity * sizeof *list->items);
    *list = (struct function_list){0};
}
