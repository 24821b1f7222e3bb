/*
 * The state of the runtime in one traced process.
 *
 * Code that a hook can reach runs between any two instructions of the program, signal handlers included. It
 * is built without vector registers, and never touches errno, malloc, a lock or dynamic TLS. It makes a
 * system call only where a comment says so, and none that it can do without once the program has confined
 * itself.
 */
#pragma once

#include "trail/mapping.h"

#define EXPORTED __attribute__((visibility("default")))

/* A stream as this process writes to it. Never changes after the join. */
struct lane {
    struct ring ring;
    uint32_t cpu; /* whose ring it is; LANE_IN_POOL for the rest */
    /* An offset has none of these bits only when a record has run into the next sub-buffer's header. */
    uint32_t room_mask;
};

#define LANE_IN_POOL (UINT32_MAX / 2)

struct runtime {
    /* Set by the join, before any site is patched. */
    uint64_t thresh_ticks;
    ptrdiff_t rseq_offset; /* from the thread pointer */
    uint32_t user;
    bool joined;
    bool has_rseq;
    bool lossless;
    struct trail trail;        /* its catalog is touched only under the loader's lock */
    struct settings *settings; /* a private copy */
    struct clock_plan clock;
    struct lane *lanes; /* one for each mapped stream */
    size_t stack_reach; /* how far below its top a thread's own stack may go */
    uintptr_t main_stack_top;

    /* Set by any thread at any time, and never cleared. */
    bool confined;       /* the program installed a seccomp filter that can kill */
    uint64_t clock_lost; /* the time at which it forbade reading the clock, or 0 */
    bool foreign;        /* it lives in another pid namespace than the trail's */

    uint32_t image;           /* see struct sync_payload */
    uint64_t stale_heartbeat; /* a value at which the recorder stood still; nobody waits for it twice */
};

extern struct runtime runtime;

static inline void runtime_tally(enum tally tally, uint64_t amount)
{
    FETCH_ADD(runtime.trail.header->tallies[tally], amount);
}

static inline bool runtime_is_tracing(void)
{
    return LOAD(runtime.trail.header->gate) == FIRST_BANK;
}

/* Joins the trail that the environment names, if any. Later calls do nothing. */
void runtime_join(void);
