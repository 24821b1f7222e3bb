#include "read/late_names.h"

#include "base/text.h"
#include "read/module_files.h"

#include <string.h>

static struct code_place *saved_or_found(const struct symbols *symbols, const struct symbol_module *module,
                                         uint64_t address, enum place_fact fact)
{
    struct code_place *place = places_find(&symbols->places, module->build, address);
    return place && (place->facts & fact) ? place : NULL;
}

static struct code_place *look_up(struct symbols *symbols, const struct symbol_module *module,
                                  uint64_t address, enum place_fact fact, bool is_start)
{
    struct code_place *place = saved_or_found(symbols, module, address, fact);
    struct code_place found = {.address = address};
    if (place || !symbols->finder || (fact == PLACE_SYMBOL && !module->is_searched) ||
        !symbols->finder->find(symbols->finder, module, fact, is_start, &found))
        return place;
    place = places_add(&symbols->places, module->build, address);
    place_learn(place, &found, fact);
    return place;
}

/* Other unnamed functions are seen only as callers, and are named when they are shown. */
static bool needs_debug_file(const struct symbols *symbols, const struct symbol_module *module)
{
    for (const struct catalog_function *function = module->functions;
         function < module->functions + module->head.function_count; function++)
        if (!function->name && function->traceable &&
            !saved_or_found(symbols, module, function->address, PLACE_SYMBOL))
            return true;
    return false;
}

static void name_module(struct symbols *symbols, struct symbol_module *module)
{
    bool may_search = symbols->finder && needs_debug_file(symbols, module);
    for (uint32_t at = 0; (may_search || symbols->places.all.count) && at < module->head.function_count;
         at++) {
        const struct catalog_function *function = &module->functions[at];
        if (function->name || (module->late_names && module->late_names[at]))
            continue;
        const struct code_place *place =
            may_search ? look_up(symbols, module, function->address, PLACE_SYMBOL, true)
                       : saved_or_found(symbols, module, function->address, PLACE_SYMBOL);
        if (!place || !place->symbol || place->offset)
            continue;
        if (!module->late_names) {
            module->late_names = allocate_zeroed(module->head.function_count, sizeof *module->late_names);
            ARRAY_PUSH(symbols->blocks, module->late_names);
        }
        module->late_names[at] = (uint32_t)(place - symbols->places.all.items) + 1;
    }
}

void late_names_apply(struct symbols *symbols)
{
    for (size_t i = 0; (symbols->finder || symbols->places.all.count) && i < symbols->modules.count; i++) {
        struct symbol_module *module = &symbols->modules.items[i];
        module->build = places_build(&symbols->places, module->head.build_id, module->head.build_id_bytes);
        module->is_searched =
            symbols->finder && (symbols->finder->names_all_modules ||
                                (module->head.flags & MODULE_IS_PROGRAM) || module_is_traceable(module));
        name_module(symbols, module);
    }
}

const struct code_place *late_name_of(struct symbols *symbols, const struct location *location)
{
    struct code_place *place =
        location->in ? look_up(symbols, location->in, location->linked, PLACE_SYMBOL, false) : NULL;
    if (!place || !place->symbol)
        return NULL;
    if (!place->name) {
        struct function_name name;
        function_name_init(&name, place->symbol, location->module, place->address);
        place->name = text_escape(name.text);
    }
    return place;
}

static struct source source_at(struct symbols *symbols, const struct symbol_module *module, uint64_t address,
                               bool is_start)
{
    const struct code_place *place = look_up(symbols, module, address, PLACE_LINE, is_start);
    if (!place || !place->path)
        return (struct source){0};
    struct span path = {place->path, strnlen(place->path, SOURCE_PATH_MAX_BYTES)};
    return (struct source){
        path, span_after(path, place->directory_bytes < path.length ? place->directory_bytes : 0),
        place->line};
}

struct source source_of_function(struct symbols *symbols, uint32_t function)
{
    const struct symbol_module *module = symbols_module_of(symbols, function);
    if (!module)
        return (struct source){0};
    const struct catalog_function *entry = &module->functions[function - module->head.first_function];
    if (module->head.flags & MODULE_IS_SCRIPT)
        return (struct source){0};
    /* A call into a library has the address of its stub in the caller's module, which has no source. */
    if (entry->name < module->string_bytes && entry->name &&
        strchr(module->strings + entry->name, LIBRARY_MARK))
        return (struct source){0};
    return source_at(symbols, module, entry->address, true);
}

struct source source_of_location(struct symbols *symbols, const struct location *location)
{
    if (!location->in)
        return source_of_function(symbols, location->function);
    return source_at(symbols, location->in, location->linked, location->is_start);
}
