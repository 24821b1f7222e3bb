/* Runs each tracer as a user would, on the program in selftest/, and checks its report. */
#pragma once

#include "base/base.h"

/* `missing` has a bit for each ability that is; its tests are skipped. Returns whether none failed. */
bool selftest_run(unsigned missing);

/* One row of the doctor's table. `advice` may be NULL. */
void print_finding(const char *state, const char *name, const char *detail, const char *advice);
