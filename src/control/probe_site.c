#include "control/probe_site.h"

#include "base/io.h"
#include "control/program_events.h"
#include "select/debug_file.h"
#include "select/functions.h"

#include <dwarf.h>
#include <fcntl.h>
#include <string.h>

bool type_of(Dwarf_Die *entry, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

uint64_t number_of(Dwarf_Die *entry, unsigned attribute, uint64_t absent)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(entry, attribute, &found), &number) == 0 ? number : absent;
}

struct search {
    struct probe_site *site;
    struct probe_target target;
};

static uint64_t find_in(const struct elf_file *file, const char *path, const char *module,
                        struct probe_target target)
{
    struct function_list functions;
    if (function_list_init(&functions, file, path, 0) < 0)
        return 0;
    uint64_t address = 0;
    struct function_name name;
    for (const struct function *function = functions.items;
         !address && function < functions.items + functions.count; function++) {
        function_name_init(&name, function->name, module, function->address);
        address = probe_selects(target, &name, function->address) ? function->address : 0;
    }
    function_list_deinit(&functions);
    return address;
}

static void search_file(void *context, const char *path)
{
    const struct search *search = context;
    struct probe_site *site = search->site;
    char module[MODULE_NAME_BYTES];
    module_name(path, module);
    struct elf_file file;
    if (site->address || !probe_is_for_module(search->target, module) || elf_open(&file, path) < 0)
        return;
    struct elf_file debug;
    char debug_path[PATH_MAX];
    bool is_apart =
        !elf_section_named(&file, ".debug_info") && debug_file_open(&debug, &file, path, debug_path);
    site->address = find_in(&file, path, module, search->target);
    if (is_apart && !site->address)
        site->address = find_in(&debug, debug_path, module, search->target);
    if (site->address) {
        snprintf(site->path, sizeof site->path, "%s", path);
        site->fd = open(is_apart ? debug_path : path, O_RDONLY | O_CLOEXEC);
    }
    if (is_apart)
        elf_close(&debug);
    elf_close(&file);
}

static int match_function(Dwarf_Die *function, void *context)
{
    struct probe_site *site = context;
    site->function = *function;
    return dwarf_haspc(function, site->address) > 0 ? DWARF_CB_ABORT : DWARF_CB_OK;
}

bool probe_site_open(struct probe_site *site, struct control *control, struct probe_target target)
{
    *site = (struct probe_site){.fd = -1};
    struct search search = {site, target};
    AUTO_FREE char *named = string_format("%.*s", (int)target.module.length, target.module.start);
    if (strchr(named, '/'))
        search_file(&search, named);
    if (control->program)
        program_visit_files(control->program, search_file, &search);
    const struct symbols *symbols = control_catalog(control);
    for (size_t i = symbols->modules.count; i-- > 0;)
        search_file(&search, symbols->modules.items[i].strings + symbols->modules.items[i].head.path);
    if (site->fd < 0 || !(site->dwarf = dwarf_begin(site->fd, DWARF_C_READ)))
        return false;
    /* Clang writes no table of addresses. */
    Dwarf_Die unit;
    Dwarf_Die split;
    for (Dwarf_CU *at = NULL; dwarf_get_units(site->dwarf, at, &at, NULL, NULL, &unit, &split) == 0;)
        if (dwarf_haspc(&unit, site->address) > 0 &&
            dwarf_getfuncs(split.addr ? &split : &unit, match_function, site, 0) > 0)
            return true;
    return false;
}

void probe_site_close(struct probe_site *site)
{
    dwarf_end(site->dwarf);
    close_pointed_to(&site->fd);
}

static bool find_variable_in(Dwarf_Die *unit, struct span name, Dwarf_Die *variable)
{
    Dwarf_Die child;
    FOR_EACH_CHILD (child, unit) {
        if (dwarf_tag(&child) == DW_TAG_variable && dwarf_diename(&child) &&
            span_is(name, dwarf_diename(&child))) {
            *variable = child;
            return true;
        }
    }
    return false;
}

bool probe_site_find_variable(const struct probe_site *site, struct span name, Dwarf_Die *variable)
{
    Dwarf_Die unit;
    Dwarf_Die function = site->function;
    if (dwarf_diecu(&function, &unit, NULL, NULL) && find_variable_in(&unit, name, variable))
        return true;
    for (Dwarf_CU *at = NULL; dwarf_get_units(site->dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
        if (find_variable_in(&unit, name, variable))
            return true;
    return false;
}

uint64_t probe_site_address_at(const char *path, uint64_t offset)
{
    struct elf_file file;
    if (elf_open(&file, path) < 0)
        return 0;
    uint64_t address = 0;
    for (const Elf64_Phdr *segment = file.segments; segment < file.segments + file.segment_count; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            offset - segment->p_offset < segment->p_filesz)
            address = segment->p_vaddr + offset - segment->p_offset;
    elf_close(&file);
    return address;
}
