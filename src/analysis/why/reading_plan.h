/* Chooses the calls whose accounts are made, so that a large trace takes no longer than a small one. */
#pragma once

#include "analysis/why/predictors.h"

struct weighted_call {
    const struct subject_call *call;
    double weight; /* how many calls it stands for */
};

struct weighted_calls {
    ARRAY(struct weighted_call) all;
};

/* `slow` has the longest first, and stands for `count` calls. The first `certain` are all taken. */
void plan_slow_calls(const struct trace *trace, const struct call_list *slow, double count, size_t certain,
                     struct weighted_calls *chosen);
/* `calls` is in order of time. It takes runs of them from all over the trace, each with the weight 1. */
void plan_usual_calls(const struct trace *trace, const struct call_list *calls,
                      struct weighted_calls *chosen);
