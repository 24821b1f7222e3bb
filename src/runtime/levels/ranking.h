/* Chooses levels that keep the cost of calls within a limit. Under the runtime's lock, after steps_survey().
 */
#pragma once

#include "runtime/levels/state.h"

/* It goes by `calls` in each function's facts. */
struct ranking {
    enum step_cause cause;
    uint32_t costs[LEVEL_COUNT]; /* of a call */
    uint64_t allowed;
    uint64_t allowed_for_requests; /* what may be spent instead, if that keeps the few heaviest timed */
    unsigned needed_level;         /* a bit: only the functions that may have this level are moved */
    /*
     * If this is not 0, no sample is to be had, and it is the time in which the calls were made. The most
     * called functions are then taken to be the shortest.
     */
    uint64_t unsampled_ns;
};

/* Moves functions down, until their calls would cost no more than is allowed. */
void ranking_lower(const struct ranking *ranking);
/* Moves functions up that are no longer held at `now_ns`, as far as is allowed. None leaves LEVEL_OFF. */
void ranking_raise(const struct ranking *ranking, uint64_t now_ns);
