#include "runtime/watch/watch.h"

#include "runtime/events.h"
#include "runtime/imports.h"
#include "runtime/patch.h"
#include "runtime/publish.h"
#include "runtime/runtime.h"

#include <string.h>

struct ftrail_site watch_sites[RUNTIME_BUILTINS];

static struct watched *const tables[] = {watched_memory, watched_locks, watched_signals};

static const unsigned groups_of_events[RUNTIME_BUILTINS] = {
    [BUILTIN_KMALLOC] = WATCH_MEMORY,
    [BUILTIN_KFREE] = WATCH_MEMORY,
    [BUILTIN_CONTENTION_BEGIN] = WATCH_CONTENTION,
    [BUILTIN_CONTENTION_END] = WATCH_CONTENTION,
    [BUILTIN_SIGNAL_DELIVER] = WATCH_SIGNALS,
    [BUILTIN_HOLD] = WATCH_HOLDS,
};

unsigned watch_groups_wanted(void)
{
    unsigned groups = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = runtime.instances[index].settings;
        if (!settings || !settings->bank.serial)
            continue;
        groups |= settings->tracer == TRACER_LOCKHOLD ? WATCH_HOLDS : 0;
        for (enum builtin_event event = 0; event < RUNTIME_BUILTINS; event++)
            groups |= settings_want_builtins(settings, event, event) ? groups_of_events[event] : 0;
    }
    return groups;
}

void watch_connect_events(void)
{
    if (runtime.watched && loader.is_static)
        publish_note(
            "a static program has no kmem, lock or signal events, and no lockhold; link it dynamically");
    for (enum builtin_event builtin = 0; builtin < RUNTIME_BUILTINS; builtin++) {
        struct ftrail_site *site = &watch_sites[builtin];
        site->type = FTRAIL_SITE_EVENT;
        if (!site->event && (runtime.watched & groups_of_events[builtin]))
            STORE_RELEASE(site->event, events_connect_builtin(builtin));
        const struct event *event = site->event;
        STORE_RELEASE(site->write, event && event->listeners ? event->write : NULL);
    }
}

void watch_find_definitions(void)
{
    for (size_t i = 0; i < COUNT_OF(tables) && !loader.is_static; i++) {
        for (struct watched *function = tables[i]; function->name; function++) {
            struct definition found = loader_find(function->name);
            STORE(function->definition.address, found.address);
            function->definition.is_for_all = found.is_for_all;
            function->definition.has_older = found.has_older;
        }
    }
}

static const struct watched *watched_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct watched *function = tables[i]; function->name; function++)
            if (function->name[0] == name[0] && strcmp(function->name, name) == 0)
                return function;
    return NULL;
}

/* Whether the loader has yet to bind it, and is sure to choose this definition. */
static bool will_lead_to(const struct import *import, const void *value, struct definition definition)
{
    uintptr_t start;
    uintptr_t end;
    module_extent(import->module, &start, &end);
    return import->is_for_calls && !import->is_own && (uintptr_t)value - start < end - start &&
           definition.is_for_all && (import->is_versioned || !definition.has_older);
}

/* An import that leads anywhere else is left alone: a block must go back to the allocator that it came from.
 */
static void follow_settings(const struct import *import, void *binds_deeply)
{
    const struct watched *function = watched_named(import->name);
    if (!function || !function->definition.address)
        return;
    void *value = LOAD(*import->place);
    if (!(function->groups & runtime.watched)) {
        if (value == (void *)function->wrapper)
            import_replace(import, value, function->definition.address);
    } else if (value == function->definition.address ||
               (!*(const bool *)binds_deeply && will_lead_to(import, value, function->definition))) {
        import_replace(import, value, (void *)function->wrapper);
    }
}

void watch_module(const struct dl_phdr_info *loaded, bool binds_deeply)
{
    imports_visit(loaded, follow_settings, &binds_deeply);
}
