/* Makes up the trail of a program with several threads, as the runtime, a collector and the recorder would.
 */
#pragma once

#include "builder.h"

enum quirk {
    QUIRK_CALIBRATION = 1 << 0,
    QUIRK_COLLECTOR = 1 << 1,
    QUIRK_SHORT_THREADS = 1 << 2, /* they end, are killed or exec, and their tids come again */
    QUIRK_FORKS = 1 << 3,
    QUIRK_HANDLERS = 1 << 4,
    QUIRK_LATE_ENDS = 1 << 5,
    QUIRK_WAITS = 1 << 6,
    QUIRK_UNTIMED = 1 << 7,
    QUIRK_LOSSES = 1 << 8,
    QUIRK_COROUTINES = 1 << 9,
    QUIRK_LOST_SWITCHES = 1 << 10, /* with QUIRK_COLLECTOR */
    QUIRK_LIMIT = 1 << 11,
};

#define SIMULATED_FUNCTIONS 12
#define SIMULATION_START UINT64_C(1000000000000)

/* Returns the finished builder, and the time of the last record in `end`. The functions are f0, f1 and so on.
 */
struct builder *simulate(unsigned quirks, unsigned steps, uint64_t *end);
