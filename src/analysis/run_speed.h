/* How fast the machine ran during each of several runs, judged by the typical function. */
#pragma once

#include "analysis/profile_runs.h"

/*
 * Sets each run's slowness, in millionths: the median, over the subjects, of its self time over their usual
 * one. The samples must be in order of subject, and then of run. Returns false if too few subjects take
 * enough time in every run.
 */
bool runs_find_slowness(const struct profile_runs *runs, int64_t *slowness);

/* What a time would have been at the usual speed. */
static inline int64_t time_at_usual_speed(int64_t ns, int64_t slowness)
{
    double adjusted = (double)ns * WHOLE_SHARE / (double)slowness;
    return adjusted < (double)INT64_MAX ? (int64_t)adjusted : INT64_MAX;
}
