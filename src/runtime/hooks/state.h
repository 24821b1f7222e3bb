/* The process-wide variables of runtime/hooks. */
#pragma once

#include "runtime/core/thread.h"
#include "runtime/core/variables.h"
#include "runtime/patch/code_ranges.h"

#define HOOK_STACK_COUNT 256
#define REFUSAL_BITS 12

struct hook_stack_claim {
    /* The exchange that sets it pairs with the release that clears it, both in hook_stack_call(). */
    OWN_CACHE_LINE bool is_taken;
    uintptr_t origin; /* the stack pointer that the hook has left; only the thread that took it uses this */
};

struct hooks_state {
    /* Set by the join, before the release of `runtime.joined`. */
    char *stacks; /* all of the hooks' own stacks, in one piece */
    struct stack_bounds main_stack;

    /* Changed under the runtime's lock. Hooks read them without it, as code_ranges.h allows. */
    struct code_ranges frame_readers; /* the modules that read their own return addresses */
    bool all_frames_are_read;         /* a sanitizer follows frame pointers through every module */

    /* Each is set once, under the runtime's lock, before its instance is first among `secondary_graphs`. */
    struct secondary_calls *secondary_calls[INSTANCE_LIMIT];

    /* Likewise set once: see function_profile_prepare(). */
    struct deductions *deductions;

    struct hook_stack_claim stack_claims[HOOK_STACK_COUNT];

    /*
     * A cache of the return addresses that were refused a stub, indexed by their hash. Any hook replaces an
     * entry with one relaxed store. A stale entry only costs a call its duration.
     */
    uintptr_t refusals[1 << REFUSAL_BITS];
};

RUNTIME_VARIABLE struct hooks_state hooks_state;
