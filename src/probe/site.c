#include "probe/site.h"

#include "base/io.h"
#include "elf/debug/debug_file.h"
#include "elf/frame_rules.h"
#include "elf/functions.h"
#include "elf/names/name_match.h"
#include "launch/program_files.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

bool type_of(Dwarf_Die *entry, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    if (!dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &attribute), type) ||
        dwarf_peel_type(type, type) != 0)
        return false;
    /* With -fdebug-types-section, this entry only refers to the real type. */
    return !dwarf_attr(type, DW_AT_signature, &attribute) || dwarf_formref_die(&attribute, type);
}

bool is_aggregate(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

uint64_t number_of(Dwarf_Die *entry, unsigned attribute, uint64_t absent)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    if (dwarf_formudata(dwarf_attr_integrate(entry, attribute, &found), &number) == 0)
        return number;
    /* DWARF 2 has an expression for a member's offset. */
    Dwarf_Op *operations;
    size_t count;
    return dwarf_getlocation(dwarf_attr_integrate(entry, attribute, &found), &operations, &count) == 0 &&
                   count == 1 && operations->atom == DW_OP_plus_uconst
               ? operations->number
               : absent;
}

struct site_search {
    struct probe_site *site;
    struct probe_target target;
    const char *run_as; /* the name under which the next file was run, or NULL */
};

void probe_suggest(struct suggestions *suggestions, const struct function_name *name)
{
    /* A clone of the wanted function, such as f.isra.0, is a better suggestion than any other name. */
    const char *wanted = suggestions->wanted;
    if (name->suffix_length && name_matches(name, span_of(wanted), MATCH_CLONES))
        suggestions->wanted = name->text;
    suggestions_offer(suggestions, name->text);
    suggestions->wanted = wanted;
}

static char *copy_symbols(const struct function *function)
{
    if (!function->name)
        return NULL;
    size_t size = aliases_size(function->aliases);
    char *symbols = allocate_zeroed(strlen(function->name) + 2 + size, 1);
    char *end = stpcpy(symbols, function->name);
    if (size)
        memcpy(end + 1, function->aliases, size);
    return symbols;
}

static void find_in(const struct site_search *search, const struct elf_file *file, const char *path,
                    const char *module, const char *run_as)
{
    struct probe_site *site = search->site;
    struct function_list functions;
    if (function_list_init(&functions, file, path, FUNCTIONS_ALL_NAMED) < 0)
        return;
    free(site->namesakes);
    site->namesakes = allocate_zeroed(functions.count + 1, sizeof *site->namesakes);
    *site->choices = '\0';
    site->namesake_count = 0;
    struct function_name name;
    for (size_t i = 0; i < functions.count; i++) {
        const struct function *function = &functions.items[i];
        function_name_of(&name, function, module);
        name.module_alias = run_as;
        if (!probe_selects(search->target, &name, function->address)) {
            probe_suggest(&site->suggestions, &name);
            continue;
        }
        site->namesakes[site->namesake_count++] =
            (struct namesake){function->address, copy_symbols(function)};
        AUTO_FREE char *choice = string_format("%s:0x%" PRIx64 " (%s)", module, function->address,
                                               name.symbol ? name.symbol : name.text);
        text_append(site->choices, sizeof site->choices, ", ", choice);
    }
    function_list_deinit(&functions);
}

/* In a stripped file, only the unwind rules show that a function starts at the probe's address. */
static void find_unnamed(const struct site_search *search, const struct elf_file *file)
{
    struct probe_site *site = search->site;
    if (!site->namesakes || !search->target.module.length || !span_starts_with(search->target.function, "0x"))
        return;
    uint64_t address = strtoull(site->wanted, NULL, 16);
    struct unwind_tables tables = unwind_tables_of(file);
    struct frame_rules rules;
    if (frame_rules_find(&tables, address, &rules) && rules.function_start == address)
        site->namesakes[site->namesake_count++] = (struct namesake){.address = address};
}

static void search_file(void *context, const char *path)
{
    struct site_search *search = context;
    struct probe_site *site = search->site;
    const char *run_as = search->run_as;
    search->run_as = NULL;
    char module[MODULE_NAME_BYTES];
    module_name(path, module);
    struct elf_file file;
    bool is_meant = probe_is_for_module(search->target, module) ||
                    (run_as && probe_is_for_module(search->target, run_as));
    if (site->namesake_count || !is_meant || elf_open(&file, path) < 0)
        return;
    struct elf_file debug;
    char debug_path[PATH_MAX];
    bool is_separate =
        !elf_section_named(&file, ".debug_info") && debug_file_open(&debug, &file, path, debug_path) == 0;
    find_in(search, is_separate ? &debug : &file, is_separate ? debug_path : path, module, run_as);
    if (!site->namesake_count)
        find_unnamed(search, &file);
    if (site->namesake_count) {
        site->file_start = probe_file_start(file.segments, file.segment_count, site->namesakes->address);
        snprintf(site->path, sizeof site->path, "%s", path);
        site->fd = open(is_separate ? debug_path : path, O_RDONLY | O_CLOEXEC);
        elf_open(&site->debug_elf, is_separate ? debug_path : path);
    } else {
        probe_absence_search(&site->absence, path, search->target);
    }
    if (is_separate)
        elf_close(&debug);
    elf_close(&file);
}

