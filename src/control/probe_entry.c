/*
 * An alias has no entry, and takes that of its function. A folded function has one, with its own types: gold
 * points it at the shared code, lld at address 0, and GCC leaves it without an address.
 */
#include "control/probe_entry.h"

#include "select/name_match.h"

#include <dwarf.h>
#include <string.h>

enum likeness {
    LIKENESS_NONE,
    LIKENESS_POSSIBLE,
    LIKENESS_SURE,
};

struct entry_search {
    uint64_t address;
    const struct function_name *name; /* NULL for any */
    Dwarf_Die first;                  /* of those that cover the address */
    Dwarf_Die own;
    enum likeness likeness; /* of `own` */
    bool is_folded;
};

static bool has_component(const char *text, struct span word)
{
    for (const char *at = text; word.length && (at = memmem(at, strlen(at), word.start, word.length)); at++)
        if ((at == text || at[-1] == ':') && !is_word_character(at[word.length]) && at[word.length] != ':')
            return true;
    return false;
}

static enum likeness likeness_of(Dwarf_Die *entry, const struct function_name *name)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));
    if (!symbol)
        symbol = dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_MIPS_linkage_name, &attribute));
    const char *text = symbol ? symbol : dwarf_diename(entry);
    if (!text)
        return LIKENESS_NONE;
    if (spans_equal((struct span){name->symbol, name->symbol_stem_length},
                    (struct span){text, strcspn(text, ".")}))
        return LIKENESS_SURE;
    /* GCC does not give the symbol of a C++ function that is private to its source file. */
    return !symbol && span_starts_with(span_of(name->symbol), "_Z") &&
                   has_component(name->text, (struct span){text, strcspn(text, "<")})
               ? LIKENESS_POSSIBLE
               : LIKENESS_NONE;
}

static int consider_covering(Dwarf_Die *entry, void *context)
{
    struct entry_search *search = context;
    if (dwarf_haspc(entry, search->address) <= 0)
        return DWARF_CB_OK;
    if (!search->first.addr)
        search->first = *entry;
    enum likeness likeness = search->name ? likeness_of(entry, search->name) : LIKENESS_SURE;
    search->is_folded |= likeness == LIKENESS_POSSIBLE && search->likeness == LIKENESS_POSSIBLE;
    if (likeness > search->likeness) {
        search->likeness = likeness;
        search->own = *entry;
    }
    return likeness == LIKENESS_SURE ? DWARF_CB_ABORT : DWARF_CB_OK;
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
    search->is_folded |= likeness_of(entry, search->name) != LIKENESS_NONE;
    return search->is_folded ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static void visit_entries(Dwarf *dwarf, bool only_covering, struct entry_search *search)
{
    /* Clang writes no table of addresses. */
    Dwarf_Die unit;
    Dwarf_Die split;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, &split) == 0;)
        if ((!only_covering || dwarf_haspc(&unit, search->address) > 0) &&
            dwarf_getfuncs(split.addr ? &split : &unit, only_covering ? consider_covering : consider_codeless,
                           search, 0) > 0)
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

enum entry_outcome probe_entry_find(Dwarf *dwarf, uint64_t address, const char *symbols, struct span wanted,
                                    Dwarf_Die *entry)
{
    struct entry_search any = {.address = address};
    visit_entries(dwarf, true, &any);
    if (!any.first.addr)
        return ENTRY_ABSENT;
    *entry = any.first;
    bool is_one_function = true;
    FOR_EACH_ALIAS (symbol, symbols)
        is_one_function &= are_variants(symbols, symbol);
    if (is_one_function)
        return ENTRY_FOUND;
    bool has_own = false;
    struct function_name name;
    FOR_EACH_ALIAS (symbol, symbols) {
        function_name_init(&name, symbol, "", address);
        if (!probe_selects((struct probe_target){span_of(""), wanted}, &name, address))
            continue;
        struct entry_search search = {.address = address, .name = &name};
        visit_entries(dwarf, true, &search);
        if (search.likeness != LIKENESS_SURE)
            visit_entries(dwarf, false, &search);
        if (search.is_folded || (search.own.addr && has_own && search.own.addr != entry->addr))
            return ENTRY_FOLDED;
        if (search.own.addr) {
            *entry = search.own;
            has_own = true;
        }
    }
    return ENTRY_FOUND;
}
