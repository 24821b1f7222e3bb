#include "runtime/coroutine/boost_context.h"

#include "runtime/core/loader.h"
#include "runtime/coroutine/switches.h"

#include <string.h>

/* In x86_64/wrappers.S. */
void boost_jump(void);
void boost_jump_on_top(void);

enum {
    JUMP,
    JUMP_ON_TOP,
};

/* Changed under the runtime's lock. `next` is set once, before any import leads to the wrapper. */
static struct {
    const char *name;
    void (*wrapper)(void);
    void *next;
    struct definition definition; /* as it is now */
} functions[] = {[JUMP] = {"jump_fcontext", .wrapper = boost_jump},
                 [JUMP_ON_TOP] = {"ontop_fcontext", .wrapper = boost_jump_on_top}};

bool boost_context_find(void)
{
    for (size_t i = 0; i < COUNT_OF(functions) && (i == JUMP || functions[JUMP].next); i++) {
        functions[i].definition = loader_find(functions[i].name);
        COMPARE_EXCHANGE(functions[i].next, NULL, functions[i].definition.address);
    }
    return functions[JUMP].next;
}

void boost_context_bind(const struct import *import)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        struct definition definition = functions[i].definition;
        void *value = LOAD(*import->place);
        if (import->use == IMPORT_DATA || !definition.address || definition.address != functions[i].next ||
            strcmp(import->name, functions[i].name) != 0)
            continue;
        if (value == definition.address || (definition.is_for_all && import_is_unbound(import, value)))
            import_replace(import, value, (void *)functions[i].wrapper);
    }
}

/* The first argument of each is the stack pointer of the context that it resumes. */
void *wrapper_boost_jump(const uintptr_t *return_slot, const uintptr_t *arguments)
{
    switches_hear((struct stack_switch){.from = (uintptr_t)return_slot, .to = arguments[0], .is_sure = true});
    return functions[JUMP].next;
}

void *wrapper_boost_jump_on_top(const uintptr_t *return_slot, const uintptr_t *arguments)
{
    switches_hear((struct stack_switch){.from = (uintptr_t)return_slot, .to = arguments[0], .is_sure = true});
    return functions[JUMP_ON_TOP].next;
}
