/*
 * Sites are found from the symbol table first, because GCC 12 leaves some C++ functions out of the section
 * that should list them all. That section adds the functions of stripped files, but only where the unwind
 * table confirms that a function starts: with -fpatchable-function-entry=N,M it points before the entry.
 */
#include "elf/functions.h"

#include "arch/patch.h"
#include "base/pages.h"
#include "elf/cache/analysis_cache.h"
#include "elf/debug/debug_file.h"
#include "elf/frame_rules.h"
#include "elf/library_calls.h"
#include "elf/symbol_rank.h"
#include "shm/catalog.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define SITE_SECTION "__patchable_function_entries"
#define VERSION_IS_HIDDEN 0x8000

static void find_site(const struct elf_file *file, struct function *function)
{
    struct cursor code = elf_bytes_at(file, function->address, PF_X);
    cursor_take(&code, function->site_offset = arch_site_offset(code));
    function->site_bytes = arch_site_bytes(code);
    /* What follows a shorter function is padding, or the next function. */
    if (function->size && function->size < function->site_offset + function->site_bytes)
        function->site_bytes = 0;
}

/* The compiler jumps into a function's .cold part, and never calls it. */
static bool is_cold_part(const char *name)
{
    for (; (name = strchr(name, '.')); name++)
        if (strncmp(name, ".cold", 5) == 0 && (name[5] == '\0' || name[5] == '.'))
            return true;
    return false;
}

static bool gives_better_name(const struct function *function, const struct function *other)
{
    return symbol_outranks(function->rank, function->name, other->rank, other->name);
}

static void add_symbols(struct function_list *list, const struct elf_file *file, struct elf_symbols symbols)
{
    /* A dynamic symbol's version is in a table of its own, and not in its name. */
    struct cursor versions = {0};
    if (symbols.table.at == elf_symbols(file, SHT_DYNSYM).table.at)
        versions = elf_section_bytes(file, elf_section_of_type(file, SHT_GNU_versym));
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        const uint8_t *version = cursor_take(&versions, sizeof(Elf64_Versym));
        bool is_hidden_version = version && (version[1] << 8 & VERSION_IS_HIDDEN);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || !*name)
            continue;
        struct function function = {
            .address = symbol.st_value,
            .name = name,
            .size = (uint32_t)min_u64(symbol.st_size, UINT32_MAX),
            .rank = rank_symbol(&symbol, name, is_hidden_version),
            .obstacle = is_cold_part(name) ? OBSTACLE_PART : OBSTACLE_NONE,
        };
        list->items[list->count++] = function;
    }
}

static void add_listed_site(struct function_list *list, const struct elf_file *file,
                            const struct unwind_index *index, uint64_t site)
{
    size_t after = unwind_index_after(index, site);
    if (!after || list->count == list->capacity)
        return;
    struct function function = {.address = unwind_index_start(index, after - 1)};
    if (after < index->count)
        function.size = (uint32_t)(unwind_index_start(index, after) - function.address);
    find_site(file, &function);
    if (function.site_bytes && function.address + function.site_offset == site)
        list->items[list->count++] = function;
}

static bool holds_word(struct cursor bytes, uint64_t offset, uint64_t value)
{
    uint64_t word;
    return cursor_take(&bytes, offset) && cursor_read(&bytes, sizeof word, &word) && word == value;
}

static void add_listed_sites(struct function_list *list, const struct elf_file *file,
                             const struct unwind_index *index, const Elf64_Shdr *section)
{
    const struct cursor sites = elf_section_bytes(file, section);
    struct cursor rest = sites;
    for (uint64_t site; cursor_read(&rest, sizeof site, &site);)
        add_listed_site(list, file, index, site);

    /* Some linkers leave zeros in the section, and the addresses in its relocations. */
    struct cursor relocations = elf_section_bytes(file, elf_section_named(file, ".rela.dyn"));
    for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);)
        if (ELF64_R_TYPE(relocation.r_info) == ELF_RELOCATION_RELATIVE &&
            relocation.r_offset - section->sh_addr < section->sh_size &&
            !holds_word(sites, relocation.r_offset - section->sh_addr, (uint64_t)relocation.r_addend))
            add_listed_site(list, file, index, (uint64_t)relocation.r_addend);
}

/*
 * Fills the empty list with the functions of `known`, and between them, without a name, every other one that
 * has unwind rules. The PLT is left out.
 */
