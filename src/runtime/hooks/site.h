/* What a patched function hands to its hook, and what it takes to switch or remove the patch. */
#pragma once

#include "arch/arch.h"
#include "base/base.h"
#include "shm/call_level.h"

struct site {
    void (*hook)(void);
    uintptr_t
        body; /* what runs as the function: the first instruction after the patch, or the relocated ones */
    /* The hooks copy these two into a frame, as one word. */
    uint32_t function;
    uint32_t frame_flags; /* FRAME_PROBED, FRAME_TIMED and its triggers, or 0 */
    /*
     * Stubs are filed under this. It mixes `body` with `function`, since a later library may reuse the
     * address.
     */
    uint64_t key;
    uint32_t choice; /* enum function_choice */
    /* With a budget, `hook` counts the call and goes on to this one. Threads may lose each other's counts. */
    uint32_t calls;
    void (*counted_hook)(void);
    uint64_t triggers; /* a bit for each trigger on the function */
    uint16_t counter;  /* at LEVEL_COUNTED, its column of shm/call_counters.h */
    /* An enum call_level. It may change at any moment, since a call's frame says whether that is timed. */
    uint8_t level;

    /* The rest is for use under the runtime's lock. */
    uint8_t *patch; /* the jump that leads here */
    uint8_t *trampoline;
    uint8_t *gate; /* in its trampoline, if the jump itself cannot be switched off; else NULL */
    /* What a later filter needs to name it. */
    const char *symbol;
    const char *aliases;
    uint64_t address;
    uint32_t index; /* among its module's functions */
    uint32_t calls_seen;
    uint8_t original[JUMP_BYTES];
    uint8_t covered; /* the bytes that must not run in place while the jump is there */
    bool is_planted;
    bool is_relocated;
    bool is_for_tracers; /* else it is there for probes or kmem alone */
    bool is_library_call;
    bool is_allocator;
    bool is_dropped; /* the budget has switched it off */
    /* What its struct choice says, whatever its level. */
    uint8_t levels;
    uint16_t wanted_bits;
    uint8_t stepped_to; /* the enum call_level that the governor wants for it */
    uint8_t step_cause; /* the enum step_cause of its last step */
};