void probe_site_open(struct probe_site *site, struct probe_scope scope, struct probe_target target)
{
    *site = (struct probe_site){.fd = -1};
    site->suggestions.wanted = site->wanted =
        string_format("%.*s", (int)target.function.length, target.function.start);
    struct site_search search = {site, target, NULL};
    AUTO_FREE char *named = string_format("%.*s", (int)target.module.length, target.module.start);
    if (strchr(named, '/'))
        search_file(&search, named);
    if (scope.program) {
        char run_as[MODULE_NAME_BYTES];
        module_name(scope.program, run_as);
        search.run_as = run_as;
        program_visit_files(scope.program, search_file, &search);
        search.run_as = NULL;
    }
    const struct symbols *symbols = scope.symbols;
    for (size_t i = symbols->modules.count; i-- > 0;) {
        const struct symbol_module *module = &symbols->modules.items[i];
        search.run_as = module->name;
        search_file(&search, module->strings + module->head.path);
    }
    if (site->fd >= 0)
        dwarf_file_open(&site->debug, site->fd);
    site->dwarf = site->debug.dwarf;
}

enum entry_outcome probe_site_choose(struct probe_site *site, size_t index)
{
    if (!site->dwarf)
        return ENTRY_ABSENT;
    site->chosen = site->namesakes[index];
    return probe_entry_find(site->dwarf, &site->debug_elf, site->chosen.address, site->chosen.symbols,
                            span_of(site->wanted), &site->function);
}

void probe_site_close(struct probe_site *site)
{
    for (size_t i = 0; i < site->namesake_count; i++)
        free(site->namesakes[i].symbols);
    free(site->namesakes);
    free(site->wanted);
    dwarf_file_close(&site->debug);
    elf_close(&site->debug_elf);
    close_pointed_to(&site->fd);
}

static bool find_variable_in(Dwarf_Die *scope, struct span name, unsigned depth, Dwarf_Die *variable)
{
    Dwarf_Die child;
    FOR_EACH_CHILD (child, scope) {
        bool is_variable = dwarf_tag(&child) == DW_TAG_variable ||
                           (dwarf_tag(&child) == DW_TAG_member && dwarf_hasattr(&child, DW_AT_declaration));
        if (is_variable && dwarf_diename(&child) && span_is(name, dwarf_diename(&child))) {
            *variable = child;
            return true;
        }
    }
    struct span first = {name.start, span_find(name, ':')};
    FOR_EACH_CHILD (child, scope) {
        int tag = depth < MOST_NESTING ? dwarf_tag(&child) : 0;
        bool is_scope = tag == DW_TAG_namespace || (tag && is_aggregate(&child));
        bool is_named = is_scope && first.length + 2 < name.length && dwarf_diename(&child) &&
                        span_is(first, dwarf_diename(&child));
        if ((is_named || tag == DW_TAG_namespace) &&
            find_variable_in(&child, span_after(name, is_named ? first.length + 2 : 0), depth + 1, variable))
            return true;
    }
    return false;
}

/* A variable's address may be in another entry, which refers to its declaration. */
static bool find_definition(Dwarf_Die *scope, unsigned depth, Dwarf_Die *variable)
{
    Dwarf_Die child;
    Dwarf_Die declared;
    Dwarf_Attribute attribute;
    FOR_EACH_CHILD (child, scope) {
        if (dwarf_formref_die(dwarf_attr(&child, DW_AT_specification, &attribute), &declared) &&
            declared.addr == variable->addr) {
            *variable = child;
            return true;
        }
        if (dwarf_tag(&child) == DW_TAG_namespace && depth < MOST_NESTING &&
            find_definition(&child, depth + 1, variable))
            return true;
    }
    return false;
}

