/* Makes the plans of a module's functions from their signatures. For use under the runtime's lock. */
#pragma once

#include "runtime/hooks/site.h"
#include "runtime/values/plan.h"

/* Where one module's signatures are in the catalog. A zeroed struct has not been looked for. */
struct signature_search {
    bool is_over;
    size_t offset; /* of the entry's payload; 0 if there is none */
    size_t bytes;
};

/*
 * Returns NULL if there is nothing to record. With `has_signature`, the first call for a module may wait for
 * the collector to read the module's debug information.
 */
const struct value_plan *plan_for(struct signature_search *search, const struct site *site,
                                  const char *module, bool has_signature);

/*
 * An attach holds locks that the running program may need, so it does not wait there. It calls this
 * afterwards, with no lock. Returns whether the modules must then choose their hooks again.
 */
bool plans_await_signatures(void);

/* This one is for hooks. It finds the plan of a function whose frame has FRAME_RESULT_IS_FETCHED. */
const struct value_plan *plan_of_result(uint32_t function);
