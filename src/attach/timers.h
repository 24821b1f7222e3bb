/* The kernel's timers for sleeping threads, from /proc/timer_list, which only root may read. */
#pragma once

#include "base/memory.h"

struct sleep_timer {
    uint64_t address; /* hashed */
    uint64_t expiry_ns;
};

struct sleep_timers {
    struct sleep_timer *items;
    size_t count;
    size_t capacity;
};

/* False if the file is closed to us, or its clock is not our CLOCK_MONOTONIC. The caller frees the items. */
bool timers_read(struct sleep_timers *timers);
/* The latest expiry up to `limit_ns` of those that are only in `before`; 0 if there is none. */
uint64_t timers_latest_removed(const struct sleep_timers *before, const struct sleep_timers *after,
                               uint64_t limit_ns);
