/* What the runtime knows of one of the program's stacks, besides its open calls. */
#pragma once

#include "base/base.h"

/* A call this far below its caller's is on the same stack, unless that is known to be a thread's own. */
#define STACK_NEAR_BYTES (4 * KB)
/* The assembly hooks never decide about a call that lies further below its caller's than this. */
#define STACK_MOST_REACH (32 * KB)

struct stack_state {
    uint32_t id;      /* trail-wide; 0 for the thread's own */
    uint32_t resumes; /* how often a thread has switched to it */
    /* Addresses that are taken to be on it, for when its stored calls do not tell. */
    uintptr_t low;
    uintptr_t high;
    uint32_t reach;  /* the longest step from a call to the next that is known to stay on it */
    bool has_bounds; /* those addresses are the whole stack */
    /* The last switch to it went through a wrapper. Otherwise, only the stack pointer showed it, later. */
    bool was_intercepted;
};
