#include "probe/module_walk.h"

#include "elf/debug/debug_file.h"
#include "read/shared_code.h"

#include <dwarf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The entries of debug information that start at one function's address. */
struct entry_count {
    uint32_t count; /* of different functions */
    bool may_hide_folding;
};

struct module_visit {
    struct module_walk *walk;
    described_callback *visit;
    void *context;
};

static int compare_with_function(const void *address, const void *function)
{
    uint64_t first = *(const uint64_t *)address;
    uint64_t second = ((const struct catalog_function *)function)->address;
    return (first > second) - (first < second);
}

/* Each source file may describe its own copy of an inline function. */
static void count_entry(struct module_walk *walk, Dwarf_Die *entry, struct entry_count *entries)
{
    const char *symbol = linkage_name_of(entry) ? linkage_name_of(entry) : dwarf_diename(entry);
    size_t earlier = walk->counted.names.count;
    bool is_external = symbol && dwarf_hasattr_integrate(entry, DW_AT_external);
    if (is_external)
        name_table_number(&walk->counted, span_of(symbol));
    entries->count += !is_external || walk->counted.names.count > earlier;
    entries->may_hide_folding |= probe_entry_may_hide_folding(&walk->debug_elf, entry);
}

/* How many source functions have this one's address. Mere aliases do not count, but static namesakes do. */
static size_t count_sharers(const struct module_walk *walk, size_t index)
{
    const struct symbol_module *module = walk->module;
    const struct callee_symbol *symbol = callee_file_symbol_at(&walk->file, module->functions[index].address);
    struct function_name name;
    if (!symbols_name(walk->symbols, module->head.first_function + (uint32_t)index, &name))
        return 1;
    size_t names = 1;
    FOR_EACH_ALIAS (alias, name.aliases)
        names++;
    struct name_table others = {0};
    shared_code_add_names(&name, &others);
    size_t count = 1 + others.names.count + (symbol ? excess_over(symbol->count, names) : 0);
    name_table_deinit(&others);
    return count;
}

bool module_walk_may_hide_other(const struct module_walk *walk, size_t index)
{
    return walk->entries[index].may_hide_folding && count_sharers(walk, index) > walk->entries[index].count;
}

static int visit_entry(Dwarf_Die *entry, void *context)
{
    const struct module_visit *visit = context;
    struct module_walk *walk = visit->walk;
    const struct symbol_module *module = walk->module;
    struct callee callee;
    if (!callee_init(&callee, &walk->file, entry))
        return DWARF_CB_OK;
    const struct catalog_function *function =
        bsearch(&callee.start, module->functions, module->head.function_count, sizeof *function,
                compare_with_function);
    if (!function || !function->traceable)
        return DWARF_CB_OK;
    const struct callee_symbol *symbol = callee_file_symbol_at(&walk->file, callee.start);
    if (symbol && symbol->count > 1)
        count_entry(walk, entry, &walk->entries[function - module->functions]);
    visit->visit(visit->context, (size_t)(function - module->functions), &callee);
    return DWARF_CB_OK;
}

void module_walk_run(struct module_walk *walk, described_callback *visit, void *context)
{
    Dwarf_Die unit;
    Dwarf_Die split;
    for (Dwarf_CU *at = NULL;
         walk->debug.dwarf && dwarf_get_units(walk->debug.dwarf, at, &at, NULL, NULL, &unit, &split) == 0;)
        dwarf_getfuncs(split.addr ? &split : &unit, visit_entry, &(struct module_visit){walk, visit, context},
                       0);
}

static bool is_file_of(const struct elf_file *file, const struct symbol_module *module)
{
    struct cursor id = elf_build_id(file, NULL);
    size_t size = min_u64(cursor_left(&id), BUILD_ID_MAX_BYTES);
    return size == module->head.build_id_bytes && (!size || memcmp(id.at, module->head.build_id, size) == 0);
}

void module_walk_init(struct module_walk *walk, const struct symbols *symbols,
                      const struct symbol_module *module)
{
    *walk =
        (struct module_walk){symbols, module, .fd = -1,
                             .entries = allocate_zeroed(module->head.function_count, sizeof *walk->entries)};
    const char *path = module->strings + module->head.path;
    callee_file_init(&walk->file, path);
    const struct elf_file *file = &walk->file.code.file;
    walk->has_file = file->bytes && is_file_of(file, module);
    if (!walk->has_file)
        return;
    char debug_path[PATH_MAX];
    if (!elf_section_named(file, ".debug_info") &&
        debug_file_open(&walk->debug_elf, file, path, debug_path) == 0)
        path = debug_path;
    else
        elf_open(&walk->debug_elf, path);
    walk->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (walk->fd >= 0)
        dwarf_file_open(&walk->debug, walk->fd);
}

void module_walk_deinit(struct module_walk *walk)
{
    dwarf_file_close(&walk->debug);
    if (walk->fd >= 0)
        close(walk->fd);
    name_table_deinit(&walk->counted);
    elf_close(&walk->debug_elf);
    callee_file_deinit(&walk->file);
    free(walk->entries);
}
