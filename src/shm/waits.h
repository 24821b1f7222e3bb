/* How writers wait for the recorder to make room in a ring, and what that has cost them. */
#pragma once

#include "base/base.h"

struct recorder_waits {
    /* The recorder raises this several times a second. Writers wait only while it goes on rising. */
    uint64_t heartbeat;
    /*
     * A heartbeat at which the recorder has stood still. The writer that finds that out stores it, so that no
     * other thread or process waits for it again.
     */
    uint64_t stale_heartbeat;
    uint64_t origin_ns; /* when the recording began */
    /* Each writer adds to these after a wait. The times are CLOCK_MONOTONIC's, or 0 if they are not known. */
    uint64_t count;
    uint64_t total_ns;
    uint64_t first_began_ns;
    uint64_t last_ended_ns;
};

static inline bool recorder_stands_still(const struct recorder_waits *waits)
{
    return LOAD(waits->heartbeat) == LOAD(waits->stale_heartbeat);
}

static inline void recorder_waits_add(struct recorder_waits *waits, uint64_t began_ns, uint64_t ended_ns)
{
    FETCH_ADD(waits->count, 1);
    if (!began_ns || ended_ns < began_ns)
        return;
    FETCH_ADD(waits->total_ns, ended_ns - began_ns);
    COMPARE_EXCHANGE(waits->first_began_ns, 0, began_ns);
    STORE(waits->last_ended_ns, ended_ns);
}
