#include "runtime/interpose/unwinders.h"

#include "runtime/core/runtime.h"
#include "runtime/interpose/state.h"
#include "runtime/interpose/thread_exit.h"
#include "runtime/patch/unwinding.h"
#include "runtime/unwind/walk.h"

#include <string.h>

/* How far above the wrapper's frame a variable of its caller may be. */
#define CALLER_FRAME_BYTES (4 * KB)

/* Where the context of an unwinder's callback has the address that it seeks, in words. */
enum {
    SOUGHT_ADDRESS = 0, /* libgcc and nongnu libunwind */
    LLVM_RESULT = 1,    /* a pointer to a variable of a caller */
    LLVM_SOUGHT_ADDRESS = 2,
};

typedef int module_visitor(struct dl_phdr_info *module, size_t size, void *context);

static int find_object(void *address, struct dl_find_object *found)
{
    thread_exit_note_lookup((uintptr_t)address);
    return unwinding_find_object(address, found);
}

static bool is_just_above(uintptr_t address, uintptr_t base)
{
    return address % sizeof address == 0 && address - base < CALLER_FRAME_BYTES;
}

/* Whether the context is a variable of the caller's, and can be read as if it were an unwinder's. */
static bool may_be_search(const uintptr_t *context)
{
    uintptr_t here = arch_stack_pointer();
    uintptr_t last = (uintptr_t)context + LLVM_SOUGHT_ADDRESS * sizeof *context;
    return is_just_above((uintptr_t)context, here) &&
           ((last ^ here) < SMALLEST_PAGE_BYTES || LOAD(runtime.confined) || page_is_readable(last));
}

/* The address in a trampoline that the context seeks, or 0. */
static uintptr_t sought_trampoline(const uintptr_t *context)
{
    if (unwinding_covers(context[SOUGHT_ADDRESS]))
        return context[SOUGHT_ADDRESS];
    bool is_llvm = is_just_above(context[LLVM_RESULT], arch_stack_pointer()) &&
                   unwinding_covers(context[LLVM_SOUGHT_ADDRESS]);
    return is_llvm ? context[LLVM_SOUGHT_ADDRESS] : 0;
}

struct module_search {
    module_visitor *visit;
    void *context;
    int result;
};

/* Runs in place of a visit of the first module, because libgcc's cache relies on the loader's lock. */
static int visit_area(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)size;
    struct module_search *search = context;
    struct dl_phdr_info area = {.dlpi_adds = first->dlpi_adds, .dlpi_subs = first->dlpi_subs};
    if (unwinding_describe(sought_trampoline(search->context), &area))
        search->result = search->visit(&area, sizeof area, search->context);
    return 1;
}

static __attribute__((noinline)) int search_with_area(module_visitor *visit, void *context)
{
    struct module_search search = {visit, context, interpose_state.iterate_modules(visit, context)};
    if (!search.result)
        interpose_state.iterate_modules(visit_area, &search);
    return search.result;
}

/*
 * Garbage collectors, sanitizers and symbolizers list the modules with this function too, and must see the
 * usual ones. So an area is shown only to a caller that seeks an address within it, after all real modules.
 */
static int iterate_modules(module_visitor *visit, void *context)
{
    if (may_be_search(context)) {
        if (sought_trampoline(context))
            return search_with_area(visit, context);
        thread_exit_note_lookup(((const uintptr_t *)context)[SOUGHT_ADDRESS]);
    }
    return interpose_state.iterate_modules(visit, context);
}

void unwinders_prepare(void)
{
    thread_exit_prepare();
    /* Valgrind, which has no vDSO, would object to a look at a context that is partly undefined. */
    if (!interpose_state.iterate_modules && loader.clock_gettime)
        interpose_state.iterate_modules = loader_find("dl_iterate_phdr").address;
}

void unwinders_bind(const struct import *import)
{
    void *value = LOAD(*import->place);
    if (import->use == IMPORT_DATA)
        return;
    if (strcmp(import->name, "_dl_find_object") == 0)
        import_replace(import, value, find_object);
    else if (interpose_state.iterate_modules && strcmp(import->name, "dl_iterate_phdr") == 0 &&
             (value == (void *)interpose_state.iterate_modules || import_is_unbound(import, value)))
        import_replace(import, value, iterate_modules);
}