static void merge_unnamed(struct function_list *list, const struct function_list *known,
                          const struct elf_file *file, const struct unwind_index *index)
{
    const struct function *next = known->items;
    const struct function *const end = next + known->count;
    for (size_t i = 0; i < index->count; i++) {
        uint64_t address = unwind_index_start(index, i);
        while (next < end && next->address <= address)
            list->items[list->count++] = *next++;
        if (i + FUNCTIONS_FETCHED_AHEAD < index->count)
            __builtin_prefetch(
                elf_bytes_at(file, unwind_index_start(index, i + FUNCTIONS_FETCHED_AHEAD), PF_X).at);
        if (!(list->count && list->items[list->count - 1].address == address) &&
            !library_calls_contain(file, address))
            list->items[list->count++] = (struct function){
                .address = address, .site_offset = arch_site_offset(elf_bytes_at(file, address, PF_X))};
    }
    while (next < end)
        list->items[list->count++] = *next++;
}

struct sort_key {
    uint64_t address;
    size_t index;
};

/* A stable radix sort. qsort() cannot be used, because it may call malloc. Returns `keys` or `spare`. */
static struct sort_key *sort_keys(struct sort_key *keys, struct sort_key *spare, size_t count)
{
    enum {
        DIGIT_BITS = 8,
        DIGITS = 1 << DIGIT_BITS
    };
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++)
        varying |= keys[i].address ^ keys[0].address;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
        size_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(keys[i].address >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(keys[i].address >> shift) % DIGITS]++] = keys[i];
        struct sort_key *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

static bool is_sorted(const struct function_list *list)
{
    for (size_t i = 1; i < list->count; i++)
        if (list->items[i].address < list->items[i - 1].address)
            return false;
    return true;
}

/* It is stable. A function is large, so only keys are sorted, and then each function moves once. */
static int sort_by_address(struct function_list *list)
{
    if (is_sorted(list))
        return 0;
    size_t key_bytes = 2 * list->count * sizeof(struct sort_key);
    struct sort_key *keys = pages_create_populated(key_bytes);
    struct function *items = keys ? pages_create(list->capacity * sizeof *items) : NULL;
    if (items) {
        pages_expect_writes(items, list->count * sizeof *items);
        for (size_t i = 0; i < list->count; i++)
            keys[i] = (struct sort_key){list->items[i].address, i};
        const struct sort_key *sorted = sort_keys(keys, keys + list->count, list->count);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[sorted[i].index];
        pages_destroy(list->items, list->capacity * sizeof *items);
        list->items = items;
    }
    pages_destroy(keys, key_bytes);
    return items ? 0 : -ENOMEM;
}

/* Those that have no name are the listed ones, which have their sites. */
static void find_sites(struct function_list *list, const struct elf_file *file)
{
    for (size_t i = 0; i < list->count; i++) {
        struct function *function = &list->items[i];
        if (i + FUNCTIONS_FETCHED_AHEAD < list->count)
            __builtin_prefetch(elf_bytes_at(file, function[FUNCTIONS_FETCHED_AHEAD].address, PF_X).at);
        if (function->name && !function->obstacle)
            find_site(file, function);
    }
}

/* The run of functions that share the address of `first`, and the one among them that gives the name. */
struct alias_group {
    struct function *first;
    struct function *end;
    struct function *named;
};

static struct alias_group group_at(const struct function_list *list, struct function *first)
{
    struct alias_group group = {first, first, first};
    for (; group.end < list->items + list->count && group.end->address == first->address; group.end++)
        if (group.end != first && gives_better_name(group.end, group.named))
            group.named = group.end;
    return group;
}

/*
 * Writes the group's other names to `out`, unless that is NULL. Returns their size, as aliases_size() would.
 */
static size_t put_aliases(struct alias_group group, char *out)
{
    size_t size = 0;
    for (const struct function *other = group.first; other < group.end; other++) {
        if (other == group.named || !other->name || strcmp(other->name, group.named->name) == 0)
            continue;
        size_t bytes = strlen(other->name) + 1;
        if (out)
            memcpy(out + size, other->name, bytes);
        size += bytes;
    }
    return size ? size + 1 : 0;
}

/* A function has several symbols if it has aliases, or if identical ones were folded into it. */
static int gather_aliases(struct function_list *list)
{
    struct function *const end = list->items + list->count;
    for (struct alias_group group = group_at(list, list->items); group.first < end;
         group = group_at(list, group.end))
        list->alias_bytes += put_aliases(group, NULL);
    if (!list->alias_bytes)
        return 0;
    char *out = list->aliases = pages_create(list->alias_bytes);
    if (!out)
        return -ENOMEM;
    for (struct alias_group group = group_at(list, list->items); group.first < end;
         group = group_at(list, group.end)) {
        size_t size = put_aliases(group, out);
        group.named->aliases = size ? out : NULL;
        out += size;
    }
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
            if (gives_better_name(&next, last))
                *last = next;
            continue;
        }
        if (last && next.address < last->address + last->site_offset + last->site_bytes)
            last->site_bytes = 0;
        list->items[kept++] = next;
    }
    list->count = kept;
}

