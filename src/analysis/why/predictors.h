/* Finds the conditions on arguments and fields that best tell slow calls from the others. */
#pragma once

#include "analysis/why/subjects.h"

struct predictor {
    char *field;
    char *condition; /* such as `len >= 65536`, and safe to print */
    uint64_t slow;   /* how many slow calls meet it */
    uint64_t others;
    double log_chance;
    bool is_indirect; /* an address or a result says less than another field that predicts as well */
};

struct call_list {
    ARRAY(const struct subject_call *) all;
};

struct predictors {
    ARRAY(struct predictor) all; /* the best first; at most one for a field */
    uint64_t slow;               /* how many calls were looked at */
    uint64_t others;
};

/* `others` is in order of time. */
void predictors_init(struct predictors *predictors, struct symbols *symbols, const struct call_list *slow,
                     const struct call_list *others);
void predictors_deinit(struct predictors *predictors);
