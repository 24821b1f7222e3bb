/* Runs each tracer as a user would, on the program in subject.c, and checks its report. */
#pragma once

#include "base/base.h"

enum selftest_outcome {
    SELFTEST_PASSED,
    SELFTEST_SKIPPED,
    SELFTEST_FAILED,
};

struct selftest_result {
    enum selftest_outcome outcome;
    const char *name;
    const char *shows;  /* what the test looks for */
    const char *reason; /* why it failed or was skipped, or NULL; not yet safe to print */
};

typedef void selftest_callback(const struct selftest_result *result);

/* Gives each result to `report`. `missing` has a bit for each missing ability, and the tests that need one of
 * those are skipped. Returns how many tests failed. */
unsigned selftest_run(unsigned missing, selftest_callback *report);