bool functions_may_have_sites(const struct elf_file *file)
{
    return elf_section_of_type(file, SHT_SYMTAB) || elf_section_named(file, SITE_SECTION);
}

bool functions_are_prepared(const struct function_list *list, const struct elf_file *file)
{
    /* A few functions may start with a NOP by chance. */
    size_t sized = 0;
    for (size_t i = 0; i < list->count; i++)
        sized += list->items[i].size && list->items[i].address != file->header->e_entry;
    return list->sites && (elf_section_named(file, SITE_SECTION) || 2 * list->sites > sized);
}

bool functions_are_profiled(const struct elf_file *file)
{
    return elf_imports(file, "mcount") || elf_imports(file, "__fentry__");
}

bool functions_are_counted_for_gprof(const struct elf_file *file)
{
    return elf_imports(file, "__monstartup") || elf_imports(file, "monstartup");
}

/*
 * The file's own symbols, and those that were stripped from it and found in its debug file or .gnu_debugdata.
 */
struct symbol_tables {
    struct elf_symbols own;
    struct elf_symbols stripped;
};

static struct symbol_tables find_symbols(struct function_list *list, const struct elf_file *file,
                                         const char *path, unsigned extras)
{
    if (elf_section_of_type(file, SHT_SYMTAB))
        return (struct symbol_tables){.own = elf_symbols(file, SHT_SYMTAB)};
    bool may_search =
        elf_section_named(file, SITE_SECTION) || (extras & (FUNCTIONS_BY_RELOCATION | FUNCTIONS_ALL_NAMED));
    char debug_path[PATH_MAX];
    if (may_search && debug_file_open(&list->debug_file, file, path, debug_path) == 0)
        return (struct symbol_tables){.stripped = elf_symbols(&list->debug_file, SHT_SYMTAB)};
    int result = may_search ? debug_data_open(&list->debug_file, file) : 0;
    list->debug_data_failure = result == -ENODATA ? 0 : result;
    return (struct symbol_tables){elf_symbols(file, SHT_DYNSYM), elf_symbols(&list->debug_file, SHT_SYMTAB)};
}

static void count_sites(struct function_list *list)
{
    list->sites = 0;
    for (size_t i = 0; i < list->count; i++)
        list->sites += list->items[i].site_bytes != 0;
}

/* Fills the empty list with the functions that have a symbol or a listed site. */
static int collect(struct function_list *list, const struct elf_file *file, struct symbol_tables symbols)
{
    const Elf64_Shdr *section = elf_section_named(file, SITE_SECTION);
    struct cursor sites = elf_section_bytes(file, section);

    /* A listed site may be found twice: in the section and in its relocation. */
    list->capacity =
        (cursor_left(&symbols.own.table) + cursor_left(&symbols.stripped.table)) / sizeof(Elf64_Sym) +
        2 * cursor_left(&sites) / sizeof(uint64_t);
    list->items = pages_create(list->capacity * sizeof *list->items);
    if (!list->items)
        return -ENOMEM;
    add_symbols(list, file, symbols.own);
    add_symbols(list, file, symbols.stripped);
    if (section) {
        struct unwind_tables tables = unwind_tables_of(file);
        struct unwind_index index = unwind_index_of(&tables);
        add_listed_sites(list, file, &index, section);
    }
    int result = sort_by_address(list);
    find_sites(list, file);
    if (result == 0)
        result = gather_aliases(list);
    merge_aliases(list);
    count_sites(list);
    return result;
}

static int put_in_order(struct function_list *list)
{
    int result = sort_by_address(list);
    merge_aliases(list);
    return result;
}

