/* Decides which of a function's calls stand clear of the rest. */
#pragma once

#include "analysis/histogram.h"

/* With fewer calls than this, none is typical. */
#define TAIL_LEAST_CALLS 8
#define NO_TAIL UINT64_MAX

/* Times are in the histogram's unit. */
struct tail {
    uint64_t typical;   /* the median */
    uint64_t fence;     /* the calls from here on are not typical; or NO_TAIL */
    uint64_t threshold; /* and those from here on are the slow ones; or NO_TAIL */
    uint64_t count;     /* of the slow calls */
    double extra;       /* by how much they exceed a typical call, in all */
    double total;       /* of all calls */
};

/* `interruption` is the longest time that an interrupt usually takes from a call. */
struct tail tail_of(const struct histogram *durations, uint64_t interruption);
