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

/*
 * What a call adds to a real program's time, at each level: through C alone, or through the fast paths. A
 * loop around one function pays less for the lower levels, because its caches and branch predictors stay
 * warm.
 */
static inline uint32_t level_cost(enum call_level level, bool is_fast)
{
    static const uint16_t costs[2][LEVEL_COUNT] = {{900, 600, 200, 0}, {220, 120, 60, 0}};
    return costs[is_fast][level];
}
