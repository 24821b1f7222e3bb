/*
 * Decides which of the instances that hook functions is the primary one (hooks/secondary.h). All of it is for
 * use under the runtime's lock.
 */
#pragma once

#include "runtime/core/runtime.h"

struct roles {
    uint8_t primary;
    /* These have a bit for each instance. */
    uint8_t secondaries;
    uint8_t secondary_graphs;
    bool primary_is_idle; /* it hooks no functions */
};

/* `hooking` is the set of instances that hook functions now. It also readies the secondary graphs. */
struct roles roles_choose(unsigned hooking);

/* Whether roles_choose() must be called again, once the functions have been patched for its last answer. */
bool roles_are_provisional(void);
