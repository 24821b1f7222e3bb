/*
 * A linker or a compiler may fold functions with the same code into one. An alias has no entry of its own,
 * and takes that of its function. A folded function has an entry, with its own types: gold points it at the
 * shared code, lld at address 0, and GCC leaves it without an address. A folded function that was compiled
 * without debug information looks like an alias.
 */
#include "probe/entry.h"

#include "elf/names/name_match.h"
#include "probe/site.h"
#include "read/shared_code.h"

#include <dwarf.h>
#include <string.h>

enum entry_match {
    ENTRY_MATCH_NONE,
    ENTRY_MATCH_POSSIBLE,
    ENTRY_MATCH_SURE,
};

struct entry_search {
    uint64_t address;
    const struct function_name *name; /* NULL to accept any name */
    Dwarf_Die first;                  /* the first entry that covers the address */
    Dwarf_Die own;                    /* the one that matches the name best */
    enum entry_match match;           /* of `own` */
    bool is_folded;
    bool is_ambiguous; /* another function fits as surely as `own` */
    size_t copies;     /* of the declaration of `own`, at the address or discarded by the linker */
};

const char *linkage_name_of(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));
    return symbol ? symbol
                  : dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_MIPS_linkage_name, &attribute));
}

static bool is_same_text(const char *first, const char *second)
{
    return first && second ? strcmp(basename(first), basename(second)) == 0 : first == second;
}

/* Each source file has its own copy of a header's function, and may reach the header by another path. */
static bool is_same_declaration(Dwarf_Die *first, Dwarf_Die *second)
{
    if (!is_same_text(linkage_name_of(first), linkage_name_of(second)))
        return false;
    if (linkage_name_of(first) && dwarf_hasattr_integrate(first, DW_AT_external))
        return true;
    return number_of(first, DW_AT_decl_line, 0) == number_of(second, DW_AT_decl_line, 0) &&
           is_same_text(dwarf_diename(first), dwarf_diename(second)) &&
           is_same_text(dwarf_decl_file(first), dwarf_decl_file(second));
}

static bool has_component(const char *text, struct span word)
{
    for (const char *at = text; word.length && (at = memmem(at, strlen(at), word.start, word.length)); at++)
        if ((at == text || at[-1] == ':') && !is_word_character(at[word.length]) && at[word.length] != ':')
            return true;
    return false;
}

static enum entry_match match_of(Dwarf_Die *entry, const struct function_name *name)
{
    const char *symbol = linkage_name_of(entry);
    const char *text = symbol ? symbol : dwarf_diename(entry);
    if (!text)
        return ENTRY_MATCH_NONE;
    if (spans_equal((struct span){name->symbol, name->symbol_stem_length},
                    (struct span){text, strcspn(text, ".")}))
        return ENTRY_MATCH_SURE;
    /* GCC does not give the symbol of a C++ function that is private to its source file. */
    return !symbol && span_starts_with(span_of(name->symbol), "_Z") &&
                   has_component(name->text, (struct span){text, strcspn(text, "<")})
               ? ENTRY_MATCH_POSSIBLE
               : ENTRY_MATCH_NONE;
}

static int consider_covering(Dwarf_Die *entry, void *context)
{
    struct entry_search *search = context;
    if (dwarf_haspc(entry, search->address) <= 0)
        return DWARF_CB_OK;
    if (!search->first.addr)
        search->first = *entry;
    enum entry_match match = search->name ? match_of(entry, search->name) : ENTRY_MATCH_SURE;
    search->is_folded |= match == ENTRY_MATCH_POSSIBLE && search->match == ENTRY_MATCH_POSSIBLE;
    search->is_ambiguous |= match == ENTRY_MATCH_SURE && search->match == ENTRY_MATCH_SURE &&
                            !is_same_declaration(entry, &search->own);
    if (match > search->match) {
        search->match = match;
        search->own = *entry;
    }
    return DWARF_CB_OK;
}

static int count_copies(Dwarf_Die *entry, void *context)
{
    struct entry_search *search = context;
    Dwarf_Addr start;
    bool is_discarded = dwarf_lowpc(entry, &start) == 0 && !start;
    search->copies +=
        (is_discarded || dwarf_haspc(entry, search->address) > 0) && is_same_declaration(entry, &search->own);
    return DWARF_CB_OK;
}

