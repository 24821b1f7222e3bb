/* The pass of a profile that has a row for each function and each value of one of its calls' fields. */
#pragma once

#include "analysis/profile.h"

/* Fills a profile in the mode PROFILE_BY_VALUE, whose rows are in no order. Fails as field_choice_check()
 * does. */
int value_pass_run(struct profile *profile, struct narrowing *narrowing, const char *field,
                   progress_callback *progress, struct error *error);
