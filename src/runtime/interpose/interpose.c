#include "runtime/interpose/interpose.h"

#include "runtime/core/lineage.h"
#include "runtime/core/runtime.h"
#include "runtime/events/events.h"
#include "runtime/fetch/constants.h"
#include "runtime/hooks/return_address.h"
#include "runtime/interpose/imports.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>

static const struct interposed_function *const tables[] = {interposed_memory,   interposed_locks,
                                                           interposed_signals,  interposed_threads,
                                                           interposed_mappings, interposed_descriptor_calls,
                                                           interposed_polls,    interposed_thread_calls};

static const unsigned groups_of_events[RUNTIME_BUILTINS] = {
    [BUILTIN_KMALLOC] = INTERPOSE_MEMORY,
    [BUILTIN_KFREE] = INTERPOSE_MEMORY,
    [BUILTIN_CONTENTION_BEGIN] = INTERPOSE_CONTENTION,
    [BUILTIN_CONTENTION_END] = INTERPOSE_CONTENTION,
    [BUILTIN_SIGNAL_DELIVER] = INTERPOSE_SIGNALS,
    /* The thunks tell an interrupted wait which signal it was. */
    [BUILTIN_WAIT_END] = INTERPOSE_WAITS | INTERPOSE_SIGNALS,
    [BUILTIN_WAKE] = INTERPOSE_WAITS,
    [BUILTIN_HOLD] = INTERPOSE_HOLDS,
};

static bool settings_want(const struct settings *settings, enum builtin_event event)
{
    if (event == BUILTIN_USAGE)
        return settings_triggers_for(settings, TRIGGER_USAGE);
    return event == BUILTIN_HOLD ? settings->tracer.calls == CALLS_WITHIN_HOLDS
                                 : settings_want_builtins(settings, event, event);
}

static bool is_wanted(enum builtin_event event)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = active_settings(index);
        if (settings && settings_want(settings, event))
            return true;
    }
    return false;
}

unsigned interpose_groups_wanted(void)
{
    unsigned groups = (lineage_following() ? INTERPOSE_THREADS : 0) |
                      (interpose_state.groups_from_start & INTERPOSE_MAPPINGS);
    for (enum builtin_event event = 0; event < RUNTIME_BUILTINS; event++)
        groups |= is_wanted(event) ? groups_of_events[event] : 0;
    return groups;
}

void interpose_begin_at_start(void)
{
    constants_begin_at_start();
    if (constants_are_wanted() && !loader.is_static)
        STORE(runtime.interposed, runtime.interposed | INTERPOSE_MAPPINGS);
    interpose_state.groups_from_start = runtime.interposed;
}

void interpose_connect_events(void)
{
    if ((runtime.interposed & INTERPOSE_THREADS) && loader.is_static)
        publish_note(
            "function-fork and event-fork miss the threads of a static program; link it dynamically");
    if ((runtime.interposed & ~INTERPOSE_THREADS) && loader.is_static)
        publish_note("a static program has no kmem, lock, wait or signal events, and no lockhold; link it "
                     "dynamically");
    for (enum builtin_event builtin = 0; builtin < RUNTIME_BUILTINS; builtin++) {
        struct ftrail_site *site = &interpose_state.sites[builtin];
        site->type = FTRAIL_SITE_EVENT;
        if (!site->event && is_wanted(builtin))
            STORE_RELEASE(site->event, events_connect_builtin(builtin));
        const struct runtime_event *event = site->event;
        STORE_RELEASE(site->write, event && event->listeners ? event->write : NULL);
    }
}

/* The tables of the waits are long, so a program that never records waits does not pay to search them. */
static bool is_in_use(const struct interposed_function *table)
{
    return table->groups != INTERPOSE_WAITS || interpose_state.has_wanted_waits;
}

void interpose_find_definitions(void)
{
    interpose_state.has_wanted_waits |= (runtime.interposed & INTERPOSE_WAITS) != 0;
    for (size_t i = 0; i < COUNT_OF(tables) && !loader.is_static; i++) {
        if (!is_in_use(tables[i]))
            continue;
        for (const struct interposed_function *function = tables[i]; function->name; function++) {
            struct definition found = loader_find(function->name);
            STORE(function->target->definition.address, found.address);
            function->target->definition.is_for_all = found.is_for_all;
            function->target->definition.has_older = found.has_older;
            function->target->definition.is_in_program = found.is_in_program;
        }
    }
}

