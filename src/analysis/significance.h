/* Tells which of many figures differ between old and new runs by more than the runs differ anyway. */
#pragma once

#include "base/base.h"

/* If old and new runs are alike, this is the chance that any figure at all gets a p-value as low as this. */
#define SIGNIFICANCE_LEVEL 0.05
/* With this many runs on each side, that can be reached. */
#define SIGNIFICANCE_LEAST_RUNS 4

struct run_counts {
    size_t old;
    size_t new;
};

/* One figure in each run. */
struct measured_series {
    const int64_t *values; /* the old runs' first. None is negative */
    double p;              /* the result, adjusted for all the series that were tested together */
};

enum series_unit {
    SERIES_OF_COUNTS,
    SERIES_OF_NS,
};

/* Whether there are enough runs for any p-value to reach SIGNIFICANCE_LEVEL. */
bool significance_can_tell(struct run_counts runs);

/* The same values always give the same results. */
void significance_test(struct measured_series *series, size_t count, struct run_counts runs,
                       enum series_unit unit);

/* `count` must not be 0. */
int64_t median_of(const int64_t *values, size_t count);