bool probe_site_find_variable(const struct probe_site *site, struct span name, Dwarf_Die *variable)
{
    Dwarf_Die unit;
    Dwarf_Die split;
    Dwarf_Die function = site->function;
    bool is_found = dwarf_diecu(&function, &unit, NULL, NULL) && find_variable_in(&unit, name, 0, variable);
    for (Dwarf_CU *at = NULL;
         !is_found && dwarf_get_units(site->dwarf, at, &at, NULL, NULL, &unit, &split) == 0;) {
        unit = split.addr ? split : unit;
        is_found = find_variable_in(&unit, name, 0, variable);
    }
    if (is_found)
        find_definition(&unit, 0, variable);
    return is_found;
}

uint64_t variable_address(Dwarf_Die *variable)
{
    Dwarf_Attribute location;
    Dwarf_Attribute indexed;
    Dwarf_Op *operation;
    size_t count;
    Dwarf_Addr address;
    if (dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &location), &operation, &count) != 0 ||
        count != 1)
        return 0;
    if (operation->atom == DW_OP_addr)
        return operation->number;
    return dwarf_getlocation_attr(&location, operation, &indexed) == 0 &&
                   dwarf_formaddr(&indexed, &address) == 0
               ? address
               : 0;
}

bool variable_thread_offset(Dwarf_Die *variable, uint64_t *offset)
{
    Dwarf_Attribute location;
    Dwarf_Attribute indexed;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &location), &operations, &count) != 0 ||
        count != 2 ||
        (operations[1].atom != DW_OP_form_tls_address && operations[1].atom != DW_OP_GNU_push_tls_address))
        return false;
    *offset = operations->number;
    /* With split debug information, the offset is in a table. */
    if (operations->atom == DW_OP_constx || operations->atom == DW_OP_GNU_const_index)
        return dwarf_getlocation_attr(&location, operations, &indexed) == 0 &&
               dwarf_formudata(&indexed, offset) == 0;
    return operations->atom == DW_OP_const8u || operations->atom == DW_OP_const4u;
}

/* The linked address of an offset in a file; 0 if the offset is not in code. */
static uint64_t address_at(const char *path, uint64_t offset)
{
    struct elf_file file;
    if (elf_open(&file, path) < 0)
        return 0;
    uint64_t address = 0;
    for (size_t i = 0; i < file.segment_count; i++) {
        const Elf64_Phdr *segment = &file.segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            offset - segment->p_offset < segment->p_filesz)
            address = segment->p_vaddr + offset - segment->p_offset;
    }
    elf_close(&file);
    return address;
}

char *probe_site_locate_offset(struct span head, struct probe_target target)
{
    AUTO_FREE char *path = string_format("%.*s", (int)target.module.length, target.module.start);
    char *after = NULL;
    uint64_t address = strchr(path, '/') && span_starts_with(target.function, "0x")
                           ? address_at(path, strtoull(target.function.start, &after, 16))
                           : 0;
    return address ? string_format("%.*s0x%" PRIx64 "%.*s", (int)(target.function.start - head.start),
                                   head.start, address, (int)(head.start + head.length - after), after)
                   : string_format("%.*s", (int)head.length, head.start);
}

int probe_site_refuse(struct probe_site *site, enum entry_outcome outcome, struct span word,
                      struct error *error)
{
    struct span function = span_of(site->wanted);
    if (outcome == ENTRY_OF_OTHER)
        return FAIL(
            error, EOPNOTSUPP,
            "'%.*s' needs debug information, but %s has none of its own, and may have been folded into "
            "%s, whose types may differ; if it is an alias, probe that name, or else use $argN and "
            "+OFFSET(...)",
            (int)word.length, word.start, site->wanted,
            dwarf_diename(&site->function) ? dwarf_diename(&site->function) : "another function");
    if (outcome == ENTRY_FOLDED)
        return FAIL(error, EOPNOTSUPP,
                    "'%.*s' needs debug information, but %.*s was folded into a function with the same code, "
                    "whose types "
                    "may differ; build it with -fno-ipa-icf and without --icf, or use $argN and +OFFSET(...)",
                    (int)word.length, word.start, (int)function.length, function.start);
    if (*site->path)
        return FAIL(error, EOPNOTSUPP,
                    "'%.*s' needs debug information, and %s has none for %.*s; build it with -g, or use "
                    "$argN and +OFFSET(...)",
                    (int)word.length, word.start, site->path, (int)function.length, function.start);
    const char *cause = probe_absence_cause(&site->absence);
    if (cause)
        return FAIL(error, ENOENT, "no function '%.*s' can be probed; %s", (int)function.length,
                    function.start, cause);
    AUTO_FREE char *phrase = suggestions_phrase(&site->suggestions);
    return FAIL(
        error, ENOENT,
        "'%.*s' needs debug information, but no known file has a function '%.*s'%s; check its name, or "
        "give PATH:FUNCTION",
        (int)word.length, word.start, (int)function.length, function.start, phrase);
}
