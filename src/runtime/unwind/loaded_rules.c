#include "runtime/unwind/loaded_rules.h"

#include "arch/vectors.h"
#include "runtime/patch/unwinding.h"
#include "runtime/unwind/rule_index.h"

/* The loader's lookup takes no lock. This is not inlined, so that its saved vector registers are off the
 * stack by the time that frame_rules_find() needs its own large frame. */
static __attribute__((noinline)) bool find_module(uintptr_t address, struct loaded_module *module)
{
    struct dl_find_object found;
    if (KEEPING_VECTORS(unwinding_find_object((void *)address, &found)) != 0)
        return false;
    *module = (struct loaded_module){(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end,
                                     found.dlfo_eh_frame ? found.dlfo_eh_frame : rule_index_for(address)};
    return true;
}

bool loaded_rules_find(struct loaded_module *module, uintptr_t address, struct frame_rules *rules)
{
    if ((address < module->start || address >= module->end) && !find_module(address, module))
        return false;
    /* The tables give their own lengths. The loader's range cannot serve as their bound, since it may cover
     * only the code. */
    struct unwind_tables tables = {module->index, {.end = (const uint8_t *)INTPTR_MAX}, 0};
    return frame_rules_find(&tables, address, rules);
}