static int consider_codeless(Dwarf_Die *entry, void *context)
{
    struct entry_search *search = context;
    Dwarf_Addr start = 0;
    dwarf_lowpc(entry, &start);
    if (start || dwarf_hasattr(entry, DW_AT_ranges))
        return DWARF_CB_OK;
    /* A header may have an inline function of an alias's name, and `own` may be a copy of an inline one. */
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if ((dwarf_hasattr(entry, DW_AT_inline) && entry->cu != search->first.cu) ||
        (search->own.addr &&
         dwarf_formref_die(dwarf_attr(&search->own, DW_AT_abstract_origin, &attribute), &origin) &&
         origin.addr == entry->addr))
        return DWARF_CB_OK;
    search->is_folded |= match_of(entry, search->name) != ENTRY_MATCH_NONE;
    return search->is_folded ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static void visit_entries(Dwarf *dwarf, int (*visit)(Dwarf_Die *, void *), struct entry_search *search)
{
    /* Every unit is tried, since Clang writes no .debug_aranges. */
    Dwarf_Die unit;
    Dwarf_Die split;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, &split) == 0;)
        if ((visit != consider_covering || dwarf_haspc(&unit, search->address) > 0) &&
            dwarf_getfuncs(split.addr ? &split : &unit, visit, search, 0) > 0)
            return;
}

/* Suffixes do not count, nor the digit that tells the variants of a constructor or a destructor apart. */
static bool are_variants(const char *first, const char *second)
{
    size_t length = strcspn(first, ".@");
    if (length != strcspn(second, ".@"))
        return false;
    for (size_t at = 0; at < length; at++)
        if (first[at] != second[at] && !(at > 2 && first[1] == 'Z' && strchr("CD", first[at - 1]) &&
                                         is_digit(first[at]) && is_digit(second[at])))
            return false;
    return true;
}

/* Static functions of one name, from different source files, each leave a symbol where they are folded. */
static bool has_folded_namesake(Dwarf *dwarf, const struct elf_file *file, const char *name, uint64_t address,
                                Dwarf_Die *entry)
{
    struct elf_symbols symbols = elf_symbols(file, SHT_SYMTAB);
    size_t count = 0;
    Elf64_Sym symbol;
    const char *other;
    for (size_t i = 0; (other = elf_symbol_at(symbols, i, &symbol)); i++)
        count += symbol.st_value == address && strcmp(other, name) == 0;
    if (count < 2)
        return false;
    struct entry_search search = {.address = address, .own = *entry};
    visit_entries(dwarf, count_copies, &search);
    return search.copies < count;
}

/* GNU ld never folds, and is the one linker that leaves no mark of its own in the file. rustc folds by making
 * aliases. */
bool probe_entry_may_hide_folding(const struct elf_file *file, Dwarf_Die *entry)
{
    struct cursor comment = elf_section_bytes(file, elf_section_named(file, ".comment"));
    size_t size = cursor_left(&comment);
    Dwarf_Die unit;
    return !size || memmem(comment.at, size, "LLD", strlen("LLD")) ||
           memmem(comment.at, size, "mold", strlen("mold")) ||
           elf_section_named(file, ".note.gnu.gold-version") ||
           (dwarf_diecu(entry, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust);
}

/* Whether `name` is only another name of the function of `entry`, such as malloc for __libc_malloc. */
static bool is_plain_alias(const struct function_name *name, const char *symbols, Dwarf_Die *entry)
{
    struct function_name other;
    FOR_EACH_ALIAS (symbol, symbols) {
        function_name_init(&other, symbol, "", name->address);
        if (match_of(entry, &other) != ENTRY_MATCH_NONE && shared_code_is_same_function(name, &other))
            return true;
    }
    return false;
}

enum entry_outcome probe_entry_find(Dwarf *dwarf, const struct elf_file *file, uint64_t address,
                                    const char *symbols, struct span wanted, Dwarf_Die *entry)
{
    struct entry_search any = {.address = address};
    visit_entries(dwarf, consider_covering, &any);
    if (!any.first.addr)
        return ENTRY_ABSENT;
    *entry = any.first;
    bool is_one_function = true;
    FOR_EACH_ALIAS (symbol, symbols)
        is_one_function &= are_variants(symbols, symbol);
    if (is_one_function && !any.is_ambiguous)
        return symbols && has_folded_namesake(dwarf, file, symbols, address, entry) ? ENTRY_FOLDED
                                                                                    : ENTRY_FOUND;
    bool has_own = false;
    bool is_alias = false;
    struct function_name name;
    FOR_EACH_ALIAS (symbol, symbols) {
        function_name_init(&name, symbol, "", address);
        if (!probe_selects((struct probe_target){span_of(""), wanted}, &name, address))
            continue;
        struct entry_search search = {.address = address, .name = &name};
        visit_entries(dwarf, consider_covering, &search);
        if (search.match != ENTRY_MATCH_SURE)
            visit_entries(dwarf, consider_codeless, &search);
        if (search.is_folded || search.is_ambiguous ||
            (search.own.addr && has_own && search.own.addr != entry->addr))
            return ENTRY_FOLDED;
        if (search.own.addr && has_folded_namesake(dwarf, file, symbol, address, &search.own))
            return ENTRY_FOLDED;
        is_alias |= is_plain_alias(&name, symbols, &any.first);
        if (search.own.addr) {
            *entry = search.own;
            has_own = true;
        }
    }
    return has_own || is_alias || !probe_entry_may_hide_folding(file, entry) ? ENTRY_FOUND : ENTRY_OF_OTHER;
}
