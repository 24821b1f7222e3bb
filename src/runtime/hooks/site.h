/* What a patched function hands to its hook, and what it takes to switch or remove the patch. */
#pragma once

#include "arch/arch.h"
#include "base/base.h"
#include "shm/call_level.h"

/* Instructions of the program whose first bytes a jump to a trampoline can replace. */
struct window {
    uint8_t *patch; /* where the jump goes; NULL if there is no such window */
    uint8_t *trampoline;
    uint8_t original[JUMP_BYTES];
    uint8_t covered; /* the bytes that must not run in place while the jump is there */
    bool is_planted;
    int8_t hop;              /* as in struct hop. Once written, a hop and its donor stay for good */
    uint16_t to_donor;       /* how far before `trampoline` that of its donor lies; 0 if it has none */
    bool is_one_instruction; /* so no thread can be in its midst, and the jump needs no stop */
    bool is_lone_return;     /* as in struct function_exit */
    bool is_for_usdt;        /* a USDT site in it needs its jump, whatever else does */
};

/* One of a function's exits (see struct function_exit). Its `target` and `kind` never change, so hooks may
 * read them. The rest is for use under the runtime's lock. */
struct site_exit {
    struct window window;
    uint8_t *gate;       /* of the hook of a tail call or of a landing */
    struct site *target; /* the site that it leads to, if that has exits of its own */
    uint8_t kind;
    bool is_in_entry;
    bool is_wanted;
    bool stays_ready; /* it has its jump even while its hook is not wanted */
};

struct site {
    void (*hook)(void);
    void (*exit_hook)(void);
    /* The hooks copy these two into a frame, as one word. */
    uint32_t function;
    uint32_t frame_flags; /* FRAME_PROBED, FRAME_TIMED and its triggers, or 0 */
    uint32_t call_offset; /* see trampoline_call_offset() */
    uint32_t choice;      /* enum function_choice */
    /* With a budget, a metered hook counts the calls. Threads may lose each other's counts. */
    uint32_t calls;
    uint16_t counter; /* at LEVEL_COUNTED, its column of shm/call_counters.h */
    /* An enum call_level. It may change at any moment, since a call's frame says whether that is timed. */
    uint8_t level;
    uint8_t needs_stub; /* 0 while all of its exits are seen in place; else see stubs.h */
    /* With CHOICE_VALUES. It is never cleared, since a thread may still be in a hook that reads it. */
    const struct value_plan *values;
    uint64_t triggers;     /* a bit for each trigger on the function */
    uintptr_t diverted_to; /* for an allocator: the wrapper that CHOICE_DIVERT puts in its place */
    uint32_t changes;      /* what the function has changed before a late entry, as in struct side_effects */
    uint32_t exit_count;
    struct site_exit *exits;
    const struct secondary_choice *secondary; /* NULL without CHOICE_SECONDARY */

    /* The rest is for use under the runtime's lock. */
    struct window entry; /* it may have none, if only its exits are of use */
    uint8_t *gate;       /* in its trampoline, if the jump itself cannot be switched off; else NULL */
    /* What a later filter needs to name it. */
    const char *symbol;
    const char *aliases;
    uint64_t address;
    uint32_t index; /* among its module's functions */
    uint32_t calls_seen;
    bool has_exits;   /* `exits` has all of them, which may be none */
    bool needs_exits; /* see patch/exits.h */
    bool lingers;     /* likewise */
    /* These three are only for patch/exits.c. */
    bool is_covered;
    bool leads_to_unneeded; /* it, or a function that it leads to, has exits that are no longer needed */
    bool may_be_running;
    bool reads_return_address;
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