static const struct interposed_function *allocator_at(uintptr_t address)
{
    for (const struct interposed_function *function = interposed_memory; function->name; function++)
        if (function->target->definition.is_in_program &&
            (uintptr_t)function->target->definition.address == address)
            return function;
    return NULL;
}

bool interpose_allocator_at(uintptr_t address)
{
    /*
     * A sanitizer's reports would show the wrapper in place of the caller. So under a sanitizer, the
     * allocator is patched only if the kmem events are on.
     */
    return allocator_at(address) &&
           (!return_addresses_are_all_read() || (runtime.interposed & INTERPOSE_MEMORY));
}

uintptr_t interpose_divert(uintptr_t address, uintptr_t body)
{
    const struct interposed_function *function = allocator_at(address);
    if (!function)
        return body;
    STORE_RELEASE(function->target->inner, (void *)body);
    return (uintptr_t)function->wrapper;
}

void interpose_report_own_allocator(void)
{
    const struct interposed_function *first = interposed_memory;
    if ((runtime.interposed & INTERPOSE_MEMORY) && first->target->definition.is_in_program &&
        !first->target->inner)
        publish_note("%s has an allocator of its own that cannot be patched; kmem events lack the calls that "
                     "it makes to that",
                     program_invocation_short_name);
}

static const struct interposed_function *interposed_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct interposed_function *function = tables[i]; function->name && is_in_use(tables[i]);
             function++)
            if (function->name[0] == name[0] && strcmp(function->name, name) == 0)
                return function;
    return NULL;
}

/* Whether the loader has yet to bind the import, and is sure to choose this definition. */
static bool will_lead_to(const struct import *import, const void *value, struct definition definition)
{
    return import_is_unbound(import, value) && definition.is_for_all &&
           (!definition.has_older || (import->version && strcmp(import->version, OLDEST_GLIBC_VERSION) != 0));
}

struct module_pass {
    struct interposed_module *module;
    module_opener *open;
    struct elf_file file;
    bool has_file;
};

static void **detour_for(struct module_pass *pass, const struct import *import, bool is_needed)
{
    void **place = detours_find(&pass->module->detours, import);
    if (place || !is_needed)
        return place;
    pass->has_file = pass->has_file || pass->open(&pass->file, import->module);
    place = pass->has_file ? detours_make(&pass->module->detours, import, &pass->file) : NULL;
    if (!place && !(pass->has_file && elf_section_named(&pass->file, ".rela.plt")))
        publish_note(
            "%s calls %s without a PLT; that is seen only if its event is on from the program's start",
            *import->module->dlpi_name ? import->module->dlpi_name : program_invocation_short_name,
            import->name);
    return place;
}

/*
 * Changes only an import that leads to the function's first definition, since a block must go back to the
 * allocator that it came from. An import of a function's address changes at the program's start or never,
 * since the program may compare it with a copy.
 */
static void follow_settings(const struct import *given, void *context)
{
    struct module_pass *pass = context;
    const struct interposed_function *function = interposed_named(given->name);
    const struct interposed_function *diverted =
        function ? allocator_at((uintptr_t)function->target->definition.address) : NULL;
    if (!function || !function->target->definition.address || (diverted && diverted->target->inner))
        return;
    struct import import = *given;
    bool is_on = function->groups & runtime.interposed;
    if (import.use != IMPORT_FOR_CALLS && (function->groups & interpose_state.groups_from_start))
        is_on = true;
    else if (import.use != IMPORT_FOR_CALLS)
        import.place = import.use == IMPORT_ADDRESS
                           ? detour_for(pass, given,
                                        is_on && LOAD(*given->place) == function->target->definition.address)
                           : NULL;
    void *value = import.place ? LOAD(*import.place) : NULL;
    if (value == (void *)function->wrapper && !is_on)
        import_replace(&import, value, function->target->definition.address);
    else if (is_on &&
             (value == function->target->definition.address ||
              (!pass->module->binds_deeply && will_lead_to(&import, value, function->target->definition))))
        import_replace(&import, value, (void *)function->wrapper);
}

void interpose_module(const struct dl_phdr_info *loaded, struct interposed_module *module,
                      module_opener *open)
{
    struct module_pass pass = {.module = module, .open = open};
    imports_visit(loaded, follow_settings, &pass);
    if (pass.has_file)
        elf_close(&pass.file);
}
