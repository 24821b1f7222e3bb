#include "probe/result_types.h"

#include "base/io.h"
#include "elf/debug/debug_file.h"
#include "elf/debug/dwarf_file.h"
#include "probe/code/parameters.h"
#include "probe/types.h"
#include "read/module_files.h"
#include "read/shared_code.h"
#include "read/symbols.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* The entries of debug information that start at one function's address. */
struct entry_count {
    uint32_t count; /* of different functions */
    bool may_hide_folding;
};

struct result_reader {
    const struct symbols *symbols;
    const struct symbol_module *module;
    struct callee_file file;
    struct elf_file debug_elf; /* the file that has the debug information */
    uint8_t *types;
    struct entry_count *entries;
    struct name_table counted; /* the external functions among those entries */
};

static enum result_type type_of_result(struct callee *callee)
{
    struct parameter result;
    if (!result_locate(callee, &result))
        return RESULT_VOID;
    if (result.placement.passing != PASSED_IN_REGISTER || !is_word(&result.type))
        return RESULT_ELSEWHERE;
    return (is_signed(&result.type) ? RESULT_SIGNED : RESULT_UNSIGNED) +
           __builtin_ctzll(size_of(&result.type));
}

static int compare_with_function(const void *address, const void *function)
{
    uint64_t first = *(const uint64_t *)address;
    uint64_t second = ((const struct catalog_function *)function)->address;
    return (first > second) - (first < second);
}

/* Each source file may describe its own copy of an inline function. */
static void count_entry(struct result_reader *reader, Dwarf_Die *entry, struct entry_count *entries)
{
    const char *symbol = linkage_name_of(entry) ? linkage_name_of(entry) : dwarf_diename(entry);
    size_t earlier = reader->counted.names.count;
    bool is_external = symbol && dwarf_hasattr_integrate(entry, DW_AT_external);
    if (is_external)
        name_table_number(&reader->counted, span_of(symbol));
    entries->count += !is_external || reader->counted.names.count > earlier;
    entries->may_hide_folding |= probe_entry_may_hide_folding(&reader->debug_elf, entry);
}

/* How many source functions have this one's address. Mere aliases do not count, but static namesakes do. */
static size_t count_sharers(const struct result_reader *reader, size_t index)
{
    const struct symbol_module *module = reader->module;
    const struct callee_symbol *symbol =
        callee_file_symbol_at(&reader->file, module->functions[index].address);
    struct function_name name;
    if (!symbols_name(reader->symbols, module->head.first_function + (uint32_t)index, &name))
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

/* A folded function that has no entry at its address may return anything, and its calls look the same. */
static void omit_folded(const struct result_reader *reader)
{
    for (size_t i = 0; i < reader->module->head.function_count; i++)
        if (reader->entries[i].may_hide_folding && count_sharers(reader, i) > reader->entries[i].count)
            reader->types[i] = RESULT_ELSEWHERE;
}

static int read_function(Dwarf_Die *entry, void *context)
{
    struct result_reader *reader = context;
    const struct symbol_module *module = reader->module;
    struct callee callee;
    if (!callee_init(&callee, &reader->file, entry))
        return DWARF_CB_OK;
    const struct catalog_function *function =
        bsearch(&callee.start, module->functions, module->head.function_count, sizeof *function,
                compare_with_function);
    if (!function || !function->traceable)
        return DWARF_CB_OK;
    uint8_t *known = &reader->types[function - module->functions];
    enum result_type type = type_of_result(&callee);
    /* Functions that a linker has folded into one may differ in type. */
    *known = *known == RESULT_UNKNOWN || *known == type ? type : RESULT_ELSEWHERE;
    const struct callee_symbol *symbol = callee_file_symbol_at(&reader->file, callee.start);
    if (symbol && symbol->count > 1)
        count_entry(reader, entry, &reader->entries[function - module->functions]);
    return DWARF_CB_OK;
}

/* Returns a descriptor, or a negative errno: -ESTALE if the file has been replaced since it was traced. */
static int open_debug_information(struct result_reader *reader)
{
    const struct symbol_module *module = reader->module;
    const struct elf_file *file = &reader->file.code.file;
    const char *path = module->strings + module->head.path;
    struct cursor id = elf_build_id(file, NULL);
    size_t size = min_u64(cursor_left(&id), BUILD_ID_MAX_BYTES);
    if (size != module->head.build_id_bytes || (size && memcmp(id.at, module->head.build_id, size) != 0))
        return -ESTALE;
    char debug_path[PATH_MAX];
    if (!elf_section_named(file, ".debug_info") &&
        debug_file_open(&reader->debug_elf, file, path, debug_path) == 0)
        path = debug_path;
    else
        elf_open(&reader->debug_elf, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void read_module(struct result_reader *reader)
{
    const struct symbol_module *module = reader->module;
    callee_file_init(&reader->file, module->strings + module->head.path);
    AUTO_CLOSE int fd = reader->file.code.file.bytes ? open_debug_information(reader) : -ENOENT;
    struct dwarf_file debug = {0};
    if (fd >= 0)
        dwarf_file_open(&debug, fd);
    Dwarf_Die unit;
    Dwarf_Die split;
    for (Dwarf_CU *at = NULL;
         debug.dwarf && dwarf_get_units(debug.dwarf, at, &at, NULL, NULL, &unit, &split) == 0;)
        dwarf_getfuncs(split.addr ? &split : &unit, read_function, reader, 0);
    omit_folded(reader);
    dwarf_file_close(&debug);
    name_table_deinit(&reader->counted);
    elf_close(&reader->debug_elf);
    callee_file_deinit(&reader->file);
}

static void publish_module(struct trail *trail, const struct symbols *symbols,
                           const struct symbol_module *module)
{
    struct catalog_results head = {module->head.first_function, module->head.function_count};
    if (!module_is_traceable(module))
        return;
    /* The catalog's entry is reserved only when the types are known, since readers take an unfinished entry
     * for a change of the catalog. */
    AUTO_FREE uint8_t *types = allocate_zeroed(head.count, 1);
    AUTO_FREE struct entry_count *entries = allocate_zeroed(head.count, sizeof *entries);
    read_module(
        &(struct result_reader){.symbols = symbols, .module = module, .types = types, .entries = entries});
    char *payload = trail_catalog_reserve(trail, sizeof head + head.count);
    if (payload) {
        memcpy(mempcpy(payload, &head, sizeof head), types, head.count);
        trail_catalog_publish(payload, CATALOG_RESULTS);
    }
}

void result_types_publish(const struct live_instance *instance)
{
    if (!(instance->settings.options & OPTION_GRAPH_RETVAL))
        return;
    struct symbols symbols = {0};
    symbols_load(&symbols, &instance->live->trail);
    for (size_t i = 0; i < symbols.modules.count; i++)
        if (!symbols_result_type(&symbols, symbols.modules.items[i].head.first_function))
            publish_module(&instance->live->trail, &symbols, &symbols.modules.items[i]);
    symbols_deinit(&symbols);
}
