/* The pass of a profile that has a row for each function and each value of one of its calls' fields. */
#pragma once

#include "analysis/profile.h"

/* Further values of a function share one row, whose value is OTHER_VALUES. */
#define VALUE_ROW_LIMIT 50000
#define OTHER_VALUES "(other values)"

/*
 * Fills a profile in the mode PROFILE_BY_VALUE, whose rows are in no order. `field` is a field's name, or the
 * expression that a probe fetched it by. Fails with -ENOENT, and names the fields that there are, if no call
 * has that one.
 */
int value_pass_run(struct profile *profile, struct narrowing *narrowing, const char *field,
                   progress_callback *progress, struct error *error);
