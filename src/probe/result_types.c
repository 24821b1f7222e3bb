#include "probe/result_types.h"

#include "probe/code/parameters.h"
#include "probe/module_walk.h"
#include "probe/types.h"
#include "read/module_files.h"

#include <string.h>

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

static void read_function(void *types, size_t index, struct callee *callee)
{
    uint8_t *known = (uint8_t *)types + index;
    enum result_type type = type_of_result(callee);
    /* Functions that a linker has folded into one may differ in type. */
    *known = *known == RESULT_UNKNOWN || *known == type ? type : RESULT_ELSEWHERE;
}

static void read_module(const struct symbols *symbols, const struct symbol_module *module, uint8_t *types)
{
    struct module_walk walk;
    module_walk_init(&walk, symbols, module);
    module_walk_run(&walk, read_function, types);
    /* A folded function that has no entry at its address may return anything, and its calls look the same. */
    for (size_t i = 0; i < module->head.function_count; i++)
        if (module_walk_may_hide_other(&walk, i))
            types[i] = RESULT_ELSEWHERE;
    module_walk_deinit(&walk);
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
    read_module(symbols, module, types);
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
