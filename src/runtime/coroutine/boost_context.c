#include "runtime/coroutine/boost_context.h"

#include "arch/hooks.h"
#include "runtime/core/loader.h"
#include "runtime/coroutine/state.h"
#include "runtime/coroutine/switches.h"

#include <string.h>

/* The port supplies these (arch/hooks.h). */
void boost_jump(void);
void boost_jump_on_top(void);

static const struct {
    const char *name;
    void (*wrapper)(void);
} functions[BOOST_FUNCTION_COUNT] = {
    [BOOST_JUMP] = {"jump_fcontext", boost_jump},
    [BOOST_JUMP_ON_TOP] = {"ontop_fcontext", boost_jump_on_top},
};

static struct boost_target *const targets = coroutine_state.boost;

bool boost_context_find(void)
{
    for (size_t i = 0; i < COUNT_OF(functions) && (i == BOOST_JUMP || targets[BOOST_JUMP].next); i++) {
        targets[i].definition = loader_find(functions[i].name);
        COMPARE_EXCHANGE(targets[i].next, NULL, targets[i].definition.address);
    }
    return targets[BOOST_JUMP].next;
}

void boost_context_bind(const struct import *import)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        struct definition definition = targets[i].definition;
        void *value = LOAD(*import->place);
        if (import->use == IMPORT_DATA || !definition.address || definition.address != targets[i].next ||
            strcmp(import->name, functions[i].name) != 0)
            continue;
        if (value == definition.address || (definition.is_for_all && import_is_unbound(import, value)))
            import_replace(import, value, (void *)functions[i].wrapper);
    }
}

/* The first argument of each is the stack pointer of the context that it resumes. */
void *wrapper_boost_jump(const struct hooked_call *call, const uintptr_t *arguments)
{
    switches_intercept(
        (struct stack_switch){.from = arch_entry_stack_pointer(call), .to = arguments[0], .is_sure = true});
    return targets[BOOST_JUMP].next;
}

void *wrapper_boost_jump_on_top(const struct hooked_call *call, const uintptr_t *arguments)
{
    switches_intercept(
        (struct stack_switch){.from = arch_entry_stack_pointer(call), .to = arguments[0], .is_sure = true});
    return targets[BOOST_JUMP_ON_TOP].next;
}
