/* The function profile in a live trail. Processes add to it as their calls end, and trace_stat/ shows it. */
#pragma once

#include "base/base.h"

/* An extent of `struct function_total`: a row of `functions` for each CPU. */
struct profile_place {
    uint64_t offset; /* 0 until the profile has been switched on */
    uint32_t functions;
    uint32_t cpus;
};

/* Why a function's totals are not exact. Each flag is set if it holds for at least one call. */
enum total_flag {
    TOTAL_INFERRED = 1,  /* the call is timed up to its thread's last record */
    TOTAL_ABANDONED = 2, /* the call is timed up to the hook that found that it had been left */
    TOTAL_TOO_DEEP = 4,  /* the call is counted but not timed, because the shadow stack was full */
    TOTAL_NO_CLOCK = 8,  /* the call is not timed, because the program forbade reading the clock */
    TOTAL_SUSPENDED = 16,
    TOTAL_SQUARES_OVERFLOWED = 32,
    TOTAL_NOT_DEDUCTED = 64, /* the call includes time that nograph-time or nosleep-time would leave out */
};

/* Times are in ticks. */
struct function_total {
    uint64_t hits;
    uint64_t time;
    uint64_t squares; /* of the durations, each shifted right by PROFILE_SQUARE_SHIFT */
    uint64_t flags;
};

#define PROFILE_SQUARE_SHIFT 3

static inline size_t profile_bytes(struct profile_place place)
{
    return sizeof(struct function_total) * place.cpus * place.functions;
}