/* It works on a copy of the functions, so that a failure leaves the list as it was. */
static int add_extras(struct function_list *list, const struct elf_file *file, unsigned extras)
{
    bool is_analysed = extras & (FUNCTIONS_BY_RELOCATION | FUNCTIONS_WITH_EXITS | FUNCTIONS_WITH_USDT);
    if (!is_analysed && !(extras & FUNCTIONS_OF_LIBRARIES))
        return 0;
    struct unwind_tables tables = unwind_tables_of(file);
    struct unwind_index index = is_analysed ? unwind_index_of(&tables) : (struct unwind_index){0};
    struct function_list more = *list;
    more.count = 0;
    more.capacity = list->count + index.count + library_calls_max_count(file);
    if (!(more.items = pages_create(more.capacity * sizeof *more.items)))
        return -ENOMEM;
    pages_expect_writes(more.items, max_u64(list->count, index.count) * sizeof *more.items);
    merge_unnamed(&more, list, file, &index);
    int result = put_in_order(&more);
    if (result == 0 && is_analysed)
        result =
            analyse_branches_cached(&more, file, extras & (FUNCTIONS_BY_RELOCATION | FUNCTIONS_WITH_USDT));
    if (result == 0 && (extras & FUNCTIONS_OF_LIBRARIES)) {
        library_calls_add(&more, file);
        result = put_in_order(&more);
    }
    count_sites(&more);
    const struct function_list *unused = result < 0 ? &more : list;
    pages_destroy(unused->items, unused->capacity * sizeof *unused->items);
    pages_destroy(unused->exits, unused->exit_capacity * sizeof *unused->exits);
    pages_destroy(unused->usdt_windows, unused->usdt_count * sizeof *unused->usdt_windows);
    if (result == 0)
        *list = more;
    return result;
}

static int build(struct function_list *list, const struct elf_file *file, struct symbol_tables symbols,
                 unsigned extras)
{
    int result = collect(list, file, symbols);
    if (result == 0)
        result = add_extras(list, file, extras);
    if (result < 0)
        function_list_deinit(list);
    return result;
}

int function_list_init(struct function_list *list, const struct elf_file *file, const char *path,
                       unsigned extras)
{
    *list = (struct function_list){0};
    return build(list, file, find_symbols(list, file, path, extras), extras);
}

int function_list_extend(struct function_list *list, const struct elf_file *file, const char *path,
                         unsigned extras)
{
    if (list->debug_file.size)
        return add_extras(list, file, extras);
    /* The extras may call for a search for symbols. Only if that finds some must the list be made anew. */
    struct function_list renamed = {0};
    struct symbol_tables symbols = find_symbols(&renamed, file, path, extras);
    list->debug_data_failure = renamed.debug_data_failure;
    if (!renamed.debug_file.size)
        return add_extras(list, file, extras);
    int result = build(&renamed, file, symbols, extras);
    if (result == 0) {
        function_list_deinit(list);
        *list = renamed;
    }
    return result;
}

void function_list_deinit(struct function_list *list)
{
    pages_destroy(list->items, list->capacity * sizeof *list->items);
    pages_destroy(list->exits, list->exit_capacity * sizeof *list->exits);
    pages_destroy(list->usdt_windows, list->usdt_count * sizeof *list->usdt_windows);
    pages_destroy(list->aliases, list->alias_bytes);
    elf_close(&list->debug_file);
    *list = (struct function_list){0};
}

size_t function_list_index_at(const struct function_list *list, uint64_t address)
{
    size_t after = 1;
    for (size_t end = list->count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (list->items[middle].address <= address)
            after = middle + 1;
        else
            end = middle;
    }
    return after - 1;
}

void function_name_of(struct function_name *name, const struct function *function, const char *module)
{
    function_name_init(name, function->name, module, function->address);
    name->aliases = function->aliases;
}

const char *function_symbol(const struct function *function, char room[SYMBOL_ROOM_BYTES])
{
    /* A truncated symbol could not be demangled, so if both do not fit, the library is left out. */
    if (!function->library || snprintf(room, SYMBOL_ROOM_BYTES, "%s%c%s", function->name, LIBRARY_MARK,
                                       function->library) >= SYMBOL_ROOM_BYTES)
        return function->name;
    return room;
}

const char *obstacle_text(enum obstacle obstacle)
{
    static const char *const texts[OBSTACLE_COUNT] = {
        [OBSTACLE_NONE] = "it has no patch site",
        [OBSTACLE_PART] = "it is a part of another function",
        [OBSTACLE_NOT_CALLED] = "it is not entered as a function is, or belongs to ftrail",
        [OBSTACLE_NO_SIZE] = "its symbol has no size",
        [OBSTACLE_UNDECODABLE] = "some of its bytes are not instructions",
        [OBSTACLE_TOO_SHORT] = "it is too short for a jump, and no padding follows",
        [OBSTACLE_ENTERED_EARLY] = "a jump leads back into its first bytes",
        [OBSTACLE_EARLY_RETURN_ADDRESS] = "a call returns into its first bytes",
        [OBSTACLE_FIXED_INSTRUCTION] = "one of its first instructions cannot be relocated",
        [OBSTACLE_READS_RETURN_ADDRESS] = "it reads its own return address",
        [OBSTACLE_PASSES_FLAGS] = "it takes or returns a value in the CPU's flags",
        [OBSTACLE_MAY_FAULT] = "its first instructions could fault, so only its full name selects it",
    };
    return texts[obstacle];
}
