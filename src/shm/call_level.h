/* How much is recorded of a function's calls. Saved in .trail files: the numbers never change. */
#pragma once

#include "base/base.h"

/* From the most costly to the least. */
enum call_level {
    LEVEL_TIMED,
    LEVEL_UNTIMED, /* entries and exits are recorded in order, with no clock (see RECORD_UNTIMED) */
    LEVEL_COUNTED, /* there are no records, but only a count (call_counters.h) */
    LEVEL_OFF,
    LEVEL_COUNT,
};

/* Why a process has moved a function to another level. */
enum step_cause {
    CAUSE_BUDGET,
    CAUSE_LIGHT,
    CAUSE_BACKLOG, /* the recorder was behind, and must not be waited for */
    CAUSE_COUNT,
};

/* Costs are in tenths of a nanosecond. */
#define COST_PER_NS 10

/* How a process's hooks record a call. */
struct hook_path {
    bool is_fast;     /* else C does it all */
    bool locks_rings; /* for lack of rseq */
    bool reads_posix_clock;
};

/*
 * What a call adds to a real program's time, at each level. A loop around one function pays less for the
 * lower levels, because its caches and branch predictors stay warm.
 */
static inline uint32_t level_cost(enum call_level level, struct hook_path path)
{
    static const uint16_t costs[2][LEVEL_COUNT] = {{900, 600, 200, 0}, {220, 120, 60, 0}};
    static const uint16_t for_locks[LEVEL_COUNT] = {80, 80, 0, 0};
    /* A sample of the untimed calls reads the clock too. */
    static const uint16_t for_posix_clock[LEVEL_COUNT] = {350, 15, 0, 0};
    return costs[path.is_fast][level] + (path.locks_rings ? for_locks[level] : 0) +
           (path.reads_posix_clock ? for_posix_clock[level] : 0);
}
