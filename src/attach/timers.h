/* The kernel's timers for sleeping threads, from /proc/timer_list, which only root may read. */
#pragma once

#include "base/memory.h"

struct sleep_timer {
    uint64_t address; /* as the kernel prints it, which is hashed */
    uint64_t expiry_ns;
};

struct sleep_timers {
    struct sleep_timer *items;
    size_t count;
    size_t capacity;
};

/*
 * Fails if we may not read the file, or if its clock is not our CLOCK_MONOTONIC, as in a time
 * namespace. The caller frees the items.
 */
int timers_read(struct sleep_timers *timers);
/* Returns the latest expiry, up to `limit_ns`, among the timers in `before` that `after` lacks, or 0. */
uint64_t timers_latest_removed(const struct sleep_timers *before, const struct sleep_timers *after,
                               uint64_t limit_ns);
