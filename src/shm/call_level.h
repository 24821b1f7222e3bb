/* How much is recorded of a function's calls. Saved in .trail files: the numbers never change. */
#pragma once

/* From the most costly to the least. */
enum call_level {
    LEVEL_TIMED,
    LEVEL_UNTIMED, /* entries and exits are recorded in order, with no clock (see RECORD_UNTIMED) */
    LEVEL_COUNTED, /* there are no records, but only a count (call_counters.h) */
    LEVEL_OFF,
    LEVEL_COUNT,
};
