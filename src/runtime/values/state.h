/* The process-wide variables of runtime/values. */
#pragma once

#include "runtime/core/variables.h"
#include "runtime/values/plan.h"

#define PLAN_BUCKET_BITS 12

/* Leads from a frame's function to its plan, for a result that is not in one register. */
struct fetched_result {
    uint32_t function;
    const struct value_plan *plan;
    struct fetched_result *next;
};

struct plan_tables {
    const struct value_plan *by_key[1 << PLAN_BUCKET_BITS];
    /* Hooks read these without the lock. The release of a bucket pairs with values_result_plan(). */
    struct fetched_result *by_function[1 << PLAN_BUCKET_BITS];
};

/* All are changed under the runtime's lock. Hooks acquire the two pointers, which are set only once. */
struct values_state {
    bool lacks_signatures; /* an attach has gone on without them */
    struct plan_tables *tables;
    struct kept_values *kept; /* for each frame of each shadow stack */
};

RUNTIME_VARIABLE struct values_state values_state;
