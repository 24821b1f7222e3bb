/* The process-wide variables of runtime/interpose. */
#pragma once

#include "event/builtin_events.h"
#include "runtime/core/loader.h"
#include "runtime/core/variables.h"
#include "runtime/interpose/signals.h"
#include "shm/limit_padding.h"
#include "shm/sent_signals.h"

#define OWN_RANGE_LIMIT 4096

/*
 * Where an interposed function's wrapper passes its calls on. It is changed under the runtime's lock. The
 * wrapper reads it without the lock, since no import or jump leads there until the address has been stored.
 */
struct interposed_target {
    struct definition definition;
    /* If the program's own definition has been patched to call the wrapper: the rest of that function. */
    void *inner;
};

/* Any thread changes these at any time, by compare-exchange. They publish no other data. */
struct own_mappings {
    size_t used; /* the ranges from this index on have never been used */
    /* Each holds a first page and a count of pages, so that one compare-exchange changes both. 0 is free. */
    uint64_t ranges[OWN_RANGE_LIMIT];
};

struct padding_state {
    struct padding_log log; /* each entry is published by the release of its `tag` */
    /* Any thread stores these without a lock. Padding is on if it has started and has not stopped. */
    bool has_started;
    bool has_stopped;
};

/* Under the runtime's lock. The two functions are set once, before any import leads to their wrapper. */
struct unwinder_functions {
    struct definition definition; /* the first of _Unwind_SetIP, as last seen */
    void (*set_landing)(void *context, uintptr_t address);
    uintptr_t (*get_frame_address)(void *context);
};

struct interpose_state {
    /*
     * Changed under the runtime's lock. The wrappers read them without it: the releases of `event` and
     * `write` in interpose_connect_events() pair with the wrappers' acquires.
     */
    struct ftrail_site sites[RUNTIME_BUILTINS];

    /* One for each row of interposed_memory, interposed_locks and the other tables. */
    struct interposed_target memory[32];
    struct interposed_target locks[27];
    struct interposed_target signals[7];
    struct interposed_target threads[2];
    struct interposed_target mappings[6];
    struct interposed_target descriptor_calls[70];
    struct interposed_target polls[10];
    struct interposed_target thread_calls[31];

    /* Under the runtime's lock. */
    unsigned groups_from_start; /* those that have been on since before any of the program's code ran */
    bool has_thunks_installed;
    bool has_wanted_waits;

    /* The handler that each signal thunk stands for. A compare-exchange sets it once, before the thunk is
     * used. */
    uintptr_t handlers[THUNK_COUNT];

    /*
     * The program's file, for which the loader has no name. It is set under the runtime's lock. The wrappers
     * that note sent signals read it without the lock, and at worst note an incomplete path.
     */
    struct {
        char path[SENT_SIGNAL_PATH_BYTES];
        uint64_t inode;
    } program;

    /*
     * The thread pointers of the threads that have raised SIGABRT, indexed by their hash. Any thread stores
     * here without a lock. If it overwrites another thread's entry, that thread's longjmp is not noted.
     */
    void *aborting[61];

    /* Any thread sets it, and nothing clears it. It only says that future_is_locked() is worth asking. */
    bool has_locked_future;

    /* Each is set under the runtime's lock, before any import leads to the wrapper that reads it. */
    __typeof__(dl_iterate_phdr) *iterate_modules; /* the first definition, which may be a sanitizer's */
    uint32_t cancel_state_offset;                 /* within a pthread_t; 0 if it is not known */

    struct unwinder_functions unwinder;
    struct padding_state padding;
    struct own_mappings own_mappings;
};

RUNTIME_VARIABLE struct interpose_state interpose_state;

/* See is_locked() in memory_lock.c. Only the kernel's flags for this page matter, and never its bytes. */
RUNTIME_VARIABLE char lock_test_page[];
