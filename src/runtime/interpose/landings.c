#include "runtime/interpose/landings.h"

#include "arch/cpu.h"
#include "runtime/core/loader.h"
#include "runtime/hooks/graph.h"
#include "runtime/interpose/state.h"

#include <string.h>

#define SET_LANDING "_Unwind_SetIP"

static struct unwinder_functions *const unwinder = &interpose_state.unwinder;

/* While a personality routine runs, the frame address in its context is its frame's own stack pointer. */
static void set_landing(void *context, uintptr_t address)
{
    graph_unwind(arch_stack_pointer(), unwinder->get_frame_address(context));
    unwinder->set_landing(context, address);
}

bool landings_find_unwinder(void)
{
    unwinder->definition = loader_find(SET_LANDING);
    if (!unwinder->set_landing && unwinder->definition.address &&
        (unwinder->get_frame_address = loader_find("_Unwind_GetCFA").address))
        unwinder->set_landing = unwinder->definition.address;
    return unwinder->set_landing;
}

/* The wrapper serves one unwinder, so an import that leads to another is left alone. */
void landings_bind(const struct import *import)
{
    struct definition definition = unwinder->definition;
    void *value = LOAD(*import->place);
    if (import->use != IMPORT_DATA && definition.address == unwinder->set_landing &&
        strcmp(import->name, SET_LANDING) == 0 &&
        (value == definition.address || (definition.is_for_all && import_is_unbound(import, value))))
        import_replace(import, value, set_landing);
}
