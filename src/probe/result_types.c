#include "probe/result_types.h"

#include "base/io.h"
#include "elf/debug/debug_file.h"
#include "elf/debug/dwarf_file.h"
#include "probe/code/parameters.h"
#include "probe/types.h"
#include "read/module_files.h"
#include "read/symbols.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct result_reader {
    const struct symbol_module *module;
    struct callee_file file;
    uint8_t *types;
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
    return DWARF_CB_OK;
}

/* Returns a descriptor, or a negative errno: -ESTALE if the file has been replaced since it was traced. */
static int open_debug_information(const struct symbol_module *module, const struct elf_file *file)
{
    const char *path = module->strings + module->head.path;
    struct cursor id = elf_build_id(file, NULL);
    size_t size = min_u64(cursor_left(&id), BUILD_ID_MAX_BYTES);
    if (size != module->head.build_id_bytes || (size && memcmp(id.at, module->head.build_id, size) != 0))
        return -ESTALE;
    struct elf_file debug;
    char debug_path[PATH_MAX];
    if (!elf_section_named(file, ".debug_info") && debug_file_open(&debug, file, path, debug_path) == 0) {
        elf_close(&debug);
        path = debug_path;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void read_module(struct result_reader *reader)
{
    const struct symbol_module *module = reader->module;
    callee_file_init(&reader->file, module->strings + module->head.path);
    AUTO_CLOSE int fd =
        reader->file.code.file.bytes ? open_debug_information(module, &reader->file.code.file) : -ENOENT;
    struct dwarf_file debug = {0};
    if (fd >= 0)
        dwarf_file_open(&debug, fd);
    Dwarf_Die unit;
    Dwarf_Die split;
    for (Dwarf_CU *at = NULL;
         debug.dwarf && dwarf_get_units(debug.dwarf, at, &at, NULL, NULL, &unit, &split) == 0;)
        dwarf_getfuncs(split.addr ? &split : &unit, read_function, reader, 0);
    dwarf_file_close(&debug);
    callee_file_deinit(&reader->file);
}

static void publish_module(struct trail *trail, const struct symbol_module *module)
{
    struct catalog_results head = {module->head.first_function, module->head.function_count};
    if (!module_is_traceable(module))
        return;
    /* The catalog's entry is reserved only when the types are known, since readers take an unfinished entry
     * for a change of the catalog. */
    AUTO_FREE uint8_t *types = allocate_zeroed(head.count, 1);
    read_module(&(struct result_reader){.module = module, .types = types});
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
            publish_module(&instance->live->trail, &symbols.modules.items[i]);
    symbols_deinit(&symbols);
}
