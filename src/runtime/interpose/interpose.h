/*
 * Events for what a program asks of its libraries: memory, locks and signal handlers. The runtime exports
 * none of those functions. While an event is on, the modules' imports lead to a wrapper, so off costs
 * nothing.
 */
#pragma once

#include "event/builtin_events.h"
#include "runtime/core/loader.h"
#include "runtime/hooks/stubs.h"
#include "runtime/interpose/detours.h"

enum watch_group {
    WATCH_MEMORY = 1,
    WATCH_CONTENTION = 2,
    WATCH_HOLDS = 4,
    WATCH_SIGNALS = 8,
};

/* All of these take their arguments in general registers, and have four at most. */
typedef uintptr_t watched_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* The program may have copied a wrapper's address, so each keeps working when nobody listens. */
struct watched {
    const char *name;
    watched_function *wrapper;
    unsigned groups;
    struct definition definition; /* changes under the runtime's lock */
    void *inner;                  /* if the program's own definition leads to the wrapper: the rest of that */
};

/* Each ends with one that has no name. */
extern struct watched watched_memory[];
extern struct watched watched_locks[];
extern struct watched watched_signals[];

extern struct ftrail_site watch_sites[RUNTIME_BUILTINS];

/* These are for use under the runtime's lock. First, the groups that the settings need. */
unsigned watch_groups_wanted(void);
/* For a join before any of the program's code has run. */
void watch_begin_at_start(void);
/* After the join, and after events_apply(). */
void watch_connect_events(void);
/* Bracket a pass over the modules, within dl_iterate_phdr. */
void watch_find_definitions(void);
void watch_follow_handlers(void);
void watch_report_own_allocator(void);

/* Whether an allocator of the program's own starts there. Its site then calls the wrapper as its body. */
bool watch_allocator_at(uintptr_t address);
/* Returns that wrapper, which will go on to `body`. */
uintptr_t watch_divert(uintptr_t address, uintptr_t body);

struct watched_module {
    bool binds_deeply;
    struct detours detours;
};

typedef bool module_opener(struct elf_file *file, const struct dl_phdr_info *loaded);
/* Points its imports of the wanted groups at their wrappers, and the others back. */
void watch_module(const struct dl_phdr_info *loaded, struct watched_module *module, module_opener *open);

static inline bool watch_is_on(enum builtin_event event)
{
    return LOAD(watch_sites[event].write) != NULL;
}

ALWAYS_INLINE void watch_fire(enum builtin_event event, void *record, size_t size)
{
    ftrail_writer *write = LOAD_ACQUIRE(watch_sites[event].write);
    if (write)
        write(&watch_sites[event], record, size);
}

/* A call that a wrapper has taken. */
struct watched_call {
    const struct watched *function;
    uintptr_t words[4];
    uintptr_t return_address;
};

ALWAYS_INLINE uintptr_t watched_call_as(const struct watched *function, const struct watched_call *call)
{
    void *inner = LOAD(function->inner);
    return ((watched_function *)(inner ? inner : LOAD(function->definition.address)))(
        call->words[0], call->words[1], call->words[2], call->words[3]);
}

ALWAYS_INLINE uintptr_t watched_call_on(const struct watched_call *call)
{
    return watched_call_as(call->function, call);
}

/* After a traced function's tail call, it is the same as it would be untraced. */
ALWAYS_INLINE uintptr_t watched_call_site(const struct watched_call *call)
{
    const struct stub *stub = stub_at(call->return_address);
    return stub ? stub->return_address : call->return_address;
}

/*
 * Makes a table and its wrappers from a list of X(name, groups, body), in which `body` is an expression over
 * `call`. WATCHED_INDEX gives the constants AT_name.
 */
#define WATCHED_INDEX(name, groups, body) AT_##name,
#define WATCHED_ROW(name, groups, body) {#name, watch_##name, groups, {0}, NULL},
#define WATCHED_WRAPPER(name, groups, body)                                                                  \
    static uintptr_t watch_##name(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth)      \
    {                                                                                                        \
        const struct watched_call *call = &(struct watched_call){&WATCHED_TABLE[AT_##name],                  \
                                                                 {first, second, third, fourth},             \
                                                                 (uintptr_t)__builtin_return_address(0)};    \
        return body;                                                                                         \
    }
#define DEFINE_WATCHED(list) list(WATCHED_WRAPPER) struct watched WATCHED_TABLE[] = {list(WATCHED_ROW){0}}
