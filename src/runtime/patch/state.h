/* The process-wide variables of runtime/patch. */
#pragma once

#include "elf/names/names.h"
#include "runtime/core/variables.h"
#include "runtime/patch/code_ranges.h"
#include "runtime/patch/debug_image.h"

struct module_list {
    /* Under the runtime's lock. */
    struct module *items;
    size_t count;
    size_t capacity;
    unsigned long long loads; /* the loader's counts at the last update */
    unsigned long long unloads;
    uint32_t join_count;
    uint64_t published_image; /* a hash of the mappings that were last written to the catalog */
    bool has_boost_context;
    bool has_unwinder;
    bool has_interposed; /* some event has needed interposition, so imports may have to be put back */
    bool has_searched;   /* a filter has named a function, at some time */
    bool may_prepare;    /* this update may add modules to the list, and patch them */
    bool is_stopping;    /* the threads are about to be stopped */
    bool is_starting_up; /* this update comes from a module's start-up code */

    /* Flags that any thread sets without a lock. They publish no other data. */
    bool load_expected; /* dlopen has been called since the last update */
    bool binds_deeply;  /* a load with RTLD_DEEPBIND is expected */
    bool switched_off;  /* the recording has ended, and the jumps have been removed */
};

struct stack_range {
    uintptr_t lowest;
    uintptr_t highest;
};

/*
 * Takes in the entry stack pointer of each open call for which exits linger (patch/exits.h). It is changed
 * under the runtime's lock, and hook_lingering_exit() reads it without: each store leaves it wide enough.
 */
RUNTIME_VARIABLE struct stack_range lingering_calls;

struct patch_state {
    /* Under the runtime's lock: the first of all that any site has had. */
    const struct secondary_choice *secondary_choices;

    struct module_list modules;
    struct stack_range next_lingering; /* under the runtime's lock: see exits_begin_review() */

    /* Under the runtime's lock: the name that the program was run by, if its file has another. */
    struct {
        bool is_known;
        char name[MODULE_NAME_BYTES + 1];
    } run_as;

    /*
     * The trampolines' code, with the head of its unwind tables as each range's data. It is changed under
     * the runtime's lock, and unwinders read it without the lock, as code_ranges.h allows.
     */
    struct code_ranges unwind_ranges;
};

RUNTIME_VARIABLE struct patch_state patch_state;

/* Under the runtime's lock. A debugger reads it from outside the process. */
extern struct debug_images debug_images;
