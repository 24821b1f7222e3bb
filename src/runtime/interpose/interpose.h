/*
 * Events for what a program asks of its libraries: memory, locks, waits and signal handlers. The runtime
 * exports none of those functions. The modules' imports lead to a wrapper only while an event is on, so an
 * event that is off costs nothing.
 */
#pragma once

#include "event/builtin_events.h"
#include "runtime/core/loader.h"
#include "runtime/hooks/stubs.h"
#include "runtime/interpose/detours.h"
#include "runtime/interpose/state.h"

enum interpose_group {
    INTERPOSE_MEMORY = 1,
    INTERPOSE_CONTENTION = 2,
    INTERPOSE_HOLDS = 4,
    INTERPOSE_SIGNALS = 8,
    INTERPOSE_THREADS = 16,  /* not for an event, but for the options function-fork and event-fork */
    INTERPOSE_MAPPINGS = 32, /* on from the program's start to its end, or never */
    INTERPOSE_WAITS = 64,
};

/* All of these take their arguments in general registers, and all but the mappings' and the waits' have four
 * at most. */
typedef uintptr_t interposed_signature(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/*
 * The program may have copied a wrapper's address, so a wrapper keeps working after its event is switched
 * off.
 */
struct interposed_function {
    const char *name;
    interposed_signature *wrapper;
    unsigned groups;
    struct interposed_target *target;
};

/* Each table ends with a row that has no name. */
extern const struct interposed_function interposed_memory[];
extern const struct interposed_function interposed_locks[];
extern const struct interposed_function interposed_signals[];
extern const struct interposed_function interposed_threads[];
extern const struct interposed_function interposed_mappings[];
extern const struct interposed_function interposed_descriptor_calls[];
extern const struct interposed_function interposed_polls[];
extern const struct interposed_function interposed_thread_calls[];

/* Whether that table has this wrapper. */
bool interposed_mappings_have(const void *wrapper);

/*
 * All functions down to interpose_module() are for use under the runtime's lock. This one returns the groups
 * that the settings need.
 */
unsigned interpose_groups_wanted(void);
/* For a join before any of the program's code has run. */
void interpose_begin_at_start(void);
/* After the join, and after events_apply(). */
void interpose_connect_events(void);
/*
 * Within dl_iterate_phdr(), call the first before a pass of interpose_module(), and the other two after it.
 */
void interpose_find_definitions(void);
void interpose_follow_handlers(void);
void interpose_report_own_allocator(void);

/* Whether an allocator of the program's own starts at `address`. Its site can then divert calls to a wrapper.
 */
bool interpose_allocator_at(uintptr_t address);
/* Returns that wrapper, which will go on to `body`. */
uintptr_t interpose_divert(uintptr_t address, uintptr_t body);

struct interposed_module {
    bool binds_deeply;
    struct detours detours;
};

typedef bool module_opener(struct elf_file *file, const struct dl_phdr_info *loaded);
/* Points the module's imports of the wanted groups at their wrappers, and the others back. */
void interpose_module(const struct dl_phdr_info *loaded, struct interposed_module *module,
                      module_opener *open);

static inline bool interpose_is_on(enum builtin_event event)
{
    return LOAD(interpose_state.sites[event].write) != NULL;
}

ALWAYS_INLINE void interpose_fire(enum builtin_event event, void *record, size_t size)
{
    ftrail_writer *write = LOAD_ACQUIRE(interpose_state.sites[event].write);
    if (write)
        write(&interpose_state.sites[event], record, size);
}

/* A call that has reached a wrapper. */
struct interposed_call {
    const struct interposed_function *function;
    uintptr_t words[4];
    uintptr_t return_address;
};

ALWAYS_INLINE uintptr_t interposed_call_as(const struct interposed_function *function,
                                           const struct interposed_call *call)
{
    void *inner = LOAD(function->target->inner);
    return ((interposed_signature *)(inner ? inner : LOAD(function->target->definition.address)))(
        call->words[0], call->words[1], call->words[2], call->words[3]);
}

ALWAYS_INLINE uintptr_t interposed_call_on(const struct interposed_call *call)
{
    return interposed_call_as(call->function, call);
}

/*
 * The call's return address. After a traced function's tail call, that is a stub, and this looks behind it.
 */
ALWAYS_INLINE uintptr_t interposed_call_site(const struct interposed_call *call)
{
    return stub_look_behind(call->return_address);
}

/*
 * DEFINE_INTERPOSED makes a table and its wrappers from a list of X(name, groups, body), in which `body` is
 * an expression over `call`. Before using it, define INTERPOSED_TABLE as the table's name, and
 * INTERPOSED_TARGETS as its array in `interpose_state`. INTERPOSED_INDEX gives each row's index the name
 * AT_name.
 */
#define INTERPOSED_INDEX(name, groups, body) AT_##name,
#define INTERPOSED_ROW(name, groups, body) {#name, interpose_##name, groups, &INTERPOSED_TARGETS[AT_##name]},
#define INTERPOSED_WRAPPER(name, groups, body)                                                               \
    static uintptr_t interpose_##name(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth)  \
    {                                                                                                        \
        const struct interposed_call *call =                                                                 \
            &(struct interposed_call){&INTERPOSED_TABLE[AT_##name],                                          \
                                      {first, second, third, fourth},                                        \
                                      (uintptr_t)__builtin_return_address(0)};                               \
        return body;                                                                                         \
    }
#define DEFINE_INTERPOSED(list)                                                                              \
    list(INTERPOSED_WRAPPER)                                                                                 \
        const struct interposed_function INTERPOSED_TABLE[] = {list(INTERPOSED_ROW){0}};                     \
    _Static_assert(COUNT_OF(INTERPOSED_TABLE) - 1 == COUNT_OF(INTERPOSED_TARGETS), "each row has a target")
